"""The anchor's scores that a run cannot be held to, so that none of them is passed over quietly."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spanscore.gating.anchor import cut_to, why_outdated
from spanscore.gating.columns import Mask
from spanscore.gating.decision import Finding, Row
from spanscore.gating.evidence import GateEvidence
from spanscore.gating.pairing import Pairing
from spanscore.gating.thresholds import gate_thresholds
from spanscore.model.results import Results
from spanscore.text.wording import count, some


class AnchorGaps(NamedTuple):
    """What they mean for the verdict, and the phrases that list them as not checked."""

    doubts: list[Finding]
    unchecked: list[str]


def outdated_metrics(anchor: Results, run: Results) -> dict[str, str]:
    """The metrics on which some or all of the anchor's scores no longer apply, and why."""
    return _outdated(anchor, run, Pairing(anchor, run))


def _outdated(anchor: Results, run: Results, pairing: Pairing) -> dict[str, str]:
    outdated = {}
    for name in anchor.metrics:
        edited = pairing.ids_of(_held(name, pairing) & pairing.edited_for(name))
        if why := why_outdated(name, anchor, run):
            outdated[name] = why
        elif edited:
            outdated[name] = f"{count(len(edited), 'gold row')} edited: {some(edited, 4)}"
    return outdated


def anchor_gaps(evidence: GateEvidence, rows: dict[str, Row]) -> AnchorGaps:
    """The gaps on the metrics that are gated, or would be if the anchor were the baseline."""
    anchor, candidate, gaps = evidence.anchor, evidence.candidate, AnchorGaps([], [])
    if anchor is None:
        return gaps
    if evidence.config.gold:  # It says which cases a run must have. Without one, the anchor does.
        anchor, whole = cut_to(anchor, *evidence.runs), anchor
        if (outside := len(whole.cases) - len(anchor.cases)) and not candidate.sample:
            gaps.unchecked.append(f"drift on {count(outside, 'case')} (in neither run)")
    summaries = anchor.metrics | evidence.summaries
    wanted = {name: summaries[name] for name in anchor.metrics if evidence.selection.includes(name)}
    gated = {*evidence.gated, *gate_thresholds(wanted, anchor, evidence.selection)}
    names = [name for name in wanted if name in gated]

    pairing = Pairing(anchor, candidate)
    outdated = _outdated(anchor, candidate, pairing)
    by_reason = defaultdict(list)
    for name in names:
        if name not in candidate.metrics and name not in evidence.gated:  # or its row says so
            by_reason["not measured in the candidate"].append(name)
        elif name in outdated:
            by_reason[outdated[name]].append(name)
    gaps.unchecked.extend(f"drift in {some(each, 4)} ({why})" for why, each in by_reason.items())

    unblocked = [name for name in evidence.gated if rows[name].verdict != "block"]
    if hiding := _hiding_drift([n for n in unblocked if n in outdated], anchor, pairing, evidence):
        reason = (
            f"The anchor is out of date on {some(hiding, 4)} ({outdated[hiding[0]]}), which could"
            " hide drift. The next `spanscore accept` renews it."
        )
        gaps.doubts.append(Finding("warn", reason))
    _add_lost_scores(gaps, [name for name in names if name in candidate.metrics], pairing, evidence)
    return gaps


def _hiding_drift(
    names: list[str], anchor: Results, pairing: Pairing, evidence: GateEvidence
) -> list[str]:
    """The metrics whose anchor is mostly out of date, or would block if its old scores applied."""
    scores = {case.id: case.scores for case in anchor.cases}
    mostly, supposed = set(), {}
    for name in names:
        metric, edited = evidence.gated[name], pairing.edited_for(name)[_held(name, pairing)]
        if why_outdated(name, anchor, evidence.candidate) or edited.mean() > 0.5:
            mostly.add(name)
        elif metric.anchor:
            old = np.array([scores.get(id, {}).get(name) for id in evidence.pairing.ids], float)
            before = np.where(np.isnan(old), metric.anchor.before, old)
            supposed[name] = replace(metric, anchor=replace(metric.anchor, before=before))
    hiding = mostly | evidence.would_block(supposed)
    return [name for name in names if name in hiding]


def _add_lost_scores(
    gaps: AnchorGaps, names: list[str], pairing: Pairing, evidence: GateEvidence
) -> None:
    """Scores can be lost a few at a time too, so `max_unscored` also counts from the anchor.

    Those that the baseline still has are left to the checks against it.
    """
    baseline = dict(zip(evidence.pairing.ids, evidence.pairing.before, strict=True))
    unseen, too_many = set[str](), dict[str, int]()
    for name in names:
        blank = _held(name, pairing) & np.isnan(pairing.scores(name).after)
        cases = {pairing.ids[at]: pairing.after[at] for at in np.flatnonzero(blank)}
        older = {id for id in cases if id not in baseline or baseline[id].scores.get(name) is None}
        lost = sum(name not in case.skipped for case in cases.values())
        unseen |= older
        if older and evidence.is_past_tolerance(lost, pairing.in_baseline):
            too_many[name] = lost
    if unseen:
        which = f"scores lost since the anchor: {some(sorted(unseen), 4)}"
        gaps.unchecked.append(f"drift on {count(len(unseen), 'case')} ({which})")
    if too_many:
        reason = (
            f"Since the anchor, {max(too_many.values()):,} of {len(pairing.ids):,} cases have lost"
            f" their scores, on {some([*too_many], 4)}. Bring them back or, if they are gone on"
            " purpose, run `spanscore accept --reset-anchor`."
        )
        gaps.doubts.append(Finding("inconclusive", reason))


def _held(name: str, pairing: Pairing) -> Mask:
    """The cases that the anchor has a score for, whether or not it still applies."""
    return ~np.isnan(pairing.baseline_columns.scores(name))
