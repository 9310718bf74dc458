"""Everything that the gate's checks read, worked out once from two runs and the settings."""

from dataclasses import dataclass, replace

import numpy as np

from spanscore.config.settings import Config
from spanscore.config.thresholds import GateSettings, Threshold
from spanscore.gating.anchor import anchor_for
from spanscore.gating.columns import Mask
from spanscore.gating.pairing import PairedScores, Pairing, why_incomparable
from spanscore.gating.rule import GatedMetric, Metrics, apply_rule
from spanscore.gating.ruling import Ruling
from spanscore.gating.tags import Tags, check_tags, find_tags, whole_run_settings
from spanscore.gating.thresholds import gate_thresholds, metrics_shown
from spanscore.gating.unpaired import line_up
from spanscore.metrics.selection import Selection, read_selection
from spanscore.model.results import Results, Summary


@dataclass(frozen=True)
class GateEvidence:
    """Two runs, lined up case by case, with what each metric is held to."""

    candidate: Results
    baseline: Results | None
    anchor: Results | None
    pairing: Pairing
    selection: Selection
    summaries: dict[str, Summary]  # of the metrics that are wanted and that either run has
    obstacles: dict[str, str]  # why some of those cannot be compared
    metrics: dict[str, GatedMetric]  # each of `summaries`; one that is not gated has no limits
    gated: dict[str, GatedMetric]
    anchor_only: set[str]  # gated only because the anchor has the scores that the baseline lacks
    tags: Tags
    config: Config

    @property
    def runs(self) -> list[Results]:
        return [self.baseline, self.candidate] if self.baseline else [self.candidate]

    @property
    def settings(self) -> GateSettings:
        """The settings for the whole run, with the tags' share of alpha taken off."""
        return whole_run_settings(self.tags, self.config.gate)

    def is_past_tolerance(self, cases: int, among: Mask) -> bool:
        """Whether so many cases are more than `max_unscored` of those that a run should have."""
        return cases / max(int(among.sum()), 1) > self.settings.max_unscored

    def ruling(self, supposed: Metrics) -> Ruling:
        """What the rule finds, with the `supposed` metrics standing in for the real ones."""
        metrics = {**self.gated, **supposed}
        return Ruling(
            apply_rule(metrics, self.settings), check_tags(self.tags, metrics, self.config.gate)
        )

    def would_block(self, supposed: Metrics) -> set[str]:
        """Those of the `supposed` metrics that would block, on the whole run or on a tag."""
        blocks = self.ruling(supposed).blocks if supposed else set()
        return {at.metric for _, at in blocks if at.metric in supposed}


def gather_evidence(
    candidate: Results, baseline: Results | None, config: Config, anchor: Results | None = None
) -> GateEvidence:
    """Pairs the runs' cases, and settles which metrics are gated. Raises on a bad threshold."""
    runs = [baseline, candidate] if baseline else [candidate]
    selection = read_selection(config, [name for run in runs for name in run.metrics])
    summaries = metrics_shown(runs, selection, config)
    thresholds = gate_thresholds(summaries, baseline, selection)
    pairing = line_up(baseline, candidate, config.unpaired)
    anchor, since, anchor_only = anchor if baseline and pairing.is_paired else None, {}, set()
    if anchor and baseline:
        held = anchor_for(anchor, baseline, candidate)
        anchored = Pairing(held, candidate)
        since = {name: anchored.scores(name) for name in summaries}
        for name, threshold in gate_thresholds(summaries, held, selection).items():
            is_lacking = name not in baseline.metrics or not baseline.metrics[name].scored
            if name not in thresholds and is_lacking and since[name].paired.any():
                thresholds[name] = threshold
                anchor_only.add(name)

    obstacles, metrics = {}, {}
    for name, summary in summaries.items():
        scores = pairing.scores(name)
        if baseline and (why := why_incomparable(name, baseline, candidate)):
            obstacles[name], scores = why, _without_baseline(scores)
        bounded = all(run.metrics[name].bounded for run in runs if name in run.metrics)
        threshold = thresholds.get(name, Threshold(better=summary.better))
        metrics[name] = GatedMetric(scores, threshold, bounded, since.get(name))
    gated = {name: metric for name, metric in metrics.items() if name in thresholds}
    tags = find_tags(pairing, config.gate)
    return GateEvidence(
        candidate,
        baseline,
        anchor,
        pairing,
        selection,
        summaries,
        obstacles,
        metrics,
        gated,
        anchor_only,
        tags,
        config,
    )


def _without_baseline(scores: PairedScores) -> PairedScores:
    return replace(scores, before=np.full_like(scores.before, np.nan), trial_variances=None)
