"""Pairs of runs with a known true difference, simulated or made from real TREC systems."""

import numpy as np
from scipy import optimize, stats

from bench.data import trec_scores
from spanscore.model.results import CaseResult, Results, Summary

# Each metric's scores, and the share of cases that get each one.
METRICS = {
    "recall@1": {0: 0.2, 0.5: 0.1, 1: 0.7},
    "recall@3": {0: 0.07, 0.5: 0.06, 1: 0.87},
    "mrr": {0: 0.07, 1 / 3: 0.04, 0.5: 0.09, 1: 0.8},
    "context_sufficiency": {0: 0.12, 0.5: 0.08, 1: 0.8},
    "faithfulness": {0: 0.03, 0.5: 0.05, 0.75: 0.12, 1: 0.8},
    "answer_relevancy": {0: 0.05, 0.5: 0.1, 1: 0.85},
    "answer_correctness": {0: 0.1, 0.25: 0.05, 0.5: 0.1, 0.75: 0.2, 1: 0.55},
}
BETWEEN_METRICS = 0.5  # the correlation of a case's hidden quality on two metrics
NO_DROP = np.zeros(7)
ALL_DROP = np.linspace(0.15, 0.10, 7)
ONE_DROP = np.array([0, 0, 0, 0.19, 0, 0, 0])


class Pipeline:
    """Cuts a normal hidden quality into scores. `similarity` is its correlation between runs."""

    def __init__(self, similarity, drops):
        self.similarity = similarity
        self.levels = [np.array(list(shares)) for shares in METRICS.values()]
        self.cuts = [stats.norm.ppf(np.cumsum(list(s.values()))[:-1]) for s in METRICS.values()]
        self.shifts = [self._shift_for(metric, drop) for metric, drop in enumerate(drops)]

    def mean(self, metric, shift=0.0):
        return np.diff(self.levels[metric]) @ stats.norm.sf(self.cuts[metric] + shift)

    def _shift_for(self, metric, drop):
        return optimize.brentq(lambda s: self.mean(metric) - self.mean(metric, s) - drop, -1, 5)

    def scores(self, quality):
        columns = zip(self.levels, self.cuts, quality.T, strict=True)
        return np.column_stack([levels[np.searchsorted(cuts, q)] for levels, cuts, q in columns])

    def __call__(self, rng, cases):
        first, fresh = hidden_quality(rng, cases), hidden_quality(rng, cases)
        second = self.similarity * first + (1 - self.similarity**2) ** 0.5 * fresh - self.shifts
        return self.scores(first), self.scores(second)


def hidden_quality(rng, cases):
    """A standard normal value for each case and metric."""
    shared, own = rng.normal(size=(cases, 1)), rng.normal(size=(cases, len(METRICS)))
    return BETWEEN_METRICS**0.5 * shared + (1 - BETWEEN_METRICS) ** 0.5 * own


def trec_ad_hoc():
    """For each of four years, an array of topics by systems by metrics: AP, P@10 and RR."""
    return [
        np.dstack([trec_scores(f"adhoc{year}_{metric}") for metric in ("ap", "p10", "rr")])
        for year in range(5, 9)
    ]


def trec_web():
    """The same for the web track, with nDCG@20 alone."""
    return [np.atleast_3d(trec_scores(f"web{year}_ndcg20")) for year in range(2010, 2014)]


def real_systems(collections, drop=None):
    """Two real systems, shifted to differ by `drop`, or else swapped at random topic by topic."""

    def draw(rng, cases):
        scores = collections[rng.integers(len(collections))]
        first, second = scores[:, rng.choice(scores.shape[1], 2, replace=False)].swapaxes(0, 1)
        topics = rng.integers(len(scores), size=cases)
        if drop is not None:
            return first[topics], (second - (second - first).mean(axis=0) - drop)[topics]
        swap = rng.random((cases, 1)) < 0.5
        first, second = first[topics], second[topics]
        return np.where(swap, first, second), np.where(swap, second, first)

    return draw


def as_results(scores, tags):
    """An array of cases by metrics, or of cases by metrics by trials, as a scored run."""
    names = list(METRICS)[: scores.shape[1]]
    cases = []
    for at, row in enumerate(np.atleast_3d(scores)):
        case = CaseResult(str(at), dict(zip(names, row.mean(axis=1).tolist(), strict=True)))
        case.tags = (f"tag {at % tags}",) if tags else ()
        case.trials = dict(zip(names, row.tolist(), strict=True)) if row.shape[1] > 1 else {}
        cases.append(case)
    summary = Summary(0, 0, 0, len(cases), 0, 0, "v1", "higher", gated=True)
    return Results(run="run", metrics=dict.fromkeys(names, summary), cases=cases)
