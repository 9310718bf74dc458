"""How often the gate's rule blocks, beside three simpler rules."""

import numpy as np

from bench.gate.runs import (
    ALL_DROP,
    NO_DROP,
    ONE_DROP,
    Pipeline,
    real_systems,
    trec_ad_hoc,
    trec_web,
)
from bench.markdown import percents, table
from spanscore.config.thresholds import DEFAULT_DROP, GateSettings, Threshold
from spanscore.gating.pairing import PairedScores
from spanscore.gating.rule import GatedMetric, apply_rule

TRIALS = 2000
RULES = ("Any drop", "Threshold only", "Uncorrected", "The gate")


def blocks(before, after):
    """Whether each of RULES blocks."""
    threshold = Threshold(DEFAULT_DROP, better="higher")
    metrics = {
        str(m): GatedMetric(PairedScores(before[:, m], after[:, m]), threshold)
        for m in range(before.shape[1])
    }
    large = [metric for metric in metrics.values() if metric.is_large]
    return (
        any(metric.drop > 0 for metric in metrics.values()),
        bool(large),
        any(metric.is_significant for metric in large),
        any(result.blocks for result in apply_rule(metrics, GateSettings()).values()),
    )


def scenarios():
    """Each one's name, its pair of runs, and its numbers of cases."""
    yield "No change", Pipeline(0.85, NO_DROP), (13, 30, 60, 200)
    yield "No change, noisier runs", Pipeline(0.6, NO_DROP), [60]
    yield "All seven fall 10-15 points", Pipeline(0.85, ALL_DROP), (13, 30, 60)
    yield "All seven fall, noisier runs", Pipeline(0.6, ALL_DROP), [60]
    yield "One falls 19 points", Pipeline(0.85, ONE_DROP), (13, 30, 60)
    yield "TREC, swapped at random", real_systems(trec_ad_hoc()), [60]
    # These systems do differ, only not on average, so plain sign flips are not exact.
    yield "TREC, equal means", real_systems(trec_ad_hoc(), 0), (13, 30, 60)
    yield "TREC, all three fall 10 points", real_systems(trec_ad_hoc(), 0.1), [30]
    yield "TREC, nDCG@20 falls 5 points", real_systems(trec_web(), 0.05), [50]


def tables():
    rng, rows = np.random.default_rng(0), []
    for name, draw, sizes in scenarios():
        for cases in sizes:
            rates = np.mean([blocks(*draw(rng, cases)) for _ in range(TRIALS)], axis=0)
            rows.append([name, cases, *percents(rates)])
    yield table([f"Blocked, of {TRIALS:,} changes", "Cases", *RULES], rows)
