"""How often the whole gate blocks, with tags and with unequal numbers of trials."""

import numpy as np

from bench.gate.runs import NO_DROP, Pipeline, as_results, real_systems, trec_ad_hoc
from bench.markdown import table
from spanscore.config.settings import Config
from spanscore.gating.decide import decide

TRIALS = 500


def gate_blocks(before, after, tags=0):
    """Whether the whole gate blocks, with the cases dealt out to this many tags."""
    return decide(as_results(after, tags), as_results(before, tags), Config()).verdict == "block"


def one_tag_falls(tags, drop):
    """Runs that differ only by chance, but for the first tag's fall on every metric."""
    steady, falling = Pipeline(0.85, NO_DROP), Pipeline(0.85, NO_DROP + drop)

    def draw(rng, cases):
        in_tag = (np.arange(cases) % tags == 0)[:, None]
        pairs = zip(falling(rng, cases), steady(rng, cases), strict=True)
        return [np.where(in_tag, fallen, other) for fallen, other in pairs]

    return draw


def unequal_trials(rate, before, after):
    """One system that passes at `rate`, asked so many times in each run."""
    return lambda rng, cases: [1.0 * (rng.random((cases, 1, n)) < rate) for n in (before, after)]


def scenarios():
    """Each one's name, its pair of runs, and its numbers of cases and tags."""
    for cases, tags in (100, 5), (480, 40):
        yield "No change", Pipeline(0.85, NO_DROP), cases, tags
        yield "One tag falls 40 points", one_tag_falls(tags, 0.4), cases, tags
    yield "TREC, equal means", real_systems(trec_ad_hoc(), 0), 60, 5
    yield "No change, 95% pass, 1 against 5 trials", unequal_trials(0.95, 1, 5), 60, 0


def tables():
    rng, rows = np.random.default_rng(0), []
    for name, draw, cases, tags in scenarios():
        rate = np.mean([gate_blocks(*draw(rng, cases), tags) for _ in range(TRIALS)])
        rows.append([name, cases, tags, f"{rate:.1%}"])
    yield table([f"Of {TRIALS:,} changes", "Cases", "Tags", "Blocked"], rows)
