"""What the report shows of a case when it is opened."""

from collections.abc import Sequence
from typing import Any

import msgspec

from spanscore._util.parallel import map_in_batches
from spanscore.diagnose.context import lacking_facts
from spanscore.model.case import Case, Document, GoldRow
from spanscore.model.results import CaseResult
from spanscore.report.html.highlight import highlights
from spanscore.report.html.trajectory import trajectory

Json = dict[str, Any]
Sides = Sequence[CaseResult | None]  # one case in each run


def details_of(cases: Sequence[Sides]) -> Json:
    """Each case's details, already as JSON, and the passages that they give by number."""
    evidence = (side.evidence for sides in cases for side in sides if side and side.evidence)
    texts = (each.text for case in evidence for part in _passages(case) for each in part)
    distinct = dict.fromkeys(text for text in texts if text is not None)
    numbers = {text: number for number, text in enumerate(distinct)}

    def encoded(sides: Sides) -> bytes:
        latest = latest_gold(sides)
        shown = [side and _side(side, latest, numbers) for side in sides]
        return msgspec.json.encode({"gold": latest, "sides": shown})

    details = map_in_batches(encoded, cases, "Writing cases")
    return {"cases": list(map(msgspec.Raw, details)), "texts": list(numbers)}


def latest_gold(sides: Sides) -> GoldRow | None:
    """A case's gold row in the last run that has it."""
    return next((side.evidence.gold for side in reversed(sides) if side and side.evidence), None)


def own_gold(result: CaseResult, latest: GoldRow | None) -> GoldRow | None:
    """The gold row that a run had for a case, unless it is the same as the latest run's."""
    return result.evidence.gold if result.evidence and result.evidence.gold != latest else None


def known(**fields: Any) -> Json:
    """The fields as a dict, without those that are None or an empty collection."""
    return {name: value for name, value in fields.items() if value or value in (0, "")}


def _side(result: CaseResult, latest: GoldRow | None, texts: dict[str, int]) -> Json:
    """One case in one run."""
    return known(
        gold=own_gold(result, latest),
        reasons=result.skipped | result.failed,
        trials=result.trials,
        findings=result.findings,
        **(_evidence(result, result.evidence, texts) if result.evidence else {}),
    )


def _evidence(result: CaseResult, case: Case, texts: dict[str, int]) -> Json:
    """What the pipeline did in one case: its passages with the gold facts marked, and its steps."""
    (documents, context, left_out), relevant = _passages(case), case.gold.relevant
    marks = {}
    if facts := case.gold.gold_facts:
        passages = frozenset(each.text for each in (*documents, *context, *left_out) if each.text)
        are_held = result.scores.get("context_sufficiency") == 1
        marks = highlights(passages, facts, are_held=are_held)

    def passage(document: Document) -> Json:
        text = document.text
        return known(
            id=document.id,
            text=None if text is None else texts[text],
            relevant=document.id in relevant or None,
            marks=marks.get(text or ""),
        )

    return {
        "textless": not result.has_text or None,
        "documents": list(map(passage, documents)),
        "context": next(map(passage, context), None),
        "empty": case.documents == () or None,
        "unknown": case.unknown.get("documents"),
        "leftOut": list(map(passage, left_out)),
        "lacking": lacking_facts(case, result.scores),
        "error": (case.error_message or "No message was recorded.") if case.error else None,
        "history": [(turn.query, turn.answer) for turn in case.history],
        "trajectory": trajectory(result),
    }


def _passages(case: Case) -> tuple[Sequence[Document], Sequence[Document], Sequence[Document]]:
    """The generator's documents, its context if that is unsplit, and what it was not given."""
    kept = set(documents := case.documents or ())
    context = [Document(text=case.context)] if case.is_unsplit else []
    return documents, context, [each for each in case.candidates or () if each not in kept]
