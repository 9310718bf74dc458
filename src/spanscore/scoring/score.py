"""A run's cases to its results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from spanscore._util.digest import digest
from spanscore._util.parallel import map_in_batches
from spanscore.config.settings import Config
from spanscore.metrics.registry import Metric
from spanscore.metrics.selection import compares_ids, read_selection
from spanscore.model.case import Case, Run
from spanscore.model.outcome import Failed, Outcome
from spanscore.model.results import CaseResult, Results, Summary
from spanscore.scoring.measure import (
    failure_of_all,
    is_self_contained,
    measurable_metrics,
    measure,
    open_judge,
    outcome_without_judge,
    uses_judge,
)
from spanscore.scoring.spelling import warn_of_twin_tags
from spanscore.scoring.summary import UNCOUNTED, summarise
from spanscore.scoring.trials import average_trials, by_row, outcome_in, trial_result
from spanscore.scoring.warnings import check_document_ids, warn_of_failed_trials, warn_of_failures

if TYPE_CHECKING:
    from spanscore.judge.judge import Judge


class Column(NamedTuple):
    """One metric on every trial of a run."""

    summary: Summary  # what the metric is; its mean and counts are filled in later
    outcomes: list[Outcome]


def score_run(run: Run, config: Config) -> Results:
    """Measures the run's metrics on its cases, and warns of what could not be measured."""
    judge = open_judge(config)
    metrics = measurable_metrics(run, config, judge)
    if any(compares_ids(metric.name) for metric in metrics):
        check_document_ids(run)
    selection = read_selection(config, [metric.name for metric in metrics])
    # What needs the judge or the user's own code is measured first, and the rest by the workers.
    first = [metric for metric in metrics if not is_self_contained(metric, judge)]
    columns = dict(zip([m.name for m in first], measure(run.cases, first, judge), strict=True))
    scored = _score_trials(run.cases, metrics, columns)
    summaries = {
        metric.name: _describe(metric, judge)
        for metric in metrics
        if selection.keeps(metric, columns.get(metric.name) or _applicable(metric, scored))
    }
    _leave_out([metric.name for metric in metrics if metric.name not in summaries], scored)

    trials = by_row(scored)
    cases = [average_trials(tried) for tried in trials.values()]
    is_judged = any(summary.judged for summary in summaries.values())
    results = Results(
        run=run.name,
        metrics=summarise(cases, summaries),
        params=run.params,
        commit=run.commit,
        recorded=run.recorded,
        judge=judge.info() if judge and is_judged else None,
        context_source=run.context_source,
        id_rule=run.id_rule,
        cases=cases,
    )
    warn_of_twin_tags(results)
    warn_of_failures(results)
    warn_of_failed_trials(results, trials)
    return results


def measure_columns(
    cases: Sequence[Case], metrics: Sequence[Metric], judge: Judge | None
) -> dict[str, Column]:
    """Each metric's outcomes on the cases, with its description, by its name."""
    return {
        metric.name: Column(_describe(metric, judge), outcomes)
        for metric, outcomes in zip(metrics, measure(cases, metrics, judge), strict=True)
    }


def _score_trials(
    cases: Sequence[Case], metrics: Sequence[Metric], columns: Mapping[str, list[Outcome]]
) -> list[CaseResult]:
    """A result for each case. `columns` has the outcomes of the metrics that are measured already.

    A worker takes a case through every metric and its diagnosis at once, while its texts are in
    the caches, and sends back the scores alone.
    """

    def score(place: int) -> CaseResult:
        case = cases[place]
        outcomes = {
            metric.name: columns[metric.name][place]
            if metric.name in columns
            else outcome_without_judge(metric, case)
            for metric in metrics
        }
        return structs.replace(trial_result(case, outcomes), evidence=None)

    trials = map_in_batches(score, range(len(cases)), "Scoring")
    for trial, case in zip(trials, cases, strict=True):
        trial.evidence = case
    ordinary = list(compress(trials, (case.ran_to_its_end for case in cases)))
    failures = {
        metric.name: failure
        for metric in metrics
        if metric.name not in columns
        and (failure := failure_of_all(metric, _applicable(metric, ordinary)))
    }
    return [_with_failures(trial, failures) for trial in trials] if failures else trials


def _applicable(metric: Metric, trials: Iterable[CaseResult]) -> Iterator[Outcome]:
    """A metric's outcomes on the trials that it does not skip."""
    name = metric.name
    return (outcome_in(trial, name) for trial in trials if name not in trial.skipped)


def _with_failures(trial: CaseResult, failures: Mapping[str, Failed]) -> CaseResult:
    """The trial with these failures in place of any scores that it has of their metrics."""
    lost = {name: failure for name, failure in failures.items() if trial.scores[name] is not None}
    if not lost or trial.evidence is None:
        return trial
    outcomes = {name: outcome_in(trial, name) for name in trial.scores}
    return trial_result(trial.evidence, outcomes | lost)


def _leave_out(names: list[str], trials: list[CaseResult]) -> None:
    """Removes every mention of these metrics, which scored nothing, from the trials."""
    for trial in trials:
        for name in names:
            del trial.scores[name]
            del (trial.skipped if name in trial.skipped else trial.failed)[name]


def _describe(metric: Metric, judge: Judge | None) -> Summary:
    """A metric's summary before any case is counted."""
    return structs.replace(
        UNCOUNTED,
        signature=_signature(metric, judge),
        better=metric.better,
        bounded=metric.bounded,
        gated=metric.gated,
        judged=uses_judge(metric, judge),
    )


def _signature(metric: Metric, judge: Judge | None) -> str:
    """What a score depends on besides its case: the version, the parameters and the judge."""
    parts = [f"v{metric.version}"]
    for name, value in sorted(metric.parameters.items()):
        if value:
            parts.append(f"{name}={value if isinstance(value, int) else digest(value)}")
    if judge and uses_judge(metric, judge):
        parts += map(judge.signature, metric.asks)
    return " ".join(parts)
