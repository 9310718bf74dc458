"""How often `gate --unpaired` blocks, and how often its interval holds the true change."""

import numpy as np

from bench.gate.runs import ALL_DROP, NO_DROP, Pipeline, as_results, hidden_quality, trec_ad_hoc
from bench.markdown import percents, table
from spanscore.config.settings import Config
from spanscore.gating.decide import decide
from spanscore.model.case import Case, GoldRow

HARMLESS_TRIALS, FALL_TRIALS = 500, 100

# A scenario returns both runs, and the true change of each metric.


def seven_metrics(drops, tags=0, fallen_tag=False):
    """With `fallen_tag`, only the first tag has the drops."""
    pipeline = Pipeline(1, drops)

    def draw(rng, before, after):
        fallen = np.arange(after) % tags == 0 if fallen_tag else np.ones(after, bool)
        old = pipeline.scores(hidden_quality(rng, before))
        new = pipeline.scores(hidden_quality(rng, after) - np.outer(fallen, pipeline.shifts))
        return as_results(old, tags), as_results(new, tags), -drops * fallen.mean()

    return draw


def one_metric(old, new):
    """`old` and `new` draw so many scores, with the same mean."""

    def draw(rng, before, after):
        runs = (as_results(scores[:, None], 0) for scores in (old(rng, before), new(rng, after)))
        return *runs, [0.0]

    return draw


def passing(rate):
    return lambda rng, cases: 1.0 * (rng.random(cases) < rate)


def narrow(rng, cases):
    return rng.uniform(0.65, 0.75, cases)


def sessions(drop=0.0, named=True):
    """Sessions of five turns on average, which mostly go well or badly as a whole."""

    def traffic(rng, cases, rate):
        session = np.cumsum(rng.random(cases) < 0.2)
        chances = rng.beta(0.5 * rate, 0.5 * (1 - rate), cases + 1)[session]
        run = as_results(1.0 * (rng.random(cases) < chances)[:, None], 0)
        for case, number in zip(run.cases, session, strict=True):
            case.group = f"session {number}" if named else None
        return run

    return lambda rng, old, new: (traffic(rng, old, 0.8), traffic(rng, new, 0.8 - drop), [-drop])


def frequent_questions(rng, before, after):
    """Requests by Zipf's law. In each run, a question always passes or always fails."""

    def traffic(requests):
        asked = np.unique(rng.zipf(1.2, requests), return_counts=True)[1]
        run = as_results(passing(0.8)(rng, len(asked))[:, None], 0)
        for case, times in zip(run.cases, asked, strict=True):
            case.evidence = Case(GoldRow(case.id, "", answerable=None))
            case.trials = {name: [score] * times for name, score in case.scores.items()}
        return run

    return traffic(before), traffic(after), [0.0]


def real_systems(collections, drop):
    """Two real systems on different topics, shifted to differ by `drop`."""

    def draw(rng, before, after):
        scores = collections[rng.integers(len(collections))]
        old, new = scores[:, rng.choice(scores.shape[1], 2, replace=False)].swapaxes(0, 1)
        new = new - (new - old).mean(axis=0) - drop
        runs = as_results(rng.choice(old, before), 0), as_results(rng.choice(new, after), 0)
        return *runs, [-drop] * scores.shape[2]

    return draw


# These yield each scenario's name, runs, and numbers of cases in the baseline and the candidate.


def harmless():
    yield "No change, seven metrics", seven_metrics(NO_DROP), [(15, 15), (1000, 30)]
    yield "No change, five tags", seven_metrics(NO_DROP, 5), [(200, 200)]
    yield "No change, 97% pass", one_metric(passing(0.97), passing(0.97)), [(1000, 30)]
    yield "Same mean, baseline varies more", one_metric(passing(0.7), narrow), [(30, 1000)]
    yield "TREC, equal means", real_systems(trec_ad_hoc(), 0.0), [(50, 50)]
    yield "No change, sessions", sessions(), [(2000, 300)]
    yield "The same, without session ids", sessions(named=False), [(2000, 300)]
    yield "No change, frequent questions", frequent_questions, [(500, 500)]


def falls():
    yield "All seven fall 10-15 points", seven_metrics(ALL_DROP), [(60, 60), (200, 200)]
    yield "One tag of five falls 40 points", seven_metrics(NO_DROP + 0.4, 5, True), [(200, 200)]
    yield "TREC, all three fall 10 points", real_systems(trec_ad_hoc(), 0.1), [(50, 50)]
    yield "Sessions fall 10 points", sessions(0.1), [(1000, 1000)]


def simulate(scenarios, trials):
    rng = np.random.default_rng(0)
    for name, draw, sizes in scenarios:
        for before, after in sizes:
            blocked, covered = [], []
            for _ in range(trials):
                baseline, candidate, changes = draw(rng, before, after)
                decision = decide(candidate, baseline, Config(unpaired=True))
                blocked.append(decision.verdict == "block")
                rows = zip(decision.metrics.values(), changes, strict=True)
                covered += [row.low <= change <= row.high for row, change in rows]
            yield name, f"{before:,} → {after:,}", *percents(map(np.mean, (blocked, covered)))


def tables():
    title = f"Of {HARMLESS_TRIALS} harmless changes, or {FALL_TRIALS} falls"
    rows = [*simulate(harmless(), HARMLESS_TRIALS), *simulate(falls(), FALL_TRIALS)]
    yield table([title, "Cases", "Blocked", "Intervals that hold the truth"], rows)
