"""What the report says of whole runs: the verdict, the tags, the causes and the judges."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from spanscore._util.parallel import WORTH_SHARING, parallel_map
from spanscore.calibration.judge_line import judge_line
from spanscore.config.settings import Config
from spanscore.config.thresholds import read_thresholds
from spanscore.diagnose.causes import count_causes, was_diagnosed
from spanscore.errors import SpanscoreError
from spanscore.gating.compare import Comparison, Difference, compare, difference
from spanscore.gating.decide import decide
from spanscore.gating.decision import Decision, Row
from spanscore.gating.pairing import Pairing, why_incomparable
from spanscore.gating.unpaired import line_up
from spanscore.model.results import Results, Summary
from spanscore.scoring.summary import summarise

log = logging.getLogger(__name__)

MOST_TAGS = 30


@dataclass(frozen=True)
class TagRow:
    """The candidate's means on one tag's cases, and their differences from the baseline."""

    name: str
    size: int
    means: dict[str, Summary]
    changes: dict[str, Difference | None]


@dataclass(frozen=True)
class FailureCount:
    """How many cases have one cause, or any."""

    # In the baseline, if there is one, and in the candidate. None: the run was never diagnosed.
    counts: list[int | None]
    uncompared: int  # the candidate's cases that those leave out, as the gate does


@dataclass(frozen=True)
class Overview:
    """What the templates show above the list of cases."""

    decision: Decision | None
    undecided: str | None  # why the gate could not be applied
    is_paired: bool  # the cases of one run can be set beside those of the other
    rows: dict[str, Row]  # of the first plot
    metrics: dict[str, Summary]  # all that say something, as the last run to have each describes it
    tags: list[TagRow]
    tag_metrics: list[str]
    tags_left_out: int
    causes: dict[str, FailureCount]
    failing: FailureCount
    judges: dict[str, list[str]]  # each judge's line, and the runs that it judged


def overview(
    runs: list[Results], config: Config, decision: Decision | None, *, gated: bool = True
) -> Overview:
    """The overview of the last run against the first. If `gated`, it makes a missing `decision`."""
    baseline, candidate = runs[0] if len(runs) > 1 else None, runs[-1]
    undecided = None
    if gated and decision is None and (baseline or _has_limit(config)):
        try:
            decision = decide(candidate, baseline, config)
        except SpanscoreError as error:
            undecided = str(error)
            log.warning("The report has no verdict: %s", error)

    rows = {} if decision is None else decision.metrics
    metrics = _metrics(runs, rows)
    if baseline is None:
        rows = {name: Row(verdict="reported", reason="") for name in metrics} | rows
    elif decision is None:
        rows = _reported(compare(baseline, candidate))

    pairing = line_up(baseline, candidate, decision is not None and decision.unpaired)
    is_paired = pairing.is_paired and not pairing.is_new.all()
    sides = [baseline, candidate] if baseline else [candidate]
    causes, failing = _failures(sides, pairing if is_paired else None)

    sizes = Counter(tag for case in candidate.cases for tag in set(case.tags))
    flagged = set() if decision is None else {each.tag for each in decision.tags}
    shown = sorted(sizes, key=lambda tag: (tag not in flagged, -sizes[tag], tag))[:MOST_TAGS]
    shown.sort(key=lambda tag: (tag not in flagged, tag))
    tag_metrics = _tag_metrics(metrics, candidate)
    judges: dict[str, list[str]] = {}
    for run in sides:
        if line := judge_line(run, config, beside=runs):
            judges.setdefault(line, []).append(run.run)
    return Overview(
        decision,
        undecided,
        is_paired,
        rows,
        metrics,
        tags=_tag_rows(shown, sides, pairing, tag_metrics),
        tag_metrics=list(tag_metrics),
        tags_left_out=len(sizes) - len(shown),
        causes=causes,
        failing=failing,
        judges=judges,
    )


def _metrics(runs: list[Results], rows: dict[str, Row]) -> dict[str, Summary]:
    """The metrics that apply to any run, each with the direction that the gate gave it."""
    metrics = {}
    for run in runs:
        for name, summary in run.metrics.items():
            if summary.scored or summary.failed:
                better = (rows[name].better if name in rows else None) or summary.better
                metrics[name] = structs.replace(summary, better=better)
    return metrics


def _tag_metrics(metrics: dict[str, Summary], candidate: Results) -> dict[str, Summary]:
    """The metrics of the table of tags: those in 0-1 or, if there are none, all that are scored."""
    scored = {
        name: summary
        for name, summary in metrics.items()
        if name in candidate.metrics and summary.scored
    }
    return {name: summary for name, summary in scored.items() if summary.bounded} or scored


def _has_limit(config: Config) -> bool:
    """Whether there is a floor or a ceiling, which can give a verdict with no baseline."""
    return any(t and t.limit is not None for t in read_thresholds(config.thresholds).values())


def _reported(comparison: Comparison) -> dict[str, Row]:
    """A comparison as rows that have no verdict."""
    rows = {
        name: Row(verdict="reported", reason="", **structs.asdict(change))
        for name, change in comparison.metrics.items()
    }
    return rows | {
        n: Row(verdict="reported", reason=why) for n, why in comparison.incomparable.items()
    }


def _tag_rows(
    tags: list[str], sides: list[Results], pairing: Pairing, metrics: dict[str, Summary]
) -> list[TagRow]:
    compared = [name for name in metrics if len(sides) > 1 and not why_incomparable(name, *sides)]
    scores = {name: pairing.scores(name) for name in compared} if tags else {}
    borne = [new.tags or old.tags for old, new in zip(pairing.before, pairing.after, strict=True)]

    def row(tag: str) -> TagRow:
        cases = [case for case in sides[-1].cases if tag in case.tags]
        in_tag = np.array([tag in each for each in borne])
        changes = {n: difference(scores[n].only(in_tag), metrics[n].better) for n in scores}
        return TagRow(tag, len(cases), summarise(cases, metrics), changes)

    # Each cell takes 10,000 resamples, twice.
    return list((parallel_map if len(borne) > WORTH_SHARING else map)(row, tags))


def _failures(
    sides: list[Results], pairing: Pairing | None
) -> tuple[dict[str, FailureCount], FailureCount]:
    """The count of each cause, starting with the candidate's commonest, and of all together."""
    counts = everything = [count_causes(run) for run in sides]
    if pairing:
        pairs = pairing.comparable_cases()
        counts = [Counter(cause for pair in pairs if (cause := pair[at].cause)) for at in (0, 1)]
    uncompared = everything[-1] - counts[-1]
    diagnosed = [
        each if was_diagnosed(run) else None for run, each in zip(sides, counts, strict=True)
    ]

    def failures(keys: Collection[str]) -> FailureCount:
        return FailureCount(
            [None if each is None else sum(each[key] for key in keys) for each in diagnosed],
            sum(uncompared[key] for key in keys),
        )

    found = {key: None for each in (*counts[::-1], uncompared) for key, _ in each.most_common()}
    return {key: failures([key]) for key in found}, failures(found)
