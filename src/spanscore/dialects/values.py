"""Attribute values: JSON, Python literals, numbers, and lists flattened into keys."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from spanscore.dialects.reprs import STARTS_AN_OBJECT, parse_repr, without_surrogates

_json = msgspec.json.Decoder().decode
_STRUCTURE = re.compile(r'\[*\{\s*"|\[+"')
_LITERAL = re.compile(r"[\[(]*\{'|\[+'")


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
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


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


def indexed(
    attributes: Mapping[str, Any], prefix: str, group: str = ""
) -> dict[int, dict[str, Any]]:
    """A list that was flattened into keys such as `{prefix}0.{group}role`, by rising index."""
    return {
        index: {field: attributes[key] for field, key in fields}
        for index, fields in _layout(tuple(attributes), prefix, group)
    }


@lru_cache(maxsize=1024)  # Like spans have the same keys.
def _layout(
    keys: tuple[str, ...], prefix: str, group: str
) -> list[tuple[int, list[tuple[str, str]]]]:
    items: dict[int, list[tuple[str, str]]] = {}
    for key in keys:
        if key.startswith(prefix):
            index, _, field = key.removeprefix(prefix).partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), []).append((field.removeprefix(group), key))
    return sorted(items.items())


def has_gaps(items: Mapping[int, Any]) -> bool:
    return bool(items) and max(items) >= len(items)


def decode_repr(value: Any) -> Any:
    """What the repr of an object holds. This is slow, so it is kept for when nothing else says."""
    if type(value) is str and STARTS_AN_OBJECT.match(value):
        return parse_repr(value) or value
    return value


def _decode_leniently(text: str) -> Any:
    if _LITERAL.match(text):
        return parse_repr(text) or text
    if not _STRUCTURE.match(text):
        return text
    try:  # Python writes NaN and lone surrogates, which JSON forbids.
        value = json.loads(text, parse_constant=lambda _: None)
        return json.loads(without_surrogates(json.dumps(value, ensure_ascii=False)))
    except json.JSONDecodeError as fault:
        ends_early = fault.msg.startswith("Unterminated") or fault.pos >= len(text) - 6
        return Broken(text) if ends_early else text
    except (ValueError, RecursionError):
        return text
