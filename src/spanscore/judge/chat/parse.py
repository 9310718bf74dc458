"""Turning a model's text into a checked reply, whatever the server promised about its form."""

import json
import math
import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from spanscore._util.surrogates import encodable
from spanscore.judge.schemas import Schema

Reply = TypeVar("Reply")

_THINKING_ENDS = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_THINKING_STARTS = re.compile(r"\s*<(?:think|thinking|reasoning)>", re.IGNORECASE)
_OBJECT_STARTS = re.compile(r'\{\s*["\']')
_SCORE_DIGIT = re.compile(r'"score"\s*:\s*"?(\d)')


class UnreadableError(Exception):
    """What is wrong with a reply, in words that hold none of its text."""


def parse(text: str, schema: Schema, reply_type: type[Reply]) -> Reply:
    """The last JSON object in a model's text, if it answers all that the schema asks.

    msgspec checks the types. What varies from call to call is checked here: which fields were
    asked for, and how many sentences, passages and levels there are.
    """
    try:
        found = _final_object(text)
    except (RecursionError, ValueError) as error:
        raise UnreadableError("its JSON is broken") from error
    fields = {name: _field(found, name, asked) for name, asked in schema["properties"].items()}
    try:
        reply = msgspec.convert(fields, reply_type, strict=False, str_keys=True)
    except msgspec.ValidationError as error:
        # msgspec quotes a value that is not among the choices.
        problem = re.sub(r"value .* - at", "value - at", str(error), flags=re.DOTALL)
        raise UnreadableError(f"it does not have the form asked for ({problem})") from error
    _check_passage_numbers(reply, schema)
    return reply


def _final_object(text: str) -> Any:
    """The JSON that a text consists of, or else the last object after any thinking."""
    decoder = json.JSONDecoder(object_pairs_hook=_normalised, strict=False)
    with suppress(json.JSONDecodeError):
        return decoder.decode(text)
    text = _THINKING_ENDS.split(text)[-1]
    if _THINKING_STARTS.match(text):
        raise UnreadableError("it ends before its thinking does")
    found, position = None, 0
    while start := _OBJECT_STARTS.search(text, position):
        try:
            found, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            # An earlier object was a draft, and must not stand in for a broken final one.
            found, position = None, max(error.pos, start.end())
    return found


def _normalised(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object with its names and its verdict in lower case, and its text fit to store."""
    fields = {}
    for name, value in pairs:
        name = name.strip().lower()
        if name in fields:
            raise UnreadableError("it gives a field twice")
        if isinstance(value, str):
            value = encodable(value)
            if name == "verdict":
                value = value.strip().lower()
        fields[name] = value
    return fields


def _field(found: Any, name: str, asked: Schema) -> Any:
    """One field of a reply. It must be one of its choices, or have each of its numbered keys."""
    if not isinstance(found, dict):
        raise UnreadableError("it does not end in a JSON object")
    value = found.get(name)
    if value is None:
        raise UnreadableError(f'the reply lacks "{name}"')
    if choices := asked.get("enum"):
        for choice in choices:
            if str(choice) == str(value).strip().lower():
                return choice
        raise UnreadableError(f'"{name}" is not one of {json.dumps(choices)}')
    numbers = asked.get("properties")
    if numbers is not None and isinstance(value, dict) and value.keys() != numbers.keys():
        raise UnreadableError(f'"{name}" needs one entry for each number up to {len(numbers)}')
    return value


def _check_passage_numbers(reply: Any, schema: Schema) -> None:
    """Refuses a reply in which a sentence rests on a passage that the judge was not shown."""
    for review in getattr(reply, "sentences", {}).values():
        shown = schema["$defs"]["finding"]["properties"]["passages"]["items"]["enum"]
        if not set(review.passages) <= set(shown):
            raise UnreadableError(f'"passages" takes numbers from 1 to {len(shown)}')


def weighted_score(logprobs: Any, schema: Schema) -> float | None:
    """G-Eval's score: the mean of the levels, weighted by how likely the model was to write each.

    `logprobs` is that field of a completion's choice. Without usable ones the result is None.
    """
    levels = {str(level) for level in schema["properties"]["score"]["enum"]}
    try:
        weights = [
            (int(level), math.exp(min(alternative["logprob"], 0)))
            for alternative in _alternatives_to_score(logprobs["content"])
            if (level := alternative["token"].strip(' \n":,}')) in levels
            and alternative["logprob"] is not None
        ]
    except (AttributeError, KeyError, TypeError):  # servers differ in the shape of this field
        return None
    total = sum(weight for _, weight in weights)
    if not total > 0:
        return None
    return round(sum(level * weight for level, weight in weights) / total, 4)


def _alternatives_to_score(tokens: list[dict[str, Any]]) -> Any:
    """The likeliest tokens at the place where the reply gives its final score."""
    scores = list(_SCORE_DIGIT.finditer("".join(token["token"] for token in tokens)))
    if not scores:
        return []
    end = 0
    for token in tokens:
        end += len(token["token"])
        if end > scores[-1].start(1):
            return token["top_logprobs"]
    return []
