"""What goes with a verdict: what it covers, what it does not, and its caveats."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from spanscore.diagnose.reordering import explain_reordering
from spanscore.gating.compare import caveats, unpaired_caveats
from spanscore.gating.decision import Row
from spanscore.gating.evidence import GateEvidence
from spanscore.gating.repeats import what_would_help
from spanscore.gating.unjudged import tells_what_was_judged
from spanscore.gating.unseen_prompts import unconfirmed_cases
from spanscore.metrics.selection import compares_ids, gold_fields
from spanscore.model.results import Results
from spanscore.text.wording import count, some

# What users want to know of answers, with the judged metric and the judge-free one that tell.
ABOUT_ANSWERS = {
    "whether answers are right": ("answer_correctness", "answer_match"),
    "whether answers keep to their context": ("faithfulness", "answer_grounding"),
}


def what_was_checked(evidence: GateEvidence, rows: dict[str, Row]) -> str:
    """A sentence on the metrics, cases and tags that the verdict covers, and how finely."""
    checked = [rows[name] for name in _checked(evidence, rows)]
    if not checked:
        return "Nothing was checked."
    cases = max(row.pairs for row in checked) or len(evidence.candidate.cases)
    sentence = f"Checked {count(len(checked), 'metric')} on {count(cases, 'case')}"
    if others := max(row.baseline_cases or 0 for row in checked):
        sentence += f" against {others:,} others"
    if evidence.candidate.sample:
        sentence += " drawn at random"
    if tags := len(evidence.tags.tested) - len(_tags_without_baseline(evidence)):
        sentence += f" and on {count(tags, 'tag')}"
    if evidence.anchor:
        sentence += ", against the baseline and the anchor"
    detectable = [
        row.detectable
        for name, row in rows.items()
        if row.detectable is not None and evidence.metrics[name].bounded
    ]
    if detectable:
        sentence += f"; a drop under about {median(detectable):.2g} could be missed"
    return f"{sentence}."


def what_was_not_checked(evidence: GateEvidence, rows: dict[str, Row]) -> list[str]:
    """Phrases such as "recall@3 (never scored in the baseline)", for a list."""
    checked = _checked(evidence, rows)
    by_reason = defaultdict(list)
    for name, row in rows.items():
        summary = evidence.summaries.get(name)
        would_gate = row.verdict != "reported" or (summary and summary.gated)
        if name in evidence.selection.switched_off:
            by_reason["switched off"].append(name)
        elif would_gate and not row.pairs and name not in checked:
            by_reason[row.reason].append(name)
    unchecked = [f"{some(names, 4)} ({reason})" for reason, names in by_reason.items()]
    if evidence.baseline is None:
        return ["changes since a baseline (there is none)", *unchecked]
    if any(case.evidence for case in evidence.candidate.cases):
        unchecked += _unchecked_stages(evidence, checked, rows)
    if untested := list(evidence.tags.untested):
        unchecked.append(f"{count(len(untested), 'small tag')} ({some(untested, 3)})")
    if new := _tags_without_baseline(evidence):
        unchecked.append(f"{count(len(new), 'tag')} with no baseline ({some(new, 3)})")
    return unchecked


def notes_on(evidence: GateEvidence, rows: dict[str, Row]) -> list[str]:
    """The caveats of a verdict, and what to do about them."""
    notes = [*_notes_on_ranking(evidence, rows)]
    if evidence.baseline:
        notes += _notes_on_left_out_cases(evidence)
        notes += unpaired_caveats(evidence.pairing)
        notes += caveats(evidence.baseline, evidence.candidate)
        notes += _notes_on_metrics(evidence.baseline, evidence.candidate, rows)
    notes += _notes_on_failures(evidence.candidate, rows)
    notes += what_would_help(rows)
    absent = [
        name
        for name, row in rows.items()
        if row.verdict != "reported" and name not in evidence.candidate.metrics
    ]
    if absent:
        notes.append(
            f"The candidate has no {some(absent)}. Add each to the metrics measured (a judged "
            "one needs a [judge]), or set it to false under [thresholds]."
        )
    return notes


def _checked(evidence: GateEvidence, rows: dict[str, Row]) -> list[str]:
    """The metrics whose threshold was applied to at least one case."""
    return [
        name
        for name, metric in evidence.gated.items()
        if rows[name].pairs
        or rows[name].mean is not None
        or (metric.since_anchor and metric.since_anchor.difference)
    ]


def _tags_without_baseline(evidence: GateEvidence) -> list[str]:
    """The tags that are large enough to test, but of which the baseline scored no case."""
    return [
        tag
        for tag, cases in evidence.tags.tested.items()
        if not any(metric.scores.only(cases).paired.any() for metric in evidence.gated.values())
    ]


def _unchecked_stages(
    evidence: GateEvidence, checked: list[str], rows: dict[str, Row]
) -> list[str]:
    """The stages of the pipeline that no metric looked at, or only by counting words."""
    unchecked = []
    cases = [case.evidence for case in evidence.candidate.cases if case.evidence]
    if any(case.documents for case in cases) and not any(map(_reads_retrieval, rows)):
        is_left_out = evidence.selection.listed
        why = "not among `metrics`" if is_left_out else "the gold set lists no documents or facts"
        unchecked.append(f"retrieval ({why})")
    if unconfirmed := unconfirmed_cases(evidence.pairing):
        why = f"in {count(unconfirmed, 'case')}, no recorded prompt shows it"
        unchecked.append(f"whether the retrieved passages reached the model ({why})")
    by_words = []
    for question, (judged, judge_free) in ABOUT_ANSWERS.items():
        if judged not in checked and judge_free in checked:
            by_words.append(question)
        elif judged not in checked and judge_free not in rows:
            unchecked.append(f"{question} ({_why_skipped(evidence.candidate, judge_free)})")
    if by_words:
        what = "the answers' meaning" if len(by_words) > 1 else f"{by_words[0]},"
        why = "no judge" if evidence.candidate.judge is None else "not judged"
        unchecked.append(f"{what} beyond their words ({why})")
    return unchecked


def _reads_retrieval(name: str) -> bool:
    return compares_ids(name) or name in ("context_sufficiency", "evidence_recall")


def _why_skipped(run: Results, metric: str) -> str:
    reasons = (case.skipped[metric] for case in run.cases if metric in case.skipped)
    return next(reasons, "not measured").partition("\n")[0]


def _notes_on_ranking(evidence: GateEvidence, rows: dict[str, Row]) -> Iterator[str]:
    """What else the runs show about a drop in the ranking metrics."""
    pairs = evidence.pairing.comparable_cases()
    fell = any(
        compares_ids(name) and row.verdict in ("block", "warn") for name, row in rows.items()
    )
    if fell and (reordering := explain_reordering(pairs)):
        yield reordering
        return
    blocking = [name for name, row in rows.items() if row.verdict == "block"]
    if not blocking or not all(compares_ids(name) and rows[name].moved for name in blocking):
        return
    by_text = [
        rows[name]
        for name in _checked(evidence, rows)
        if not compares_ids(name)
        and rows[name].better == "higher"
        and gold_fields(name) & {"gold_facts", "reference_answers"}
    ]
    has_ids = any(now.evidence and now.evidence.gold.relevant for _, now in pairs)
    held = by_text and all(row.verdict == "pass" for row in by_text)
    if held and has_ids and not tells_what_was_judged(evidence.pairing):
        yield (
            "The block rests on document ids alone: facts and answers held. The candidate may find"
            " relevant documents that the gold set does not list; `spanscore gold pool` shows them."
        )


def _notes_on_left_out_cases(evidence: GateEvidence) -> Iterator[str]:
    pairing = evidence.pairing
    if pairing.added:
        held = ", so held only to its error rate" if "error_rate" in evidence.gated else ""
        anchored = {case.id for case in evidence.anchor.cases} if evidence.anchor else set()
        if anchored.intersection(pairing.added):
            held = ", but held to what the anchor has of them"
        is_sample = evidence.baseline and evidence.baseline.sample
        where = "Outside the baseline's sample" if is_sample else "Not in the baseline"
        yield f"{where}{held}: {some(pairing.added, 4)}."
    if pairing.unrecorded:
        yield (
            f"The baseline has no answer to {some(pairing.unrecorded, 4)}. Either the gold set has"
            " grown or the recording lost them: record it again."
        )
    if pairing.edited:
        yield (
            f"Gold rows edited since the baseline: {some(pairing.edited, 4)}. They are left out of"
            " the metrics that read what was edited, until you make a new baseline."
        )
    if pairing.missing:
        yield f"Missing from the candidate: {some(pairing.missing)}."


def _notes_on_metrics(baseline: Results, candidate: Results, rows: dict[str, Row]) -> Iterator[str]:
    both = {
        name: (baseline.metrics[name], candidate.metrics[name])
        for name in rows
        if name in baseline.metrics and name in candidate.metrics
    }
    for name, (was, now) in both.items():
        if was.signature and now.signature and was.signature != now.signature:
            is_upgrade = was.signature.split()[0] != now.signature.split()[0]
            cure = (
                "Another version of spanscore stored the baseline, without the evidence to score it"
                " again. Make a new baseline from its traces or samples."
                if is_upgrade
                else "Score both runs with the same settings."
            )
            yield (
                f"Scores with different signatures are never compared ({name}: {was.signature}, "
                f"then {now.signature}). {cure}"
            )
            break
    blank = [
        f"{name} ({now.failed - rows[name].unscored:,})"
        for name, (_, now) in both.items()
        if rows[name].threshold is not None
        and not now.signature
        and now.failed > rows[name].unscored
    ]
    if blank:
        yield f"Cases with no score in either run, so left out: {some(blank)}."
    if unread := [name for name in both if rows[name].better is None]:
        yield f"Not built in, so gated only with a threshold and a better: {some(unread)}."


def _notes_on_failures(candidate: Results, rows: dict[str, Row]) -> Iterator[str]:
    """The cases on which the candidate could not be measured, with the first one's reason."""
    lacking = {
        name
        for name, row in rows.items()
        if row.unscored or (row.verdict != "reported" and not row.pairs)
    }
    failures = sorted(
        (case.id, reason)
        for case in candidate.cases
        for name, reason in case.failed.items()
        if name in lacking
    )
    if failures:
        ids = list(dict.fromkeys(id for id, _ in failures))
        reason = failures[0][1].partition("\n")[0][:300].rstrip(".")
        yield f"Unscored in the candidate: {some(ids, 4)}. For the first, {reason}."
