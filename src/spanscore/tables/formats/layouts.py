"""Recognising a standard format by its first row.

A format's module has a NAME, `fits(row)`, and `expand(row)`, which gives the questions in one row.
TREC's formats go the other way: many of their rows make one question.
"""

from itertools import chain
from pathlib import Path
from types import ModuleType

import msgspec

from spanscore.errors import InputError
from spanscore.tables.cells import CellError
from spanscore.tables.columns import Rows
from spanscore.tables.formats import adk, hotpotqa, llamaindex, squad, trec


def in_our_layout(rows: Rows, path: Path) -> tuple[str | None, Rows]:
    """The name of the format that `rows` are in, if it is a standard one, and its questions."""
    first = next(rows, None)
    if first is None:
        return None, rows
    rows = chain([first], rows)
    if name := trec.kind_of(first[1]):
        return name, trec.read_rows(rows, name, path)
    for layout in (adk, hotpotqa, llamaindex, squad):
        if layout.fits(first[1]):
            return layout.NAME, _expanded(rows, layout, path)
    return None, rows


def _expanded(rows: Rows, layout: ModuleType, path: Path) -> Rows:
    """The questions in each row, on that row's line."""
    for line, row in rows:
        try:
            yield from ((line, question) for question in layout.expand(row))
        except (msgspec.ValidationError, CellError) as error:
            fault = f"is {layout.NAME}, but this entry cannot be read: {str(error).rstrip('.')}."
            raise InputError(fault, path, line) from None
