"""What lies behind a verdict: the cases that fell most, and the causes that grew."""

from collections import Counter

import numpy as np

from spanscore.diagnose.causes import was_diagnosed
from spanscore.gating.decision import Fall, GrownCause, Row, TagVerdict
from spanscore.gating.evidence import GateEvidence
from spanscore.gating.rule import GatedMetric, Metrics
from spanscore.stats.resampling import Floats

FALLS_PER_METRIC = 5


def grown_causes(evidence: GateEvidence) -> list[GrownCause]:
    """The causes that more cases have than before, among the rows that both runs share."""
    if evidence.baseline is None or not was_diagnosed(evidence.baseline):
        return []
    pairs = evidence.pairing.comparable_cases()
    before = Counter(was.cause for was, _ in pairs if was.cause)
    after = Counter(now.cause for _, now in pairs if now.cause)
    return [
        GrownCause(
            cause,
            before[cause],
            after[cause],
            new=[now.id for was, now in pairs if now.cause == cause and was.cause != cause],
        )
        for cause, _ in (after - before).most_common()
    ]


def worst_cases(evidence: GateEvidence, rows: dict[str, Row], tags: list[TagVerdict]) -> list[Fall]:
    """Each blocking metric's worst few cases; first those that lost most over all of them.

    Where it is the anchor that blocks, they fell from the anchor.
    """
    against = {each.metric: each.against for each in tags[::-1] if each.verdict == "block"}
    against |= {name: row.against for name, row in rows.items() if row.verdict == "block"}
    gated = {
        name: (against.get(name) == "anchor" and metric.since_anchor) or metric
        for name, metric in evidence.gated.items()
    }
    losses = _blocking_losses(gated, evidence, rows, tags)
    pairing = evidence.pairing
    total = sum(losses.values(), np.zeros(len(pairing.ids))).round(9).tolist()

    def rank(at: int) -> tuple[float, str]:
        return -total[at], pairing.ids[at]

    chosen: set[int] = set()
    for loss in losses.values():
        least = np.sort(loss)[-FALLS_PER_METRIC:][0]
        fallen = np.flatnonzero((loss > 0) & (loss >= least)).tolist()
        chosen.update(sorted(fallen, key=lambda at: (-loss[at], rank(at)))[:FALLS_PER_METRIC])

    falls = []
    for at in sorted(chosen, key=rank):
        scores = {name: _scores_of(gated[name], at) for name in losses if losses[name][at]}
        case = pairing.after[at]
        query = case.evidence.gold.query if case.evidence and case.has_text else None
        falls.append(Fall(case.id, query, scores))
    return falls


def _blocking_losses(
    gated: Metrics, evidence: GateEvidence, rows: dict[str, Row], tags: list[TagVerdict]
) -> dict[str, Floats]:
    """Each case's loss on each metric that blocks, or else on the tags that block."""
    losses = {name: _losses(gated[name]) for name in gated if rows[name].verdict == "block"}
    if losses:
        return losses
    for each in tags:
        if each.verdict == "block":
            cases = evidence.tags.tested[each.tag]
            loss = losses.setdefault(each.metric, np.zeros(len(evidence.pairing.ids)))
            loss[cases] = _losses(gated[each.metric])[cases]
    return losses


def _losses(metric: GatedMetric) -> Floats:
    """From 0 to 1: how far each case fell or, where none fell, how far it is past the limit."""
    losses = metric.drops.clip(0)
    limit = metric.threshold.limit
    if limit is None and metric.worse > 0:
        limit = 0  # as when new cases crash
    if limit is not None and not losses.any():
        past_limit = metric.worse * (metric.scores.after - limit)
        losses = np.nan_to_num(past_limit).clip(0)
    return losses if metric.bounded or not losses.any() else losses / losses.max()


def _scores_of(metric: GatedMetric, at: int) -> tuple[float | None, float]:
    before, after = float(metric.scores.before[at]), float(metric.scores.after[at])
    return None if np.isnan(before) else before, after
