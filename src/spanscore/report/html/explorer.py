"""The data behind the case explorer: a small index, and details that are read on demand."""

from collections import defaultdict
from itertools import permutations

from msgspec import structs

from spanscore.diagnose.causes import describe
from spanscore.gating.decision import Row
from spanscore.gating.pairing import Pairing, why_incomparable
from spanscore.model.case import GoldRow
from spanscore.model.results import CaseResult, Results, Summary
from spanscore.report.html.details import Json, details_of, known, latest_gold, own_gold
from spanscore.report.html.overview import Overview
from spanscore.stats.intervals import NOISE

MOST_RUNS = 6  # the first and the last; a long history would make a huge file
BLOCKING_WEIGHT = 10


def explorer_data(
    runs: list[Results], overview: Overview, anchor: Results | None, *, is_sweep: bool
) -> tuple[Json, Json]:
    """The explorer's index, with a row for each case in any run, and the details in its order.

    An anchor comes before the runs, and can stand in for the baseline.
    """
    runs, metrics = [runs[0], *runs[1:][1 - MOST_RUNS :]], overview.metrics
    references = {"anchor": 0, "baseline": 1} if anchor else {"baseline": 0}
    if anchor:
        runs.insert(0, structs.replace(anchor, run="Anchor"))
    by_id: dict[str, list[CaseResult | None]] = defaultdict(lambda: [None] * len(runs))
    for position, run in enumerate(runs):
        for case in run.cases:
            by_id[case.id][position] = case

    golds = map(latest_gold, by_id.values())
    rows = [
        known(
            id=case_id,
            query=gold and gold.query,
            conversation=gold and gold.conversation,
            tags=next(side.tags for side in reversed(sides) if side),
            sides=[side and _summary(side, metrics, gold) for side in sides],
        )
        for (case_id, sides), gold in zip(by_id.items(), golds, strict=True)
    ]
    positions = {case_id: position for position, case_id in enumerate(by_id)}
    pairings = {
        f"{first}-{second}": _pairing(runs[first], runs[second], list(metrics), positions)
        for first, second in (permutations(range(len(runs)), 2) if overview.is_paired else ())
        if second != references.get("anchor")
    }
    causes = dict.fromkeys(case.cause for run in runs for case in run.cases if case.cause)
    recorded = (row["sides"][references["baseline"] :] for row in rows)
    flips = [{n for s in sides if s for n in s.get("flips", ())} for sides in recorded]
    gate_rows = {} if overview.decision is None else overview.decision.metrics
    drift = None if overview.decision is None else overview.decision.anchor
    index = {
        "runs": [run.run for run in runs],
        "references": references,
        "usual_reference": "anchor" if anchor and drift and drift.blocks else "baseline",
        "roles": ["Against", "Run"] if is_sweep else ["Baseline", "Candidate"],
        "metrics": [_metric(name, each, gate_rows.get(name)) for name, each in metrics.items()],
        "pairings": pairings,
        "noise": NOISE,
        "causes": {key: describe(key)._asdict() for key in causes},
        "tags": sorted({tag for row in rows for tag in row.get("tags", ())}),
        "flipping": sum(map(bool, flips)),
        "flipping_metrics": sorted(set[str]().union(*flips)),
        "rows": rows,
    }
    return index, details_of([*by_id.values()])


def _pairing(
    baseline: Results, candidate: Results, metrics: list[str], positions: dict[str, int]
) -> Json:
    """What the gate leaves out when it compares two runs. Rows are known by their positions."""
    pairing = Pairing(baseline, candidate)
    left_out = {
        "unsampled": {case.id for case in baseline.cases}.difference(pairing.ids),
        "edited": pairing.edited,
        "unrecorded": pairing.unrecorded,
        "added": pairing.added,
        "missing": pairing.missing,
    }
    return {
        "leftOut": {positions[id]: why for why, ids in left_out.items() for id in sorted(ids)},
        # The rest has an entry for each metric.
        "incomparable": [why_incomparable(name, baseline, candidate) for name in metrics],
        "edited": [
            {positions[id]: True for id in pairing.ids_of(pairing.edited_for(name))}
            for name in metrics
        ],
    }


def _metric(name: str, summary: Summary, row: Row | None) -> Json:
    """A metric's entry in the index.

    Its weight is how much a change of 1 in it counts when cases are sorted by how much they moved.
    """
    verdict = row.verdict if row else None
    weight = float(summary.bounded)
    if not summary.bounded and verdict in ("block", "warn") and summary.mean:
        weight = 1 / abs(summary.mean)  # otherwise latency's jitter would mark every case
    if verdict == "block":
        weight *= BLOCKING_WEIGHT
    return {
        "name": name,
        "direction": {"higher": 1, "lower": -1, None: 0}[summary.better],
        "bounded": summary.bounded,
        "gated": verdict != "reported" if row else summary.gated,
        "weight": weight,
    }


def _summary(case: CaseResult, metrics: dict[str, Summary], latest: GoldRow | None) -> Json:
    """One case in one run, as the index lists it."""
    gold = own_gold(case, latest)
    return known(
        query=gold and gold.query,
        scores=list(map(case.scores.get, metrics)),
        failed=list(case.failed),
        cause=case.cause,
        diagnosed=True if case.evidence else None,
        flips=[n for n in case.trials if n in metrics and _flips(case, n, metrics[n])],
        answer=case.evidence and case.evidence.answer,
        trace=case.evidence and case.evidence.trace_id,
    )


def _flips(case: CaseResult, name: str, summary: Summary) -> bool:
    return summary.bounded and case.flips(name, summary.best)
