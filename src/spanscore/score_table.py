"""Another tool's scores: a row for each case, and a column for each metric."""

import logging
from collections import defaultdict
from contextlib import suppress
from itertools import filterfalse, islice
from math import fsum, isfinite
from pathlib import Path
from typing import Any, NamedTuple

from spanscore.cases.gold import question_id, tags
from spanscore.errors import InputError
from spanscore.results import CaseResult
from spanscore.tables import cells
from spanscore.tables.cells import CellError, shown
from spanscore.tables.columns import GROUPING, KEYS, OBSERVED, RUN, SAMPLES, Cells, fields_of, plain
from spanscore.tables.numbers import decimal_mark, looks_numeric, number
from spanscore.tables.reader import Table
from spanscore.text import fingerprint

log = logging.getLogger(__name__)

_NAMES = (KEYS | GROUPING) | {
    "run": RUN["run"] + " model",
    "answer": OBSERVED["answer"],
    "metric": "metric metric_name",
    "skipped": "skipped",
    "cause": "cause",
}
_MEASURES = {"latency", "latency_ms", "input_tokens", "output_tokens", "tokens", "error"}
_NEVER_SCORES = {f: names for f, names in SAMPLES.items() if f not in _MEASURES}
_COUNTERS = {"trial", "repeat", "epoch", "attempt", "seed", "index", "row", "#", "unnamed:0"}
_REMARKS = ("note", "notes", "comment", "comments", "reason", "explanation")
_TOTALS = {"mean", "average", "avg", "total", "sum", "overall", "median", "all", "grand total"}
_DOES_NOT_APPLY = {"n/a", "skipped", "skip", "not applicable"}


class _Row(NamedTuple):
    line: int
    id: str
    fields: Cells
    scores: Cells


def load_score_table(path: Path) -> list[CaseResult]:
    """The cases of a table that holds one run."""
    runs = load_score_tables(path)
    if len(runs) > 1:
        message = f"holds several runs ({shown(list(runs))}). Save each as a file of its own."
        raise InputError(message, path)
    return runs.popitem()[1]


def load_score_tables(path: Path) -> dict[str, list[CaseResult]]:
    """Each run's cases, by the run's name. Within a run, rows that share an id are trials."""
    rows = _read(path)
    marks = _metric_columns(rows, path)
    several = len({(row.id, str(row.fields.get("metric"))) for row in rows}) < len(rows)
    runs: dict[str, dict[str, list[_Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        run = row.fields.get("run")
        is_name = several and run and not looks_numeric(run)  # run 1, 2 and 3 are trials
        runs[str(run) if is_name else path.stem][row.id].append(row)
    if len(runs) == 1:
        runs = {path.stem: runs.popitem()[1]}
    results = {
        name: [_case(trials, marks, path) for trials in cases.values()]
        for name, cases in runs.items()
    }
    if repeated := sum(bool(case.trials) for cases in results.values() for case in cases):
        log.info(f"{path}: rows that share an id are averaged as trials ({repeated:,} ids).")
    return results


def _read(path: Path) -> list[_Row]:
    rows: list[_Row] = []
    shapes: dict[tuple[str, ...], dict[str, str]] = {}
    for line, row in Table(path):
        shape = tuple(row)
        if shape not in shapes:
            shapes[shape] = fields_of(shape, _NAMES)
        fields = {field: row.pop(column) for field, column in shapes[shape].items()}
        if isinstance(row.get("scores"), dict):
            row |= row.pop("scores")
        if metric := fields.get("metric"):  # the long form, with a row for each score
            row = {str(metric): v for name, v in row.items() if plain(name) in ("score", "value")}
        try:
            rows.append(_Row(line, _id(fields, shape), fields, row))
        except CellError as error:
            raise InputError(str(error), path, line) from None
    while len(rows) > 1 and _is_total(rows[-1]):
        log.info(f"{path}, line {rows.pop().line}: a row of totals is passed over.")
    for unnamed in rows:
        if not unnamed.id:
            raise InputError("has no id. Fill it in, or remove the row.", path, unnamed.line)
    return rows


def _id(fields: Cells, columns: tuple[str, ...]) -> str:
    if "id" in fields:
        return cells.text(fields["id"], "id") or ""
    if "query" not in fields:
        raise CellError(
            f"no column names the case (found {shown(list(columns))}). "
            "A table needs a column 'id' or 'query'."
        )
    query = cells.text(fields["query"], "query")
    conversation = cells.text(fields.get("conversation"), "conversation")
    return question_id(query, conversation) if query else ""


def _is_total(row: _Row) -> bool:
    return str(row.fields.get("id", row.fields.get("query"))).casefold().rstrip(":") in _TOTALS


def _metric_columns(rows: list[_Row], path: Path) -> dict[str, str | None]:
    """The columns that hold scores, each with its decimal mark where that is known."""
    columns: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        for name, value in row.scores.items():
            columns[name].append(value)
    metrics = {name: values for name, values in columns.items() if _holds_scores(name, values)}
    if not any(looks_numeric(value) for values in metrics.values() for value in values):
        message = "has no column of numbers. A score table has 'id', then a column for each metric."
        raise InputError(message, path)
    if others := [name for name in columns if name not in metrics]:
        log.info(f"{path}: columns that hold no scores: {', '.join(others[:12])}.")
    if not any("," in "".join(map(str, values)) for values in metrics.values()):
        return dict.fromkeys(metrics, ".")
    marks = {name: decimal_mark(values) for name, values in metrics.items()}
    shared = set(marks.values()) - {None}
    usual = shared.pop() if len(shared) == 1 else None
    return {name: mark or usual for name, mark in marks.items()}


def _holds_scores(name: str, values: list[Any]) -> bool:
    if plain(name) in _COUNTERS or fields_of([name], _NEVER_SCORES) or name.endswith("_id"):
        return False
    if plain(name).endswith(_REMARKS):  # often empty, like a metric that failed on every case
        return False
    # Distinct values, so that a judge that mostly wrote "error" still leaves a metric.
    filled = {str(value) for value in islice(filterfalse(cells.is_blank, values), 2000)}
    return 2 * sum(map(looks_numeric, filled)) >= len(filled)


def _case(trials: list[_Row], marks: dict[str, str | None], path: Path) -> CaseResult:
    first = trials[0]
    try:
        case = _described(first, is_only_trial=len(trials) == 1)
    except CellError as error:
        raise InputError(str(error), path, first.line) from None
    if len(trials) == 1 and "," not in marks.values():
        with suppress(KeyError, TypeError, ValueError, OverflowError):  # most rows are just numbers
            scores = {name: float(first.scores[name]) for name in marks}
            if isfinite(sum(scores.values())):
                case.scores.update(scores)
                return case
    for name, mark in marks.items():
        values = [_score(row, name, mark, path) for row in trials if name in row.scores]
        known = [value for value in values if value is not None]
        case.scores[name] = fsum(known) / len(known) if known else None
        if len(values) > 1:
            case.trials[name] = values
        if not known:
            _explain_gap(case, name, next((row for row in trials if name in row.scores), first))
    return case


def _described(row: _Row, *, is_only_trial: bool) -> CaseResult:
    case, fields = CaseResult(row.id, {}), row.fields
    if "tags" in fields:
        case.tags = tags(fields["tags"])
    for field in ("conversation", "group"):
        if not cells.is_blank(fields.get(field)):
            case.group = cells.text(fields[field], field)
    if is_only_trial and isinstance(answer := fields.get("answer"), str):
        case.answer_hash = fingerprint(answer)
    return case


def _score(row: _Row, name: str, mark: str | None, path: Path) -> float | None:
    cell = row.scores[name]
    try:
        score = number(cell, name, mark)
    except CellError as error:
        raise InputError(str(error), path, row.line) from None
    if score is None and isinstance(cell, str) and cell.lstrip("<>~=+-. ")[:1].isdigit():
        message = f"'{name}' holds {shown(cell)}. Write one number, or leave it empty."
        raise InputError(message, path, row.line)
    return score


def _explain_gap(case: CaseResult, name: str, row: _Row) -> None:
    """A gap counts as a failure unless the table says that the metric does not apply."""
    cell = row.scores.get(name)
    listed = str(row.fields.get("skipped") or "").split("|")
    if name in listed or str(cell).casefold() in _DOES_NOT_APPLY:
        case.skipped[name] = "the score table marks it as not applicable"
    else:
        case.failed[name] = f"the score table holds {shown(cell) if cell else 'no score'}"
