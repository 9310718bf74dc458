"""What the anchor catches, and what it costs in false blocks and in power.

Every verdict and every move of the anchor comes from the code behind `gate` and `accept`.
"""

import numpy as np
from scipy import stats

from bench.gate.runs import NO_DROP, ONE_DROP, Pipeline, as_results, hidden_quality, trec_ad_hoc
from bench.markdown import percents, table
from spanscore.commands.accept.accept import next_anchor
from spanscore.config.settings import Config
from spanscore.gating.anchor import new_anchor
from spanscore.gating.decide import decide

PROJECTS, MERGES, TRIALS = 100, 50, 300
STORY = np.linspace(0.98, 0.85, 11)  # the first run, and ten merges
STEADY, FALLING = Pipeline(1, NO_DROP), Pipeline(1, ONE_DROP)

# A project draws its cases once, and returns a function that runs its pipeline on them.


def seven_metrics(rng, cases, similarity=0.85):
    own = hidden_quality(rng, cases)

    def run(pipeline=STEADY):
        quality = similarity**0.5 * own + (1 - similarity) ** 0.5 * hidden_quality(rng, cases)
        return pipeline.scores(quality - pipeline.shifts)

    return run


def pass_or_fail(rng, cases, similarity=0.0):
    own = rng.normal(size=(cases, 1))

    def run(rate=0.8):
        quality = similarity**0.5 * own + (1 - similarity) ** 0.5 * rng.normal(size=own.shape)
        return 1.0 * (quality < stats.norm.ppf(rate))

    return run


def real_systems(collections):
    """Each run takes each topic's scores from one of five real systems, at random."""

    def project(rng, cases):
        scores = collections[rng.integers(len(collections))]
        topics = rng.integers(len(scores), size=cases)
        systems = rng.choice(scores.shape[1], 5, replace=False)
        return lambda: scores[topics, rng.choice(systems, cases)]

    return project


def is_blocked(candidate, baseline, anchor):
    return decide(candidate, baseline, Config(), anchor=anchor).verdict == "block"


def history(runs, tags=0, anchored=True):
    """Which merges are blocked, and whether the anchor moved up. All others are accepted."""
    baseline, *candidates = (as_results(scores, tags) for scores in runs)
    anchor, blocked, has_moved = new_anchor(baseline) if anchored else None, [], False
    for candidate in candidates:
        blocked.append(is_blocked(candidate, baseline, anchor))
        if anchor and not blocked[-1]:
            anchor, raised = next_anchor(anchor, baseline, candidate, Config())
            has_moved |= bool(raised)
        baseline = baseline if blocked[-1] else candidate
    return blocked, has_moved


def slow_drift(rng):
    rows = []
    for name, similarity in ("Cases only fall", 1.0), ("Noisy runs", 0.85):
        for cases in 60, 200:
            first_blocks = []
            for _ in range(PROJECTS):
                run = pass_or_fail(rng, cases, similarity)
                runs = [run(rate) for rate in STORY]
                blocked = (history(runs, anchored=anchored)[0] for anchored in (False, True))
                first_blocks.append([[*found, True].index(True) + 1 for found in blocked])
            stopped = (np.array(first_blocks) < len(STORY)).mean(axis=0)
            merge = np.median(first_blocks, axis=0)[1]
            rows.append([name, cases, *percents(stopped, 0), f"{merge:.0f}"])
    title = f"Stopped, of {PROJECTS} slides from 0.98 to 0.85 in ten merges"
    return table([title, "Cases", "No anchor", "With an anchor", "At merge (median)"], rows)


def single_changes(rng, cases=30):
    """Each scenario names the pipeline behind the anchor, the baseline and the candidate."""
    scenarios = {
        "One of seven falls 19 points": [STEADY, STEADY, FALLING],
        "The same, back to the anchor's level": [FALLING, STEADY, FALLING],
    }
    rows = []
    for name, pipelines in scenarios.items():
        blocked = []
        for _ in range(TRIALS):
            run = seven_metrics(rng, cases)
            first, baseline, candidate = (as_results(run(p), 0) for p in pipelines)
            blocked.append([is_blocked(candidate, baseline, anchor) for anchor in (None, first)])
        rows.append([name, cases, *percents(np.mean(blocked, axis=0), 0)])
    return table([f"Blocked, of {TRIALS} changes", "Cases", "No anchor", "With an anchor"], rows)


def harmless_merges(rng):
    fewer = PROJECTS * 3 // 10  # Several metrics take far longer.
    scenarios = [
        ("One metric, 80% pass at random", pass_or_fail, 60, 0, PROJECTS),
        ("Seven metrics, five tags", seven_metrics, 60, 5, fewer),
        ("TREC, three metrics", real_systems(trec_ad_hoc()), 50, 0, fewer),
    ]
    rows = []
    for name, project, cases, tags, projects in scenarios:
        blocked, moved, luck = [], [], []
        for _ in range(projects):
            run = project(rng, cases)
            runs = np.array([run() for _ in range(MERGES + 1)])
            found, has_moved = history(runs, tags)
            blocked.append(found)
            moved.append(has_moved)
            luck.append(stats.zscore(runs.mean(axis=(1, 2)))[0])
        blocked = np.array(blocked)
        lucky = blocked[np.argsort(luck)[-(projects // 10) :]]
        rates = map(np.mean, (blocked, blocked[:, -10:], lucky, moved))
        rows.append([name, cases, projects, *percents(rates)])
    rates = ["All", "The last ten", "After the luckiest tenth of first runs", "Anchors that rose"]
    return table([f"Blocked, of {MERGES} harmless merges", "Cases", "Projects", *rates], rows)


def merges_after_a_gain(rng, cases=200, merges=10, projects=PROJECTS // 2):
    """A gain raises the anchor. On the other tags, either run may be the luckier."""
    rows = []
    for tags, gaining in (5, 5), (5, 2), (20, 8):
        rates = np.where(np.arange(cases) % tags < gaining, 0.9, 0.5)[:, None]
        found = []
        for _ in range(projects):
            run = pass_or_fail(rng, cases)
            blocked, moved = history([run(0.5), *(run(rates) for _ in range(merges + 1))], tags)
            found.append((np.mean(blocked[1:]), moved))
        rows.append([f"On {gaining} of {tags} tags", cases, projects, *percents(np.mean(found, 0))])
    title = f"{merges} harmless merges after a gain from 0.5 to 0.9"
    return table([title, "Cases", "Projects", "Blocked", "Anchors that rose"], rows)


def tables():
    for simulation in slow_drift, single_changes, harmless_merges, merges_after_a_gain:
        yield simulation(np.random.default_rng(0))
