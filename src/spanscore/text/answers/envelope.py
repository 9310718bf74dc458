"""What an answer says when it comes as JSON, without the keys, ids and metadata around it."""

import json
import re
from typing import Any

from spanscore._util.surrogates import encodable
from spanscore.text.answers.words import length_in_words
from spanscore.text.match import normalise

_JSON = re.compile(r'(?:```(?:json)?\s*)?((?:\{|\[\s*\{|").*[}\]"])(?:\s*```)?', re.DOTALL)
# Keys are compared in lower case, without underscores. The first of these that is there wins.
_ANSWER_KEYS = (
    "finalanswer",
    "answer",
    "answertext",
    "response",
    "reply",
    "outputtext",
    "output",
    "completion",
    "content",
    "text",
    "result",
)
_METADATA_KEY = re.compile(
    r"(?:request|trace|span|run|session|conversation|thread|message|response|correlation|user)?id"
    r"|(?:retrieved|source|cited|used)?"
    r"(?:source|citation|reference|context|passage|document|doc|chunk|node|snippet)s?(?:ids?|used)?"
    r"|evidence|hits|retrieved|query|question|input|prompt|\w*history|\w*questions"
    r"|thinking|thoughts?|reasoning|meta|metadata|debug|usage|\w*tokens|confidence"
    r"|timestamp|created(?:at)?|(?:latency|elapsed|took)\w*"
)
# A hash, a UUID or a timestamp, whatever its key.
_MACHINE_VALUE = re.compile(
    r"(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{8,}|[\da-f]{8}(?:-[\da-f]{4,12}){4}|\d{4}-\d\d-\d\dT[\d:.Z+-]+"
)
_SHORTEST_PROSE = 4  # words


def without_envelope(answer: str) -> str:
    """What a JSON answer says, as text. Any other answer is returned as it is.

    Each field of prose becomes a paragraph. Short values stand together in a first one.
    """
    found = _JSON.fullmatch(answer)
    if not found:
        return answer
    try:
        values = _values(json.loads(found[1], parse_int=str, parse_float=str, parse_constant=str))
    except (ValueError, RecursionError):
        return answer
    texts = [value for value in values if isinstance(value, str)]
    # Beside any text, true and false are flags such as "cached". Alone, they are the answer.
    texts = texts or ["Yes" if value else "No" for value in values]
    short = " ; ".join(text for text in texts if not _is_prose(text))
    said = "\n\n".join([short, *filter(_is_prose, texts)]).strip()
    return encodable(said)


def _values(value: Any) -> list[str | bool]:
    """The texts, numbers and truth values in decoded JSON that are part of the answer."""
    if isinstance(value, dict):
        return _values_of_object(value)
    if isinstance(value, list):
        return [each for item in value for each in _values(item)]
    if isinstance(value, str):
        return [value] if value.strip() else []
    return [] if value is None else [value]


def _values_of_object(members: dict[str, Any]) -> list[str | bool]:
    """An object's answer field with the prose beside it, or all its values if it has no such field.

    Where the answer field is empty, nothing else counts.
    """
    fields = _fields(members)
    key = _answer_key(fields)
    if key is None:
        values = _values(list(fields.values()))
        return [value for value in values if not _MACHINE_VALUE.fullmatch(str(value))]
    answer = _values(fields.pop(key))
    if not answer:
        return []
    if isinstance(answer[0], bool):
        answer[0] = "Yes" if answer[0] else "No"
    # Objects beside the answer are left out, since they are mostly the retrieved passages.
    beside = [
        item
        for field in fields.values()
        for item in (field if isinstance(field, list) else [field])
    ]
    return [*answer, *(item for item in beside if isinstance(item, str) and _is_prose(item))]


def _fields(members: dict[str, Any]) -> dict[str, Any]:
    """An object's members that are not metadata, under their keys in plain lower case."""
    folded = {re.sub(r"[\s_-]", "", key.casefold()): value for key, value in members.items()}
    return {key: value for key, value in folded.items() if not _METADATA_KEY.fullmatch(key)}


def _answer_key(fields: dict[str, Any]) -> str | None:
    """The key of the answer, or of an object such as "data" that holds it."""
    for name in _ANSWER_KEYS:
        if name in fields:
            return name
        for key, value in fields.items():
            if isinstance(value, dict) and name in _fields(value):
                return key
    return None


def _is_prose(text: str) -> bool:
    """Whether a value is a sentence or more, and not a label, an id or an address."""
    has_breaks = " " in text or not text.isascii()
    return has_breaks and length_in_words(normalise(text)) >= _SHORTEST_PROSE
