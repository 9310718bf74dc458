"""A file of JSON lines, JSON or CSV as numbered rows. The content decides, never the name."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import msgspec

from spanscore.errors import InputError
from spanscore.tables.cells import as_written
from spanscore.tables.columns import KEYS, LABELS, SAMPLES, Cells, fields_of, plain, spellings

MAX_ROW = 64 * 2**20  # characters
MAX_DOCUMENT = 512 * 2**20  # a JSON document is held whole, unlike JSON lines and CSV
MAX_TITLE_LINES = 30

Rows = Iterator[tuple[int, Cells]]

_KEY_NAMES = spellings(KEYS)
_KNOWN_NAMES = spellings(SAMPLES | LABELS)
_JSON_START = re.compile(r'\s*(\{|\[\s*([\[\]{"]|$))')
_WRAPPER = re.compile(
    r'"(?:data|rows|examples|goldens|samples|cases|test_?cases|tests|items|questions|records'
    r'|results|dataset)"\s*:\s*(?=\[\s*\{)',
    re.IGNORECASE,
)
_BETWEEN_ROWS = re.compile(r"(?:[\s,]+|(?://|#|```).*)*+")  # with comments and Markdown fences


class Table:
    """Iterates over (line, cells). JSON cells keep their types, and CSV cells are text."""

    def __init__(self, path: Path, *, errors: str = "strict", peek: int | None = None):
        self.path, self._errors, self._peek = path, errors, peek
        self.is_csv = False  # known once the first row has been read

    def __iter__(self) -> Rows:
        rows = self._rows()
        first = next(rows, None)
        if first is None:
            raise InputError("holds no rows. Add one row for each question.", self.path)
        return chain([first], rows)

    def _rows(self) -> Rows:
        with self._opened() as stream:
            lines = self._lines(stream)
            head = []
            for text in lines:
                head.append(text)
                if _skip_gap(text, 0) < len(text):
                    break
            if not any(map(str.strip, head)):
                return
            if not _JSON_START.match(head[-1]):
                self.is_csv = True
                yield from self._csv_rows(chain(head, lines))
            elif _is_row(head[-1]):
                yield from self._json_lines(chain(head, lines))
            else:
                yield from self._json_document("".join(head) + stream.read(MAX_DOCUMENT))

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open("rb") as binary:
                encoding = json.detect_encoding(binary.peek(4))
                source = io.BytesIO(binary.read(self._peek)) if self._peek else binary
                yield io.TextIOWrapper(source, encoding, self._errors)
        except FileNotFoundError:
            raise InputError("does not exist. Check the path.", self.path) from None
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}).", self.path) from error
        except UnicodeError:
            message = "is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')."
            raise InputError(message, self.path) from None
        except RecursionError:
            message = "nests its values hundreds of levels deep. Flatten them."
            raise InputError(message, self.path) from None

    def _lines(self, stream: TextIO) -> Iterator[str]:
        for line, text in enumerate(iter(partial(stream.readline, MAX_ROW), ""), 1):
            if len(text) == MAX_ROW:
                message = f"is longer than {MAX_ROW >> 20} MB. Write one row on each line."
                raise InputError(message, self.path, line)
            yield text

    def _json_lines(self, lines: Iterable[str]) -> Rows:
        decode = msgspec.json.Decoder(dict).decode
        for line, text in enumerate(lines, 1):
            try:
                row = decode(text)
            except msgspec.DecodeError:  # blank, broken, or with the NaN that Python writes
                yield from self._json_values(text.lstrip("\ufeff"), 0, line)
            else:
                if row:
                    yield line, row

    def _json_document(self, text: str) -> Rows:
        if len(text) >= MAX_DOCUMENT:
            message = f"is larger than {MAX_DOCUMENT >> 20} MB. Write it as JSON lines."
            raise InputError(message, self.path)
        start = _skip_gap(text, 0)
        if text[start] == "{" and (wrapper := _WRAPPER.search(text)):
            start = wrapper.end()
        return self._json_values(text, start, 1)

    def _json_values(self, text: str, at: int, line: int) -> Rows:
        """The objects of the array that starts here, or those that follow one another."""
        in_array, counted = text.startswith("[", at), 0
        at += in_array
        while (at := _skip_gap(text, at)) < len(text) or in_array:
            line, counted = line + text.count("\n", counted, at), at
            if in_array and text.startswith("]", at):
                at = _skip_gap(text, at + 1)
                if not text.startswith(("[", "{"), at):
                    return
                in_array = text[at] == "["
                at += in_array
                continue
            try:
                row, at = _decode(text, at)
            except ValueError as error:
                stop = min(getattr(error, "pos", at), len(text.rstrip()))
                cause = getattr(error, "msg", "a number is too long").removesuffix(" at")
                message = f"is not valid JSON ({cause}). Mend this row or remove it."
                raise InputError(
                    message, self.path, line + text.count("\n", counted, stop)
                ) from None
            if not isinstance(row, dict):
                message = 'is not a row. Write each as an object, such as {"id": "q1", ...}.'
                raise InputError(message, self.path, line)
            if row:
                yield line, row

    def _csv_rows(self, lines: Iterator[str]) -> Rows:
        csv.field_size_limit(MAX_ROW)
        head = list(islice(lines, MAX_TITLE_LINES))
        if any("\0" in text for text in head):
            message = "holds NUL bytes, so it is not text. Save it as CSV, JSON or JSON lines."
            raise InputError(message, self.path)
        skipped, delimiter = _find_header(head)
        reader = csv.reader(
            chain(head[skipped:], lines), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        line = skipped + 1
        try:
            header = [as_written(name) for name in next(reader)]
            self._check_header(header, line)
            line = skipped + reader.line_num + 1
            for record in reader:
                cells = list(map(as_written if "'" in "".join(record) else str.strip, record))
                if any(cells[len(header) :]):
                    message = (
                        f"has {len(cells)} cells, and the header has {len(header)}. "
                        f"Put double quotes around each cell that holds {delimiter!r}."
                    )
                    raise InputError(message, self.path, line)
                if any(cells) and cells not in (header, ["```"]):
                    cells += [""] * (len(header) - len(cells))
                    row = dict(zip(header, cells, strict=False))
                    row.pop("", None)  # a column without a name
                    yield line, row
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            message = (
                f"is not valid CSV ({error}). Close each quoted cell, and double the quotes in it."
            )
            raise InputError(message, self.path, line) from None

    def _check_header(self, header: list[str], line: int) -> None:
        seen = set()
        for name in filter(None, header):
            if plain(name) in seen:
                raise InputError(f"has two columns named '{name}'. Rename one.", self.path, line)
            seen.add(plain(name))


def _find_header(head: list[str]) -> tuple[int, str]:
    """The line and separator that give the most column names we know. Titles give none."""

    def merit(choice: tuple[int, str]) -> tuple[int, int]:
        cells = next(csv.reader([head[choice[0]]], delimiter=choice[1], skipinitialspace=True), [])
        names = {plain(cell) for cell in cells if 0 < len(cell) < 100}
        if not any(name in _KEY_NAMES or name.startswith("__expected") for name in names):
            return 0, min(sum(name.islower() for name in names), 2)  # words, not numbers
        return 1 + len(names & _KNOWN_NAMES.keys()), len(names)

    filled = [index for index, text in enumerate(head) if text.strip()]
    return max(((index, delimiter) for index in filled for delimiter in ",;\t|"), key=merit)


def _is_row(line: str) -> bool:
    """Whether a first line is a row, and not the start of a document or a wrapper around rows."""
    try:
        value = json.loads(line) if line.lstrip().startswith("{") else {}
    except ValueError:
        return False
    return bool(value) and bool(fields_of(value, KEYS) or not _WRAPPER.search(line))


def _skip_gap(text: str, at: int) -> int:
    gap = _BETWEEN_ROWS.match(text, at)
    return gap.end() if gap else at


_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _decode(text: str, at: int) -> tuple[Any, int]:
    value, end = _DECODER.raw_decode(text, at)
    if _SURROGATE.search(text, at, end):  # half an emoji could never be written out again
        value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value, end
