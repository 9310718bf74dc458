"""Reading a chat server's error, in whichever shape and however deeply it is nested.

Gemini wraps its error in a list, OpenRouter puts the provider's into a string under
"metadata.raw", and gateways send errors with status 200. So the whole body is flattened.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from spanscore._util.retry_after import retry_after
from spanscore._util.surrogates import encodable
from spanscore.judge.chat.endpoint import Endpoint

LONGEST_MESSAGE = 1000  # characters that are shown; all of them are searched
DEEPEST_NESTING = 20

_MESSAGE_FIELDS = {"", "error", "message", "raw", "detail", "msg"}
# These repeat the request, the model's text or earlier attempts, and say nothing of the cause.
_IGNORED_FIELDS = {"input", "flagged_input", "failed_generation", "previous_errors"}
# A provider's statuses that are still true of the request when a gateway passes them on as 5xx.
_PASSED_ON = (400, 413, 422, 429)

_WAIT = re.compile(r"(?:retry|try again) (?:in|after) ((?:[\d.]+ ?(?:ms|[hms]))+)")
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|[hms])")
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


@dataclass
class ServerError(Exception):
    """A response that is not a chat completion."""

    status: int  # 200 only if nothing in the response gives another
    message: str  # the server's own words, outermost first, without the key
    text: str  # every value in the body, in lower case, to search for causes
    parameter: str  # the part of the request that the server names as the cause, if it does
    wait: float  # seconds before the next attempt, as the server asks; 0 if it does not say


def read_error(
    status: int, body: Any, endpoint: Endpoint, headers: Mapping[str, str] | None = None
) -> ServerError:
    """The error in a response's body, which is text or decoded JSON."""
    values = list(_flatten(body))
    messages = [value for field, value in values if field in _MESSAGE_FIELDS]
    message = ": ".join(dict.fromkeys(messages or [value for _, value in values]))
    text = " ".join(value for _, value in values).lower()
    fields = dict(values)  # of two fields with one name, the inner one comes later and stays
    return ServerError(
        status=_real_status(status, values),
        message=endpoint.without_key(message)[:LONGEST_MESSAGE],
        text=text,
        parameter=fields.get("param", "").lower(),
        wait=retry_after(headers or {}) or _wait_in_body(fields, text),
    )


def error_in_completion(body: Any, endpoint: Endpoint) -> ServerError | None:
    """The error in a response with status 200, or None if it is a completion."""
    match body:
        case {"choices": [{"error": error}, *_]} if error:
            return read_error(200, {"error": error}, endpoint)
        case {"choices": [{"finish_reason": "error"}, *_]}:
            error = body.get("error") or "the provider failed while it was replying"
            return read_error(200, {"error": error}, endpoint)
        case {"choices": [_, *_]}:
            return None
    return read_error(200, body, endpoint)


def _flatten(value: Any, field: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each plain value in a body with the name of its field, also from JSON inside strings."""
    if depth > DEEPEST_NESTING or field in _IGNORED_FIELDS or value is None:
        return
    if isinstance(value, str):
        value = _decoded(value)
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flatten(inner, name, depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from _flatten(inner, field, depth + 1)
    elif line := " ".join(str(value).split()):
        yield field, encodable(line)


def _decoded(text: str) -> Any:
    """The object or list that a text spells in JSON, or else the text."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _real_status(status: int, values: list[tuple[str, str]]) -> int:
    """The status of the cause, where a gateway has wrapped it in a 200 or a 5xx of its own."""
    inner_statuses = [
        int(value)
        for field, value in values
        if field in ("code", "status", "status_code") and re.fullmatch("[45][0-9][0-9]", value)
    ]
    for inner in inner_statuses:
        if status == 200 or (status >= 500 and inner in _PASSED_ON):
            status = inner
    return status


def _wait_in_body(fields: dict[str, str], text: str) -> float:
    """The seconds in Gemini's "retryDelay", or in words such as "try again in 1m12.5s"."""
    in_words = _WAIT.search(text)
    duration = fields.get("retryDelay") or (in_words[1] if in_words else "")
    return sum(float(amount) * _SECONDS_IN[unit] for amount, unit in _DURATION.findall(duration))
