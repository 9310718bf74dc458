"""A list of cases as an array for each metric.

The gate asks about one metric at a time, and results are stored case by case. Going through the
cases once for all metrics is several times as fast as once for each.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from spanscore.model.results import CaseResult
from spanscore.stats.resampling import Floats

Mask = NDArray[np.bool_]  # an entry per case


class Columns:
    """Each method returns a new array, with an entry per case."""

    def __init__(self, cases: Sequence[CaseResult]):
        self._cases = cases

    def scores(self, metric: str) -> Floats:
        """NaN where there is no score."""
        found = self._scores.get(metric)
        return np.full(len(self._cases), np.nan) if found is None else found.copy()

    def failed(self, metric: str) -> Mask:
        """The cases on which the metric failed."""
        return self._mask(self._failed.get(metric, []))

    def skipped(self, metric: str) -> Mask:
        """The cases to which the metric does not apply."""
        return self._mask(self._skipped.get(metric, []))

    @cached_property
    def _scores(self) -> dict[str, Floats]:
        names = list(set[str]().union(*(case.scores for case in self._cases)))
        cells = [score for case in self._cases for score in map(case.scores.get, names)]
        table = np.array(cells, float).reshape(len(self._cases), len(names))
        return dict(zip(names, table.T, strict=True))

    @cached_property
    def _failed(self) -> dict[str, list[int]]:
        return _positions(case.failed for case in self._cases)

    @cached_property
    def _skipped(self) -> dict[str, list[int]]:
        return _positions(case.skipped for case in self._cases)

    def _mask(self, positions: list[int]) -> Mask:
        mask = np.zeros(len(self._cases), bool)
        mask[positions] = True
        return mask


def _positions(metrics_by_case: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for at, metrics in enumerate(metrics_by_case):
        for metric in metrics:
            positions[metric].append(at)
    return positions
