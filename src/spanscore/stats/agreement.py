"""How well a judge agrees with labels.

Each statistic is a function of count tables shaped (resamples, judge's values, labels' values), so
that one formula gives both the estimate and its resamples. It is NaN where it is undefined.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spanscore.stats.resampling import RESAMPLES, Floats, Integers, generator

_MOST_VALUES = 2000  # beyond this many distinct values on a side, neighbours are merged
_MOST_RESAMPLED = (40, 12)  # the same while resampling, which only sizes the interval
_PSEUDO_CASES = 1.0  # spread over the table, so that perfect agreement does not look certain
_BATCH = 500
_FOLDS = 10


class Counts(NamedTuple):
    tables: Floats
    judged: Floats  # the value of each row
    labelled: Floats  # and of each column


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


Statistic = Callable[[Counts], Floats]


def kappa(counts: Counts) -> Floats:
    """Cohen's: agreement beyond what chance would give."""
    return _weighted_kappa(counts, counts.judged[:, None] != counts.labelled)


def kappa_quadratic(counts: Counts) -> Floats:
    """Cohen's, with each disagreement weighed by the square of its size."""
    return _weighted_kappa(counts, (counts.judged[:, None] - counts.labelled) ** 2)


def kendall_tau_b(counts: Counts) -> Floats:
    tables = counts.tables
    everything = tables.sum((1, 2)) ** 2
    untied = [(everything - (tables.sum(axis) ** 2).sum(1)) / 2 for axis in (1, 2)]
    return _ratio(_concordance(tables), np.sqrt(abs(untied[0] * untied[1])))


def spearman_rho(counts: Counts) -> Floats:
    tables = counts.tables
    rows, columns = tables.sum(2), tables.sum(1)
    x, y = (m.cumsum(1) - m / 2 - m.sum(1, keepdims=True) / 2 for m in (rows, columns))
    spread = np.sqrt((rows * x**2).sum(1) * (columns * y**2).sum(1))
    return _ratio(np.einsum("rij,ri,rj->r", tables, x, y), spread)


def auc(counts: Counts) -> Floats:
    """For two labels: the chance that a pass is scored above a fail, a tie counting half."""
    return 0.5 + _ratio(_concordance(counts.tables), 2 * counts.tables.sum(1).prod(1))


def balanced_accuracy(counts: Counts) -> Floats:
    right = (counts.tables * (counts.judged[:, None] == counts.labelled)).sum(1)
    recalls: Floats = _ratio(right, counts.tables.sum(1)).mean(1)
    return recalls


def point(statistic: Statistic, judged: Floats, labelled: Floats) -> float | None:
    value = statistic(_tally(judged, labelled, (_MOST_VALUES, _MOST_VALUES))[0])[0]
    return None if np.isnan(value) else round(float(value), 12)


def estimates(
    statistics: Sequence[Statistic],
    judged: Floats,
    labelled: Floats,
    groups: Integers | None = None,
) -> list[Estimate | None]:
    """Each statistic with a 95% interval by the Bayesian bootstrap, or None if it is undefined."""
    counts, cells = _tally(judged, labelled, _MOST_RESAMPLED)
    samples = np.hstack(
        [
            [statistic(counts._replace(tables=tables)) for statistic in statistics]
            for tables in _resampled(counts.tables[0], cells, groups)
        ]
    )
    found: list[Estimate | None] = []
    for statistic, resamples in zip(statistics, samples, strict=True):
        value = point(statistic, judged, labelled)
        if value is None or np.isnan(resamples).any():
            found.append(None)
            continue
        low, high = np.quantile(resamples, (0.025, 0.975)) + value - statistic(counts)[0]
        found.append(
            Estimate(value, max(min(float(low), value), -1), min(max(float(high), value), 1))
        )
    return found


def best_cut(scores: Floats, passed: Floats) -> float:
    """The score from which calling a case a pass gives the highest kappa."""
    values, places = np.unique(scores, return_inverse=True)
    passes, cases = passed.sum(), len(passed)
    called = np.bincount(places)[::-1].cumsum()[::-1]
    rightly = np.bincount(places, passed)[::-1].cumsum()[::-1]
    by_chance = (called * (cases - passes) + passes * (cases - called)) / cases
    kappas = 1 - _ratio(called + passes - 2 * rightly, by_chance)
    return float(values[np.nan_to_num(kappas, nan=-1).round(12).argmax()])


def held_out_passes(scores: Floats, passed: Floats) -> Floats:
    """Each case's verdict at the best cut of the other cases, which cannot flatter it."""
    folds = np.empty(len(scores), int)
    folds[np.lexsort((passed, scores))] = generator(5).permutation(len(scores)) % _FOLDS
    cuts = [best_cut(scores[folds != fold], passed[folds != fold]) for fold in range(_FOLDS)]
    verdicts: Floats = (scores >= np.array(cuts)[folds]).astype(float)
    return verdicts


def _weighted_kappa(counts: Counts, cost: Floats) -> Floats:
    tables = counts.tables
    observed = (tables * cost).sum((1, 2)) * tables.sum((1, 2))
    return 1 - _ratio(observed, np.einsum("ri,ij,rj->r", tables.sum(2), cost, tables.sum(1)))


def _concordance(tables: Floats) -> Floats:
    """Pairs of cases that both sides order alike, less those that they order otherwise."""
    judged_lower = tables.cumsum(1) - tables
    up_to = judged_lower.cumsum(2)
    balance: Floats = (tables * (2 * up_to - judged_lower - up_to[:, :, -1:])).sum((1, 2))
    return balance


def _ratio(top: Floats, bottom: Floats) -> Floats:
    ratio: Floats = np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)
    return ratio


def _tally(judged: Floats, labelled: Floats, most: tuple[int, int]) -> tuple[Counts, Integers]:
    """The table, and the cell of each case."""
    levels = {*judged.tolist(), *labelled.tolist()}  # np.union1d would import numpy.ma
    if len(levels) <= _MOST_RESAMPLED[0]:
        most = len(levels), len(levels)  # merging would make equal values differ
    (rows, row), (columns, column) = _bands(judged, most[0]), _bands(labelled, most[1])
    cells = row * len(columns) + column
    table = np.bincount(cells, minlength=len(rows) * len(columns)).astype(float)
    return Counts(table.reshape(1, len(rows), len(columns)), rows, columns), cells


def _bands(values: Floats, most: int) -> tuple[Floats, Integers]:
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) <= most:
        return distinct, places
    bands = np.arange(len(distinct)) * most // len(distinct)
    sizes = np.bincount(places)
    return np.bincount(bands, distinct * sizes) / np.bincount(bands, sizes), bands[places]


def _resampled(table: Floats, cells: Integers, groups: Integers | None) -> Iterator[Floats]:
    random, patterns, alike, size = generator(4), None, table.ravel(), 1.0
    if groups is not None and len(members := np.unique(groups)) < len(groups):
        by_group = np.zeros((len(members), table.size))
        np.add.at(by_group, (np.searchsorted(members, groups), cells), 1)
        patterns, repeats = np.unique(by_group, axis=0, return_counts=True)
        alike, size = repeats.astype(float), len(groups) / len(members)
    for _ in range(RESAMPLES // _BATCH):
        weights = random.standard_gamma(alike, (_BATCH, len(alike)))
        weights = weights if patterns is None else np.einsum("rp,pc->rc", weights, patterns)
        weights += size * random.standard_gamma(_PSEUDO_CASES / table.size, weights.shape)
        yield weights.reshape(_BATCH, *table.shape)
