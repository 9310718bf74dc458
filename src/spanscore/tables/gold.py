"""Reading a gold set: the questions, and what is expected for each."""

import logging
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from spanscore.config.settings import Config
from spanscore.errors import InputError
from spanscore.model.case import GoldRow
from spanscore.model.passage_keys import ID_KEYS, TEXT_KEYS
from spanscore.tables import cells
from spanscore.tables.cells import CellError, shown
from spanscore.tables.columns import (
    GOLD,
    OBSERVED,
    OUTPUTS,
    Cells,
    Renamer,
    fields_of,
    first_of,
    plain,
)
from spanscore.tables.dataset import MAPPED_SCORES, PEEK_ROWS, Dataset
from spanscore.tables.formats import trec
from spanscore.tables.numbers import number
from spanscore.tables.tools import expected_tools
from spanscore.tables.topics import questions_for
from spanscore.tables.unplaced import unplaced
from spanscore.text.facts.evidence import fact_sentences
from spanscore.text.fingerprint import fingerprint
from spanscore.text.match import normalise

log = logging.getLogger(__name__)

NO_QUESTION = "is empty or absent. Fill in the question, or remove the row."
LONG_SENTENCE = 500  # characters
GRADED_BY = "graded_by"  # the column in which `gold add` notes who graded each document
ADDED_BECAUSE = "added_because"  # the column in which it notes why a row from a trace was added
NAME_THE_QUERIES = 'Qrels have only ids: name their questions in gate.toml, as queries = "FILE".'
GRADE_KEYS = ("grade", "relevance", "rel", "score")
# A passage's other id keys, such as chunk_id, name its document only if it has none of these.
_PREFERRED_KEYS = ("id", "doc_id", "document_id", "docid", "source")
DOCUMENT_KEYS = tuple(dict.fromkeys(_PREFERRED_KEYS + ID_KEYS))
# What an entry for a document may hold besides its grade or its text, in the plain spelling.
DESCRIPTIVE_KEYS = {
    *map(plain, (*DOCUMENT_KEYS, *TEXT_KEYS, *GRADE_KEYS)),
    *("metadata", "meta", "title", "name", "url", "uri", "link", "path", "file", "filename"),
    *("page", "pages", "section", "type", "date", "rank", "note", "notes", "comment", "reason"),
}

# Columns that say where a row came from. They are not read, and that needs no mention.
_PROVENANCE = (
    "writtenby",
    "gradedby",
    "traceid",
    "addedbecause",
    "note",
    "notes",
    "comment",
    "comments",
)
_NEVER_NAMED = (*_PROVENANCE, plain(MAPPED_SCORES))
_COLUMNS = GOLD | {
    "answer": "answer",
    "answers": "answers",
    "output": " ".join(OBSERVED[field] for field in sorted(OUTPUTS - {"answer", "messages"})),
}
# The other fields whose cells may be read as each of these.
_ALSO_READ_FROM = {
    "gold_facts": ("context",),
    "reference_answer": ("answer",),
    "reference_answers": ("answers",),
    "contexts": ("documents", "context"),
}
_BAR = r"\|"
_BAR_WITHOUT_SPACES = r"(?<=\S)\|(?=\S)"  # "a|b" is a list, but "Fee | 150 EUR" quotes a table
# promptfoo writes an assertion as "kind: value" or "kind(threshold): value".
_ASSERTION = re.compile(r"([a-z][a-z0-9-]+)(?:\([\d.]+\))?:(?!\d)\s*(.*)", re.DOTALL)
_REFERENCE_ASSERTIONS = ("equals", "similar", "factuality")


class GoldEntry(NamedTuple):
    """One row of a gold file: where it starts, what is written there, and what that means."""

    line: int
    cells: Cells
    row: GoldRow


def load_gold(path: Path, config: Config | None = None) -> list[GoldRow]:
    """The rows of a gold file, each with an id and a question, under `config`'s [columns]."""
    config = config or Config()
    rows = gold_rows(Dataset(path, config.columns, "gold set"), config.queries)
    require_questions(rows, path)
    return rows


def gold_rows(table: Dataset, queries: Path | None) -> list[GoldRow]:
    """The rows of a gold set. A row that is repeated exactly is returned once.

    Qrels get their questions from the file `queries`, or from one beside them, or stay without.
    """
    reader = GoldReader(table.path)
    rows = {entry.row.id: entry.row for entry in reader.read(table)}
    reader.report(rows.values())
    if unasked := [row.id for row in rows.values() if not row.query]:
        questions = questions_for(unasked, table.path, queries)
        for name in unasked:
            rows[name].query = questions.get(name, "")
    return list(rows.values())


def require_questions(rows: Iterable[GoldRow], path: Path | None) -> None:
    """Raises InputError if a gold set has only the ids of its questions."""
    if not all(row.query for row in rows):
        raise InputError(f"holds no questions. {NAME_THE_QUERIES}", path)


class GoldReader:
    """Turns a table into gold rows, and collects notes on how it was read."""

    def __init__(self, path: Path):
        self.path, self.columns = path, Renamer(path, _COLUMNS)
        self._repeated_rows: list[str] = []
        self._notes: set[str] = set()
        self._unread_assertions: dict[str, None] = {}  # promptfoo's kinds, as an ordered set

    def read(self, table: Dataset) -> list[GoldEntry]:
        """An entry for each row of the table. Exact repeats of a row without an id share one id."""
        entries, derived_ids = [], DerivedIds()
        first_lines: dict[str, int] = {}
        for line, written in table:
            try:
                row = self._row(line, written, table)
                if row.id in first_lines:
                    raise CellError(
                        f"the id '{row.id}' is already used on line {first_lines[row.id]}. "
                        "Give each row its own id."
                    )
            except CellError as error:
                raise row_error(error, table, self.columns, line) from None
            row.id = row.id or derived_ids.id_for(row)
            if row.id in first_lines:
                self._repeated_rows.append(f"line {line} repeats line {first_lines[row.id]}")
            first_lines.setdefault(row.id, line)
            entries.append(GoldEntry(line, written, row))
        if table.layout:  # Those columns are the format's reader's, and may not be in the file.
            for column in ("titles", "corpus"):
                self.columns.unread.pop(column, None)
        return entries

    def report(self, rows: Iterable[GoldRow]) -> None:
        """Logs what was left out of `rows`, and which columns were read under another meaning."""
        if self._unread_assertions:
            kinds = ", ".join(self._unread_assertions)
            log.warning(f"{self.path}: these promptfoo assertions are not read: {kinds}.")
        if self._repeated_rows:
            repeats = ", ".join(self._repeated_rows[:5])
            log.warning(f"{self.path}: repeated rows are read once ({repeats}).")
        for note in sorted(self._notes):
            log.info(f"{self.path}: {note}")
        facts_column = self.columns.column("gold_facts") or self.columns.column("context")
        say_what_was_read(self.columns, facts_column, rows)

    def _row(self, line: int, written: Cells, table: Dataset) -> GoldRow:
        """What one row's cells expect. Its id is empty if the file gives none."""
        if table.is_csv and any(column.startswith("__expected") for column in written):
            written = self._from_promptfoo(written)
        [(_, fields)] = self.columns.rename([(line, written)])
        if "answer" in fields or "answers" in fields:
            self._use_answer_as_reference(fields)
        if "context" in fields:
            fields.setdefault("gold_facts", fields["context"])
        row = gold_row(fields, table.is_csv)
        if written.get(ADDED_BECAUSE) and not row.expects_something:
            row.unfilled = cells.is_blank(fields.get("answerable", fields.get("unanswerable")))
        if not row.query and table.layout != trec.QRELS:
            raise CellError(NO_QUESTION, "query")
        forbidden = expected_tools(fields.get("forbidden_tools"), "forbidden_tools")
        if any(tool.arguments for tool in forbidden):
            self._notes.add("forbidden tools go by name alone, whatever arguments it lists.")
        return row

    def _use_answer_as_reference(self, fields: Cells) -> None:
        """Makes `answer` the reference, unless the row has one or holds a pipeline's output.

        A pipeline's own answers, used as references, would give it a perfect score.
        """
        if "reference_answer" in fields or "reference_answers" in fields:
            return
        if "output" in fields:
            self._notes.add(
                "its answers look like a pipeline's. If they are references, name them 'reference'."
            )
            return
        fields["reference_answer"] = fields.get("answer")
        fields["reference_answers"] = fields.get("answers")
        self._notes.add("its answers are read as reference answers.")

    def _from_promptfoo(self, test: Cells) -> Cells:
        """A promptfoo test as a gold row's cells.

        A lone variable is the question, and assertions of equality give the references.
        """
        row = {name: cell for name, cell in test.items() if not name.startswith("__expected")}
        ours = (GRADED_BY, fields_of(row, GOLD).get("relevant_docs"))
        variables = [name for name in row if not name.startswith("__") and name not in ours]
        if len(variables) == 1:
            row["query"] = row.pop(variables[0])
        row["reference_answers"] = []
        for name, cell in test.items():
            if name.startswith("__expected") and cell != "":
                assertion = _ASSERTION.fullmatch(str(cell))
                kind, value = assertion.groups() if assertion else ("equals", cell)
                if kind in _REFERENCE_ASSERTIONS:
                    row["reference_answers"].append(value)
                else:
                    self._unread_assertions[kind] = None
        return row


def gold_row(fields: Cells, is_csv: bool) -> GoldRow:
    """The expectations in one row, whose cells go by our field names.

    An id or a question that is absent comes back empty.
    """
    row = GoldRow(
        id=cells.text(fields.get("id"), "id") or "",
        query=cells.text(fields.get("query"), "query") or "",
        group=cells.name(fields.get("group"), "group", is_csv=is_csv),
        conversation=cells.conversation(fields.get("conversation"), is_csv=is_csv),
    )
    if (value := fields.get("relevant_docs")) is not None:
        row.relevant_docs = read_grades(value)
    if (value := fields.get("gold_facts")) is not None:
        separator = _BAR if is_csv else _BAR_WITHOUT_SPACES
        row.gold_facts = cells.texts(value, "gold_facts", separator=separator)
    if (value := fields.get("reference_answers")) is not None:
        separator_in_csv = _BAR if is_csv else None
        row.reference_answers = cells.texts(value, "reference_answers", separator=separator_in_csv)
    if (value := fields.get("reference_answer")) is not None:
        row.reference_answers = tuple(dict.fromkeys(_references(value) + row.reference_answers))
    if (value := fields.get("answerable")) is not None:
        row.answerable = cells.flag(value, "answerable") is not False
    elif (value := fields.get("unanswerable")) is not None:
        row.answerable = not cells.flag(value, "unanswerable")
    if cells.names(value := fields.get("expected_tools"), "expected_tools") is not None:
        row.expected_tools = expected_tools(value, "expected_tools")
    if (value := fields.get("forbidden_tools")) is not None:
        row.forbidden_tools = tuple(tool.name for tool in expected_tools(value, "forbidden_tools"))
    if (value := fields.get("tags")) is not None:
        row.tags = cells.tags(value, is_csv=is_csv)
    return row


def question_id(query: str, conversation: str | None = None) -> str:
    """An id made from a question's words, whatever their case and spacing."""
    words = normalise(query)
    return "q-" + fingerprint(f"{conversation}\0{words}" if conversation else words)


class DerivedIds:
    """Gives ids to the rows of one file that have none."""

    def __init__(self) -> None:
        # For each question's id, the number of each distinct row that asks it.
        self._numbers: dict[str, dict[str, int]] = {}

    def id_for(self, row: GoldRow) -> str:
        """The question's id, with -2, -3 and so on for further rows that ask the same.

        A row that repeats an earlier one exactly gets that row's id, except in a conversation,
        where the same words again are another turn.
        """
        base = question_id(row.query, row.conversation)
        numbers = self._numbers.setdefault(base, {})
        if row.conversation:
            content = f"turn {len(numbers)}"
        else:
            content = repr(structs.replace(row, query=""))
        position = numbers.setdefault(content, len(numbers) + 1)
        return base if position == 1 else f"{base}-{position}"


def read_grades(value: Any) -> dict[str, float]:
    """Each document's grade, from a `relevant_docs` cell.

    The cell is a mapping of id to grade, or a list of ids or of {"id": ..., "grade": ...}.
    A listed document without a grade has grade 1.
    """
    value = cells.literal(value)
    is_mapping_of_grades = isinstance(value, dict) and "id" not in value
    if not is_mapping_of_grades:
        listed = cells.ids(value, "relevant_docs") or []
        if all(isinstance(item, str) and item for item in listed):
            return dict.fromkeys(map(str.strip, listed), 1.0)
        value = dict(_id_and_grade(item) for item in listed if not cells.is_blank(item))
    grades = {}
    for document, written in value.items():
        if (grade := number(written, "relevant_docs")) is not None:
            grades[document.strip()] = grade
        elif written is not None:  # a dataframe fills in null for the other rows' documents
            fault = f"gives '{document}' the grade {shown(written)}, which must be a number."
            raise CellError(fault, "relevant_docs")
    return grades


def document_id(document: Cells) -> Any:
    """The id in an object that describes a document or a passage of one, or None."""
    metadata = document.get("metadata")
    if isinstance(metadata, dict) and first_of(document, _PREFERRED_KEYS) is None:
        document = document | {key: metadata.get(key) for key in _PREFERRED_KEYS}
    return first_of(document, DOCUMENT_KEYS)


def is_long_sentence(fact: str) -> bool:
    """Whether a fact must be whole in one passage, yet is so long that chunking may well cut it."""
    return len(fact) > LONG_SENTENCE and len(fact_sentences(fact)) == 1


def _has_questions(table: Dataset) -> bool:
    """Whether any of the first rows has a column for the question."""
    return any("query" in fields_of(row, GOLD) for _, row in islice(table, PEEK_ROWS))


def row_error(error: CellError, table: Dataset, columns: Renamer, line: int) -> InputError:
    """A cell's fault under the file's own name for the column, with a mapping if one could help."""
    field = error.field
    if field is None:
        return InputError(str(error), table.path, line)
    sources = (field, *_ALSO_READ_FROM.get(field, ()))
    column = next(filter(None, (table.origins.get(f) or columns.column(f) for f in sources)), None)
    if field == "query" and column is None and not _has_questions(table):
        return unplaced(table, "no column holds the question.")
    fault = f"'{column or field}' {error.fault}"
    if field == "query" and error.fault != NO_QUESTION:
        return unplaced(table, fault, line)
    if column and plain(column) != plain(field) and field != "query":
        fault += (
            f" It is read as {field}; [columns] in gate.toml can name another column or a part."
        )
    return InputError(fault, table.path, line)


def say_what_was_read(columns: Renamer, facts_column: str | None, rows: Iterable[GoldRow]) -> None:
    """Logs the columns that were not read, and whether a column of contexts gave the gold facts."""
    if unread := [column for column in columns.unread if plain(column) not in _NEVER_NAMED]:
        log.info(f"{columns.path}: columns not read: {', '.join(unread[:12])}.")
    if facts_column and "context" in facts_column.casefold():
        note = f"{columns.path}: '{facts_column}' is read as gold facts"
        if any(is_long_sentence(fact) for row in rows for fact in row.gold_facts):
            log.warning(
                f"{note}, and some are one long sentence, which context_sufficiency finds only "
                "whole in one passage. Compare chunkings by evidence_recall."
            )
        else:
            log.info(f"{note}.")


def _id_and_grade(item: Any) -> tuple[str, Any]:
    """One item of a list of relevant documents, which is a bare id or an object."""
    entry = item if isinstance(item, dict) else {"id": item}
    document = cells.text(document_id(entry), "relevant_docs")
    if document is None:
        raise CellError(f"holds {shown(item)}. List the documents' ids.", "relevant_docs")
    grade = first_of(entry, GRADE_KEYS)
    if grade is None:
        known = DESCRIPTIVE_KEYS - set(GRADE_KEYS)
        cells.refuse_unknown_keys(entry, known, "relevant_docs", '{"id": "...", "grade": 2}')
    return document, 1 if grade is None else grade


def _references(value: Any) -> tuple[str, ...]:
    """The answers in a `reference_answer` cell, which holds one or a list.

    A text is read as a list only if it spells a list of texts: "[1, 2]" is one answer.
    """
    listed = cells.literal(value)
    spells_texts = isinstance(listed, list) and all(isinstance(item, str) for item in listed)
    if isinstance(value, str) and not spells_texts:
        is_missing = value.strip().casefold() in ("nan", "null", "#n/a")
        listed = [] if is_missing else [value]
    return cells.texts(listed, "reference_answer", separator=None)
