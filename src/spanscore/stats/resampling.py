"""The means of 10,000 resamples, at a cost that hardly grows with the number of cases.

A *unit* is what is drawn: a case, or a whole group. Equal units form one *pool*, which gets one
weight per resample. Pools are sorted, so the order of rows cannot matter.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]

RESAMPLES = 10_000
_SEED = 20_270_102
_FEW_UNITS = 200  # up to here, every metric of a run reads its weights from the same draws
_MANY_POOLS = 64  # past both limits, neighbouring pools are merged


class Sample(NamedTuple):
    """One run's scores on one metric, and the group number of each if any are grouped."""

    values: Floats
    groups: Integers | None


class Pools(NamedTuple):
    """The units of a sample, with equal ones pooled. Each array has an entry per pool."""

    units: Integers  # how many the pool holds
    total: Floats  # a unit's summed distance from the overall mean
    size: Floats  # its number of cases
    variance: Floats  # of `total` among the pool's units: 0 unless pools were merged


def generator(stream: int) -> "np.random.Generator":
    """Seeded random numbers, so that the same scores give the same intervals. Streams differ."""
    return np.random.default_rng([_SEED, stream])


def group_numbers(groups: Iterable[str | None]) -> Integers:
    """A number for each group, and one of its own for each case outside any."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(g or at, len(numbers)) for at, g in enumerate(groups)], int)


def pool(values: Floats, groups: Integers | None) -> tuple[float, Pools]:
    """The mean of at least one value, and the pools to resample around it."""
    order = np.argsort(values)
    values = values[order]
    mean = float(values.mean().clip(values[0], values[-1]))  # Rounding can carry it past them.
    totals, sizes = values - mean, np.ones(len(values))
    if groups is not None:
        group = np.unique(groups[order], return_inverse=True)[1]
        totals, sizes = np.bincount(group, totals).astype(float), np.bincount(group).astype(float)
        order = np.lexsort((sizes, totals))
        totals, sizes = totals[order], sizes[order]

    # The units are sorted, so a pool starts wherever one differs from the one before it.
    differs = (totals[1:] != totals[:-1]) | (sizes[1:] != sizes[:-1])
    starts = np.flatnonzero(np.append(True, differs))
    units = np.diff(starts, append=len(totals))
    pools = Pools(units, totals[starts], sizes[starts], np.zeros(len(units)))
    has_too_many = len(totals) > _FEW_UNITS and len(units) > _MANY_POOLS
    return mean, _merge(pools) if has_too_many else pools


def bootstrap_shifts(pools: Pools) -> Floats:
    """How far the mean moves each time the units are drawn again with replacement."""
    units = int(pools.units.sum())
    if units <= _FEW_UNITS:
        weights = _by_pool(_unit_counts(units), pools)
    else:
        weights = generator(0).multinomial(units, pools.units / units, RESAMPLES).T
    totals = _weigh(pools.total, weights)
    if pools.variance.any():
        totals += _scatter(_weigh(pools.variance, weights))
    return totals / _weigh(pools.size, weights)


def bayesian_shifts(pools: Pools, ends: tuple[float, float] | None) -> Floats:
    """How far the mean moves under Dirichlet weights, with half a unit at each of `ends`."""
    units = int(pools.units.sum())
    if units <= _FEW_UNITS:
        weights = _by_pool(_unit_exponentials(units), pools)
    else:
        weights = generator(1).standard_gamma(pools.units[:, None], (len(pools.units), RESAMPLES))
    totals, sizes = _weigh(pools.total, weights), _weigh(pools.size, weights)
    if pools.variance.any():
        totals += _scatter(_weigh(pools.variance / (pools.units + 1), weights**2))
    if ends:
        # As large as an average unit, so that copies of a case within its group add no certainty.
        size = (pools.size * pools.units).sum() / units
        totals += _weigh(size * np.array(ends), _half_units())
        sizes += size * _half_units().sum(axis=0)
    return totals / sizes


def _merge(pools: Pools) -> Pools:
    """Merges neighbouring pools into bands, which double in width from each extreme.

    So outliers stay on their own, and the bands between them keep the sample's skew. A band keeps
    the mean and variance of its units.
    """
    from_bottom = np.arange(len(pools.units))
    from_top = from_bottom[::-1]
    is_upper_half = from_bottom > from_top
    # frexp gives the power of two that a number lies in.
    _, depth = np.frexp(np.minimum(from_bottom, from_top))
    _, size_class = np.frexp(pools.size)
    keys = np.column_stack([depth, is_upper_half, size_class])
    band = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    units = np.bincount(band, pools.units)

    def average(values: Floats) -> Floats:
        return np.bincount(band, values * pools.units) / units

    total = average(pools.total)
    variance = average((pools.total - total[band]) ** 2)
    return Pools(units.astype(int), total, average(pools.size), variance)


def _weigh(values: Floats, weights: NDArray[Any]) -> Floats:
    """The weighted sum of the pools' values in each resample.

    A matrix product would do, but its last digits vary with the processor and its cores.
    """
    weighted: Floats = np.einsum("p,pr->r", values, weights)
    return weighted


def _scatter(variance: Floats) -> Floats:
    """What the differences within merged pools add to each resample's total."""
    return np.sqrt(variance) * generator(2).standard_normal(RESAMPLES)


def _by_pool(unit_weights: NDArray[Any], pools: Pools) -> NDArray[Any]:
    """Adds up the rows of weights, one for each unit, into a row for each pool."""
    if len(pools.units) == len(unit_weights):
        return unit_weights
    ends = pools.units.cumsum()
    weights: NDArray[Any] = unit_weights[ends - 1]
    for at in np.flatnonzero(pools.units > 1):
        unit_weights[ends[at] - pools.units[at] : ends[at]].sum(axis=0, out=weights[at])
    return weights


@lru_cache(maxsize=4)
def _unit_counts(units: int) -> NDArray[np.float32]:
    """How often each unit (a row) is drawn in each resample (a column)."""
    counts = np.zeros((units, RESAMPLES), np.float32)
    random, columns = generator(0), np.arange(RESAMPLES)
    for _ in range(units):
        counts.ravel()[random.integers(units, size=RESAMPLES) * RESAMPLES + columns] += 1
    return counts


@lru_cache(maxsize=4)
def _unit_exponentials(units: int) -> NDArray[np.float32]:
    """Each unit's Dirichlet weight in each resample, before the weights are scaled to sum to 1."""
    return generator(1).standard_exponential((units, RESAMPLES), np.float32)


@cache
def _half_units() -> Floats:
    """The Dirichlet weights of two half units in each resample, which are Gamma(1/2) draws."""
    return generator(3).standard_normal((2, RESAMPLES)) ** 2 / 2
