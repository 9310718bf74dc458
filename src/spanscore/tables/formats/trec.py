"""Files with a row for each topic and document: TREC's qrels and runs, and BEIR's qrels."""

import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from math import isfinite
from pathlib import Path

from spanscore.errors import InputError
from spanscore.tables import cells
from spanscore.tables.cells import CellError, shown
from spanscore.tables.columns import (
    KEYS,
    SAMPLES,
    Cells,
    Rows,
    fields_of,
    plain,
    spellings,
)
from spanscore.tables.numbers import looks_numeric, number

QRELS, RUN = "a file of qrels", "a TREC run"
QRELS_LINE, RUN_LINE = "TOPIC 0 DOCUMENT GRADE", "TOPIC Q0 DOCUMENT RANK SCORE TAG"

# Their columns where they have a header, as BEIR, ir_datasets and PyTerrier write them.
_COLUMNS = {
    "id": "query_id qid topic topic_id",
    "query": KEYS["query"],
    "document": "docno doc_id corpus_id document_id pid",
    "value": "score relevance rel grade label",
    "rank": "rank",
    "iteration": "iteration iter q0",
    "tag": "tag run_id system",
}
_SPELLINGS = spellings(_COLUMNS)
# Without a header: the kind of file, and a line's topic, document and number.
_LINES = {
    QRELS_LINE: (QRELS, re.compile(r"([^\s,;]+)\s+(?:Q?0|[\d.]+)\s+(\S+)\s+(-?\d+(?:\.\d+)?)")),
    RUN_LINE: (
        RUN,
        re.compile(
            r"([^\s,;]+)\s+(?:[Qq]0|\d+)\s+(\S+)\s+\d+"
            r"\s+([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:\s.*)?"
        ),
    ),
}

Entry = tuple[int, str, str, float, Cells]  # a line, its topic, document and number, and its row


def form_of(head: Iterable[str]) -> str | None:
    """The form that the first lines of a file have, if it is one of TREC's."""
    first = [text for _, text in islice(_without_comments(head), 2)]
    fitting = (form for form, (_, line) in _LINES.items() if all(map(line.fullmatch, first)))
    return next(fitting, None) if first else None


def read_lines(lines: Iterable[str], form: str, path: Path) -> tuple[str, Rows]:
    """The kind of a file in that form, and a row for each of its topics."""
    kind, pattern = _LINES[form]

    def entries() -> Iterator[Entry]:
        for line, text in _without_comments(lines):
            found = pattern.fullmatch(text)
            if not found or not isfinite(value := float(found[3])):
                raise InputError(f"is not like the lines above it. Write it as {form}.", path, line)
            yield line, found[1], found[2], value, {}

    return kind, _by_topic(entries(), kind, path)


def kind_of(row: Cells) -> str | None:
    """QRELS or RUN if a row has the columns of one, and besides those only remarks."""
    fields, others = fields_of(row, _COLUMNS).keys(), _other_cells(row)
    has_more = fields_of(others, SAMPLES) or any(map(looks_numeric, others.values()))
    if has_more or not {"id", "document"} <= fields:
        return None
    return RUN if "rank" in fields else QRELS if "value" in fields else None


def read_rows(rows: Rows, kind: str, path: Path) -> Rows:
    """A row for each topic of a table. Ranks count only in one that has no scores."""
    first_row = next(rows)
    columns = fields_of(first_row[1], _COLUMNS)
    wanted = columns["id"], columns["document"], columns.get("value") or columns["rank"]
    sign = 1 if "value" in columns else -1

    def entries() -> Iterator[Entry]:
        for line, row in chain([first_row], rows):
            try:
                topic, document, value = _entry(row, *wanted)
            except CellError as error:
                raise InputError(str(error), path, line) from None
            yield line, topic, document, sign * value, row

    return _by_topic(entries(), kind, path, columns.get("query"))


def _by_topic(entries: Iterable[Entry], kind: str, path: Path, query: str | None = None) -> Rows:
    """A row for each topic: with its grades, or with its documents in trec_eval's order.

    That is by falling score in single precision, and among equal scores by falling id. `query` is
    the column of the question, if there is one.
    """
    topics: dict[str, tuple[int, Cells, dict[str, float]]] = {}
    for line, topic, document, value, row in entries:
        _, _, values = topics.get(topic) or topics.setdefault(topic, (line, row, {}))
        if document in values and (kind == RUN or values[document] != value):
            fault = f"lists '{document}' for the topic '{topic}' a second time."
            raise InputError(f"{fault} Keep one of the lines, and one run to a file.", path, line)
        values[document] = value
    for topic, (line, first, values) in topics.items():
        row = {"id": topic} | _other_cells(first)
        if query:
            row["query"] = first.get(query)
        if kind == QRELS:
            yield line, row | {"relevant_docs": values}
        else:
            ranked = sorted(zip(array("f", values.values()), values, strict=True), reverse=True)
            yield line, row | {"context_ids": [document for _, document in ranked]}


def _other_cells(row: Cells) -> Cells:
    return {column: cell for column, cell in row.items() if plain(column) not in _SPELLINGS}


def _entry(row: Cells, *columns: str) -> tuple[str, str, float]:
    """A row's topic, document and number, which are in these three columns."""
    topic, document, written = map(row.get, columns)
    topic, document = cells.text(topic, columns[0]), cells.text(document, columns[1])
    value = number(written, columns[2])
    if not topic or not document or value is None:
        held = shown([topic, document, written])
        raise CellError(f"needs a topic, a document and a number, and has {held}.")
    return topic, document, value


def _without_comments(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The numbered lines that hold something. A # further on in a line is part of an id."""
    for line, text in enumerate(lines, 1):
        text = text.strip()
        if text and not text.startswith("#"):
            yield line, text
