"""How often `rank` rules out the truly best run, and how many runs it leaves."""

import numpy as np

from bench.data import DATA, labelled, trec_scores
from bench.markdown import percents, table
from spanscore.gating.best import ScoreMatrix, could_be_best

ALPHA = 0.05
TRIALS = 200


def standing(scores, groups=None):
    """Which columns of an array of cases by runs could be best. NaN is a trial not made."""
    scores = np.atleast_3d(scores)
    means, trials = np.nanmean(scores, axis=2), (~np.isnan(scores)).sum(axis=2).astype(float)
    scatter = np.nanvar(scores, axis=2) * trials
    matrix = ScoreMatrix(means, trials, scatter, np.zeros(means.shape, bool), groups)
    return np.array(could_be_best(matrix, ALPHA))


# A scenario draws the scores, their groups, and which runs are truly best.


def equal(cases, runs, rate, group_size=1, repeats=(1,)):
    """Systems that all pass at `rate`. The cases of a group pass or fail together."""

    def draw(rng):
        scores = 1.0 * (rng.random((cases // group_size, runs, max(repeats))) < rate)
        scores[:, np.arange(max(repeats)) >= np.resize(repeats, runs)[:, None]] = np.nan
        groups = np.arange(cases) // group_size if group_size > 1 else None
        return scores.repeat(group_size, axis=0), groups, np.ones(runs, bool)

    return draw


def real(matrices, cases, runs, *, levelled):
    """Real systems on resampled questions. `levelled` shifts them all to one mean."""

    def draw(rng):
        scores = matrices[rng.integers(len(matrices))]
        scores = scores[:, rng.choice(scores.shape[1], runs, replace=False)]
        if levelled:
            scores = scores - scores.mean(axis=0)
        means = scores.mean(axis=0)
        return scores[rng.integers(len(scores), size=cases)], None, means > means.max() - 1e-9

    return draw


def financebench():
    """Whether people found each answer correct, on the questions that all 16 systems have."""
    by_question = {}
    for item in sorted(labelled("financebench"), key=lambda item: item["system"]):
        by_question.setdefault(item["id"], []).append(item["label"] == "correct")
    return np.array([row for row in by_question.values() if len(row) == 16], float)


def scenarios():
    yield "12 equal, 50 cases, pass rate 0.7", equal(50, 12, 0.7)
    yield "40 equal, 50 cases, 0.05", equal(50, 40, 0.05)
    yield "12 equal, 30 groups of 5, 0.7", equal(150, 12, 0.7, group_size=5)
    yield "12 equal, 50 cases, 0.9, 1 or 5 repeats", equal(50, 12, 0.9, repeats=(1, 5))
    trec = [trec_scores(file.stem) for file in sorted(DATA.glob("trec_scores/*.csv"))]
    finance = [financebench()]
    for levelled, how in ((False, "as they are"), (True, "shifted to one mean")):
        yield f"12 TREC runs, 50 topics, {how}", real(trec, 50, 12, levelled=levelled)
        yield f"FinanceBench's 16, 89 cases, {how}", real(finance, 89, 16, levelled=levelled)


def simulate(draw, trials):
    """The share of truly best runs that are ruled out, its error, and the mean number left."""
    rng, lost, left = np.random.default_rng(0), [], []
    for _ in range(trials):
        scores, groups, is_best = draw(rng)
        stands = standing(scores, groups)
        lost.append(1 - stands[is_best].mean())
        left.append(stands.sum())
    return np.mean(lost), np.std(lost) / trials**0.5, np.mean(left)


def tables():
    rows = []
    for name, draw in scenarios():
        rate, error, left = simulate(draw, TRIALS)
        rows.append([name, *percents([rate, error]), f"{left:.1f}"])
    yield table([f"Of {TRIALS} sweeps", "Best ruled out", "Standard error", "Runs left"], rows)
