"""The paired sign-flip test of several metrics at once (Westfall and Young's maximum statistic)."""

from collections.abc import Iterator

import numpy as np

from spanscore.stats.intervals import NOISE
from spanscore.stats.resampling import RESAMPLES, Floats, Integers, generator

_FLIPPED = 1_000  # units flipped one by one; the sum of any lighter ones is drawn as a whole
_BATCH = 500


def familywise_p_values(drops: Floats, groups: Integers | None = None) -> Floats:
    """For each metric, the chance that luck alone makes some metric look at least this bad.

    `drops` has a row per case and a column per metric, positive where the candidate is worse. A
    metric's statistic is its summed drop over the root of its summed squares. Signs flip per
    group, alike for all metrics.
    """
    if groups is not None:
        drops = group_totals(drops, groups)
    drops = drops[drops.any(axis=1)]
    drops = drops[np.lexsort(drops.T)]
    spread = np.sqrt((drops**2).sum(axis=0))
    scaled = drops[:, spread > 0] / spread[spread > 0]
    p_values = np.ones(len(spread))
    if scaled.size:
        by_luck = np.concatenate([sums.max(axis=1) for sums in _flipped_sums(scaled)])
        p_values[spread > 0] = (by_luck[:, None] >= scaled.sum(axis=0) - NOISE).mean(axis=0)
    return p_values


def group_totals(values: Floats, groups: Integers) -> Floats:
    """The sum of each column within each group: 0 where its members cancel out."""
    columns = []
    for column in values.T:
        order = np.argsort(column)
        totals = np.bincount(groups[order], column[order])
        columns.append(np.where(abs(totals) > NOISE * np.bincount(groups, abs(column)), totals, 0))
    return np.column_stack(columns)


def _flipped_sums(scaled: Floats) -> Iterator[Floats]:
    """Column sums under every pattern of signs or, if there are too many, under a sample."""
    units, metrics = scaled.shape
    if 2**units <= RESAMPLES:
        flips = np.arange(2**units)[:, None] >> np.arange(units) & 1
        yield (1 - 2 * flips) @ scaled
        return
    yield scaled.sum(axis=0, keepdims=True)  # the observed signs count, so p is never 0
    scaled = scaled[np.argsort(-abs(scaled).max(axis=1), kind="stable")]
    heavy, light = scaled[:_FLIPPED], scaled[_FLIPPED:]
    # No light unit holds more than metrics / _FLIPPED of a metric's variance, and flips have no
    # skew, so their sum is very nearly normal.
    variances, axes = np.linalg.eigh(light.T @ light)
    root = axes * np.sqrt(variances.clip(0)) @ axes.T
    random = generator(4)
    for _ in range(RESAMPLES // _BATCH):
        signs = random.integers(2, size=(_BATCH, len(heavy)), dtype=bool) * 2.0 - 1
        yield signs @ heavy + random.standard_normal((_BATCH, metrics)) @ root
