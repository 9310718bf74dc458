"""Whether more repeats or more cases would help the gate see smaller drops."""

from statistics import median

import numpy as np

from spanscore.gating.decision import Row
from spanscore.gating.pairing import PairedScores, Pairing
from spanscore.model.results import CaseResult
from spanscore.stats.power import share_from_trials
from spanscore.stats.resampling import Sample
from spanscore.text.wording import some


def trial_noise(name: str, scores: PairedScores, pairing: Pairing) -> float | None:
    """The share of the variance of a metric's change that lies between trials of the same case.

    None without repeats. A case that one run asked once is taken to scatter as those repeated do.
    """
    if not pairing.has_trials:
        return None
    cases = np.flatnonzero(scores.paired)
    sides = [[_trials(side[at], name) for at in cases] for side in (pairing.before, pairing.after)]
    scatter = np.array([[_variance(trials) for trials in side] for side in sides])
    if np.isnan(scatter).all():
        return None
    within = np.nan_to_num(scatter, nan=float(np.nanmean(scatter)))
    within /= [[len(trials) for trials in side] for side in sides]
    changes = Sample(scores.differences[cases], scores.groups_of(cases))
    return share_from_trials(changes, within.sum(axis=0))


def what_would_help(rows: dict[str, Row]) -> list[str]:
    """A sentence on the metrics that more repeats would help, and one on those that need cases.

    Twice the cases halve the whole variance, and twice the repeats only its share between trials.
    """
    shares = {name: row.trial_noise for name, row in rows.items() if row.trial_noise is not None}
    # A metric that never varies, such as error_rate, is worth a word only if none does.
    shares = {n: s for n, s in shares.items() if s or rows[n].ties < rows[n].pairs} or shares
    by_repeats = {name: share for name, share in shares.items() if share >= 0.5}
    by_cases = {name: share for name, share in shares.items() if share < 0.5}
    sentences = []
    for advice, part in ("More repeats", by_repeats), ("More cases", by_cases):
        if part:
            sentences.append(
                f"{advice} would help on {some([*part], 3)}: {_why(median(part.values()))}"
            )
    return sentences


def _why(share: float) -> str:
    """What twice the repeats and twice the cases would do, at this share of noise from trials."""
    by_repeats, by_cases = f"{narrowing(share):.0%}", f"{narrowing(1):.0%}"
    if by_repeats == "0%":
        return (
            "the trials of one case agree, so more repeats would gain nothing. Twice the cases"
            f" would narrow the interval by {by_cases}."
        )
    return (
        f"{share:.0%} of the noise is between trials of one case, so twice the repeats would"
        f" narrow the interval by {by_repeats}, and twice the cases by {by_cases}."
    )


def narrowing(share: float) -> float:
    """By how much an interval narrows when this share of its variance is halved."""
    return float(1 - (1 - share / 2) ** 0.5)


def _variance(trials: list[float]) -> float:
    """NaN for a single trial. That of `statistics` is exact, and too slow for every case."""
    if len(trials) < 2:
        return np.nan
    shifted = [trial - trials[0] for trial in trials]  # so that equal trials give exactly 0
    mean = sum(shifted) / len(trials)
    return sum((trial - mean) ** 2 for trial in shifted) / (len(trials) - 1)


def _trials(case: CaseResult, name: str) -> list[float]:
    return [score for score in case.trial_scores(name) if score is not None]
