"""Checks on what was not measured, so that it can never pass quietly.

Each takes the evidence and returns its findings by metric.
"""

from collections.abc import Callable

import numpy as np

from spanscore.gating.columns import Mask
from spanscore.gating.decision import Finding
from spanscore.gating.evidence import GateEvidence
from spanscore.gating.rule import GatedMetric, units_needed
from spanscore.gating.unpaired import SideBySide
from spanscore.metrics.catalogue import built_in
from spanscore.text.wording import count

Findings = dict[str, Finding]

# A question that is new to the gold set may be hard, but it must not break the pipeline.
HELD_ON_NEW_CASES = ("error_rate", "broken_answer")


def unscored_cases(name: str, evidence: GateEvidence) -> Mask:
    """Where the candidate failed on a metric, or lacks a score of the baseline's with no reason."""
    scores, summary = evidence.metrics[name].scores, evidence.candidate.metrics.get(name)
    if summary is None:
        return np.zeros(len(scores.after), bool)
    lost = _newly(np.isnan(scores.after), name, evidence)
    if summary.signature is None and evidence.baseline:
        return lost  # A score table's blank may mean "does not apply", so only a new one counts.
    columns = evidence.pairing.candidate_columns
    unscored: Mask = columns.failed(name) | (lost & ~columns.skipped(name))
    return unscored


def check_unscored(evidence: GateEvidence) -> Findings:
    """Too many unscored cases leave no verdict. Fewer warn, if they could be hiding a block."""
    findings, at_worst, amounts = {}, {}, {}
    expected = evidence.pairing.in_candidate
    for name, metric in evidence.gated.items():
        unscored = unscored_cases(name, evidence)
        amounts[name] = amount = int(unscored.sum())
        if evidence.is_past_tolerance(amount, expected):
            reason = f"{amount:,} of {expected.sum():,} cases unscored"
            findings[name] = Finding("inconclusive", reason)
        elif tag := _tag_mostly_among(unscored, evidence):
            findings[name] = Finding("inconclusive", f"most of the tag {tag} is unscored")
        elif amount:
            at_worst[name] = _with_worst_scores(metric, unscored)
    for name in evidence.would_block(at_worst):
        findings[name] = Finding("warn", f"{amounts[name]:,} unscored could hide a block")
    return findings


def check_baseline_gaps(evidence: GateEvidence) -> Findings:
    """Finds the metrics on which a drop could hide among cases that the baseline has no score for.

    There is no verdict if the candidate's scores on those would block against the baseline's mean,
    or if the baseline failed on half of all cases. More failures than `max_unscored` warn.
    """
    compared = {name: metric for name, metric in evidence.gated.items() if metric.difference}
    gaps = {name: _gaps(name, evidence) for name in compared}
    unseen = {name: cases | _perhaps_lost(name, evidence) for name, cases in gaps.items()}
    hiding = evidence.would_block(
        {
            name: _with_baseline_mean(compared[name], unseen[name])
            for name in compared
            if unseen[name].any()
        }
    )
    findings, expected = {}, evidence.pairing.in_baseline
    for name, cases in gaps.items():
        reason = f"the baseline has no score for {unseen[name].sum():,} of {expected.sum():,} cases"
        if name in hiding:
            findings[name] = Finding("inconclusive", f"{reason}, which could hide a block")
        elif evidence.is_past_tolerance(int(cases.sum()), expected):
            is_most = cases[expected].mean() >= 0.5
            findings[name] = Finding("inconclusive" if is_most else "warn", reason)
    return findings


def check_new_cases(evidence: GateEvidence) -> Findings:
    """Holds cases that have no baseline to the baseline's rate of crashes and broken answers."""
    findings, filled = {}, {}
    for name in HELD_ON_NEW_CASES:
        metric = evidence.gated.get(name)
        if metric is None or metric.difference is None:
            continue
        new = ~metric.scores.paired & ~np.isnan(metric.scores.after)
        if new.any() and metric.scores.after[new].mean() > metric.difference.baseline:
            failing = int(np.count_nonzero(metric.scores.after[new]))
            reason = f"on {failing:,} of {count(int(new.sum()), 'case')} with no baseline"
            findings[name], filled[name] = Finding("warn", reason), _with_baseline_mean(metric, new)
    for name in evidence.would_block(filled):
        findings[name] = findings[name]._replace(verdict="block")
    return findings


def check_applied(evidence: GateEvidence) -> Findings:
    """Finds the metrics that the settings or the gold set ask about, and that went unchecked."""
    names = [*evidence.summaries, *evidence.selection.listed, *evidence.selection.thresholds]
    findings = {}
    for name in dict.fromkeys(names):
        if name in evidence.gated and name not in evidence.anchor_only:
            finding = _check_threshold_applied(name, evidence)
        else:
            finding = _check_ungated(name, evidence)
        if finding or name in evidence.anchor_only:
            findings[name] = finding or Finding("pass", "held only to the anchor")
    return findings


CHECKS: tuple[Callable[[GateEvidence], Findings], ...] = (
    check_unscored,
    check_baseline_gaps,
    check_new_cases,
    check_applied,
)


def _check_threshold_applied(name: str, evidence: GateEvidence) -> Finding | None:
    """A finding if a gated metric's threshold could not be applied, or only to a few cases."""
    metric = evidence.gated[name]
    if metric.threshold.limit is not None and metric.level is None:
        return Finding("inconclusive", "not measured in the candidate")
    if not metric.threshold.needs_baseline:
        return None
    if evidence.baseline is None:
        return None if metric.level else Finding("warn", "needs a baseline")
    if name in evidence.obstacles:
        return Finding("inconclusive", evidence.obstacles[name])
    if not evidence.baseline.metrics[name].scored:
        return Finding("inconclusive", "never scored in the baseline")

    # Skipped cases are unpaired, so a candidate could escape a metric by having it skip them.
    pairing = evidence.pairing
    is_skipped = pairing.candidate_columns.skipped(name)
    skipped = is_skipped & _newly(np.isnan(metric.scores.after), name, evidence)
    expected = round(_share_scored(name, evidence) * int(pairing.in_candidate.sum()))
    lost = skipped.sum() if pairing.is_paired else expected - metric.scores.paired.sum()
    if skipped.any() and lost >= max(expected / 2, units_needed(evidence.settings)):
        return Finding("inconclusive", f"no longer applies to {lost:,} of {expected:,} cases")
    if metric.difference is None:
        is_plain_skip = skipped.any() and not evidence.selection.names(name)
        return Finding("warn" if is_plain_skip else "inconclusive", "no case is scored in both")
    return None


def _check_ungated(name: str, evidence: GateEvidence) -> Finding | None:
    """A finding if a metric was asked for, by name or by the gold set, and could not be gated."""
    selection, candidate = evidence.selection, evidence.candidate.metrics.get(name)
    if name in selection.switched_off:
        return None
    if selection.names(name) and not (candidate and candidate.scored):
        is_idle = candidate and not candidate.failed
        return Finding("inconclusive", "applies to no case" if is_idle else "not measured")
    if candidate is None or evidence.baseline is None or not candidate.gated:
        return None
    baseline = evidence.baseline.metrics.get(name)
    if (baseline and baseline.scored) or not (candidate.scored or candidate.failed):
        return None  # A judged metric gates in its place, or it applies to neither run.

    reason = "never scored in the baseline" if candidate.scored else "could not be measured"
    metric = built_in(name)
    if selection.names(name) or (candidate.judged and not selection.insists_on(name)):
        return Finding("inconclusive", reason)
    gold_asks = metric is not None and metric.better == "higher" and bool(metric.reads)
    is_table = not any(summary.signature for summary in evidence.baseline.metrics.values())
    if not gold_asks or is_table:
        return None
    # A baseline without text that is older than a metric of answers would let any answer through.
    is_outdated = baseline is None and candidate.scored and selection.insists_on(name)
    return Finding("inconclusive" if is_outdated else "warn", reason)


def _tag_mostly_among(cases: Mask, evidence: GateEvidence) -> str | None:
    """A tag that is large enough to gate, and whose cases are mostly among these."""
    tags = evidence.tags.tested
    expected = evidence.pairing.in_candidate
    return next((tag for tag, at in tags.items() if cases[at].sum() > expected[at].sum() / 2), None)


def _newly(blank: Mask, name: str, evidence: GateEvidence) -> Mask:
    """Those of the candidate's blanks on a metric that the baseline did not have.

    Unpaired runs cannot show which they are, so it is all of them or none: all if their share grew
    significantly, and by over `max_unscored` of the cases that the baseline scored.
    """
    pairing, was_scored = evidence.pairing, ~np.isnan(evidence.metrics[name].scores.before)
    if not isinstance(pairing, SideBySide):
        return blank & was_scored
    blanks = np.where(pairing.in_candidate, blank, ~was_scored)
    tolerated = evidence.settings.max_unscored * _share_scored(name, evidence)
    return blank & pairing.in_candidate & pairing.is_commoner_in_candidate(blanks, tolerated)


def _share_scored(name: str, evidence: GateEvidence) -> float:
    """The share of the baseline's cases that have a score on a metric."""
    scored = ~np.isnan(evidence.metrics[name].scores.before)
    return int(scored.sum()) / max(int(evidence.pairing.in_baseline.sum()), 1)


def _gaps(name: str, evidence: GateEvidence) -> Mask:
    """The cases that the baseline failed on or has out of date, unless the candidate lacks them."""
    scores, pairing = evidence.gated[name].scores, evidence.pairing
    failed = pairing.baseline_columns.failed(name)
    is_needed = ~np.isnan(scores.after) | ~pairing.in_candidate
    gaps: Mask = (failed | pairing.edited_for(name)) & is_needed
    return gaps


def _perhaps_lost(name: str, evidence: GateEvidence) -> Mask:
    """The cases that the baseline lacks altogether, unless they must be new to the gold set.

    A run that is scored against a whole gold set has a case for every row, answered or not. A score
    table, a sample, or samples with no gold set beside them show only what they hold.
    """
    baseline, is_new = evidence.baseline, evidence.pairing.is_new
    has_rows = baseline and not baseline.sample and any(case.gold_hash for case in baseline.cases)
    if has_rows and evidence.config.gold:
        return np.zeros_like(is_new)
    lost: Mask = is_new & ~np.isnan(evidence.gated[name].scores.after)
    return lost


def _with_baseline_mean(metric: GatedMetric, cases: Mask) -> GatedMetric:
    """The metric if the baseline had scored its own mean on these cases."""
    before = metric.scores.before
    return metric.supposing(np.where(cases, np.nanmean(before), before), metric.scores.after)


def _with_worst_scores(metric: GatedMetric, cases: Mask) -> GatedMetric:
    """The metric if the candidate had got the worst score on these cases.

    For a metric without bounds, that is the worst that either run shows.
    """
    seen = np.concatenate([metric.scores.before, metric.scores.after])
    seen = np.array([0.0, 1.0]) if metric.bounded else seen[~np.isnan(seen)]
    if not len(seen):
        return metric
    worst = seen.max() if metric.worse > 0 else seen.min()
    return metric.supposing(metric.scores.before, np.where(cases, worst, metric.scores.after))
