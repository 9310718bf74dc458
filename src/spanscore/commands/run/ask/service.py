"""Asking a service over HTTP."""

import json
import logging
import queue
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import requests
from msgspec import structs

from spanscore._util.retry_after import retry_after
from spanscore.commands.run.ask.draft import Draft
from spanscore.commands.run.ask.pipeline import Caller, Inquiry, Reply, failed, timed_out
from spanscore.commands.run.ask.request import RequestTemplate
from spanscore.commands.run.ask.rows import as_row, read_json
from spanscore.commands.run.params import Combination
from spanscore.config.settings import Config
from spanscore.errors import NoVerdictError
from spanscore.tables.columns import OBSERVED, fields_of
from spanscore.tables.mapping import ABSENT, value_at
from spanscore.text.wording import some
from spanscore.traces.limits import MIB

log = logging.getLogger(__name__)

LARGEST_REPLY = 32 * MIB
CONNECT_SECONDS = 10
# How long a question is sent again to a service that has not taken it, with pauses that double.
FIRST_PAUSE = 0.25
DOWN_SECONDS = 8
BUSY_SECONDS = 128


class _NotTakenError(Exception):
    """The service has not worked on the question, so to send it again is not to ask it twice."""

    def __init__(self, reason: str, *, is_busy: bool = False, pause: float = 0) -> None:
        super().__init__(reason)
        self.is_busy, self.pause = is_busy, pause


class Service:
    """The pipeline of `--url`."""

    sends_late = True

    def __init__(self, url: str, config: Config) -> None:
        self.name, self._config = url, config

    def caller(self, combination: Combination, receiver: str, draft: Draft) -> Caller:
        template = RequestTemplate(self.name, self._config.pipeline, combination.params)
        return _ServiceCaller(template, self._config)


class _ServiceCaller:
    def __init__(self, template: RequestTemplate, config: Config) -> None:
        self._template, self._config, self._timeout = template, config, config.pipeline.timeout
        self._session, self._conversation = requests.Session(), ""
        self._closed = threading.Event()
        self._was_turned_away = False

    def ask(self, question: Inquiry) -> Reply:
        """A service that is down stops the run. So does one that stays busy for two questions."""
        if question.conversation != self._conversation:  # Its cookies are no other's.
            self._session, self._conversation = requests.Session(), question.conversation
        start = time.time_ns()
        try:
            reply = self._with_retries(question)
        except _NotTakenError as error:
            if self._was_turned_away or not error.is_busy:
                raise NoVerdictError(f"{self._template.server} {error}.") from None
            self._was_turned_away = True
            return failed(f"The service {error}", start, time.time_ns())
        self._was_turned_away = False
        return reply

    def _with_retries(self, question: Inquiry) -> Reply:
        waited = 0.0
        while True:
            try:
                return self._within_the_limit(question)
            except _NotTakenError as error:
                pause = max(error.pause, waited, FIRST_PAUSE)
                waited += pause
                patience = min(BUSY_SECONDS if error.is_busy else DOWN_SECONDS, self._timeout)
                if waited > patience or self._closed.wait(pause):
                    raise

    def close(self) -> None:
        self._closed.set()

    def _within_the_limit(self, question: Inquiry) -> Reply:
        """Posts from a thread, since a socket's own limit is on each read and not on the whole."""
        outcomes: queue.SimpleQueue[Reply | BaseException] = queue.SimpleQueue()

        def post() -> None:
            try:
                outcomes.put(self._post(question))
            except BaseException as error:
                outcomes.put(error)

        start = time.time_ns()
        threading.Thread(target=post, daemon=True).start()
        try:
            outcome = outcomes.get(timeout=self._timeout)
        except queue.Empty:
            return timed_out(start, self._timeout)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _post(self, question: Inquiry) -> Reply:
        url, headers, body = self._template.filled(question)
        headers = {
            "Content-Type": "application/json",
            "Connection": "close",  # An idle one that the server closes would fail a question.
            **headers,
            "traceparent": f"00-{question.trace_id}-{question.span_id}-01",
        }
        is_signed = "authorization" in map(str.lower, headers)
        start = time.time_ns()
        try:
            with self._session.post(
                url,
                data=json.dumps(body, default=str).encode(),
                headers=headers,
                auth=(lambda request: request) if is_signed else None,  # not replaced from .netrc
                timeout=(CONNECT_SECONDS, self._timeout + 1),
                allow_redirects=False,  # which would take the keys elsewhere
                stream=True,
            ) as response:
                content = _content(response)
        except (requests.RequestException, ValueError) as error:
            # Its message is never shown, since it can repeat the URL or a header.
            if cause := getattr(error.args[0] if error.args else None, "reason", None):
                raise _NotTakenError(f"cannot be reached ({type(cause).__name__})") from None
            return failed(f"The request failed ({type(error).__name__})", start, time.time_ns())
        return self._reply(response, content, start, time.time_ns())

    def _reply(self, response: requests.Response, content: bytes, start: int, end: int) -> Reply:
        status = response.status_code
        _raise_if_busy(response)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            text = self._template.without_secrets(content.decode(errors="replace"))
            is_misfit = status < HTTPStatus.INTERNAL_SERVER_ERROR
            return failed(f"HTTP {status}: {text}".strip(": "), start, end, is_misfit=is_misfit)
        try:
            value = self._template.without_secrets(_decoded(response, content))
            return Reply(_row(value, self._config), start, end)
        except (ValueError, RecursionError) as error:
            return failed(f"The service gave {error}", start, end, is_misfit=True)


def _content(response: requests.Response) -> bytes:
    """The body, of which little more than LARGEST_REPLY is read."""
    content = bytearray()
    for chunk in response.iter_content(MIB):
        content += chunk
        if len(content) > LARGEST_REPLY:
            break
    return bytes(content)


def _raise_if_busy(response: requests.Response) -> None:
    status = response.status_code
    is_overloaded = status == HTTPStatus.SERVICE_UNAVAILABLE and "retry-after" in response.headers
    if status == HTTPStatus.TOO_MANY_REQUESTS or is_overloaded:
        pause = retry_after(response.headers)
        raise _NotTakenError(f"stays busy (HTTP {status})", is_busy=True, pause=pause)


def _decoded(response: requests.Response, content: bytes) -> Any:
    """The body as JSON, or else as plain text. ValueError completes "the service gave ..."."""
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if len(content) > LARGEST_REPLY:
        raise ValueError(f"a reply of more than {LARGEST_REPLY // MIB} MiB")
    try:
        value = read_json(content)
        if "json" in kind or isinstance(value, dict | list):
            return value
    except ValueError:
        pass
    if kind != "text/plain":
        raise ValueError(f"{kind or 'a reply'} that is neither JSON nor plain text")
    has_charset = "charset" in response.headers["Content-Type"].lower()
    try:
        return content.decode(response.encoding if has_charset and response.encoding else "utf-8")
    except (LookupError, UnicodeDecodeError):
        raise ValueError("text that cannot be decoded") from None


def _row(value: Any, config: Config) -> dict[str, Any]:
    """The reply as a samples row, with its fields from where the settings say."""
    answer, contexts = config.pipeline.answer, config.pipeline.contexts
    paths = {field: path for field, path in (("answer", answer), ("contexts", contexts)) if path}
    if paths and isinstance(value, list):
        value = {str(place): item for place, item in enumerate(value)}
    fields = value if isinstance(value, dict) else {}
    if answer and not isinstance(value_at(fields, answer), str | int | float):
        raise ValueError(f"no text at '{answer}', which is pipeline.answer. {_texts_in(value)}")
    if contexts and value_at(fields, contexts) is ABSENT:
        log.warning(
            "A reply has no '%s', which is pipeline.contexts. %s.", contexts, _texts_in(value)
        )
    try:
        return as_row(value, structs.replace(config.columns, **paths))
    except ValueError as error:
        if (
            answer
            or not isinstance(value, dict | list)
            or fields_of(fields, OBSERVED).get("answer")
        ):
            raise
        raise ValueError(
            f"no 'answer'. Set its path under [pipeline]. {_texts_in(value)}"
        ) from error


def _texts_in(value: Any) -> str:
    places = some([*_places_in(value)], 6)
    return f"It has text at {places}" if places else "It has no fields with text"


def _places_in(value: Any, prefix: str = "") -> Iterator[str]:
    """The place of each text in JSON data, through the first item of each list."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _places_in(item, f"{prefix}{key}.")
    elif isinstance(value, list) and value:
        yield from _places_in(value[0], f"{prefix}0.")
    elif isinstance(value, str) and prefix:
        yield prefix.removesuffix(".")
