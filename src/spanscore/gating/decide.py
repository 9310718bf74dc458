"""From two scored runs and the settings to a decision, as a pure function."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import structs

from spanscore.config.settings import Config
from spanscore.gating import coverage, drift, traffic, unjudged
from spanscore.gating.anchor_gaps import anchor_gaps
from spanscore.gating.compare import TRY_UNPAIRED
from spanscore.gating.decision import (
    Decision,
    Finding,
    Reference,
    Row,
    TagVerdict,
    Verdict,
    combine,
    gravest,
)
from spanscore.gating.evidence import GateEvidence, gather_evidence
from spanscore.gating.notes import notes_on, what_was_checked, what_was_not_checked
from spanscore.gating.provenance import provenance
from spanscore.gating.repeats import trial_noise
from spanscore.gating.rule import Contrast, RuleResult, blind_spot
from spanscore.gating.ruling import Ruling
from spanscore.gating.unseen_prompts import doubts_about_prompts
from spanscore.gating.worst_cases import grown_causes, worst_cases
from spanscore.model.results import Results
from spanscore.text.wording import some


def decide(
    candidate: Results,
    baseline: Results | None,
    config: Config,
    doubts: Sequence[Finding] = (),
    anchor: Results | None = None,
) -> Decision:
    """The gate's verdict. Without a baseline, only floors and ceilings can be checked.

    `doubts` are what the caller found while loading the runs, such as a changed gold set. Paired
    runs are also held to `anchor`, within the same alpha.
    """
    evidence = gather_evidence(candidate, baseline, config, anchor)
    ruling = _allowing_for_honest_refusals(evidence.ruling({}), evidence)
    doubtful = unjudged.allowing_for_missing_grades(ruling, evidence)
    results, tags = doubtful or ruling
    tags, since_anchor = drift.without_echoes(tags), drift.drift_rows(evidence, results)
    drifted = drift.drift_findings(since_anchor, results)
    rows = traffic.with_every_request(_rows(evidence, results, drifted), evidence)

    gaps = anchor_gaps(evidence, rows)
    doubts = [
        *doubts,
        *_doubts_about_runs(evidence),
        *_doubts_about_rows(rows),
        *gaps.doubts,
        *traffic.doubts_about_traffic(evidence),
    ]
    verdicts = [row.verdict for row in rows.values()] + [each.verdict for each in tags]
    verdict = gravest(["pass", *verdicts, *(doubt.verdict for doubt in doubts)])
    only_drift = drift.is_all_that_blocks(rows, tags)
    summary = _summary(verdict, rows, tags, doubts, only_drift)
    notes = [doubt.reason for doubt in doubts if doubt.reason != summary]
    if only_drift:
        notes.append(drift.ADVICE)
    if doubtful:
        notes.append(unjudged.ADVICE)
    pairing = evidence.pairing
    return Decision(
        verdict=verdict,
        summary=summary,
        baseline=baseline.run if baseline else None,
        candidate=candidate.run,
        metrics=rows,
        tags=tags,
        anchor=drift.described(evidence.anchor, since_anchor, only_drift),
        unpaired=not pairing.is_paired,
        provenance=provenance(evidence.runs),
        checked=what_was_checked(evidence, rows),
        unchecked=what_was_not_checked(evidence, rows) + gaps.unchecked,
        notes=notes + notes_on(evidence, rows),
        causes=grown_causes(evidence),
        fell=worst_cases(evidence, rows, tags),
        added=pairing.added,
        unrecorded=pairing.unrecorded,
        edited=pairing.edited,
        missing=pairing.missing,
    )


def _allowing_for_honest_refusals(ruling: Ruling, evidence: GateEvidence) -> Ruling:
    """The ruling with a warning in place of a block, where refusals only replace wrong answers.

    Users lose nothing by those. A threshold of the user's own on false_refusal is left to stand.
    """
    if "false_refusal" in evidence.selection.thresholds:
        return ruling
    blocks = {
        (tag, at)
        for tag, at in ruling.blocks
        if at.metric == "false_refusal" and _replace_wrong_answers(evidence, at.against, tag)
    }
    return ruling.replacing(blocks, Finding("warn", "more refusals, but no fewer right answers"))


def _replace_wrong_answers(evidence: GateEvidence, against: Reference, tag: str | None) -> bool:
    """Whether answer_match covers the new refusals and has not fallen, in the run or on one tag."""
    refusals, matches = (
        metric.since_anchor if metric and against == "anchor" else metric
        for metric in map(evidence.metrics.get, ("false_refusal", "answer_match"))
    )
    if refusals is None or matches is None:
        return False
    if tag is not None:
        refusals, matches = (each.only(evidence.tags.tested[tag]) for each in (refusals, matches))
    if matches.difference is None:
        return False
    return matches.drop <= 0 and not (refusals.drops > 0)[~matches.scores.paired].any()


def _rows(
    evidence: GateEvidence, contrasts: dict[Contrast, RuleResult], drifted: dict[str, Finding]
) -> dict[str, Row]:
    """A row for each metric that has a finding, or that is only reported and applies to a run."""
    results = {at.metric: result for at, result in contrasts.items() if at.against == "baseline"}
    findings = defaultdict(list, {name: [*result.findings] for name, result in results.items()})
    for name, finding in drifted.items():
        if evidence.metrics[name].difference:  # then the first finding is on that
            verdict, reason = findings[name][0]
            findings[name][0] = Finding(verdict, f"since the baseline, {reason}")
        findings[name].append(finding)
    blocked = {name for name in findings if any(f.verdict == "block" for f in findings[name])}
    for check in coverage.CHECKS:
        for name, finding in check(evidence).items():
            # What might have hidden a block is beside the point once the rule has found one.
            if name not in blocked:
                findings[name].append(finding)

    changed = sum(bool(metric.drops.any()) for metric in evidence.gated.values())
    rows = {}
    for name in dict.fromkeys([*evidence.summaries, *findings]):
        overall = combine(findings[name]) if findings[name] else _reported(name, evidence)
        if overall:
            p_value = results[name].p_value if name in results else None
            rows[name] = _row(name, overall, p_value, changed, evidence)
            if name in drifted and drifted[name].verdict == overall.verdict:
                rows[name].against = "anchor"
    return rows


def _reported(name: str, evidence: GateEvidence) -> Finding | None:
    """What there is to say of a metric that is not gated. None if it applies to neither run."""
    summaries = [run.metrics[name] for run in evidence.runs if name in run.metrics]
    if not evidence.baseline or not any(each.scored or each.failed for each in summaries):
        return None
    metric = evidence.metrics[name]
    if metric.difference:
        return Finding("reported", metric.difference.in_words(metric.threshold.better))
    otherwise = "no pairs" if summaries[0].scored else "never scored in the baseline"
    return Finding("reported", evidence.obstacles.get(name, otherwise))


def _row(
    name: str, finding: Finding, p_value: float | None, changed_metrics: int, evidence: GateEvidence
) -> Row:
    """A metric's row: its verdict, and whichever numbers apply."""
    metric = evidence.metrics.get(name)
    if metric is None:
        return Row(verdict=finding.verdict, reason=finding.reason)
    mean, low, high = metric.level or (None, None, None)
    detectable, cases_needed = blind_spot(metric, changed_metrics, evidence.settings)
    is_gated = name in evidence.gated
    return Row(
        verdict=finding.verdict,
        reason=finding.reason,
        **(structs.asdict(metric.difference) if metric.difference else {}),
        unscored=int(coverage.unscored_cases(name, evidence).sum()) if is_gated else 0,
        better=metric.threshold.better,
        threshold=metric.tolerated,
        max_new_failures=metric.threshold.max_new_failures,
        p_value=p_value,
        detectable=detectable,
        cases_needed=cases_needed,
        trial_noise=trial_noise(name, metric.scores, evidence.pairing) if detectable else None,
        limit=metric.threshold.limit,
        mean=mean,
        mean_low=low,
        mean_high=high,
    )


def _doubts_about_runs(evidence: GateEvidence) -> list[Finding]:
    """Findings about the cases that the runs share, and about their judge."""
    doubts = []
    pairing, cases = evidence.pairing, len(evidence.candidate.cases)
    if why := evidence.candidate.unfinished:
        doubts.append(unfinished_recording(why))
    doubts += doubts_about_prompts(evidence)
    if evidence.baseline and len(pairing.added) == cases:
        reason = f"The runs have no case in common. Check their ids. {TRY_UNPAIRED}"
        doubts.append(Finding("inconclusive", reason))
    elif len(pairing.added) > cases / 2:
        reason = f"Most cases have no baseline. Make a new one. {TRY_UNPAIRED}"
        doubts.append(Finding("warn", reason))
    if missing := sum(run.judge.missing_calls for run in evidence.runs if run.judge):
        advice = "Run once with the judge in reach, and keep its cache."
        reason = f"The judge's cache lacks {missing:,} of its verdicts. {advice}"
        doubts.append(Finding("inconclusive", reason))
    elif any(map(_judge_gave_nothing, evidence.runs)):
        reason = "The judge scored no case. `spanscore score` shows why."
        doubts.append(Finding("inconclusive", reason))
    return doubts


def unfinished_recording(why: str) -> Finding:
    """No verdict, since the candidate's spans are those of an older run, or part of one."""
    return Finding(
        "inconclusive", f"The candidate's latest recording failed: {why}. Record it again."
    )


def _judge_gave_nothing(run: Results) -> bool:
    judged = [summary for summary in run.metrics.values() if summary.judged]
    return bool(run.judge) and any(s.failed for s in judged) and not any(s.scored for s in judged)


def _doubts_about_rows(rows: dict[str, Row]) -> list[Finding]:
    """No verdict, unless at least one threshold was really applied."""
    gated = [row for row in rows.values() if row.verdict != "reported"]
    if not gated:
        advice = 'Under [thresholds] in gate.toml, add NAME = { drop = 0.03, better = "higher" }.'
        return [Finding("inconclusive", f"No metric is gated. {advice}")]
    if not any(row.pairs or row.mean is not None for row in gated):
        return [Finding("inconclusive", "No gated metric could be checked.")]
    return []


def _summary(
    verdict: Verdict,
    rows: dict[str, Row],
    tags: list[TagVerdict],
    doubts: list[Finding],
    only_drift: bool,
) -> str:
    """The reason for the verdict, in a sentence."""
    for doubt in doubts:
        if doubt.verdict == verdict:
            return doubt.reason
    names = [name for name, row in rows.items() if row.verdict == verdict]
    # A tag is news only where the whole run does not show as much.
    news = [
        t for t in tags if t.verdict == verdict and (verdict == "warn" or t.metric not in names)
    ]
    tag_names = [*dict.fromkeys(f"the tag {each.tag}" for each in news)]
    causes = ", and also ".join(some(part) for part in (tag_names, names) if part)
    if only_drift:
        return f"Blocked by drift from the anchor, on {causes}."
    return {
        "block": f"Blocked by {causes}.",
        "inconclusive": f"No verdict is possible on {causes}.",
        "warn": f"Nothing blocks, but look at {causes}.",
    }.get(verdict, "No gated metric is past its threshold.")
