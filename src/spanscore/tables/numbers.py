"""Cells as numbers, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from spanscore.tables.cells import TRUTH, CellError, shown

_SPACES_AND_SIGNS = str.maketrans({"−": "-"} | dict.fromkeys(" '’$€£"))
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?%?",
        re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}


def looks_numeric(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().casefold() in TRUTH or bool(_possible_marks(value))
    return isinstance(value, int | float)


def decimal_mark(values: Iterable[Any]) -> str | None:
    """The mark that these cells use, if some of them show it and none disagrees."""
    shown_by = {_possible_marks(value) for value in values if isinstance(value, str)} & {".", ","}
    return shown_by.pop() if len(shown_by) == 1 else None


def number(value: Any, field: str, mark: str | None = None) -> float | None:
    """A finite number, or None if the cell holds none. `mark` settles what 1,234 means."""
    if not isinstance(value, str):
        return _finite(value) if isinstance(value, int | float) else None
    if mark != ",":
        with suppress(ValueError):
            return _finite(float(value))
    marks = _possible_marks(value)
    if not marks:
        truth = TRUTH.get(value.strip().casefold())
        return None if truth is None else float(truth)
    if len(marks) == 2 and "," in value and mark is None:
        raise CellError(
            f"'{field}' holds {shown(value)}, whose comma may mark decimals or thousands. "
            "Write it with a decimal point and no thousands separator."
        )
    mark = marks if len(marks) == 1 else mark or "."
    digits = _digits(value).replace("," if mark == "." else ".", "")
    digits = digits.replace(",", ".")
    return _finite(float(digits[:-1]) / 100 if digits.endswith("%") else float(digits))


def _digits(value: str) -> str:
    return unicodedata.normalize("NFKC", value).translate(_SPACES_AND_SIGNS)


def _possible_marks(value: str) -> str:
    digits = _digits(value)
    return "".join(mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(digits))


def _finite(value: float) -> float | None:
    return float(value) if abs(value) < 1e300 else None  # and NaN is below nothing
