"""95% intervals for one run's mean and for the difference between two runs."""

import math

import numpy as np

from spanscore.stats.resampling import (
    RESAMPLES,
    Floats,
    Integers,
    bayesian_shifts,
    bootstrap_shifts,
    pool,
)

NOISE = 1e-9  # numbers closer than this share of their size differ only by rounding


def mean_interval(
    values: Floats, groups: Integers | None = None, bounded: bool = True
) -> tuple[float, float, float]:
    """The mean of one or more values, and its interval by the Bayesian bootstrap.

    Values with the same number in `groups` are resampled together. `bounded` values lie in 0-1,
    and half a pseudo-case at each end keeps a perfect run from looking certain. Other values
    have no ends to put one at, so few of them get a wider interval instead.
    """
    values = np.asarray(values, float)
    mean, pools = pool(values, groups)
    shifts = bayesian_shifts(pools, (-mean, 1 - mean) if bounded else None)
    widening = 1 if bounded else _small_sample_widening(int(pools.units.sum()))
    low, high = (mean + widening * shift for shift in _middle_95(shifts))
    if values.min() >= 0:
        low = max(low, 0.0)
    return mean, min(low, mean), max(high, mean)


def paired_differences(baseline: Floats, candidate: Floats) -> Floats:
    """Candidate minus baseline, and exactly 0 where only rounding tells them apart."""
    differences = candidate - baseline
    differences[abs(differences) <= NOISE * abs(baseline) + 1e-15] = 0
    return differences


def difference_interval(
    differences: Floats, groups: Integers | None = None
) -> tuple[float, float, float]:
    """The mean of one or more paired differences, and its interval by the percentile bootstrap."""
    if not differences.any():
        return 0.0, 0.0, 0.0
    # Resampling in one orientation makes swapping the runs mirror the interval exactly.
    sign = -1 if np.sort(differences).sum() < 0 else 1
    mean, pools = pool(sign * differences, groups)
    low, high = sorted(sign * (mean + shift) for shift in _middle_95(bootstrap_shifts(pools)))
    # Which side of zero an end lies on decides the gate, so rounding must not choose it.
    noise = NOISE * abs(differences).mean()
    delta, low, high = (x if abs(x) > noise else 0.0 for x in (sign * mean, low, high))
    return delta, low, high


def _small_sample_widening(units: int) -> float:
    """Student's t over the normal's 1.96 (by its series), on the usual standard error."""
    freedom = max(units - 1, 1)
    t_over_z = 1 + 1.2104 / freedom + 1.4401 / freedom**2 + 1.304 / freedom**3
    return t_over_z * math.sqrt((units + 1) / freedom)


def _middle_95(samples: Floats) -> tuple[float, float]:
    tail = RESAMPLES // 40
    samples.sort()
    return float(samples[tail - 1]), float(samples[-tail])
