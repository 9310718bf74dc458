"""Which of several runs could be the best: those that no other run leads by more than luck."""

import math
from dataclasses import dataclass

import numpy as np

from spanscore.gating.columns import Mask
from spanscore.gating.rule import drop_p_values, exceeds
from spanscore.stats.intervals import paired_differences
from spanscore.stats.resampling import Floats, Integers
from spanscore.stats.shuffle import largest_lead, lucky_lead
from spanscore.stats.signflip import group_totals

# Flipping is too ready to rule out a run whose gains are rare and large, so it gets less than the
# whole of alpha. With all of it, bench/sweeps/ loses 6.5% of FinanceBench's levelled systems.
FLIPS_SHARE = 0.6


@dataclass(frozen=True)
class ScoreMatrix:
    """One metric, turned so that higher is better. Each array has a row per case, a column per run.

    It has no gaps: where a run has no score, the worst one stands in.
    """

    scores: Floats  # the mean of each case's trials
    trials: Floats  # how many those are
    scatter: Floats  # their summed squared distance from that mean
    unknown: Mask  # where the stand-in says nothing about the run, so that it is no evidence
    groups: Integers | None = None

    def leads_over(self, run: int) -> Floats:
        """How far each run is ahead of this one, case by case."""
        leads = paired_differences(self.scores[:, [run]], self.scores)
        leads[self.unknown[:, run]] = 0
        return leads

    def trial_variances(self, run: int) -> Floats:
        """The variance of each lead if all trials came from one system, where they are unequal."""
        own, leads = self.trials[:, [run]], self.leads_over(run)
        weight = 1 / own + 1 / self.trials
        scatter = self.scatter[:, [run]] + self.scatter + leads**2 / weight
        variances = scatter / (own + self.trials - 1) * weight
        return np.where((own == self.trials) | self.unknown[:, [run]], 0, variances)

    def by_unit(self, values: Floats) -> Floats:
        """The values with a row per group, where there are groups."""
        return values if self.groups is None else group_totals(values, self.groups)


def could_be_best(matrix: ScoreMatrix, alpha: float) -> list[bool]:
    """For each run, whether it stands up to the tests. The best fails at most `alpha` of times.

    A run is ruled out when the gate's test, over its differences from all the others, rejects, and
    the lead over it is also rare among shuffled scores. Only the best run's test can rule out the
    best run, so the runs need not share `alpha`.
    """
    runs = matrix.scores.shape[1]
    lucky = lucky_lead(matrix.by_unit(matrix.scores), alpha)
    # By Hoeffding's bound no flipping reaches this, even less the allowance for skew (at most 0.5).
    certain = math.sqrt(2 * math.log(runs / (FLIPS_SHARE * alpha))) + 0.5

    def is_ruled_out(run: int) -> bool:
        leads = matrix.leads_over(run)
        lead = largest_lead(matrix.by_unit(leads))
        if not exceeds(lead, lucky):
            return False
        variances = matrix.trial_variances(run)
        if lead > certain and not variances.any():
            return True
        return min(drop_p_values(leads, variances, matrix.groups)) <= FLIPS_SHARE * alpha

    return [not is_ruled_out(run) for run in range(runs)]
