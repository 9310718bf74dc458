"""How one run differs from another, metric by metric."""

import numpy as np
from msgspec import Struct, structs

from spanscore.gating.pairing import PairedScores, Pairing, judge_models, why_incomparable
from spanscore.gating.provenance import Provenance, provenance
from spanscore.gating.unpaired import SideBySide, UnpairedScores, line_up
from spanscore.model.results import Better, Results

TRY_UNPAIRED = "If the runs were asked different questions, pass --unpaired."


class Difference(Struct):
    """`delta` is candidate minus baseline, within a 95% interval from `low` to `high`."""

    delta: float
    low: float
    high: float
    pairs: int  # of unpaired runs, the candidate's scored cases
    baseline: float  # the means over those pairs
    candidate: float
    wins: int  # cases where the candidate is better: higher, unless lower is known to be better
    ties: int
    losses: int
    baseline_cases: int | None = None  # only of unpaired runs, which have no wins, ties or losses

    @property
    def sign(self) -> int:
        """The side of zero on which the whole interval lies: 1, -1, or 0 if it holds zero."""
        return (self.low > 0) - (self.high < 0)

    def is_worse(self, better: Better | None) -> bool:
        """Whether the whole interval lies on the metric's worse side of zero."""
        return better is not None and self.sign == (1 if better == "lower" else -1)

    def in_words(self, better: Better | None) -> str:
        """What the interval shows, for a reader."""
        if not self.sign:
            return "no change" if self.ties == self.pairs else "within noise"
        if better is None:
            return "higher" if self.sign > 0 else "lower"
        return "worse" if self.is_worse(better) else "better"


class Comparison(Struct):
    """Two runs, metric by metric, with no verdict."""

    baseline: str
    candidate: str
    metrics: dict[str, Difference]
    incomparable: dict[str, str]  # the other metrics of either run, and why
    added: list[str]  # ids of the cases left out: new since the baseline,
    unrecorded: list[str]  # with no answer in the baseline,
    edited: list[str]  # with another gold row,
    missing: list[str]  # or absent from the candidate
    warnings: list[str]
    provenance: Provenance
    unpaired: bool


def compare(baseline: Results, candidate: Results, *, unpaired: bool = False) -> Comparison:
    """The difference in every metric that both runs measured alike."""
    pairing = line_up(baseline, candidate, unpaired)
    metrics, incomparable = {}, {}
    for name, summary in (baseline.metrics | candidate.metrics).items():
        if why := why_incomparable(name, baseline, candidate):
            incomparable[name] = why
        elif found := difference(pairing.by_request(name, pairing.scores(name)), summary.better):
            metrics[name] = found
        else:
            incomparable[name] = "no case is scored in both"
    shares_few = len(pairing.added) > len(candidate.cases) / 2
    hint = [f"Most cases are in one run only. {TRY_UNPAIRED}"] if shares_few else []
    return Comparison(
        baseline.run,
        candidate.run,
        metrics,
        incomparable,
        pairing.added,
        pairing.unrecorded,
        pairing.edited,
        pairing.missing,
        [*hint, *unpaired_caveats(pairing), *caveats(baseline, candidate)],
        provenance([baseline, candidate]),
        unpaired,
    )


def difference(scores: PairedScores, better: Better | None) -> Difference | None:
    """One metric's difference, or None where the sides have no scores to compare."""
    paired = scores.paired
    if not paired.any():
        return None
    # Sorted, so that the order of rows cannot reach the last digit.
    was, now = (float(np.sort(s).mean()) for s in (scores.baseline_scores, scores.after[paired]))
    found = Difference(*scores.interval(), int(paired.sum()), was, now, wins=0, ties=0, losses=0)
    if isinstance(scores, UnpairedScores):
        return structs.replace(found, baseline_cases=len(scores.baseline_scores))
    gains = scores.differences * (-1 if better == "lower" else 1)
    wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
    return structs.replace(found, wins=wins, ties=found.pairs - wins - losses, losses=losses)


def unpaired_caveats(pairing: Pairing) -> list[str]:
    """What to keep in mind of runs that were not paired."""
    if not isinstance(pairing, SideBySide):
        return []
    if pairing.could_be_paired:
        return ["Most cases are in both runs, so smaller changes would show without --unpaired."]
    return ["The runs are unpaired, so a change in what was asked moves the scores too."]


def caveats(baseline: Results, candidate: Results) -> list[str]:
    """Ways in which the measuring, not the pipeline, may account for a difference."""
    found = []
    was, now = baseline.context_source, candidate.context_source
    if was and now and was != now:
        found.append(
            f"The runs record their context differently ({baseline.run}: {was}; "
            f"{candidate.run}: {now}), which alone can move the metrics that read it."
        )
    if baseline.id_rule and candidate.id_rule and baseline.id_rule != candidate.id_rule:
        found.append(
            f"The runs' document ids are read differently ({baseline.run}: {baseline.id_rule}; "
            f"{candidate.run}: {candidate.id_rule}). Check that they name the same documents."
        )
    if any(
        bool(summary.signature) != bool(candidate.metrics[name].signature)
        for name, summary in baseline.metrics.items()
        if name in candidate.metrics
    ):
        found.append(
            "One run is a score table, so nothing shows that both measured a metric the same way."
        )
    if len(models := judge_models(baseline, candidate)) > 1:
        found.append(
            f"Different models answered as the judge ({', '.join(models)}). Drop the replies"
            " of the baseline's with `spanscore cache prune --served-by MODEL`, and run `spanscore"
            " score` on both runs."
        )
    return found
