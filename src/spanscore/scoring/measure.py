"""Applying metrics to cases, with one round of questions to the judge."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from math import isfinite
from typing import TYPE_CHECKING, Any

from msgspec import structs

from spanscore._util.parallel import map_in_batches
from spanscore.config.settings import Config
from spanscore.errors import InputError
from spanscore.judge.questions import Question
from spanscore.metrics.catalogue import built_in
from spanscore.metrics.registry import Ask, Metric
from spanscore.metrics.selection import choose_metrics
from spanscore.model.case import Case, Run
from spanscore.model.outcome import Failed, Outcome, Scored

if TYPE_CHECKING:
    from spanscore.judge.billing import Bill
    from spanscore.judge.judge import Judge

log = logging.getLogger(__name__)

NEEDS_JUDGE = "no judge is set. Add a [judge] table to gate.toml, or pass --judge local"

# One metric on every case, before the judge has replied to what the metric asks.
Pending = list[Outcome | Ask[Any]]


def open_judge(config: Config, *, cache_only: bool = False) -> Judge | None:
    """The configured judge, or None if there is none."""
    if config.judge is None:
        return None
    from spanscore.judge.judge import Judge

    return Judge(config, cache_only=cache_only)


def measurable_metrics(run: Run, config: Config, judge: Judge | None) -> list[Metric]:
    """The chosen metrics, less those that this judge, or the lack of one, rules out."""
    metrics, obstacles = [], {}
    for metric in choose_metrics(run, config):
        obstacle = judge.cannot(metric.name) if judge else NEEDS_JUDGE
        if metric.judged and obstacle:
            obstacles[metric.name] = obstacle.rstrip(".")
        else:
            metrics.append(metric)
    if obstacles and config.metrics:
        message = f"{', '.join(obstacles)} cannot be measured: {next(iter(obstacles.values()))}."
        if all(metric.always for metric in metrics) and len(obstacles) >= len(config.metrics):
            raise InputError(message)
        log.warning("%s", message)
    elif obstacles and judge:
        log.info("This judge cannot measure %s.", ", ".join(obstacles))
    return metrics


def questions_of(run: Run, config: Config) -> list[tuple[Question[Any], Case]]:
    """What scoring `run` would ask the judge."""
    judge = open_judge(config)
    columns = _apply(run.cases, measurable_metrics(run, config, judge), judge)
    return _questions(run.cases, columns)


def estimate_bill(runs: Sequence[Run], config: Config) -> Bill:
    """The calls, tokens and money that scoring `runs` would spend."""
    judge = open_judge(config)
    if judge is None:
        raise InputError("--dry-run counts a judge's calls, and no [judge] is set in gate.toml.")
    return judge.estimate([ask for run in runs for ask in questions_of(run, config)])


def measure(
    cases: Sequence[Case], metrics: Sequence[Metric], judge: Judge | None
) -> list[list[Outcome]]:
    """For each metric, its outcome on each case."""
    columns = _apply(cases, metrics, judge)
    questions = _questions(cases, columns)
    replies = iter(judge.answer(questions) if judge and questions else ())
    return [
        _finish(metric, cases, column, replies)
        for metric, column in zip(metrics, columns, strict=True)
    ]


def uses_judge(metric: Metric, judge: Judge | None) -> bool:
    """Whether this metric may put a question to this judge."""
    return bool(judge and metric.asks and not judge.cannot(metric.name))


def is_self_contained(metric: Metric, judge: Judge | None) -> bool:
    """Whether a worker process can measure a metric.

    A question for the judge cannot be sent between processes, and a user's own function may keep
    state.
    """
    return not uses_judge(metric, judge) and built_in(metric.name) is not None


def outcome_without_judge(metric: Metric, case: Case) -> Outcome:
    """One metric on one case, where no judge will answer its question."""
    outcome = metric.measure(case, **metric.parameters)
    if isinstance(outcome, Ask):
        outcome = outcome.without_judge or Failed(NEEDS_JUDGE)
    return _in_range(metric, outcome) if isinstance(outcome, Scored) else outcome


def failure_of_all(metric: Metric, ordinary: Iterable[Outcome]) -> Failed | None:
    """Why a metric could score no ordinary case, if that is so. Its other scores then fail too.

    Those are the automatic zeros of crashes and refusals. Left alone, they would be the whole of
    the metric's mean.
    """
    if metric.better == "lower":
        return None  # A crash gets no automatic zero where zero is the best score.
    failure = None
    for outcome in ordinary:
        if isinstance(outcome, Scored):
            return None
        if isinstance(outcome, Failed):
            failure = outcome
    return failure


def _apply(cases: Sequence[Case], metrics: Sequence[Metric], judge: Judge | None) -> list[Pending]:
    """Calls every metric on every case. Questions stay only where the judge can answer them.

    Going case by case lets metrics find a text in each other's caches.
    """
    measures = [
        partial(
            _outcome_or_question if uses_judge(metric, judge) else outcome_without_judge, metric
        )
        for metric in metrics
    ]
    rows = map_in_batches(
        lambda case: [measure(case) for measure in measures],
        cases if metrics else (),
        "Scoring",
        in_workers=all(is_self_contained(metric, judge) for metric in metrics),
    )
    return [[row[place] for row in rows] for place in range(len(metrics))]


def _outcome_or_question(metric: Metric, case: Case) -> Outcome | Ask[Any]:
    """One metric on one case. A rule's score is marked, so that the judge gets no credit for it."""
    outcome = metric.measure(case, **metric.parameters)
    return structs.replace(outcome, by_rule=True) if isinstance(outcome, Scored) else outcome


def _questions(cases: Sequence[Case], columns: list[Pending]) -> list[tuple[Question[Any], Case]]:
    return [
        (outcome.question, case)
        for column in columns
        for outcome, case in zip(column, cases, strict=True)
        if isinstance(outcome, Ask)
    ]


def _finish(
    metric: Metric, cases: Sequence[Case], column: Pending, replies: Iterator[Any]
) -> list[Outcome]:
    """One metric's final outcomes. Each question in `column` takes the next of `replies`."""
    outcomes = [
        _in_range(metric, _read(outcome, next(replies)) if isinstance(outcome, Ask) else outcome)
        for outcome in column
    ]
    if metric.judged:
        ordinary = [
            case.found and isinstance(outcome, Ask | Failed)
            for outcome, case in zip(column, cases, strict=True)
        ]
    else:
        ordinary = [case.ran_to_its_end for case in cases]
    if failure := failure_of_all(metric, compress(outcomes, ordinary)):
        return [failure if isinstance(outcome, Scored) else outcome for outcome in outcomes]
    return outcomes


def _read(ask: Ask[Any], reply: Any) -> Outcome:
    outcome = reply if isinstance(reply, Failed) else ask.read(reply)
    return Failed(outcome.reason, by_judge=True) if isinstance(outcome, Failed) else outcome


def _in_range(metric: Metric, outcome: Outcome) -> Outcome:
    if not isinstance(outcome, Scored):
        return outcome
    is_valid = 0 <= outcome.value <= 1 if metric.bounded else isfinite(outcome.value)
    return outcome if is_valid else Failed(f"the score {outcome.value} is out of range")
