"""Whether more repeats or more cases would help."""

import json

import msgspec
import numpy as np
import pytest
from score_tables import ones, results

from spanscore.config.settings import Config
from spanscore.gating.decide import decide


def repeated(trials):
    run = results({"mrr": trials.mean(axis=1).tolist()})
    for case, scores in zip(run.cases, trials.tolist(), strict=True):
        case.trials = {"mrr": scores} if len(scores) > 1 else {}
    return run


@pytest.mark.parametrize(
    ("within", "between", "repeats", "advice"),
    [
        (0.08, 0.02, (3, 3), "More repeats"),
        (0.02, 0.05, (3, 3), "More cases"),
        (0.05, 0.03, (1, 4), "More repeats"),
        (0, 0.05, (3, 3), "More cases"),
    ],
)
def test_the_noise_is_split_as_it_was_made(within, between, repeats, advice):
    rng = np.random.default_rng(0)
    levels = 0.5, rng.normal(0.5, between, (1000, 1))
    baseline, candidate = (
        repeated(level + rng.normal(0, within, (1000, n)))
        for level, n in zip(levels, repeats, strict=True)
    )
    decision = decide(candidate, baseline, Config())
    of_trials = within**2 * sum(1 / n for n in repeats)
    share = of_trials / (of_trials + between**2)
    printed = json.loads(msgspec.json.encode(decision))  # as --json does, which takes no NumPy type
    assert printed["metrics"]["mrr"]["trial_noise"] == pytest.approx(share, abs=0.06)
    assert [note.partition(" would help on mrr")[0] for note in decision.notes] == [advice]
    assert ("gain nothing" in decision.notes[0]) == (within == 0)


def test_without_repeats_there_is_no_advice():
    decision = decide(results({"mrr": ones(3)}), results({"mrr": ones()}), Config())
    assert (decision.notes, decision.metrics["mrr"].trial_noise) == ([], None)
