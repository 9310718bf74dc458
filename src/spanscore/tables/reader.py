"""Reading a file of JSON, CSV, TREC's lines or a workbook as numbered rows."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from spanscore._util.encoding import decode, plain_lines, text_of
from spanscore.errors import InputError
from spanscore.tables import json_rows, workbook
from spanscore.tables.cells import as_written
from spanscore.tables.columns import KEYS, LABELS, SAMPLES, Cells, Rows, plain, spellings
from spanscore.tables.formats import trec

MAX_ROW = 64 * 2**20  # characters
MAX_FILE = 2 * 2**30  # bytes
MAX_TITLE_LINES = 30
MAX_COLUMN_NAME = 100  # characters
DELIMITERS = ",;\t|"

_KEY_NAMES = spellings(KEYS).keys()
_KNOWN_NAMES = spellings(SAMPLES | LABELS).keys()


class Table:
    """A file's rows, each with the number of its first line.

    The cells of JSON keep their types, those of CSV are text, and those of a workbook are text or
    numbers. `content` stands in for the file. With `peek`, only that many bytes of text are read.
    `rows_at` are the keys under which a JSON document may hold its rows.
    """

    def __init__(
        self,
        path: Path,
        *,
        content: bytes | None = None,
        peek: int | None = None,
        rows_at: Sequence[json_rows.Keys] = (),
    ):
        self.path = path
        self.is_workbook = path.suffix.lower() in workbook.SUFFIXES
        self.is_in_memory = content is not None
        self._content, self._peek, self._rows_at = content, peek, rows_at
        self._text: str | None = None
        # The file's layout, which is known once the first row has been asked for.
        self.is_csv = False  # or a workbook, whose cells are written as those of CSV are
        self.header: list[str] = []
        self.header_line = 0
        self.delimiter = ","

    def __iter__(self) -> Rows:
        """The rows. Raises InputError if there are none."""
        rows = self.rows()
        first = next(rows, None)
        if first is None:
            raise InputError("holds no rows. Add one row for each question.", self.path)
        return chain([first], rows)

    def rows(self) -> Rows:
        """The rows, if any. The first line that is no comment shows the file's format."""
        if self.is_workbook:
            yield from self._sheet_rows()
            return
        text = self.text()
        try:
            if self._is_json():
                yield from json_rows.json_rows(text, self._lines(), self.path, self._rows_at)
            elif text.strip():
                yield from self._csv_rows(self._lines())
        except RecursionError:
            message = "nests its values hundreds of levels deep. Flatten them."
            raise InputError(message, self.path) from None

    def trec_form(self) -> str | None:
        """The form of the file's lines, if they are TREC's, which have no header."""
        return None if self.is_workbook or self._is_json() else trec.form_of(self._lines())

    def _is_json(self) -> bool:
        return bool(json_rows.START.match(self.text(), json_rows.skip_gap(self.text(), 0)))

    def text(self) -> str:
        """The file's text, with plain line ends. It is read once, since it may be a pipe."""
        if self._text is None:
            content = self._read(self._peek)
            if content.startswith(b"PAR1"):
                raise InputError("is a Parquet file. Save its rows as JSON lines.", self.path)
            if content.startswith(b"\x1f\x8b"):
                raise InputError("is compressed. Unpack it first.", self.path)
            text = plain_lines(decode(content).text) if self._peek else text_of(content, self.path)
            if "\0" in text[:4096]:
                advice = "Save it as CSV, JSON or JSON lines, or as a workbook named .xlsx."
                raise InputError(f"holds NUL bytes, so it is not text. {advice}", self.path)
            self._text = text
        return self._text

    def _read(self, size: int | None = None) -> bytes:
        """The file's bytes, or the first `size` of them. Of JSON lines, at least one row."""
        if self._content is not None:
            return self._content
        try:
            if not size and self.path.stat().st_size > MAX_FILE:
                raise InputError(f"is larger than {MAX_FILE // 2**30} GB. Split it.", self.path)
            with self.path.open("rb") as stream:
                content = stream.read(size)
                if self.path.suffix.lower() in (".jsonl", ".ndjson") and b"\n" not in content:
                    content += stream.readline(json_rows.MAX_DOCUMENT // 2)
                return content
        except FileNotFoundError:
            raise InputError("does not exist. Check the path.", self.path) from None
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}).", self.path) from error

    def _lines(self) -> Iterator[str]:
        """The lines of the text, each with its end."""
        text, start, line = self.text(), 0, 1
        while start < len(text):
            end = text.find("\n", start) + 1 or len(text)
            if end - start >= MAX_ROW:
                message = f"is longer than {MAX_ROW // 2**20} MB. Write one row on each line."
                raise InputError(message, self.path, line)
            yield text[start:end]
            start, line = end, line + 1

    def _csv_rows(self, lines: Iterator[str]) -> Rows:
        csv.field_size_limit(MAX_ROW)
        head = list(islice(lines, MAX_TITLE_LINES))
        titles, self.delimiter = _find_header(head, DELIMITERS)
        return self._below_header(self._csv_records(chain(head[titles:], lines), titles + 1))

    def _sheet_rows(self) -> Rows:
        """The rows of the workbook's only sheet, or of the only one whose header names a case."""
        sheets = workbook.read_sheets(self._read(), self.path)
        heads = {name: list(map(_as_line, rows[:MAX_TITLE_LINES])) for name, rows in sheets.items()}
        named = [
            name
            for name, head in heads.items()
            if any(_likeness_to_header(text, "\t")[0] for text in head)
        ] or list(sheets)
        if len(named) > 1:
            fault = f"has rows on several sheets ({', '.join(named)})."
            raise InputError(f"{fault} Hide the others, or save one on its own.", self.path)
        for name in named:
            titles, _ = _find_header(heads[name], "\t")
            yield from self._below_header(islice(enumerate(sheets[name], 1), titles, None))

    def _below_header(self, records: Iterator[tuple[int, list[Any]]]) -> Rows:
        """The rows after the first record, without empty ones, repeated headers or a fence."""
        self.is_csv = True
        self.header_line, header = next(records)
        self.header = list(map(str, header))
        self._check_header()
        for line, cells in records:
            if cells.count("") < len(cells) and cells not in (header, ["```"]):
                yield line, self._csv_row(cells, line)

    def _csv_records(self, lines: Iterable[str], first: int) -> Iterator[tuple[int, list[str]]]:
        """The line and the cells of each record in `lines`, which begin at line `first`."""
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = first
        try:
            for record in reader:
                yield line, [as_written(cell) for cell in record]
                line = first + reader.line_num
        except csv.Error as error:
            advice = "Close each quoted cell, and double the quotes in it."
            raise InputError(f"is not valid CSV ({error}). {advice}", self.path, line) from None

    def _csv_row(self, cells: list[Any], line: int) -> Cells:
        """A record's cells by column. Cells that a short record lacks are empty."""
        width = len(self.header)
        if any(cells[width:]):
            message = (
                f"has {len(cells)} cells, and the header has {width}. "
                f"Put double quotes around each cell that holds {self.delimiter!r}."
            )
            raise InputError(message, self.path, line)
        padded = cells + [""] * (width - len(cells))
        row = dict(zip(self.header, padded, strict=False))
        row.pop("", None)  # a column without a name
        return row

    def _check_header(self) -> None:
        """Raises if two columns have the same name, in any spelling."""
        seen = set()
        for name in filter(None, self.header):
            if plain(name) in seen:
                message = f"has two columns named '{name}'. Rename one."
                raise InputError(message, self.path, self.header_line)
            seen.add(plain(name))


def _find_header(head: list[str], delimiters: str) -> tuple[int, str]:
    """The number of title lines above a CSV file's header, and its delimiter.

    The header is the first line that names the case and one more known column; the search stops
    there, since a cell further down may quote another table. Failing that, it is the line that
    looks most like one.
    """
    choices: dict[tuple[int, str], tuple[int, int]] = {}
    for index, text in enumerate(head):
        if not text.strip():
            continue
        likeness = {(index, d): _likeness_to_header(text, d) for d in delimiters}
        choices |= likeness
        if any(known >= 2 for known, _ in likeness.values()):
            break
    return max(choices, key=choices.__getitem__, default=(0, delimiters[0]))


def _likeness_to_header(text: str, delimiter: str) -> tuple[int, int]:
    """How much a line looks like a header: its known column names, then its names in all.

    Known names count only if one of them names the case. A line without that scores for up to
    two cells that are words, so that the first line with columns beats titles and numbers.
    """
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    names = {plain(cell) for cell in cells if 0 < len(cell) < MAX_COLUMN_NAME}
    promptfoo = {name for name in names if name.startswith("__expected")}
    if promptfoo or names & _KEY_NAMES:
        return len(names & _KNOWN_NAMES) + bool(promptfoo), len(names)
    words = sum(name.islower() for name in names)
    return 0, min(words, 2)


def _as_line(cells: list[Any]) -> str:
    """A workbook's row as a line of tab-separated text."""
    return "\t".join(" ".join(str(cell)[:MAX_COLUMN_NAME].split()) for cell in cells)
