"""One cell as a text, a flag or a list, however it was written."""

import ast
import json
import re
import warnings
from typing import Any

TRUTH = dict.fromkeys(("true", "yes", "y", "t", "pass", "passed", "wahr", "vrai"), True) | (
    dict.fromkeys(("false", "no", "n", "f", "fail", "failed", "falsch", "faux"), False)
)
NOTHING = frozenset(("", "nan", "null", "none", "n/a", "na", "#n/a", "<na>", "-", "–", "—"))

_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# NumPy prints no commas, and Python would read its ['a' 'b'] as the one text "ab".
_NUMPY_LIST = re.compile(rf"\[\s*(?:{_STRING}\s*)++\]", re.DOTALL)
_LITERAL_START = re.compile(r"""[\[{]\s*['"“‘{]""")
_FORMULA = re.compile(r"['\s]*[=+@-]")
_MARKDOWN_TABLE = re.compile(r"^\s*\||\|\s*:?---", re.MULTILINE)


class CellError(ValueError):
    """What is wrong with a cell, and the fix. The caller adds the file and the line."""


def shown(value: Any) -> str:
    written = repr(value)
    return written if len(written) <= 60 else written[:57] + "..."


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().casefold() in NOTHING)


def text(value: Any, field: str) -> str | None:
    """A single value as text, or None for an empty cell."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, list | dict):
        raise CellError(f"'{field}' must be one text, not {shown(value)}.")
    if isinstance(value, float) and value.is_integer():  # pandas turns 7 into 7.0
        value = int(value)
    return None if value is None else json.dumps(value, default=str)


def flag(value: Any, field: str) -> bool | None:
    if isinstance(value, bool):
        return value
    if is_blank(value):
        return None
    word = str(value).strip().casefold().removesuffix(".0")
    if word not in TRUTH and word not in ("0", "1"):
        raise CellError(f"'{field}' must be true or false, not {shown(value)}.")
    return TRUTH.get(word, word == "1")


def literal(value: Any) -> Any:
    """The list or mapping that a text spells in JSON or Python. Anything else is left as it is."""
    if not isinstance(value, str) or not value.startswith(("[", "{", "(")):
        return value
    try:
        return json.loads(value, parse_constant=lambda _: None, strict=False)
    except (ValueError, RecursionError):
        pass
    source = value
    if _NUMPY_LIST.fullmatch(value):
        source = f"[{','.join(re.findall(_STRING, value, re.DOTALL))}]"
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes that Python does not know
            parsed = ast.literal_eval(source)
        parsed = json.loads(json.dumps(parsed, default=sorted), parse_constant=lambda _: None)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value
    return parsed if isinstance(parsed, list | dict) else value


def items(value: Any, field: str, *, separator: str | None) -> list[Any] | None:
    """A list, given as one, as a literal or as text parted by a pattern. None for an empty cell."""
    value = literal(value)
    if isinstance(value, list):
        return value
    if is_blank(value):
        return None
    if not isinstance(value, str):
        return [value]
    if _LITERAL_START.match(value):
        raise CellError(
            f"'{field}' starts like a list but cannot be read: {shown(value)}. "
            'Write it as ["a", "b"], with straight quotes, or as a|b.'
        )
    if separator is None or _MARKDOWN_TABLE.search(value):
        return [value]
    return [part.strip() for part in re.split(separator, value) if part.strip()]


def texts(value: Any, field: str, *, separator: str | None) -> tuple[str, ...]:
    listed = items(value, field, separator=separator) or ()
    return tuple(filter(None, [text(item, field) for item in listed]))


def names(value: Any, field: str) -> list[Any] | None:
    """A list of short names, which may also be parted by commas or semicolons."""
    value = literal(value)
    if not isinstance(value, str) or _LITERAL_START.match(value):
        return items(value, field, separator=None)
    parts = items(value.strip("[]"), field, separator=r"[|;\n]|(?<!\\),")
    return parts and [part.replace("\\,", ",") for part in parts]


def ids(value: Any, field: str, *, is_csv: bool) -> list[Any] | None:
    """A list of document ids. A comma may part two of them or belong to one, so it is refused."""
    value = literal(value)
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        return names(value, field)
    if is_csv and isinstance(value, str) and "|" not in value and re.search("[,;]", value):
        items(value, field, separator=None)  # a broken literal has its own message
        raise CellError(
            f"'{field}' holds {shown(value)}, which may be one id or several. "
            'Join several as a|b, or write one as ["a, b"].'
        )
    return items(value, field, separator=r"[|\n]")


def as_text(cell: str) -> str:
    """For writing: spreadsheets run a cell that starts like a formula, unless ' leads it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def as_written(cell: str) -> str:
    """For reading: without padding, or the apostrophe that `as_text` adds."""
    return (cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell).strip()
