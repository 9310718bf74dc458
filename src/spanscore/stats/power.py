"""What a comparison of this size could have missed."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from spanscore.stats.resampling import Floats, Integers

POWER = 0.8


class Sensitivity(NamedTuple):
    """Two limits on the drop that can be told from luck. The larger one holds."""

    by_noise: float  # shrinks with the root of the number of cases
    by_rarity: float  # too few cases would change; shrinks with the number itself

    @property
    def detectable(self) -> float:
        return max(self)

    def growth_for(self, drop: float) -> float:
        """How many times as many cases it takes to detect `drop`."""
        return max((self.by_noise / drop) ** 2, self.by_rarity / drop)


def changes_needed(alpha: float) -> int:
    """With k changed units, a sign-flip test cannot give a p below 2^-k."""
    return math.ceil(-math.log2(alpha))


def sensitivity(
    differences: Floats, groups: Integers | None, alpha: float, bounded: bool
) -> Sensitivity | None:
    """The drop that a one-sided test at `alpha` finds four times in five, roughly.

    Future changes are taken to be as noisy and as big as those seen. Where none was seen, a
    bounded score is taken to go from 1 to 0, and of an unbounded one nothing can be said.
    """
    cases = len(differences)
    order = np.argsort(differences)
    unit = np.arange(cases) if groups is None else np.unique(groups[order], return_inverse=True)[1]
    totals, sizes = np.bincount(unit, differences[order]), np.bincount(unit)
    if totals.any():
        step = float((totals**2).sum() / abs(totals).sum())
    elif bounded:
        step = float(sizes.mean())
    else:
        return None
    error = math.sqrt(((totals - sizes * totals.sum() / cases) ** 2).sum()) / cases
    margin, critical = NormalDist().inv_cdf(POWER), NormalDist().inv_cdf(1 - alpha)
    changes = changes_needed(alpha)
    return Sensitivity(
        (critical + margin) * error, (changes + margin * math.sqrt(changes)) * step / cases
    )
