"""Two runs that share no case, such as two weeks of traffic, in the form that paired ones have.

Each of the candidate's cases is held against the baseline's mean, in place of a case of its own.
So the gate's checks read both kinds alike, and only the statistics behind them differ.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spanscore.gating.columns import Mask
from spanscore.gating.pairing import ABSENT, PairedScores, Pairing
from spanscore.model.requests import (
    each_request,
    expects_nothing,
    is_asked_unevenly,
    scored_requests,
)
from spanscore.model.results import CaseResult, Results
from spanscore.stats.intervals import paired_differences, unpaired_interval
from spanscore.stats.power import Sensitivity, unpaired_sensitivity
from spanscore.stats.resampling import Floats, Integers, Sample, group_numbers


@dataclass(frozen=True)
class UnpairedScores(PairedScores):
    """One metric on both runs' cases. No case has a score on both sides."""

    bounded: bool = True

    @cached_property
    def paired(self) -> Mask:
        """The candidate's scored cases, if the baseline has any to hold them against."""
        scored: Mask = ~np.isnan(self.after)
        return scored & ~np.isnan(self.before).all()

    @cached_property
    def baseline_scores(self) -> Floats:
        return self.before[~np.isnan(self.before)]

    @property
    def differences(self) -> Floats:
        """The candidate's scores minus the baseline's mean, and 0 for every other case."""
        if not self.paired.any():
            return np.zeros(len(self.after))
        mean = np.full_like(self.after, np.sort(self.baseline_scores).mean())
        return np.where(self.paired, paired_differences(mean, self.after), 0.0)

    @property
    def compared_units(self) -> int:
        """Those of the smaller side, which limits what can be shown."""
        return min(self.units(self.paired), self.units(~np.isnan(self.before)))

    def interval(self) -> tuple[float, float, float]:
        return unpaired_interval(*self._samples(), self.bounded)

    def sensitivity(self, alpha: float, bounded: bool) -> Sensitivity | None:
        return unpaired_sensitivity(*self._samples(), alpha, bounded)

    def _samples(self) -> tuple[Sample, Sample]:
        return (
            Sample(self.baseline_scores, self.groups_of(~np.isnan(self.before))),
            Sample(self.after[self.paired], self.groups_of(self.paired)),
        )


class SideBySide(Pairing):
    """The candidate's cases and then the baseline's, each opposite ABSENT whatever its id."""

    is_paired = False

    def __init__(self, baseline: Results, candidate: Results):
        was, now = ({case.id for case in _answered(run)} for run in (baseline, candidate))
        self.could_be_paired = len(was & now) > len(now) / 2
        # Runs on different parts of a gold set were never asked each other's rows. Runs on the
        # same part were, and a row without an answer is then a loss.
        old, new = (
            run.cases if self.could_be_paired else _answered(run) for run in (baseline, candidate)
        )
        self._runs, self._cases = (baseline, candidate), [*new, *old]
        self._has_frequent = any(map(is_asked_unevenly, (new, old))) and all(
            map(expects_nothing, self._cases)
        )
        self.ids = [case.id for case in self._cases]
        self.before, self.after = [ABSENT] * len(new) + old, new + [ABSENT] * len(old)
        self.in_candidate = np.arange(len(self.ids)) < len(new)
        self.in_baseline = ~self.in_candidate
        self.is_new = self.is_unrecorded = np.zeros(len(self.ids), bool)
        self.added, self.unrecorded, self.edited, self.missing = [], [], [], []
        self._edits, self.has_trials = {}, False
        groups = [
            c.group and f"{side} {c.group}" for side, run in enumerate((new, old)) for c in run
        ]
        self.groups = group_numbers(groups) if any(groups) else None

    def scores(self, metric: str) -> UnpairedScores:
        bounded = all(run.metrics[metric].bounded for run in self._runs if metric in run.metrics)
        return UnpairedScores(*self._columns(metric), self.groups, bounded=bounded)

    def by_request(self, metric: str, scores: PairedScores) -> PairedScores:
        if not self._has_frequent:
            return scores
        requests = scored_requests(self._cases, metric)
        old, new = (each_request(s, self.groups, requests) for s in (scores.before, scores.after))
        return replace(scores, before=old.values, after=new.values, groups=new.groups)

    def units(self, cases: Integers) -> int:
        """Those of the smaller side."""
        units = super().units
        return min(units(cases[side[cases]]) for side in (self.in_baseline, self.in_candidate))

    def comparable_cases(self) -> list[tuple[CaseResult, CaseResult]]:
        return []

    def is_commoner_in_candidate(self, cases: Mask, by: float) -> bool:
        """Whether these cases' share of the candidate is significantly higher, and by over `by`."""
        before, after = (
            np.where(side, cases, np.nan) for side in (self.in_baseline, self.in_candidate)
        )
        shares = UnpairedScores(before, after, self.groups)
        if not (cases & shares.paired).any() or np.nanmean(after) <= np.nanmean(before):
            return False
        rise, low, _ = shares.interval()
        return rise > by and low > 0


def line_up(baseline: Results | None, candidate: Results, unpaired: bool) -> Pairing:
    """The runs' cases, paired by id unless `unpaired`."""
    return (
        SideBySide(baseline, candidate) if baseline and unpaired else Pairing(baseline, candidate)
    )


def _answered(run: Results) -> list[CaseResult]:
    return [case for case in run.cases if not case.evidence or case.evidence.found]
