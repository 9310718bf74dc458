"""`gold add --failing`: the questions that went wrong in some traces, as new gold rows."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, structs

from spanscore.commands.gold.gold_file import GoldFile, NewRow, create_gold_file
from spanscore.commands.gold.row_checks import wording
from spanscore.config.settings import Config
from spanscore.diagnose.causes import describe
from spanscore.errors import InputError
from spanscore.join.questions import QuestionIndex
from spanscore.metrics.catalogue import built_in
from spanscore.metrics.selection import read_selection
from spanscore.model.case import Case, GoldRow
from spanscore.model.results import CaseResult, Results
from spanscore.scoring.load import NO_GOLD_SET, load_results
from spanscore.tables.gold import question_id
from spanscore.text.names import free_name

DECLINED = "The answer was a refusal"
LEAD_UP = "Asked before a later turn that went wrong"

Script = tuple[str, ...]  # the wording of each turn, up to one of them


class AddedRows(Struct):
    """What `gold add --failing` did."""

    path: str
    cases: int  # in the traces
    failing: int
    duplicates: int  # of those: already in the gold set, or asked by another
    rows: list[NewRow]


class _Failure(NamedTuple):
    case: Case
    reason: str

    @property
    def queries(self) -> list[str]:
        """What was asked, from the first turn of its conversation."""
        return [*(turn.query for turn in self.case.history), self.case.gold.query]

    @property
    def script(self) -> Script:
        return tuple(map(wording, self.queries))


def add_failing(source: Path, gold_path: Path, config: Config) -> AddedRows:
    """Appends a row for each new question that went wrong, after the turns that led up to it."""
    gold = (
        GoldFile(gold_path, config.columns)
        if gold_path.exists() and gold_path.stat().st_size
        else None
    )
    known = list(gold.rows.values()) if gold else []
    runs = _scored_without_gold(source, config)
    failures = [failure for run in runs for failure in _failures(run, config)]
    new = _without_duplicates(failures, known)
    traces = {c.id: c.evidence.trace_id for run in runs for c in run.cases if c.evidence}
    rows = list(_rows_for(new, known, traces))
    if rows and gold:
        gold.append(rows)
    elif rows:
        create_gold_file(gold_path, rows)
    cases = sum(len(run.cases) for run in runs)
    return AddedRows(str(gold_path), cases, len(failures), len(failures) - len(new), rows)


def _scored_without_gold(source: Path, config: Config) -> list[Results]:
    """Every question at `source`, scored. With the gold set, only its own would be."""

    def is_relevant(record: logging.LogRecord) -> bool:
        return record.msg != NO_GOLD_SET

    # Any metric may show a fault, but a judge is asked for no more than the settings list.
    metrics = (*config.metrics, "refusal_rate") if config.metrics and config.judge else None
    log = logging.getLogger(load_results.__module__)
    log.addFilter(is_relevant)
    try:
        runs = load_results(
            [source], structs.replace(config, gold=None, metrics=metrics, merge=True)
        )
    finally:
        log.removeFilter(is_relevant)
    if not all(case.has_text for run in runs for case in run.cases):
        raise InputError("holds scores but no questions. Name the run's traces.", source)
    return runs


def _failures(run: Results, config: Config) -> Iterator[_Failure]:
    """The first trial of each case that has a cause, a refusal, or a worst score of the user's."""
    thresholds = read_selection(config, run.metrics).thresholds
    worst = {"refusal_rate": (1.0, DECLINED)}
    for name, summary in run.metrics.items():
        better = summary.better or (thresholds[name].better if name in thresholds else None)
        if better and summary.bounded and not built_in(name):
            score = float(better == "lower")
            worst[name] = score, f"{name} was {score:g}"

    def faults(result: CaseResult) -> Iterator[_Failure]:
        if result.cause and result.evidence and result.evidence.found:
            yield _Failure(result.evidence, describe(result.cause).label)
        for name, (score, reason) in worst.items():
            scores = zip(result.trial_cases, result.trial_scores(name), strict=False)
            yield from (_Failure(case, reason) for case, value in scores if value == score)

    for result in run.cases:
        failure = next(faults(result), None)
        # Where the spans hold no question, the case id stands in for it.
        if failure and failure.case.gold.query != result.id:
            yield failure


def _without_duplicates(failures: Sequence[_Failure], gold: list[GoldRow]) -> list[_Failure]:
    """The failures that no gold row asks, and none of the others.

    A follow-up is the same as another only after the same turns. The longest conversations are
    taken first, since they hold the shorter ones that begin alike.
    """
    index = QuestionIndex([row for row in gold if not row.conversation])
    # Each script that is asked, and the conversation of the traces that brings it, if any.
    asked: dict[Script, str | None] = {
        script[:turns]: None for script in _scripts(gold).values() for turns in _lengths(script)
    }
    kept = set()
    for at, failure in sorted(enumerate(failures), key=lambda pair: -len(pair[1].case.history)):
        row, script = failure.case.gold, failure.script
        is_in_a_template = "\n" in row.query and any(
            mention.is_set_apart for mention in index.mentions(row.query)
        )
        if script in asked:
            if row.conversation and asked[script] == row.conversation:
                kept.add(at)  # an earlier turn of a conversation that is added
        elif not is_in_a_template:
            kept.add(at)
            asked |= {script[:turns]: row.conversation for turns in _lengths(script)}
    return [failure for at, failure in enumerate(failures) if at in kept]


def _rows_for(
    failures: Sequence[_Failure], gold: list[GoldRow], traces: dict[str, str | None]
) -> Iterator[NewRow]:
    """The new rows, with each conversation's turns together. `traces` has each case's trace id."""
    by_conversation: defaultdict[str | int, dict[int, _Failure]] = defaultdict(dict)
    for at, failure in enumerate(failures):
        by_conversation[failure.case.gold.conversation or at][len(failure.case.history)] = failure
    scripts, ids = _scripts(gold), {row.id for row in gold}
    for by_turn in by_conversation.values():
        last = by_turn[max(by_turn)]
        session = last.case.gold.conversation
        name = session if last.case.history else None
        begun = scripts.get(name, ()) if name else ()
        if name and begun != last.script[: len(begun)]:
            name, begun = free_name(name, {row.conversation for row in gold}), ()
        for turn, query in list(enumerate(last.queries))[len(begun) :]:
            ids.add(id := free_name(question_id(query, name), ids))
            if found := by_turn.get(turn):
                yield NewRow(id, query, name, found.case.trace_id, found.reason)
            else:
                yield NewRow(id, query, name, traces.get(question_id(query, session)), LEAD_UP)


def _scripts(gold: list[GoldRow]) -> dict[str | int, Script]:
    """What each conversation asks, by its name, and each other row, by its place."""
    scripts: defaultdict[str | int, Script] = defaultdict(tuple)
    for at, row in enumerate(gold):
        scripts[row.conversation or at] += (wording(row.query),)
    return dict(scripts)


def _lengths(script: Script) -> range:
    return range(1, len(script) + 1)
