"""Agreement statistics and corrected means, against independent answers."""

import csv

import numpy as np
import pytest
from msgspec.structs import astuple
from scipy import stats
from sklearn import metrics

from bench.calibration.corrected import judges, simulate
from spanscore.stats import agreement
from spanscore.stats.agreement import estimates, point
from spanscore.stats.ppi import corrected_mean, labels_only


def noisy_levels(seed, size=80):
    random = np.random.default_rng(seed)
    labels = random.choice([1.0, 2, 4, 5], size)  # 3 is never a label, and still counts as a step
    return np.clip(labels + random.integers(-2, 2, size), 1, 5), labels


@pytest.mark.parametrize("seed", range(5))
def test_levels_match_scikit_learn_and_scipy(seed):
    judged, labels = noisy_levels(seed)
    levels = {"labels": [1, 2, 3, 4, 5]}
    for statistic, expected in {
        agreement.kappa: metrics.cohen_kappa_score(judged, labels),
        agreement.kappa_quadratic: metrics.cohen_kappa_score(
            judged, labels, weights="quadratic", **levels
        ),
        agreement.kendall_tau_b: stats.kendalltau(judged, labels).statistic,
        agreement.spearman_rho: stats.spearmanr(judged, labels).statistic,
    }.items():
        assert point(statistic, judged, labels) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_continuous_scores_match_scikit_learn_and_scipy(seed):
    random = np.random.default_rng(seed)
    passed = (random.random(60) < 0.7).astype(float)
    scores, shares = (passed + random.normal(0, 0.7, 60)).round(1), random.random(60)
    assert point(agreement.auc, scores, passed) == pytest.approx(
        metrics.roc_auc_score(passed, scores)
    )
    tau = stats.kendalltau(scores, shares).statistic
    assert point(agreement.kendall_tau_b, scores, shares) == pytest.approx(tau)
    judged = (scores >= agreement.best_cut(scores, passed)).astype(float)
    best = max(point(agreement.kappa, (scores >= cut).astype(float), passed) for cut in scores)
    assert metrics.cohen_kappa_score(judged, passed) == pytest.approx(best)
    balanced = metrics.balanced_accuracy_score(passed, judged)
    assert point(agreement.balanced_accuracy, judged, passed) == pytest.approx(balanced)


def test_kappas_match_the_published_ones(shared):
    def rows(name):
        return csv.DictReader((shared / "data/llmjudge" / name).read_text().splitlines())

    pairs = {}
    for row in rows("confusion_full.csv"):
        pair = [float(row["judge_label"]), float(row["human_label"])]
        pairs.setdefault(row["judge"], []).extend([pair] * int(row["count"]))
    published = {row["judge"]: float(row["cohen_kappa"]) for row in rows("published.csv")}
    found = {name: point(agreement.kappa, *np.array(pairs[name]).T) for name in published}
    # The benchmark's own counts for this one judge do not give its published figure.
    name = "RMITIR-llama70B"
    assert found.pop(name) == pytest.approx(published.pop(name), abs=0.00025)
    assert len(found) == 32
    assert {name: round(kappa, 4) for name, kappa in found.items()} == published


def test_an_interval_is_near_scipys_bootstrap():
    judged, labels = noisy_levels(0, size=300)
    [found] = estimates([agreement.kendall_tau_b], judged, labels)
    expected = stats.bootstrap(
        (judged, labels),
        lambda x, y: stats.kendalltau(x, y).statistic,
        paired=True,
        n_resamples=600,
        method="percentile",
        random_state=0,
    ).confidence_interval
    assert (found.low, found.high) == pytest.approx(expected, abs=0.015)


def test_perfect_agreement_is_not_certain_and_copies_add_no_certainty():
    labels = np.arange(30.0) % 2
    [found] = estimates([agreement.kappa], labels, labels)
    assert found.value == found.high == 1 and found.low < 0.9
    judged, labels = noisy_levels(1)
    [once] = estimates([agreement.kappa], judged, labels)
    copies = [np.tile(values, 4) for values in (judged, labels, np.arange(80))]
    [copied] = estimates([agreement.kappa], *copies)
    assert astuple(copied) == pytest.approx(astuple(once), abs=0.01)


def test_a_cut_tuned_on_noise_earns_no_held_out_kappa():
    tuned, held_out = [], []
    for seed in range(30):
        scores, passed = np.random.default_rng(seed).random((2, 40))
        passed = passed.round()
        at_best = (scores >= agreement.best_cut(scores, passed)).astype(float)
        tuned.append(point(agreement.kappa, at_best, passed))
        held_out.append(point(agreement.kappa, agreement.held_out_passes(scores, passed), passed))
    assert np.mean(tuned) > 0.12 and abs(np.mean(held_out)) < 0.07


def test_correction_removes_a_judges_bias():
    random = np.random.default_rng(0)
    labels = (random.random(1000) < 0.6).astype(float)
    generous = np.maximum(labels, random.random(1000) < 0.3)
    coverage, saved = simulate(labels, generous, (0, 1), 60, draws=400)
    assert generous.mean() - labels.mean() > 0.1
    assert coverage >= 0.93 and saved > 0.4


def test_a_useless_judge_leaves_the_labels_alone():
    labels = np.arange(40.0) % 2
    for judged, rest in (
        (np.ones(40), np.ones(99)),
        (1 - labels, np.zeros(99)),
        (labels, labels[:0]),
    ):
        assert corrected_mean(labels, judged, rest, (0, 1)) == labels_only(labels, (0, 1))


def test_corrected_means_cover_the_mean_of_human_labels(shared):
    found = {
        name: simulate(labels, scores, scale, 50, draws=1000)
        for _, name, labels, scores, scale in judges()
        if name in ("gpt-4", "willia-umbrela1")
    }
    assert min(coverage for coverage, _ in found.values()) >= 0.93
    assert 0.35 < found["gpt-4"][1] < 0.5
