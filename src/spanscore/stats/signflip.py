"""The paired sign-flip test of several metrics at once (Westfall and Young's step-down maxT).

A *unit* is what gets one random sign: a case, or a whole group of cases.
"""

from collections.abc import Iterator

import numpy as np

from spanscore.stats.intervals import NOISE
from spanscore.stats.resampling import RESAMPLES, Floats, Integers, generator

_FLIPPED = 1_000  # units flipped one by one; the sum of any lighter ones is drawn as a whole
_BATCH = 500


def familywise_p_values(
    drops: Floats,
    groups: Integers | None = None,
    *,
    trial_variances: Floats | None = None,
    skew_allowance: float = 0.0,
    luck_allowance: Floats | float = 0.0,
) -> Floats:
    """For each metric, the chance that luck alone makes it, or one that fell less, look this bad.

    `drops` has a row per case and a column per metric, positive where the candidate is worse. A
    metric's statistic is its summed drop over the root of its summed squares. Signs flip per
    unit, alike for all metrics.

    Flipping is exact only where a drop and a gain of the same size are equally likely. Two
    corrections keep it from finding too much where they are not:

    - `trial_variances`, shaped like `drops`, holds the variance that chance alone gives each
      drop. A unit's flips are made at least as large as its standard deviation.
    - `skew_allowance` times the standard deviation of the changes' sizes is taken off the summed
      drop, since many small drops may be balanced by a rare large gain that the sample lacks.

    `luck_allowance`, one for all metrics or one each, is for an earlier run that may have been
    lucky. So many standard errors of one run's total are taken off too. Chance moves cases both
    ways, so the gains tell that error, and it is 0 where cases only fell.
    """
    flips = drops = drops if groups is None else group_totals(drops, groups)
    if trial_variances is not None:
        variances = trial_variances if groups is None else group_totals(trial_variances, groups)
        flips = np.copysign(np.maximum(abs(drops), np.sqrt(variances)), drops)
    changed = np.flatnonzero(flips.any(axis=1))
    order = changed[np.lexsort(flips[changed].T)]  # so that the order of rows cannot matter
    # With a column for each tag and metric these arrays are large, so few copies are kept.
    totals = drops[order].sum(axis=0)
    luck = luck_allowance * np.sqrt((drops[order].clip(max=0) ** 2).sum(axis=0))
    spread = np.sqrt((flips[order] ** 2).sum(axis=0))
    moved = spread > 0
    p_values = np.ones(len(spread))
    if moved.any():
        flips = flips[np.ix_(order, moved)]
        allowance = skew_allowance * abs(flips).std(axis=0, where=flips != 0) + luck[moved]
        observed = (totals[moved] - allowance) / spread[moved]
        flips /= spread[moved]
        p_values[moved] = step_down(observed, _flipped_sums(flips))
    return p_values


def step_down(observed: Floats, resampled: Iterator[Floats]) -> Floats:
    """For each statistic, how often it is reached by the largest of those that are no larger.

    So a metric that surely fell does not make it harder to confirm the next. No p is smaller than
    that of a larger statistic, which keeps the chance of any false finding within alpha.
    """
    rising = np.argsort(observed, kind="stable")
    reached, resamples = np.zeros(len(observed)), 0
    for sums in resampled:
        largest = np.maximum.accumulate(sums[:, rising], axis=1)
        reached += (largest >= observed[rising] - NOISE).sum(axis=0)
        resamples += len(sums)
    p_values = np.empty(len(observed))
    p_values[rising[::-1]] = np.maximum.accumulate(reached[::-1] / resamples)
    return p_values


def group_totals(values: Floats, groups: Integers) -> Floats:
    """The sum of each column within each group: exactly 0 where its members cancel out."""
    columns = []
    for column in values.T:
        order = np.argsort(column)  # so that the order of rows cannot reach the last digit
        totals = np.bincount(groups[order], column[order])
        magnitudes = np.bincount(groups, abs(column))
        columns.append(np.where(abs(totals) > NOISE * magnitudes, totals, 0))
    return np.column_stack(columns)


def _flipped_sums(scaled: Floats) -> Iterator[Floats]:
    """Column sums under every pattern of signs or, if there are too many, under a sample."""
    units, metrics = scaled.shape
    if 2**units <= RESAMPLES:
        bits = (np.arange(2**units)[:, None] >> np.arange(units)) & 1
        yield (1 - 2 * bits) @ scaled
        return
    yield scaled.sum(axis=0, keepdims=True)  # the observed signs count, so p is never 0
    scaled = scaled[np.argsort(-abs(scaled).max(axis=1), kind="stable")]
    heavy, light = scaled[:_FLIPPED], scaled[_FLIPPED:]
    random = generator(4)
    light_root = covariance_root(light) if len(light) else None
    for _ in range(RESAMPLES // _BATCH):
        signs = random.integers(2, size=(_BATCH, len(heavy)), dtype=bool) * 2.0 - 1
        sums = signs @ heavy
        if light_root is not None:
            sums += random.standard_normal((_BATCH, metrics)) @ light_root
        yield sums


def covariance_root(light: Floats) -> Floats:
    """The matrix that turns independent normal draws into the flipped sums of these units.

    No light unit holds much of a metric's variance, and flips have no skew, so their sum is very
    nearly normal.
    """
    variances, axes = np.linalg.eigh(light.T @ light)
    root: Floats = (axes * np.sqrt(variances.clip(0))) @ axes.T
    return root
