"""Reading a file of labels, as typed by hand or saved by a spreadsheet."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from spanscore.errors import InputError
from spanscore.tables import cells
from spanscore.tables.cells import CellError, shown
from spanscore.tables.columns import LABELS, Cells, Renamer, fields_of
from spanscore.tables.numbers import decimal_mark, number
from spanscore.tables.reader import Table
from spanscore.text.fingerprint import fingerprint
from spanscore.text.match import normalise

RANDOM, DISAGREEMENT = "random", "disagreement"  # how the cases of a sheet were chosen
HASH_PREFIX = "h:"  # a spreadsheet would take a hash such as 12345678e901 for a number

_GOOD = ("correct", "right", "supported", "relevant", "good")
_BAD = ("incorrect", "wrong", "unsupported", "irrelevant", "bad")
_WORDS = dict.fromkeys(_GOOD, 1.0) | dict.fromkeys(_BAD, 0.0)
_LEVEL_AND_WORDS = re.compile(r"(\d+)\s*[-:=(.]?\s*[^\W\d_]\D*")  # "4 - right with an omission"
_COLUMNS = LABELS | {"answer": "answer", "verdicts": "verdicts"}
# A labeller that is called a model, or has the name of a well-known one. Gemma is a name too.
_MODEL = re.compile(
    r"(?<![a-z])(?:models?|llms?|(?-i:AI)|(?:chat)?gpt|claude|sonnet|opus|haiku|gemini|gemma-?\d"
    r"|llama|mi[sx]tral|qwen|deepseek|granite|grok|openai|anthropic)(?![a-z])",
    re.IGNORECASE,
)


class Label(Struct, kw_only=True):
    """One row of a file of labels."""

    line: int
    written: str  # empty for a row that is not labelled yet
    value: float | None  # None where what is written is no label
    id: str | None = None
    query: str | None = None
    metric: str | None = None
    run: str | None = None
    labelled_by: str | None = None
    answer_hash: str | None = None
    sample: str | None = None
    verdicts: str | None = None  # what two judges said, in a sheet of disagreements

    @property
    def is_word(self) -> bool:
        """Whether it is a word such as "pass", which stands for 1 only on a scale from 0 to 1."""
        return not any(map(str.isdigit, self.written))

    @property
    def is_by_model(self) -> bool:
        """Whether `labelled_by` says that a model gave this label."""
        return bool(_MODEL.search(self.labelled_by or ""))

    def is_for(self, answer_hash: str | None) -> bool:
        """Whether it may be for the answer with this hash. It may if either hash is unknown."""
        if self.answer_hash is None or answer_hash is None or answer_hash == self.answer_hash:
            return True
        try:  # A spreadsheet rounds a hash that looks like a number, as to 1.23457E+11.
            ratio = float(self.answer_hash.replace(",", ".")) / float(answer_hash)
        except (ValueError, ZeroDivisionError):
            return False
        return abs(ratio - 1) < 0.01


def has_label_column(path: Path) -> bool:
    """Whether the first row of a table has a column for labels."""
    _, first_row = next(iter(Table(path)))
    return "label" in fields_of(first_row, LABELS)


def load_labels(path: Path) -> list[Label]:
    """A Label for each row of a file, blank ones included."""
    columns = Renamer(path, _COLUMNS)
    rows = list(columns.rename(Table(path)))
    if not columns.column("label") or not (columns.column("id") or columns.column("query")):
        found = shown([column for shape in columns.shapes for column in shape])
        raise InputError(f"labels need the columns 'id' and 'label' (found {found}).", path)
    mark = decimal_mark(fields.get("label") for _, fields in rows)
    labels = []
    for line, fields in rows:
        try:
            labels.append(_label(line, fields, mark))
        except CellError as error:
            raise InputError(str(error), path, line) from None
    return labels


def _label(line: int, fields: Cells, mark: str | None) -> Label:
    """One row as a Label. `mark` is the file's decimal mark, if it shows one."""
    texts = {field: cells.text(value, field) for field, value in fields.items()}
    written = texts.get("label") or ""
    if cells.is_blank(written):
        written = ""
    return Label(
        line=line,
        written=written,
        value=_value(fields["label"], mark) if written else None,
        id=texts.get("id"),
        query=texts.get("query"),
        metric=texts.get("metric"),
        run=texts.get("run"),
        labelled_by=texts.get("labelled_by"),
        answer_hash=_answer_hash(texts.get("answer_hash"), texts.get("answer")),
        sample=_how_chosen(texts.get("sample") or ""),
        verdicts=texts.get("verdicts"),
    )


def _answer_hash(written: str | None, answer: str | None) -> str | None:
    """The hash that a row gives, else that of its answer."""
    if written:
        return written.casefold().removeprefix(HASH_PREFIX)
    return fingerprint(answer) if answer else None


def _how_chosen(sample: str) -> str | None:
    """RANDOM or DISAGREEMENT if a `sample` cell says so, in whatever words, else None."""
    if "disagree" in normalise(sample):
        return DISAGREEMENT
    return RANDOM if normalise(sample).startswith(RANDOM) else None


def _value(cell: Any, mark: str | None) -> float | None:
    """A label as a number. It may be one, start with one, or be a word such as "correct"."""
    value = number(cell, "label", mark)
    if value is not None or not isinstance(cell, str):
        return value
    level = _LEVEL_AND_WORDS.fullmatch(cell)
    return float(level[1]) if level else _WORDS.get(cell.casefold())
