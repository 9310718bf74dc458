"""Attribute values: JSON, Python literals, numbers, and lists flattened into keys."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

LONGEST_LITERAL = 1 << 20
_json = msgspec.json.Decoder().decode
_STRUCTURE = re.compile(r'\[*\{\s*"|\[+"')
_LITERAL = re.compile(r"[\[(]*\{'|\[+'")
_SURROGATES = re.compile("[\ud800-\udfff]")


class Broken(str):
    """JSON that ends early, as a limit on the length of values leaves it."""


def decode(value: Any) -> Any:
    """What a string holds, if it is JSON or a Python literal. Anything else is returned as is."""
    if type(value) is not str or not value:
        return value
    if value[0] not in '{["':
        return None if value == "__REDACTED__" else value
    try:
        return _json(value)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return _decode_leniently(value)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def as_name(value: Any) -> str | None:
    """An id, which may be a number, or a string that was JSON-encoded once more."""
    if isinstance(value, str):
        return (value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else value) or None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if type(value) in (int, float) else None


def as_count(value: Any) -> int | None:
    if type(value) is not int:
        try:
            value = int(float(value))
        except (TypeError, ValueError, OverflowError):
            return None
    return value if 0 <= value < 1 << 62 else None


def first(fields: Mapping[str, Any], keys: Iterable[str]) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def indexed(attributes: Mapping[str, Any], prefix: str) -> dict[int, dict[str, Any]]:
    """The items of a list that was flattened into keys such as `prefix0.role`, by rising index."""
    items: dict[int, dict[str, Any]] = {}
    size = len(prefix)
    for key in attributes:
        if key.startswith(prefix):
            index, _, field = key[size:].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[field] = attributes[key]
    return dict(sorted(items.items())) if len(items) > 1 else items


def has_gaps(items: Mapping[int, Any]) -> bool:
    return bool(items) and max(items) >= len(items)


def _decode_leniently(text: str) -> Any:
    try:
        if _STRUCTURE.match(text):  # Python writes NaN and lone surrogates, which JSON forbids.
            return _without_surrogates(json.loads(text))
        if _LITERAL.match(text) and len(text) < LONGEST_LITERAL:
            with warnings.catch_warnings(action="ignore"):
                return _without_surrogates(ast.literal_eval(text))
    except json.JSONDecodeError as fault:
        if fault.msg.startswith("Unterminated") or fault.pos >= len(text) - 6:
            return Broken(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        pass
    return text


def _without_surrogates(value: Any) -> Any:
    plain = _SURROGATES.sub("\ufffd", as_text(value))
    return json.loads(plain, parse_constant=lambda _: None)
