"""The anchor: scores that stay put while the baseline moves, so that small drops add up.

It is a run without text, and holds the first accepted score of each case on each metric. Where that
no longer applies, as after a gold row or a metric changed, a later run's score takes its place.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
from msgspec import structs

from spanscore.gating.pairing import ABSENT, Pairing, why_incomparable
from spanscore.model.gold_edits import field_hashes
from spanscore.model.results import CaseResult, Results


def new_anchor(run: Results) -> Results:
    """The run's scores, with only what it takes to tell whether they can still be compared."""
    return first_scores([run], run)


def anchor_for(anchor: Results, baseline: Results, candidate: Results) -> Results:
    """The scores that a candidate is held to. They pair with it in the baseline's order."""
    return first_scores([cut_to(anchor, baseline, candidate), baseline], candidate)


def first_scores(sources: Sequence[Results], run: Results) -> Results:
    """An anchor with each score from the first of `sources` whose score still applies to `run`.

    A case or a metric that the run lacks keeps its scores, since nothing shows them to be out of
    date. The means and counts of the metrics are left as they were.
    """
    first: dict[str, Results] = {}  # by metric
    rows: dict[str, CaseResult] = {}  # by id, as are the origins of each row's scores
    origins: dict[str, dict[str, CaseResult]] = defaultdict(dict)
    for source in sources:
        pairing = Pairing(source, structs.replace(run, sample=None))
        cases = list(zip(pairing.ids, pairing.before, pairing.after, strict=True))
        for id, old, new in cases:
            if old is not ABSENT:
                rows.setdefault(id, old if new is ABSENT else new)
        names = [
            name
            for name, summary in source.metrics.items()
            if summary.scored
            and not why_outdated(name, source, run)
            and not why_incomparable(name, first.setdefault(name, source), source)
        ]
        applying = ((~np.isnan(pairing.scores(name).before)).tolist() for name in names)
        for (id, old, new), applies in zip(cases, zip(*applying, strict=True), strict=False):
            if new is not ABSENT or old is rows[id]:
                origins[id] = dict.fromkeys(compress(names, applies), old) | origins[id]
    return Results(
        run=sources[0].run,
        commit=sources[0].commit,
        recorded=sources[0].recorded,
        metrics={name: source.metrics[name] for name, source in first.items()},
        judge=run.judge or sources[0].judge,
        cases=[_case(row, origins[id]) for id, row in rows.items()],
    )


def raised_to(run: Results, anchor: Results, rises: Mapping[str, set[str]]) -> Results:
    """The anchor with the run's scores on some metrics, each on the cases with these ids."""
    held, now = ({case.id: case for case in each.cases} for each in (anchor, run))
    for id in set[str]().union(*rises.values()):
        risen = {name: now[id] for name, ids in rises.items() if id in ids}
        held[id] = _case(held[id], dict.fromkeys(held[id].scores, held[id]) | risen)
    return structs.replace(
        anchor, run=run.run, commit=run.commit, recorded=run.recorded, cases=[*held.values()]
    )


def cut_to(anchor: Results, *runs: Results) -> Results:
    """The anchor without the cases that none of these runs has."""
    ids = {case.id for run in runs for case in run.cases}
    return structs.replace(anchor, cases=[case for case in anchor.cases if case.id in ids])


def why_outdated(name: str, anchor: Results, run: Results) -> str | None:
    """Why none of the anchor's scores on a metric apply to the run's, if the run has any."""
    is_scored = name in run.metrics and run.metrics[name].scored
    return why_incomparable(name, anchor, run) if is_scored else None


def _case(row: CaseResult, sources: dict[str, CaseResult]) -> CaseResult:
    """A case with the gold row of `row`, and each metric's score from its source."""
    sources = dict(sorted(sources.items()))  # so that a row's line changes only with its scores
    gold = row.evidence.gold if row.evidence and row.has_text else None
    return CaseResult(
        row.id,
        {name: case.scores[name] for name, case in sources.items()},
        gold_hash=row.gold_hash,
        field_hashes=field_hashes(gold) if gold else row.field_hashes,
        group=row.group,
        trials={name: case.trials[name] for name, case in sources.items() if name in case.trials},
    )
