"""Python reprs, which instrumentation writes for objects that it cannot turn into JSON."""

import ast
import re
import warnings
from typing import Any

LONGEST = 1 << 20
STARTS_AN_OBJECT = re.compile(r"[\[(]*[A-Z]\w*\(\s*\w+=")
_STRING_OR_OPAQUE = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|<[^<>:]*(:[^<>]*)?>""")
_SURROGATES = re.compile("[\ud800-\udfff]")


def parse_repr(text: str) -> Any:
    """Plain data, with `Name(key=value)` as a mapping; None if it is no repr. Runs nothing."""
    if len(text) > LONGEST:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return _data(ast.parse(_STRING_OR_OPAQUE.sub(_readable, text), mode="eval").body)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return None


def without_surrogates(text: str) -> str:
    return _SURROGATES.sub("\ufffd", text)


def _readable(match: re.Match[str]) -> str:
    """A string as it is, an enum such as <Role.USER: 'user'> as its value, others as None."""
    value = (match[2] or "")[1:].strip()
    return match[1] or (value if value.startswith("'") else "None")


def _data(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(str(text)):
            return without_surrogates(text)
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_data(item) for item in items]
        case ast.Dict(keys, values):
            return {str(_data(key)): _data(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(keywords=fields):
            return {field.arg.lstrip("_"): _data(field.value) for field in fields if field.arg}
    return None
