"""Samples: rows that hold what a pipeline answered, for pipelines that write no traces."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from spanscore.dialects.passages import labels_of
from spanscore.errors import InputError
from spanscore.model.case import Case, Document, GoldRow, LabelledDocument, Run, TrafficTest, Usage
from spanscore.model.finish_reasons import finish_reason
from spanscore.model.history import AnsweredTurn, histories
from spanscore.model.passage_keys import TEXT_KEYS
from spanscore.model.tokens import TokenCounts, counts_in, reconcile
from spanscore.model.unknown import Unknown
from spanscore.tables import cells
from spanscore.tables.cells import CellError, shown
from spanscore.tables.columns import (
    OBSERVED,
    SAMPLES,
    Cells,
    Renamer,
    fields_of,
    first_of,
    plain,
)
from spanscore.tables.dataset import MAPPED_SCORES, Dataset
from spanscore.tables.formats import trec
from spanscore.tables.gold import (
    DESCRIPTIVE_KEYS,
    NO_QUESTION,
    document_id,
    gold_row,
    row_error,
)
from spanscore.tables.numbers import decimal_marks, looks_numeric, number
from spanscore.tables.sample_gold import Samples, with_gold_rows
from spanscore.tables.score_columns import with_recorded_scores
from spanscore.tables.tools import tool_calls

COLUMNS = {field: names for field, names in SAMPLES.items() if field != "messages"}
COLUMNS["scores"] = MAPPED_SCORES
REPLY_COLUMNS = {f: names for f, names in COLUMNS.items() if f in (*OBSERVED, "context", "scores")}
_TEXT_KEYS = tuple(dict.fromkeys(("text", *TEXT_KEYS)))
_PLAIN_KEYS = {"id", "text", "score", "rank"}
_DETAILS = OBSERVED.keys() - {"answer", "contexts", "documents", "context_ids"} | {"scores"}
_DOCUMENTS = tuple[Document, ...]
_NO_TEXT_KEYS = DESCRIPTIVE_KEYS - set(map(plain, TEXT_KEYS))
_PASSAGE_FORM = '{"id": "...", "text": "..."}'
_ONE_PASSAGE = ("passage", "passageid", "chunk", "chunkid", "chunktext", "docid", "documentid")
_SPACED_BAR = re.compile(r"\s\|\s")
_UNSPACED_BAR = r"(?<!\s)\||\|(?!\s)"
_TOKEN_COLUMNS = (
    "input_tokens",
    "output_tokens",
    "tokens",
    "cached_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)

_MODELS_ANSWER = re.compile(
    r"(?:model|llm|ai|bot|rag|system|agent|assistant|pipeline|generated|predicted|pred)"
    r"[ _-]?(?:answer|response|output|prediction|text)",
    re.IGNORECASE,
)


def load_samples(
    table: Dataset, gold: list[GoldRow] | None, is_traffic: TrafficTest | None = None
) -> Run:
    """Read a case from each row. Rows that share an id are trials of one question."""
    columns = Renamer(table.path, COLUMNS)
    rows = iter(table)  # which shows whether it is CSV
    samples = read_samples(table, columns, columns.rename(with_recorded_scores(rows)))
    for line, case in samples:
        if not case.gold.query and not (gold and case.gold.id):
            if table.layout == trec.RUN:
                raise InputError(f"is {trec.RUN}. Name its qrels with --gold.", table.path)
            raise row_error(CellError(NO_QUESTION, "query"), table, columns, line)
    _refuse_a_row_per_passage(samples, columns)
    _refuse_two_answers(table, columns)
    cases = with_gold_rows(samples, gold, columns, is_traffic)
    if table.layout == trec.RUN:  # It has no other way to say that a search found nothing.
        cases = [
            case if case.found else Case(case.gold, documents=(), error=False) for case in cases
        ]
    trials = [AnsweredTurn(case.gold, case.answer) for case in cases]
    for case, history in zip(cases, histories([c.gold for c in cases], trials), strict=True):
        case.history = history
    return Run(table.path.stem, cases)


def read_samples(table: Dataset, columns: Renamer, rows: Iterable[tuple[int, Cells]]) -> Samples:
    """Read each of a table's `rows`, which `columns` has renamed, with its own gold fields."""
    marks: dict[str, str] = {}
    if table.is_csv:
        rows = list(rows)
        marks = _decimal_marks([fields for _, fields in rows], table.delimiter)
    samples = []
    runs: dict[str, str] = {}
    for line, fields in rows:
        try:
            case = _case(fields, table.is_csv, marks)
            if "run" in fields:
                _check_one_run(runs, case.gold.id or case.gold.query, fields["run"])
        except CellError as error:
            raise row_error(error, table, columns, line) from None
        samples.append((line, case))
    return samples


def _refuse_two_answers(table: Dataset, columns: Renamer) -> None:
    """Raise if `answer` may be a data set's reference, beside a column such as `model_answer`."""
    answer = columns.column("answer")
    has_reference = columns.column("reference_answer") or columns.column("reference_answers")
    if not answer or has_reference or "answer" in table.origins:
        return
    if other := next(filter(_MODELS_ANSWER.fullmatch, columns.unread), None):
        raise InputError(
            f"has both '{answer}' and '{other}'. Say which is the pipeline's, in gate.toml:\n\n"
            f'[columns]\nanswer = "{other}"\nreference_answer = "{answer}"',
            table.path,
        )


def _decimal_marks(rows: list[Cells], delimiter: str) -> dict[str, str]:
    """Return the decimal mark of each column of CSV that may have decimals, by field or score."""
    numbers = [
        {f: row.get(f) for f in ("latency", "latency_ms")} | row.get("scores", {}) for row in rows
    ]
    return decimal_marks({name: [row[name] for row in numbers] for name in numbers[0]}, delimiter)


def _refuse_a_row_per_passage(samples: Samples, columns: Renamer) -> None:
    """Refuse a file whose rows for one question are its passages, and would pass for trials."""
    column = next((name for name in columns.unread if plain(name) in _ONE_PASSAGE), None)
    if not column or any(case.documents for _, case in samples):
        return
    if len({case.gold.id or case.gold.query for _, case in samples}) < len(samples):
        raise InputError(
            f"has a row for each passage (see its column '{column}'). Write one row for each "
            "question, with its passages as a list under 'contexts'.",
            columns.path,
        )


def read_sample(row: Cells) -> Case:
    """Read what a pipeline did from one row that is in no file. Raises CellError."""
    columns = fields_of(row, REPLY_COLUMNS)
    return _case({field: row[column] for field, column in columns.items()}, False, {})


def _check_one_run(runs: dict[str, str], question: str, run: Any) -> None:
    """Refuse two named pipelines' answers to one question. Runs 1, 2 and 3 are trials."""
    if not looks_numeric(run) and runs.setdefault(question, str(run)) != str(run):
        raise CellError(
            f"answers a question for the run '{run}' that '{runs[question]}' answered above. "
            "Save each run as a file of its own."
        )


def _case(fields: Cells, is_csv: bool, marks: Mapping[str, str]) -> Case:
    """Read one row: its gold fields, and what the pipeline did."""
    if "context" in fields and fields.keys() & {"contexts", "documents"}:
        fields.setdefault("gold_facts", fields.pop("context"))  # deepeval's ideal context
    case = Case(gold_row(fields, is_csv), error=False)
    answer = fields.get("answer")
    if isinstance(answer, dict | list):  # structured output
        answer = msgspec.json.encode(answer).decode()
    case.answer = answer if type(answer) is str and not is_csv else cells.text(answer, "answer")
    case.documents = _documents(fields, is_csv)
    if case.documents is None and not cells.is_blank(context := fields.get("context")):
        if isinstance(listed := cells.literal(context), list):
            case.documents = tuple(map(_document, listed))
        else:
            case.context = cells.text(context, "context")
    if not _DETAILS.isdisjoint(fields):
        _add_details(case, fields, marks)
    return case


def _documents(fields: Cells, is_csv: bool) -> _DOCUMENTS | None:
    """Read a row's passages, pairing their texts with a column of ids if there is one."""
    given = fields.get("contexts", fields.get("documents"))
    ids = cells.ids(fields["context_ids"], "context_ids") if "context_ids" in fields else None
    listed = (
        _split_passages(given, ids) if is_csv else cells.items(given, "contexts", separator=None)
    )
    if listed and "contexts" not in fields and all(map(_is_bare_id, listed)):
        return tuple(Document(cells.text(item, "documents")) for item in listed)
    documents = None if listed is None else _read_passages(listed)
    if ids is None:
        return documents
    if documents and len(documents) != len(ids):
        raise CellError(
            f"has {len(ids)} context ids and {len(documents)} contexts. Give one id for each."
        )
    texts = [document.text for document in documents] if documents else [None] * len(ids)
    return tuple(Document(cells.text(i, "context_ids"), t) for i, t in zip(ids, texts, strict=True))


def _split_passages(cell: Any, ids: list[Any] | None) -> list[Any] | None:
    """Split a cell of CSV into passages. A bar between spaces may be part of one, as in a menu.

    It is if other bars have no spaces. Otherwise the number of `ids` must tell.
    """
    listed = cells.items(cell, "contexts", separator=_UNSPACED_BAR)
    if listed != [cell] or not _SPACED_BAR.search(str(cell)):
        return listed
    parts = cells.items(cell, "contexts", separator=r"\|") or []
    if ids is None and len(parts) > 1:
        raise CellError(
            f"holds {shown(cell)}, which may be one passage or several. "
            'Join several as a|b, without spaces, or write one as ["a | b"].',
            "contexts",
        )
    return parts if ids and len(ids) == len(parts) else listed


def _read_passages(listed: list[Any]) -> _DOCUMENTS:
    """Read a cell's passages.

    Plain {id, text} objects fill most large files, so they are converted in one call.
    """
    try:
        documents = msgspec.convert(listed, _DOCUMENTS)
        is_plain = _PLAIN_KEYS.issuperset(set().union(*listed))
        if is_plain and all(each.id or each.text for each in documents):
            return documents
    except msgspec.ValidationError:
        pass
    return tuple(map(_document, listed))


def _is_bare_id(item: Any) -> bool:
    """Whether an item of a `documents` column is an id rather than a text."""
    return isinstance(item, int) or (isinstance(item, str) and item.isascii() and " " not in item)


def _document(item: Any) -> Document:
    """Read one passage, given as its text or as an object."""
    if not isinstance(item, dict):
        return Document(None, item if isinstance(item, str) else cells.text(item, "contexts"))
    found, metadata = document_id(item), item.get("metadata")
    if found is None and isinstance(metadata, dict):
        found = document_id(metadata)
    passage = first_of(item, _TEXT_KEYS)
    if found is None and passage is None:
        fault = f"holds {shown(item)}. Write each as its text, or as {_PASSAGE_FORM}."
        raise CellError(fault, "contexts")
    if passage is None:  # Its text may be under another key. A number is no text.
        others = {key: value for key, value in item.items() if not looks_numeric(value)}
        cells.refuse_unknown_keys(others, _NO_TEXT_KEYS, "contexts", _PASSAGE_FORM)
    text = passage if isinstance(passage, str) else cells.text(passage, "contexts")
    labels = labels_of(item, item, metadata if isinstance(metadata, dict) else {}, passage)
    return LabelledDocument(cells.text(found, "contexts"), text, labels)


def _add_details(case: Case, fields: Cells, marks: Mapping[str, str]) -> None:
    """Read the optional columns: tool calls, model, latency, tokens, outcome and scores."""
    case.tool_calls = tool_calls(fields.get("tool_calls"))
    case.model = cells.text(fields.get("model"), "model")
    case.latency = _amount(fields, "latency", marks.get("latency"))
    milliseconds = _amount(fields, "latency_ms", marks.get("latency_ms"))
    if case.latency is None and milliseconds is not None:
        case.latency = milliseconds / 1000
    case.finish_reason = finish_reason(fields.get("finish_reason"))
    usage = _usage(fields, case.model)
    if isinstance(usage, Unknown):
        case.unknown["usage"] = usage.reason
    elif usage:
        case.usage = (usage,)
    case.error, case.error_message = cells.error(fields.get("error"))
    for name, cell in fields.get("scores", {}).items():
        if (score := number(cell, name, marks.get(name))) is not None:
            case.recorded_scores[name] = score


def _usage(fields: Cells, model: str | None) -> Usage | Unknown | None:
    """Read a row's tokens, from a vendor's `usage` object or from a column for each count."""
    if isinstance(nested := cells.literal(fields.get("tokens")), dict):
        counts = counts_in(nested)
        if counts == TokenCounts() and any(nested.values()):
            fault = f"holds {shown(nested)}. Name its counts input_tokens and output_tokens."
            raise CellError(fault, "tokens")
    else:
        amounts = (_amount(fields, column) for column in _TOKEN_COLUMNS)
        sent, received, total, read, written, reasoning = (
            None if amount is None else round(amount) for amount in amounts
        )
        counts = TokenCounts(sent, received, total, read, written, reasoning)
    usage = reconcile(model, counts)
    if usage is None and counts.total is not None:
        return Usage(None, counts.total, 0)  # No model, since a total alone cannot be priced.
    return usage


def _amount(fields: Cells, field: str, mark: str | None = None) -> float | None:
    """Read a number from 0 up. In a count of tokens, a lone comma or dot separates thousands."""
    value = fields.get(field)
    if cells.is_blank(value):
        return None
    if "tokens" in field and isinstance(value, str):
        mark = "." if "," in value else ","
    amount = number(value, field, mark)
    if amount is None or amount < 0:
        raise CellError(f"must be a number from 0 up, not {shown(value)}.", field)
    return amount
