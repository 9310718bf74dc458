"""Whether twice the repeats, or twice the cases, narrow the interval as much as the gate says."""

import numpy as np

from bench.gate.runs import as_results
from bench.markdown import percents, table
from spanscore.config.settings import Config
from spanscore.gating.decide import decide
from spanscore.gating.repeats import narrowing

CASES, REPEATS, TRIALS = 100, 3, 100


def gated(rng, cases, repeats, rewritten, steadiness):
    """The row of a pass-or-fail metric. The change gives a share of the cases another chance."""
    old, other = rng.beta(0.7 / steadiness, 0.3 / steadiness, (2, cases, 1, 1))
    new = np.where(rng.random(old.shape) < rewritten, other, old)
    baseline, candidate = (
        as_results(1.0 * (rng.random((cases, 1, repeats)) < chances), 0) for chances in (old, new)
    )
    return decide(candidate, baseline, Config()).metrics["recall@1"]


def narrowings(rng, *pipeline):
    sizes = (CASES, REPEATS), (CASES, 2 * REPEATS), (2 * CASES, REPEATS)
    rows = [[gated(rng, *size, *pipeline) for _ in range(TRIALS)] for size in sizes]
    now, *doubled = (np.mean([row.high - row.low for row in each]) for each in rows)
    shares = np.array([row.trial_noise for row in rows[0]])
    return np.mean(shares >= 0.5), narrowing(shares.mean()), *(1 - w / now for w in doubled)


def tables():
    rng = np.random.default_rng(0)
    pipelines = {
        "Erratic answers, same pipeline": (0, 0.2),
        "Fairly steady, 30% of cases changed": (0.3, 1),
        "Steady, 50% of cases changed": (0.5, 10),
    }
    title = f"{TRIALS} changes of {CASES} cases, {REPEATS} repeats"
    yield table(
        [title, "Advises repeats", "Narrowing foretold", "Twice the repeats", "Twice the cases"],
        ([name, *percents(narrowings(rng, *each), 0)] for name, each in pipelines.items()),
    )
