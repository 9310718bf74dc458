"""The candidate against the anchor: what the gate says of it, and when the anchor moves up."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from spanscore.config.settings import Config
from spanscore.gating import coverage
from spanscore.gating.anchor import cut_to
from spanscore.gating.columns import Mask
from spanscore.gating.decision import Drift, Finding, Row, TagVerdict, gravest
from spanscore.gating.evidence import GateEvidence, gather_evidence
from spanscore.gating.rule import LUCK_ALLOWANCE, Contrast, GatedMetric, RuleResult, family_p_values
from spanscore.gating.tags import Tags
from spanscore.model.results import Results
from spanscore.stats.intervals import NOISE

# Every accepted run gets a try at raising the anchor, and a lucky one would block others for good.
# So the test is strict. A real gain that misses it is tried again with each later run.
RAISING_SHARE, RAISING_ALLOWANCE = 0.2, 3 * LUCK_ALLOWANCE
_DRIFTED = {"block": "drifted from the anchor", "warn": "may have drifted from the anchor"}
ADVICE = (
    "Nothing blocks against the baseline, but the drops since the anchor add up. Mend them or, if"
    " they are meant, run `spanscore accept --reset-anchor`."
)


def described(anchor: Results | None, rows: dict[str, Row], blocks: bool) -> Drift | None:
    """What a decision tells of the anchor, if there is one."""
    if anchor is None:
        return None
    return Drift(
        run=anchor.run, commit=anchor.commit, recorded=anchor.recorded, blocks=blocks, metrics=rows
    )


def drift_rows(evidence: GateEvidence, results: dict[Contrast, RuleResult]) -> dict[str, Row]:
    """A row for each metric that is held to the anchor.

    A drop that is only large, or only significant, passes: it would warn on every later change.
    """
    rows = {}
    for name, gated in evidence.gated.items():
        metric = gated.since_anchor
        if metric is None or metric.difference is None:
            continue
        result = results.get(Contrast(name, "anchor")) or results[Contrast(name)]
        finding = Finding("pass", metric.difference.in_words(metric.threshold.better))
        if metric.is_large and metric.is_significant:
            finding = result.findings[0]
        rows[name] = Row(
            verdict=finding.verdict,
            reason=finding.reason,
            against="anchor",
            **structs.asdict(metric.difference),
            better=metric.threshold.better,
            threshold=metric.tolerated,
            p_value=result.p_value,
        )
    return rows


def drift_findings(rows: dict[str, Row], results: dict[Contrast, RuleResult]) -> dict[str, Finding]:
    """The verdicts against the anchor that are graver than those against the baseline."""
    findings = {}
    for name, row in rows.items():
        own = gravest(["pass", *(each.verdict for each in results[Contrast(name)].findings)])
        if gravest([own, row.verdict]) != own:
            reason = _DRIFTED.get(row.verdict, f"since the anchor, {row.reason}")
            findings[name] = Finding(row.verdict, reason)
    return findings


def is_all_that_blocks(rows: dict[str, Row], tags: list[TagVerdict]) -> bool:
    """Whether something blocks, and only against the anchor."""
    verdicts: list[Row | TagVerdict] = [*rows.values(), *tags]
    return {each.against for each in verdicts if each.verdict == "block"} == {"anchor"}


def without_echoes(tags: list[TagVerdict]) -> list[TagVerdict]:
    """The verdicts on tags, less those against the anchor that the baseline gives as well."""
    own = {(t.tag, t.metric): t.verdict for t in tags if t.against == "baseline"}
    return [
        each
        for each in tags
        if each.against == "baseline"
        or (other := own.get((each.tag, each.metric))) is None
        or gravest([other, each.verdict]) != other
    ]


def rises(anchor: Results, run: Results, config: Config) -> dict[str, set[str]]:
    """Where the anchor moves up to a run that is nowhere worse: by metric, the cases' ids.

    The metrics are those that are significantly better, if one also passes the family-wise test.
    The others keep their anchor: following them down would hide drift, and up would chase luck.
    """
    # With a gold set, a case that the run lacks was deleted, and is no gap in the run.
    evidence = gather_evidence(run, cut_to(anchor, run) if config.gold else anchor, config)
    family = {name: each for name, each in evidence.gated.items() if each.tolerated is not None}
    gains = {name: _reversed(family[name]) for name in sorted(family)}
    if not any(each.is_significant for each in gains.values()):
        return {}
    ruling = evidence.ruling({})
    if ruling.blocks or ruling.tags or any(each.is_significant for each in family.values()):
        return {}
    p_values = dict(zip(gains, family_p_values([*gains.values()]), strict=True))
    unsure = coverage.check_unscored(evidence)
    risen = [name for name, gain in gains.items() if gain.is_significant and name not in unsure]
    if not any(p_values[name] <= config.gate.alpha * RAISING_SHARE for name in risen):
        return {}
    moving = {name: _moving_cases(family[name], evidence.tags) for name in risen}
    return {name: {*evidence.pairing.ids_of(at)} for name, at in moving.items() if at.any()}


def _moving_cases(metric: GatedMetric, tags: Tags) -> Mask:
    """The cases that can take the run's scores without lowering the mean of any tested tag.

    A tag that fell, however little, keeps its scores. To move all the others would give each tag
    the luckier of two runs, so then only those move that are significantly better.
    """
    moving, tagged = metric.scores.paired, [*tags.tested.values()]
    every = np.arange(len(moving))
    if any(metric.drops[at].sum() > NOISE for at in tagged):
        is_better = np.zeros_like(moving)
        for at in (*tagged, np.setdiff1d(every, np.concatenate(tagged))):
            is_better[at] |= _reversed(metric.only(at)).is_significant
        moving &= is_better
    # Keeping one tag's scores can leave another, which shares cases with it, with only its losses.
    parts = [*tagged, every]
    while fallen := [at for at in parts if metric.drops[at][moving[at]].sum() > NOISE]:
        moving[np.concatenate(fallen)] = False
    return moving if metric.drops[moving].any() else np.zeros_like(moving)


def _reversed(metric: GatedMetric) -> GatedMetric:
    """The metric with its runs swapped, so that a gain is a drop from a run that may be lucky."""
    swapped = metric.supposing(metric.scores.after, metric.scores.before)
    return replace(swapped, luck_allowance=RAISING_ALLOWANCE)
