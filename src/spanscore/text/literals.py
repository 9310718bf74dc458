"""Data that is written out in a string: JSON as programs really write it, and Python literals."""

import ast
import json
import math
import re
import warnings
from typing import Any

QUOTED_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""  # a pattern, for Python's strings

LENIENT_JSON = json.JSONDecoder(parse_constant=lambda _: None)  # reads NaN and Infinity as None

_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_ESCAPE = re.compile(
    r"""
    \\\\                                                # an escaped backslash starts no escape
    | \\u[dD][89abAB]\w\w \\u[dD][c-fC-F]\w\w           # a whole pair
    | (?P<lone> \\u[dD][89a-fA-F][0-9a-fA-F]{2} )
    """,
    re.VERBOSE,
)
# An opaque repr is <object at 0x7f>, or with a value, as an enum prints: <Role.USER: 'user'>.
_STRING_OR_OPAQUE_REPR = re.compile(
    rf"(?P<string>{QUOTED_STRING})|<[^<>:]*(?::(?P<value>[^<>]*))?>"
)


def parse_json(text: str, **options: Any) -> Any:
    """`json.loads`, with NaN and Infinity read as None and lone surrogates as U+FFFD.

    Python writes both, although JSON forbids them. `options` are those of `json.loads`. Raises
    ValueError for anything else that is not JSON, and RecursionError for very deep nesting.
    """
    options.setdefault("parse_constant", LENIENT_JSON.parse_constant)
    return json.loads(without_lone_surrogates(text), **options)


def without_lone_surrogates(json_text: str) -> str:
    """JSON text of the same length, in which each escape of half a surrogate pair is U+FFFD's.

    Such halves are left where text was cut in the middle of an emoji. They cannot be encoded, so
    they would break every output that quotes them.
    """
    if r"\ud" not in json_text and r"\uD" not in json_text:
        return json_text
    return _SURROGATE_ESCAPE.sub(lambda found: r"\ufffd" if found["lone"] else found[0], json_text)


def parse_python(text: str, *, objects: bool = False) -> Any:
    """The value of a Python literal as JSON-like data, or None if `text` is not one.

    Nothing is executed. With `objects`, the reprs of objects are read too: `Name(key=value)` as a
    mapping, an enum as its value, and any other part that is no literal as None.
    """
    if objects:
        text = _STRING_OR_OPAQUE_REPR.sub(_as_literal, text)
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes that Python does not know
            expression = ast.parse(text, mode="eval").body
        return _value(expression, objects)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return None


def _as_literal(found: re.Match[str]) -> str:
    """Source for a match of _STRING_OR_OPAQUE_REPR: the string, an enum's string value, or None."""
    if found["string"]:
        return found["string"]
    value = (found["value"] or "").strip()
    return value if value.startswith("'") else "None"


def _value(node: ast.expr | None, objects: bool) -> Any:
    """The data that a node spells. Raises ValueError where it is no literal, unless `objects`."""
    match node:
        case ast.Constant(str(text)):
            return _SURROGATE.sub("\ufffd", text)
        case ast.Constant(float(number)):
            return number if math.isfinite(number) else None
        case ast.Constant(int() | None as constant):
            return constant
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, objects) for item in items]
        case ast.Set(items):  # Python prints a set in another order each time
            return sorted((_value(item, objects) for item in items), key=str)
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {str(_value(key, objects)): _value(value, objects) for key, value in pairs}
        case ast.Call(keywords=fields) if objects:
            return {f.arg.lstrip("_"): _value(f.value, objects) for f in fields if f.arg}
    if objects:
        return None
    raise ValueError("not a literal")
