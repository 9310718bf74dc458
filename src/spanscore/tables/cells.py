"""Reading one cell as a text, a flag or a list, however it was written."""

import json
import re
import unicodedata
from collections.abc import Container, Iterator
from itertools import islice
from typing import Any

from spanscore.errors import quoted
from spanscore.tables.columns import plain
from spanscore.text.literals import QUOTED_STRING, parse_json, parse_python

# Spreadsheets save TRUE and FALSE in the language of their user.
_TRUE = ("true", "yes", "y", "t", "pass", "passed", "wahr", "vrai")
_FALSE = ("false", "no", "n", "f", "fail", "failed", "falsch", "faux")
TRUTH = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
_NO_ERROR = {*_FALSE, "0", "0.0", "ok", "success", "pass", "passed"} - {"fail", "failed"}
_AN_ERROR = {*_TRUE, "1", "1.0"}

# What people and programs write in a cell that has no value.
PLACEHOLDERS = frozenset(("", "nan", "null", "none", "n/a", "na", "#n/a", "<na>", "-", "–", "—"))

SHOWN_WIDTH = 60
SHOWN_ITEMS = 8

# NumPy prints no commas, and Python would read its ['a' 'b'] as the one text "ab".
_NUMPY_LIST = re.compile(rf"\[\s*(?:{QUOTED_STRING}\s*)++\]", re.DOTALL)
# Between a list's items it is a space, and inside them it is text. An open string runs to the end.
_NO_BREAK_SPACE = re.compile(rf"""({QUOTED_STRING}|['"].*)|\xa0""", re.DOTALL)
_LITERAL_START = re.compile(r"""[\[{]\s*['"“‘{]""")
_NAME_SEPARATOR = r"[|;\n]|(?<!\\),"  # a comma within a name is written \,
_FORMULA = re.compile(r"['\s]*[=+@-]")
_MARKDOWN_TABLE = re.compile(r"^\s*\||\|\s*:?---", re.MULTILINE)


class CellError(ValueError):
    """What is wrong with a cell, and the fix. The caller adds the file and the line.

    With a `field`, the message starts with that name, which the caller may replace by the file's.
    """

    def __init__(self, fault: str, field: str | None = None):
        super().__init__(f"'{field}' {fault}" if field else fault)
        self.fault, self.field = fault, field


def shown(value: Any, levels: int = 2) -> str:
    """A cell's value for a message: short, and with each text in it passed through `quoted`.

    Lists and mappings are shown to a depth of `levels`.
    """
    if isinstance(value, str):
        return quoted(value, SHOWN_WIDTH)
    if not isinstance(value, list | dict):
        return repr(value)[:SHOWN_WIDTH]
    parts: Iterator[str]
    if isinstance(value, dict):
        brackets = "{}"
        parts = (f"{shown(key)}: {shown(item, levels - 1)}" for key, item in value.items())
    else:
        brackets = "[]"
        parts = (shown(item, levels - 1) for item in value)
    first = list(islice(parts, SHOWN_ITEMS if levels else 0))
    if len(first) < len(value):
        first.append("...")
    return brackets[0] + ", ".join(first) + brackets[1]


def is_blank(value: Any) -> bool:
    """Whether a cell is empty, or holds only a placeholder such as "n/a"."""
    return value is None or (isinstance(value, str) and value.strip().casefold() in PLACEHOLDERS)


def text(value: Any, field: str) -> str | None:
    """A single value as text, or None for an empty cell. `field` names the cell in errors."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, list | dict):
        raise CellError(f"must be one text, not {shown(value)}.", field)
    if isinstance(value, float) and value.is_integer():  # pandas turns 7 into 7.0
        value = int(value)
    return None if value is None else json.dumps(value, default=str)


def name(value: Any, field: str, *, is_csv: bool) -> str | None:
    """A name that the user chose, such as a group's, or None if the cell gives none.

    JSON has null for that, so every string in it is a name. In CSV a placeholder is no name,
    except for "NA", which is also a region and a country.
    """
    written = text(value, field)
    if written and is_csv and is_blank(written) and written.casefold() != "na":
        return None
    return written


def conversation(value: Any, *, is_csv: bool) -> str | None:
    """A conversation's id, or None. In CSV "NA" is none: R writes it for a turn that has none."""
    return None if is_csv and is_blank(value) else text(value, "conversation")


def tags(value: Any, *, is_csv: bool) -> tuple[str, ...]:
    """A row's tags in their order, each once. A lone tag is read as `name` reads it."""
    if is_blank(value):
        tag = name(value, "tags", is_csv=is_csv)
        return (tag,) if tag else ()
    listed = texts(names(value, "tags"), "tags", separator=None)
    return tuple(dict.fromkeys(unicodedata.normalize("NFC", tag) for tag in listed))


def flag(value: Any, field: str) -> bool | None:
    """A cell such as "yes", "FALSE" or 1 as a boolean, or None for a blank one."""
    if isinstance(value, bool):
        return value
    if is_blank(value):
        return None
    word = str(value).strip().casefold().removesuffix(".0")
    if word in ("0", "1"):
        return word == "1"
    if word not in TRUTH:
        raise CellError(f"must be true or false, not {shown(value)}.", field)
    return TRUTH[word]


def error(value: Any) -> tuple[bool, str | None]:
    """Whether an `error` cell reports one, and its message. It may also be a yes or a no."""
    word = str(value).strip().casefold()
    if not value or is_blank(value) or word in _NO_ERROR:
        return False, None
    if word in _AN_ERROR:
        return True, None
    return True, str(value).strip().splitlines()[-1][:200]


def literal(value: Any) -> Any:
    """The list or mapping that a text spells in JSON or Python. Anything else is left as it is."""
    if not isinstance(value, str) or not value.startswith(("[", "{", "(")):
        return value
    source = _NO_BREAK_SPACE.sub(lambda found: found[1] or " ", value) if "\xa0" in value else value
    try:
        return parse_json(source, strict=False)  # a spreadsheet's cell may hold real line breaks
    except (ValueError, RecursionError):
        pass
    if _NUMPY_LIST.fullmatch(source):
        strings = re.findall(QUOTED_STRING, source, re.DOTALL)
        source = f"[{','.join(strings)}]"
    parsed = parse_python(source)
    return parsed if isinstance(parsed, list | dict) else value


def items(value: Any, field: str, *, separator: str | None) -> list[Any] | None:
    """A cell as a list, or None for a blank one.

    The cell may be a list, a literal of one, or text that the pattern `separator` splits. Any
    other value is a list of one, and so is a Markdown table, whose bars separate nothing.
    """
    value = literal(value)
    if isinstance(value, list):
        return value
    if is_blank(value):
        return None
    if not isinstance(value, str):
        return [value]
    _refuse_broken_literal(value, field)
    if separator is None or _MARKDOWN_TABLE.search(value):
        return [value]
    return [part.strip() for part in re.split(separator, value) if part.strip()]


def texts(value: Any, field: str, *, separator: str | None) -> tuple[str, ...]:
    """The `items` of a cell as texts, without the empty ones."""
    listed = items(value, field, separator=separator) or ()
    return tuple(written for item in listed if (written := text(item, field)))


def names(value: Any, field: str) -> list[Any] | None:
    """The `items` of a cell of short names, which commas and semicolons may separate too."""
    value = literal(value)
    if not isinstance(value, str):
        return items(value, field, separator=None)
    _refuse_broken_literal(value, field)
    parts = items(value.strip("[]"), field, separator=_NAME_SEPARATOR)
    return None if parts is None else [part.replace("\\,", ",") for part in parts]


def ids(value: Any, field: str) -> list[Any] | None:
    """The `items` of a cell of document ids.

    A text such as `a, b` is refused: the comma may separate two ids or belong to one.
    """
    value = literal(value)
    if isinstance(value, str):
        if value.startswith("[") and value.endswith("]"):
            return names(value, field)
        _refuse_broken_literal(value, field)
        if "|" not in value and re.search("[,;]", value):
            raise CellError(
                f"holds {shown(value)}, which may be one id or several. "
                'Join several as a|b, or write one as ["a, b"].',
                field,
            )
    return items(value, field, separator=r"[|\n]")


def refuse_unknown_keys(item: dict[str, Any], known: Container[str], field: str, form: str) -> None:
    """Raises if an object has a value under a key whose plain spelling is not `known`.

    It may be the very part that a metric needs. `form` is how such an object should be written.
    """
    for key, value in item.items():
        if plain(key) not in known and value not in (None, "", [], {}):
            fault = f"has an entry with the key '{key}', which is not understood."
            raise CellError(f"{fault} Rename or remove it: an entry is {form}.", field)


def _refuse_broken_literal(value: str, field: str) -> None:
    """Raises if a text that `literal` could not read was evidently meant as a list."""
    if _LITERAL_START.match(value):
        raise CellError(
            f"starts like a list but cannot be read: {shown(value)}. "
            'Write it as ["a", "b"], with straight quotes, or as a|b.',
            field,
        )


def as_text(cell: str) -> str:
    """A cell to write to CSV, led by an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def as_written(cell: str) -> str:
    """A cell that was read from CSV, without padding or the apostrophe that `as_text` adds."""
    if cell.startswith("'") and _FORMULA.match(cell):
        cell = cell[1:]
    return cell.strip()
