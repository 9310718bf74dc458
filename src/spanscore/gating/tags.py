"""The gate's rule for tags, so that one language or product cannot fall unnoticed in the mean."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from msgspec import structs

from spanscore.config.thresholds import GateSettings
from spanscore.gating.columns import Mask
from spanscore.gating.decision import MILDEST_FIRST, TagVerdict
from spanscore.gating.pairing import Pairing
from spanscore.gating.rule import (
    Contrast,
    GatedMetric,
    Metrics,
    contrasts_of,
    drop_p_values,
    exceeds,
    family_of,
    family_p_values,
    trial_variances,
)
from spanscore.gating.unpaired import UnpairedScores
from spanscore.stats.power import changes_needed
from spanscore.stats.resampling import Floats, Integers

TAGS_SHARE = 0.2  # of alpha; the whole run keeps the rest
MOST_TAGS = 200  # the largest are tested
MOST_UNPAIRED_TAGS = 50  # each gets an equal part of alpha, and 10,000 resamples show no smaller
# A drop of half the scale on this many cases never passes, even if no test can confirm it.
COLLAPSE, COLLAPSED_CASES = 0.5, 3


class Tags(NamedTuple):
    """The positions of each tag's cases. A tag that every case bears is left out."""

    tested: dict[str, Integers]
    untested: dict[str, Integers]  # too small ever to block, or past MOST_TAGS


def find_tags(pairing: Pairing, settings: GateSettings) -> Tags:
    """The tags of the candidate's cases, split by whether they are large enough to be tested."""
    positions = defaultdict(list)
    for position, (before, after) in enumerate(zip(pairing.before, pairing.after, strict=True)):
        for tag in dict.fromkeys(after.tags or before.tags):
            positions[tag].append(position)

    tags, needed = Tags({}, {}), changes_needed(settings.alpha * TAGS_SHARE)
    most = MOST_TAGS if pairing.is_paired else MOST_UNPAIRED_TAGS
    for tag in sorted(positions, key=lambda tag: (-len(positions[tag]), tag)):
        cases = np.array(positions[tag])
        if len(cases) < len(pairing.ids) and settings.tag_drop < 1:
            is_tested = pairing.units(cases) >= needed and len(tags.tested) < most
            (tags.tested if is_tested else tags.untested)[tag] = cases
    return tags


def whole_run_settings(tags: Tags, settings: GateSettings) -> GateSettings:
    """The settings with what is left of alpha once the tags have had their share."""
    if not tags.tested:
        return settings
    return structs.replace(settings, alpha=settings.alpha * (1 - TAGS_SHARE))


def check_tags(tags: Tags, metrics: Metrics, settings: GateSettings) -> list[TagVerdict]:
    """The pairs of tag and metric that block or warn, the worst first."""
    family = family_of(contrasts_of(metrics))
    large = {
        (tag, at): drop
        for tag, cases in (tags.tested | tags.untested).items()
        for at, metric in family.items()
        if (drop := _large_drop(metric.only(cases), settings))
    }
    p_values = {}
    if suspects := {tag for tag, _ in large if tag in tags.tested}:
        if isinstance(next(iter(family.values())).scores, UnpairedScores):
            p_values = _unpaired_p_values(tags.tested, family, suspects)
        else:
            p_values = _p_values(tags.tested, family, changes_needed(settings.alpha * TAGS_SHARE))
    verdicts = [
        verdict
        for (tag, at), drop in large.items()
        if (verdict := _verdict(tag, at, family[at], drop, p_values.get((tag, at)), settings))
    ]
    return sorted(verdicts, key=lambda each: (-MILDEST_FIRST.index(each.verdict), -abs(each.delta)))


class _Drop(NamedTuple):
    """One metric's large drop on one tag."""

    size: float
    pairs: int
    fell: int  # cases
    fallen_units: int  # those cases, with each group counted once


def _large_drop(part: GatedMetric, settings: GateSettings) -> _Drop | None:
    """A metric's drop on a tag's cases, if it exceeds both `tag_drop` and its own threshold."""
    drops = np.sort(part.drops[part.scores.paired])
    if not drops.any():
        return None
    baseline_mean = float(part.scores.baseline_scores.mean())
    least = settings.tag_drop * (1 if part.bounded else abs(baseline_mean))
    if not exceeds(drops.mean(), max(least, part.threshold.tolerated_drop(baseline_mean) or 0)):
        return None
    fell = part.drops > 0
    return _Drop(float(drops.mean()), len(drops), int(fell.sum()), part.scores.units(fell))


def _p_values(
    tags: dict[str, Integers], family: dict[Contrast, GatedMetric], needed: int
) -> dict[tuple[str, Contrast], float]:
    """The family-wise p of every pair of tag and metric in which `needed` cases changed.

    The others cannot be significant. Leaving them out does not bias the test, since it depends
    only on which cases changed and not on which way.
    """
    changed: Mask = np.logical_or.reduce([metric.drops != 0 for metric in family.values()])
    pairs = [
        (tag, at)
        for tag, cases in tags.items()
        for at, metric in family.items()
        if np.count_nonzero(metric.drops[cases]) >= needed
    ]
    if not pairs:
        return {}
    row_of = changed.cumsum() - 1

    def by_pair(values: dict[Contrast, Floats]) -> Floats:
        """A row for each changed case and a column for each pair, which is 0 outside its tag."""
        table = np.zeros((changed.sum(), len(pairs)))
        for column, (tag, at) in enumerate(pairs):
            cases = tags[tag][changed[tags[tag]]]
            table[row_of[cases], column] = values[at][cases]
        return table

    drops = by_pair({at: metric.drops for at, metric in family.items()})
    by_chance = {at: trial_variances(metric) for at, metric in family.items()}
    variances = by_pair(by_chance) if any(map(np.any, by_chance.values())) else None
    groups = next(iter(family.values())).scores.groups_of(changed)
    luck = np.array([family[at].luck_allowance for _, at in pairs])
    return dict(zip(pairs, drop_p_values(drops, variances, groups, luck), strict=True))


def _unpaired_p_values(
    tags: dict[str, Integers], family: dict[Contrast, GatedMetric], suspects: set[str]
) -> dict[tuple[str, Contrast], float]:
    """The family-wise p of each metric on some tags, where the runs share no case.

    Cases are dealt anew within their tag, since the runs may have different shares of it. So each
    tag is a test of its own, and its p is multiplied by the number of tags (Bonferroni).
    """
    p_values: dict[tuple[str, Contrast], float] = {}
    for tag in suspects:
        found = family_p_values([metric.only(tags[tag]) for metric in family.values()])
        p_values |= {(tag, at): min(p * len(tags), 1) for at, p in zip(family, found, strict=True)}
    return p_values


def _verdict(
    tag: str,
    at: Contrast,
    metric: GatedMetric,
    drop: _Drop,
    p_value: float | None,
    settings: GateSettings,
) -> TagVerdict | None:
    """The verdict on a tag's large drop, or None where it is what luck often gives."""
    delta = metric.worse * drop.size
    row = TagVerdict(tag, at.metric, "warn", delta, drop.pairs, "", p_value, at.against)
    if p_value is not None and p_value <= settings.alpha * TAGS_SHARE:
        return structs.replace(row, verdict="block", reason="large, significant")
    has_collapsed = metric.bounded and drop.size >= COLLAPSE and drop.fell >= COLLAPSED_CASES
    if (
        has_collapsed
        and not isinstance(metric.scores, UnpairedScores)  # there, any hard conversation does that
        and drop.fallen_units < changes_needed(settings.alpha * TAGS_SHARE) <= drop.fell
    ):
        return structs.replace(
            row, verdict="inconclusive", reason="large, but in too few groups to block"
        )
    if has_collapsed or (p_value is not None and p_value <= settings.alpha):
        return structs.replace(row, reason="large, but unproven")
    return None
