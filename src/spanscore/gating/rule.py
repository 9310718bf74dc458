"""The gate's rule: each gated metric's scores against its threshold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spanscore.config.thresholds import GateSettings, Threshold
from spanscore.gating.compare import Difference, difference
from spanscore.gating.decision import Finding, Reference, Verdict
from spanscore.gating.pairing import PairedScores
from spanscore.gating.unpaired import UnpairedScores
from spanscore.stats.intervals import NOISE, mean_interval
from spanscore.stats.permutation import permutation_p_values
from spanscore.stats.power import changes_needed
from spanscore.stats.resampling import Floats, Integers
from spanscore.stats.signflip import familywise_p_values
from spanscore.text.wording import count

INTERVAL_TAIL = 0.025
SKEW_ALLOWANCE = 1.0  # see familywise_p_values; bench/gate/paired.py shows what it buys
# One anchor serves for many changes, so its luck does not even out. See bench/gate/anchor.py.
LUCK_ALLOWANCE = 1.0


@dataclass(frozen=True)
class GatedMetric:
    """One metric's scores on both sides, and what it is held to."""

    scores: PairedScores
    threshold: Threshold
    bounded: bool = True
    anchor: PairedScores | None = None  # the same cases, with the anchor in the baseline's place
    luck_allowance: float = 0.0

    @cached_property
    def since_anchor(self) -> "GatedMetric | None":
        """The metric with the anchor as its baseline. It is held only to its drop."""
        if self.anchor is None or self.threshold.drop is None:
            return None
        scores = replace(self.anchor, after=self.scores.after)
        threshold = Threshold(self.threshold.drop, better=self.threshold.better)
        return GatedMetric(scores, threshold, self.bounded, luck_allowance=LUCK_ALLOWANCE)

    @property
    def worse(self) -> int:
        """The sign of a change for the worse."""
        return 1 if self.threshold.better == "lower" else -1

    @cached_property
    def drops(self) -> Floats:
        """Each case's change, positive where it is for the worse."""
        return self.worse * self.scores.differences

    @cached_property
    def difference(self) -> Difference | None:
        return difference(self.scores, self.threshold.better)

    @property
    def tolerated(self) -> float | None:
        """The threshold on its drop, in the metric's units. None without one, or without pairs."""
        return self.threshold.tolerated_drop(self.difference.baseline) if self.difference else None

    @property
    def drop(self) -> float:
        """The mean change, positive if it is for the worse."""
        return self.worse * self.difference.delta if self.difference else 0.0

    @property
    def is_large(self) -> bool:
        return self.tolerated is not None and exceeds(self.drop, self.tolerated)

    @property
    def is_significant(self) -> bool:
        return bool(self.difference and self.difference.is_worse(self.threshold.better))

    @cached_property
    def level(self) -> tuple[float, float, float] | None:
        """The candidate's mean and its interval, if there is a floor or ceiling to hold it to."""
        scored = ~np.isnan(self.scores.after)
        if self.threshold.limit is None or not scored.any():
            return None
        return mean_interval(self.scores.after[scored], self.scores.groups_of(scored), self.bounded)

    def supposing(self, before: Floats, after: Floats) -> "GatedMetric":
        """The same metric with other scores, to ask what the verdict would be then."""
        return replace(self, scores=replace(self.scores, before=before, after=after))

    def only(self, cases: Integers) -> "GatedMetric":
        """The metric on some of the cases."""
        return replace(self, scores=self.scores.only(cases), anchor=None)


Metrics = Mapping[str, GatedMetric]


class Contrast(NamedTuple):
    """One metric, and the run that the candidate is held against on it."""

    metric: str
    against: Reference = "baseline"


def contrasts_of(metrics: Metrics) -> dict[Contrast, GatedMetric]:
    """Each metric against the baseline, and against the anchor where that has other scores."""
    contrasts = {}
    for name, metric in metrics.items():
        contrasts[Contrast(name)] = metric
        drift = metric.since_anchor
        if drift and not np.array_equal(drift.scores.before, metric.scores.before, equal_nan=True):
            contrasts[Contrast(name, "anchor")] = drift
    return contrasts


def family_of(contrasts: Mapping[Contrast, GatedMetric]) -> dict[Contrast, GatedMetric]:
    """Those that share alpha: each that has a threshold on its drop, and cases to apply it to."""
    return {at: contrasts[at] for at in sorted(contrasts) if contrasts[at].tolerated is not None}


class RuleResult(NamedTuple):
    """What the rule finds on one metric."""

    findings: list[Finding]
    p_value: float | None

    @property
    def blocks(self) -> bool:
        return any(finding.verdict == "block" for finding in self.findings)


def apply_rule(metrics: Metrics, settings: GateSettings) -> dict[Contrast, RuleResult]:
    """Holds each metric to its drop, its count of new failures, and its floor or ceiling.

    Among many metrics, one often looks bad by chance. So large and significant drops block only
    if one of them, against the same run, also passes the family-wise test.
    """
    contrasts = contrasts_of(metrics)
    family = family_of(contrasts)
    suspects = [at for at, each in family.items() if each.is_large and each.is_significant]
    p_values: dict[Contrast, float] = {}
    if suspects and settings.familywise:
        p_values = dict(zip(family, family_p_values([*family.values()]), strict=True))
    confirmed = {at.against for at in suspects if p_values.get(at, 0) <= settings.alpha}

    results = {}
    for at, metric in contrasts.items():
        findings = (
            _check_drop(metric, at.against in confirmed, p_values.get(at), settings),
            _check_count(metric),
            check_limit(metric),
        )
        results[at] = RuleResult([each for each in findings if each], p_values.get(at))
    return results


def family_p_values(metrics: Sequence[GatedMetric]) -> list[float]:
    """The family-wise p of each metric's drop: by sign flips or, if unpaired, by permutation."""
    groups = metrics[0].scores.groups
    if isinstance(metrics[0].scores, UnpairedScores):
        before = np.column_stack([each.worse * each.scores.before for each in metrics])
        after = np.column_stack([each.worse * each.scores.after for each in metrics])
        return [float(p_value) for p_value in permutation_p_values(before, after, groups)]
    drops = np.column_stack([each.drops for each in metrics])
    variances = np.column_stack([trial_variances(each) for each in metrics])
    return drop_p_values(drops, variances, groups, np.array([m.luck_allowance for m in metrics]))


def drop_p_values(
    drops: Floats, variances: Floats | None, groups: Integers | None, luck: Floats | float = 0.0
) -> list[float]:
    """The family-wise p of each column of paired drops, as every test that can block has it."""
    found = familywise_p_values(
        drops, groups, trial_variances=variances, skew_allowance=SKEW_ALLOWANCE, luck_allowance=luck
    )
    return [float(p_value) for p_value in found]


def trial_variances(metric: GatedMetric) -> Floats:
    """The variance that unequal numbers of trials give each case's drop: mostly 0."""
    variances = metric.scores.trial_variances
    return np.zeros(len(metric.drops)) if variances is None else variances


def exceeds(value: float, limit: float) -> bool:
    """Whether `value` is above `limit` by more than rounding could make it."""
    return value > limit + NOISE * abs(limit)


def units_needed(settings: GateSettings) -> int:
    """The fewest cases, or groups, that must change before a drop can block."""
    return changes_needed(settings.alpha) if settings.familywise else 1


def blind_spot(
    metric: GatedMetric, changed_metrics: int, settings: GateSettings
) -> tuple[float | None, int | None]:
    """The smallest drop that these cases usually reveal, and the cases that the threshold needs."""
    if metric.difference is None or metric.tolerated is None:
        return None, None
    # At worst, the family-wise test shares alpha among the metrics that moved.
    alpha = settings.alpha / max(changed_metrics, 1) if settings.familywise else 1
    found = metric.scores.sensitivity(min(alpha, INTERVAL_TAIL), metric.bounded)
    if found is None:
        return None, None
    detectable = _rounded(min(found.detectable, 1.0) if metric.bounded else found.detectable, 3)
    if metric.tolerated <= NOISE * found.detectable:
        return detectable, None
    needed = math.ceil(metric.difference.pairs * found.growth_for(metric.tolerated))
    return detectable, int(_rounded(needed, 2))


def _rounded(value: float, digits: int) -> float:
    """To so many significant digits."""
    return float(f"{value:.{digits}g}")


def _check_drop(
    metric: GatedMetric, confirmed: bool, p_value: float | None, settings: GateSettings
) -> Finding | None:
    """Blocks a drop that is large and significant, and warns of one that is only either."""
    if metric.difference is None or metric.tolerated is None:
        return None
    if metric.is_large and metric.is_significant and confirmed:
        return Finding("block", "large, significant")
    if too_few := _check_too_few(metric, settings):
        return too_few
    if metric.is_large and metric.is_significant:
        changed = int(np.count_nonzero(metric.drops))
        few = changed < units_needed(settings)
        why = f"too few cases changed ({changed})" if few else "could be luck"
        return Finding("warn", f"large, but {why} (family-wise p = {p_value:.2g})")
    if metric.is_large:
        return Finding("warn", "large, but unproven")
    if metric.is_significant:
        return Finding("warn", "real, but small")
    return Finding("pass", metric.difference.in_words(metric.threshold.better))


def _check_too_few(metric: GatedMetric, settings: GateSettings) -> Finding | None:
    """Gives no verdict on a large drop that these cases or groups could never have blocked."""
    scores, needed = metric.scores, units_needed(settings)
    units = scores.compared_units
    if units < needed:
        what = "cases" if units == replace(scores, groups=None).compared_units else "groups"
        reason = f"too few {what} to block ({units} of {needed})"
        if metric.is_large:
            return Finding("inconclusive", f"large, but {reason}")
        return Finding("warn" if metric.is_significant else "pass", reason)
    # Many cases can collapse and still be only a few groups, however many other groups there are.
    changed = metric.drops != 0
    collapsed = metric.is_large and metric.is_significant and metric.drop > settings.tag_drop
    if collapsed and scores.units(changed) < needed <= np.count_nonzero(changed):
        few = count(scores.units(changed), "group")
        return Finding("inconclusive", f"large, but in too few groups to block ({few} changed)")
    return None


def _check_count(metric: GatedMetric) -> Finding | None:
    """Blocks when more cases got worse than `max_new_failures` allows."""
    allowed = metric.threshold.max_new_failures
    if allowed is None or metric.difference is None:
        return None
    if isinstance(metric.scores, UnpairedScores):
        verdict: Verdict = "inconclusive" if metric.tolerated is None else "warn"
        return Finding(verdict, "max_new_failures needs paired runs")
    failures = metric.difference.losses
    reason = f"{count(failures, 'new failure')}, {allowed} allowed"
    return Finding("block" if failures > allowed else "pass", reason)


def check_limit(metric: GatedMetric) -> Finding | None:
    """Blocks when the whole interval is past the floor or ceiling, and warns when the mean is."""
    limit, worse = metric.threshold.limit, metric.worse
    if limit is None or metric.level is None:
        return None
    mean, low, high = metric.level
    side, name = ("over", "ceiling") if worse > 0 else ("under", "floor")
    best_end = low if worse > 0 else high
    if exceeds(worse * best_end, worse * limit):
        return Finding("block", f"interval {side} the {name} of {limit:g}")
    if exceeds(worse * mean, worse * limit):
        return Finding("warn", f"mean {side} the {name} of {limit:g}")
    return Finding("pass", f"meets the {name} of {limit:g}")
