"""A run's scores, each with the span that it judges."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from uuid import NAMESPACE_URL, UUID, uuid5

from spanscore._util.surrogates import encodable
from spanscore.errors import InputError
from spanscore.model.results import CaseResult, Results

log = logging.getLogger(__name__)

LONGEST_REASON = 2000


class SpanScore(NamedTuple):
    """One metric on one trial."""

    trace_id: str
    span_id: str
    metric: str
    value: float | None  # None: the metric failed on this case
    reason: str | None
    is_judged: bool
    origin: dict[str, str]  # the case's id, the run's name and the metric's signature

    @property
    def id(self) -> UUID:
        """The same for every score of this metric on this span, so that one replaces another."""
        return uuid5(NAMESPACE_URL, f"spanscore:{self.trace_id}/{self.span_id}/{self.metric}")


def span_scores(results: Results, *, reasons: bool, every_trial: bool) -> list[SpanScore]:
    """The scores, and the failures to score, of every case that comes from a span."""
    traced = [c for c in results.cases if c.evidence and c.evidence.trace_id and c.evidence.span_id]
    if not traced:
        raise InputError(
            f"no case of the run '{results.run}' comes from a trace, so its scores have no span "
            "to go with. Export trace files, or results that were scored from them."
        )
    if untraced := len(results.cases) - len(traced):
        log.warning("%d of %d cases have no span, and are left out.", untraced, len(results.cases))
    return [
        score if reasons and case.has_text else score._replace(reason=None)
        for case in traced
        for trial in range(len(case.trial_cases) if every_trial else 1)
        for score in _of_trial(results, case, trial)
    ]


def grouped(scores: Iterable[SpanScore], key: Callable[[SpanScore], str]) -> list[list[SpanScore]]:
    """The scores in a list for each key, in the order in which the keys first come."""
    groups = defaultdict(list)
    for score in scores:
        groups[key(score)].append(score)
    return list(groups.values())


def _of_trial(results: Results, case: CaseResult, trial: int) -> Iterator[SpanScore]:
    """The scores of one trial. Results keep the reasons of the first only."""
    span = case.trial_cases[trial]
    if not (span.trace_id and span.span_id):
        return
    for metric in case.scores:
        values = case.trial_scores(metric)
        value = values[trial] if trial < len(values) else None
        failure = case.failed.get(metric) if value is None else None
        if value is None and failure is None:
            continue
        finding = None if trial else case.findings.get(metric)
        reason = failure or (finding.reason if finding else "")
        summary = results.metrics.get(metric)
        signature = summary.signature if summary else None
        origin = {"case_id": case.id, "run": results.run, "signature": signature}
        yield SpanScore(
            span.trace_id,
            span.span_id,
            metric,
            None if value is None else float(value),
            encodable(reason[:LONGEST_REASON]) or None,
            bool(summary and summary.judged),
            {key: encodable(text) for key, text in origin.items() if text},
        )
