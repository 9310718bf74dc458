"""How often the 95% interval of one run's mean holds the true mean."""

import numpy as np
from scipy import stats

from bench.gate.runs import METRICS, NO_DROP, Pipeline, trec_ad_hoc, trec_web
from bench.markdown import percents, table
from spanscore.stats.intervals import mean_interval

TRIALS = 1000
SIZES = (13, 30, 60, 200)


def coverage(rng, draw, cases, bounded):
    covered = 0
    for _ in range(TRIALS):
        values, truth = draw(rng, cases)
        _, low, high = mean_interval(values, bounded=bounded)
        covered += low <= truth <= high
    return covered / TRIALS


def populations(trec):
    pipeline = Pipeline(1, NO_DROP)

    def simulated(rng, cases):
        metric = rng.integers(len(METRICS))
        return pipeline(rng, cases)[0][:, metric], pipeline.mean(metric)

    def real(rng, cases):
        scores = trec[rng.integers(len(trec))]
        column = scores[:, rng.integers(scores.shape[1]), rng.integers(scores.shape[2])]
        return rng.choice(column, cases), column.mean()

    def pass_or_fail(rng, cases):
        rate = rng.uniform(0.5, 1)
        return rng.random(cases) < rate, rate

    yield "The seven metrics", simulated, True
    yield "Pass or fail, at rates from 0.5 to 1", pass_or_fail, True
    yield "TREC systems", real, True
    yield "Latency (log-normal, σ = 0.5)", lambda r, n: (r.lognormal(0, 0.5, n), np.e**0.125), False


def exact_coverage(cases, rates):
    """On pass-or-fail scores it can be summed, and it swings with the rate."""
    hits = np.arange(cases + 1)
    _, low, high = np.array([mean_interval(np.arange(cases) < k) for k in hits]).T
    return [stats.binom.pmf(hits, cases, p) @ ((low <= p) & (p <= high)) for p in rates]


def tables():
    rng = np.random.default_rng(0)
    rows = [
        [name, *percents(coverage(rng, draw, cases, bounded) for cases in SIZES)]
        for name, draw, bounded in populations(trec_ad_hoc() + trec_web())
    ]
    worst = (min(exact_coverage(cases, np.arange(50, 100) / 100)) for cases in SIZES)
    rows.append(["Pass or fail, at the unluckiest rate (an exact sum)", *percents(worst)])
    header = f"Intervals that hold the true mean, of {TRIALS:,}"
    yield table([header, *(f"{cases} cases" for cases in SIZES)], rows)
