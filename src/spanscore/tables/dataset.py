"""A gold set, samples or a score table as rows that go by our field names, whatever its layout."""

import logging
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import Literal

from spanscore.config.columns import ColumnPaths
from spanscore.errors import InputError
from spanscore.tables import mapping
from spanscore.tables.columns import (
    EXPECTED,
    OBSERVED,
    OUTPUTS,
    RUN,
    SAMPLES,
    Cells,
    Rows,
    fields_of,
)
from spanscore.tables.formats import trec
from spanscore.tables.formats.layouts import in_our_layout
from spanscore.tables.reader import Table

log = logging.getLogger(__name__)

MAPPED_SCORES = "[columns.scores]"  # the cell in which a row gets those, by metric
PEEK_BYTES = 8 * 2**20
PEEK_ROWS = 50

Role = Literal["gold set", "run", "run with a gold set"]

# One [columns] table serves the gold set and the runs, and each takes only its own part of it.
_NOT_MAPPED: dict[Role, Collection[str]] = {
    "gold set": {*OBSERVED, *RUN},
    "run": (),
    "run with a gold set": EXPECTED,
}


class Dataset(Table):
    """A table whose rows are rearranged if it is in a standard format, and then mapped.

    With `peek`, only its first rows are read, and nothing is logged.
    """

    def __init__(
        self,
        path: Path,
        columns: ColumnPaths | None = None,
        role: Role = "run",
        *,
        content: bytes | None = None,
        peek: bool = False,
    ):
        self.columns, self.role = columns or ColumnPaths(), role
        self._paths = self.columns.paths()
        rows_at = [mapping.steps_of(each) for each in self._paths.pop("rows", ())]
        super().__init__(path, content=content, peek=PEEK_BYTES if peek else None, rows_at=rows_at)
        # These are known once the first row has been asked for.
        self.layout: str | None = None  # the standard format that it is in, such as "TREC qrels"
        self.origins: dict[str, str] = {}  # the path that each mapped field is taken from

    def rows(self) -> Rows:
        """The rows, with the fields of [columns] under our names."""
        rows = self.unmapped_rows()
        paths = {f: p for f, p in self._paths.items() if f not in _NOT_MAPPED[self.role]}
        if not paths and not self.columns.scores:
            yield from rows
            return
        numbered = list(rows)
        written = [row for _, row in numbered]
        found = {field: mapping.first_present(each, written) for field, each in paths.items()}
        self.origins = {field: path for field, path in found.items() if path}
        scores = self._scores_in(written)
        if written and not self._peek:
            self._check_found((f for f in paths if paths[f] and not found[f]), written)
        switched_off = [field for field in paths if not paths[field]]
        moved = set(scores.values()) - set(fields_of(scores.values(), SAMPLES).values())
        for line, row in numbered:
            ours = mapping.remapped(row, self.origins, switched_off)
            if scores:
                ours = {column: cell for column, cell in ours.items() if column not in moved}
                ours[MAPPED_SCORES] = mapping.values_at(row, scores)
            yield line, ours

    def unmapped_rows(self) -> Rows:
        """The rows in which the paths of [columns] are looked up."""
        most = PEEK_ROWS if self._peek else None
        if form := self.trec_form():
            self.layout, rows = trec.read_lines(islice(self._lines(), most), form, self.path)
        else:
            self.layout, rows = in_our_layout(islice(super().rows(), most), self.path)
        return rows

    def _scores_in(self, rows: list[Cells]) -> dict[str, str]:
        """The paths of [columns.scores], if this is a run that has any of them."""
        scores = self.columns.scores
        is_scored = self.role != "gold set" and mapping.first_present(scores.values(), rows)
        return scores if is_scored else {}

    def _check_found(self, unfound: Iterable[str], rows: list[Cells]) -> None:
        """Objects to a mapped field that the file has neither there nor under a usual name.

        It is an error where a misspelt path would leave metrics unmeasured.
        """
        present = fields_of({column for row in rows for column in row}, SAMPLES)
        for field in unfound:
            if field in present:
                continue
            paths = " or ".join(map(repr, self._paths[field]))
            fault = f"has no {paths}, which [columns] names as {field}."
            if field in (EXPECTED if self.role == "gold set" else OUTPUTS):
                from spanscore.tables.unplaced import its_columns

                raise InputError(f"{fault} {its_columns(rows)} Correct the path.", self.path)
            log.warning(f"{self.path}: {fault}")
