"""Lining up the cases of two runs by id."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import variance
from typing import Self

import numpy as np

from spanscore.gating.columns import Columns, Mask
from spanscore.judge.model_names import distinct_models
from spanscore.metrics.selection import gold_fields
from spanscore.model.gold_edits import edited_fields
from spanscore.model.results import CaseResult, Results
from spanscore.stats.intervals import difference_interval, paired_differences
from spanscore.stats.power import Sensitivity, sensitivity
from spanscore.stats.resampling import Floats, Integers, group_numbers
from spanscore.text.fingerprint import sample_ids

ABSENT = CaseResult("", {})  # stands on the side that lacks a case


@dataclass(frozen=True)
class PairedScores:
    """One metric on both sides: an entry per case, NaN where there is no score."""

    before: Floats
    after: Floats
    groups: Integers | None = None
    # Of each difference by chance alone, where the two sides have unequal numbers of trials.
    trial_variances: Floats | None = None

    @property
    def paired(self) -> Mask:
        """The cases that have a score on both sides."""
        return ~(np.isnan(self.before) | np.isnan(self.after))

    @property
    def differences(self) -> Floats:
        """Candidate minus baseline, and 0 for an unpaired case."""
        return np.where(self.paired, paired_differences(self.before, self.after), 0.0)

    @property
    def baseline_scores(self) -> Floats:
        """Those that the candidate's are compared with."""
        return self.before[self.paired]

    @property
    def compared_units(self) -> int:
        """How many independent cases, or groups, the comparison rests on."""
        return self.units(self.paired)

    def interval(self) -> tuple[float, float, float]:
        """The change in the mean, with its 95% interval. At least one case must be paired."""
        return difference_interval(self.differences[self.paired], self.groups_of(self.paired))

    def sensitivity(self, alpha: float, bounded: bool) -> Sensitivity | None:
        """The smallest change that a test at `alpha` usually finds in scores like these."""
        paired = self.paired
        return sensitivity(self.differences[paired], self.groups_of(paired), alpha, bounded)

    def groups_of(self, cases: Mask | Integers) -> Integers | None:
        """The group numbers of some of the cases."""
        return None if self.groups is None else self.groups[cases]

    def units(self, cases: Mask) -> int:
        """How many of these cases are independent of each other: a group counts once."""
        groups = self.groups_of(cases)
        return int(cases.sum() if groups is None else len(np.unique(groups)))

    def only(self, cases: Mask | Integers) -> Self:
        """The scores of some of the cases."""
        return replace(
            self,
            before=self.before[cases],
            after=self.after[cases],
            groups=self.groups_of(cases),
            trial_variances=None if self.trial_variances is None else self.trial_variances[cases],
        )


class Pairing:
    """Every case of either run: `before[i]` and `after[i]` are one case, or ABSENT."""

    is_paired = True

    def __init__(self, baseline: Results | None, candidate: Results):
        was = {case.id: case for case in baseline.cases} if baseline else {}
        now = {case.id: case for case in candidate.cases}
        # A candidate that was cut to a sample does not lack the cases outside it.
        expected = sample_ids([*was, *now], candidate.sample) if candidate.sample else was.keys()
        self.missing = sorted(id for id in was if id not in now and id in expected)
        self.ids = [*now, *self.missing]
        self.before = [was.get(id, ABSENT) for id in self.ids]
        self.after = [now.get(id, ABSENT) for id in self.ids]
        # The cases that each run should have. Only unpaired runs differ in that.
        self.in_baseline: Mask = np.ones(len(self.ids), bool)
        self.in_candidate: Mask = self.in_baseline

        pairs = list(zip(self.before, self.after, strict=True))
        self.is_new: Mask = np.array([old is ABSENT for old, _ in pairs], bool)
        # The baseline's run had these rows and no answer to them. They may be newer than its
        # traces, or its recording may have lost them.
        self.is_unrecorded: Mask = np.array(
            [old.never_ran and new is not ABSENT and not new.never_ran for old, new in pairs], bool
        )
        edits = ((at, edited_fields(old, new)) for at, (old, new) in enumerate(pairs))
        self._edits = {at: fields for at, fields in edits if fields}
        self.has_trials = any(old.trials or new.trials for old, new in pairs)
        groups = [new.group or old.group for old, new in pairs]
        self.groups = group_numbers(groups) if any(groups) else None

        self.added = self.ids_of(self.is_new) if baseline else []
        self.unrecorded = self.ids_of(self.is_unrecorded)
        self.edited = sorted(self.ids[at] for at in self._edits)

    @cached_property
    def baseline_columns(self) -> Columns:
        return Columns(self.before)

    @cached_property
    def candidate_columns(self) -> Columns:
        return Columns(self.after)

    def ids_of(self, cases: Mask) -> list[str]:
        """The ids of some of the cases, sorted."""
        return sorted(self.ids[at] for at in np.flatnonzero(cases))

    def units(self, cases: Integers) -> int:
        """How many of the cases at these positions are independent: a group counts once."""
        return len(cases if self.groups is None else np.unique(self.groups[cases]))

    def edited_for(self, metric: str) -> Mask:
        """The cases whose gold rows differ in a field that this metric reads."""
        edited = np.zeros(len(self.ids), bool)
        for at, fields in self._edits.items():
            case = self.after[at].evidence
            edited[at] = bool(fields & gold_fields(metric, case.gold if case else None))
        return edited

    def scores(self, metric: str) -> PairedScores:
        """A metric's scores. The baseline has none where the gold row was edited under it."""
        before, after = self._columns(metric)
        before[self.edited_for(metric)] = np.nan
        if not self.has_trials:
            return PairedScores(before, after, self.groups)
        pairs = zip(self.before, self.after, strict=True)
        variances = np.array([_trial_variance(old, new, metric) for old, new in pairs])
        variances[np.isnan(before) | np.isnan(after)] = 0
        return PairedScores(before, after, self.groups, variances)

    def by_request(self, metric: str, scores: PairedScores) -> PairedScores:
        """A metric's scores with every request counted, which only differs in unpaired traffic."""
        return scores

    def comparable_cases(self) -> list[tuple[CaseResult, CaseResult]]:
        """The baseline's and the candidate's result for each row that is the same in both runs."""
        left_out = {*self.added, *self.unrecorded, *self.edited, *self.missing}
        rows = zip(self.ids, self.before, self.after, strict=True)
        return [(old, new) for id, old, new in rows if old is not ABSENT and id not in left_out]

    def _columns(self, metric: str) -> tuple[Floats, Floats]:
        return self.baseline_columns.scores(metric), self.candidate_columns.scores(metric)


def why_incomparable(metric: str, baseline: Results, candidate: Results) -> str | None:
    """Why the two runs' scores of this name are not the same quantity, or None if they are."""
    for side, run in (("baseline", baseline), ("candidate", candidate)):
        if metric not in run.metrics:
            return f"not measured in the {side}"
    was, now = baseline.metrics[metric], candidate.metrics[metric]
    if was.signature and now.signature and was.signature != now.signature:
        return "signatures differ"
    if was.judged and now.judged and len(judge_models(baseline, candidate)) > 1:
        return "judged by different models"
    if was.better and was.bounded != now.bounded:  # as when one table is in percent
        return f"outside 0-1 in the {'candidate' if was.bounded else 'baseline'} only"
    return None


def judge_models(baseline: Results, candidate: Results) -> tuple[str, ...]:
    """The models that answered for both runs' judge under one name: several, if an alias moved."""
    was, now = baseline.judge, candidate.judge
    if not was or not now or was.model != now.model:
        return ()
    return distinct_models([*was.served_by, *now.served_by])


def _trial_variance(before: CaseResult, after: CaseResult, metric: str) -> float:
    """The variance of a case's difference if all its trials came from one system.

    It is 0 where both sides have as many trials, since a drop and a gain of one size are then
    equally likely and the test needs no correction.
    """
    old, new = (
        [score for score in case.trial_scores(metric) if score is not None]
        for case in (before, after)
    )
    if not old or not new or len(old) == len(new):
        return 0.0
    return variance(old + new) * (1 / len(old) + 1 / len(new))
