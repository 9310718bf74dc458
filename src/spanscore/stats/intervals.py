"""95% intervals for one run's mean and for the difference between two runs."""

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
    and half a pseudo-case at each end keeps a perfect run from looking certain.
    """
    mean, pools = pool(np.asarray(values, float), groups)
    low, high = _middle_95(bayesian_shifts(pools, (-mean, 1 - mean) if bounded else None))
    return mean, min(mean + low, mean), max(mean + high, mean)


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


def _middle_95(samples: Floats) -> tuple[float, float]:
    tail = RESAMPLES // 40
    samples.sort()
    return float(samples[tail - 1]), float(samples[-tail])
