"""The result of one trial, from its outcomes, and of one case, from its trials."""

from collections.abc import Iterable, Mapping

from msgspec import structs

from spanscore.diagnose.diagnose import diagnose
from spanscore.metrics.call_marks import mark_calls
from spanscore.model.case import Case
from spanscore.model.gold_edits import gold_hash
from spanscore.model.outcome import Failed, Outcome, Scored, Skipped
from spanscore.model.results import CaseResult, mean_of_trials
from spanscore.text.fingerprint import fingerprint


def trial_result(case: Case, outcomes: Mapping[str, Outcome]) -> CaseResult:
    """One trial's outcomes as scores and reasons, with the cause if it went wrong."""
    gold = case.gold
    result = CaseResult(
        id=gold.id,
        scores=dict.fromkeys(outcomes),
        gold_hash=gold_hash(gold),
        answer_hash=None if case.answer is None else fingerprint(case.answer),
        group=gold.group or gold.conversation,
        tags=gold.tags,
        call_marks=mark_calls(case),
        evidence=case,
    )
    for name, outcome in outcomes.items():
        if isinstance(outcome, Scored):
            result.scores[name] = float(outcome.value)
            if outcome.reason or outcome.verdicts or outcome.by_rule:
                result.findings[name] = outcome
        elif isinstance(outcome, Skipped):
            result.skipped[name] = outcome.reason
        else:
            result.failed[name] = outcome.reason
    result.cause = diagnose(case, result.scores)
    return result


def outcome_in(result: CaseResult, name: str, trial: int = 0) -> Outcome:
    """A trial's outcome, as far as results keep it: findings are kept for the first trial only."""
    if name in result.failed:
        return Failed(result.failed[name])
    scores = result.trial_scores(name)
    score = scores[trial] if trial < len(scores) else None
    if score is None:
        return Skipped(result.skipped.get(name, "this trial has no score"))
    return result.findings.get(name, Scored(score)) if trial == 0 else Scored(score)


def by_row(trials: Iterable[CaseResult]) -> dict[str, list[CaseResult]]:
    """The trials of each gold row, by its id."""
    rows: dict[str, list[CaseResult]] = {}
    for trial in trials:
        rows.setdefault(trial.id, []).append(trial)
    return rows


def average_trials(trials: list[CaseResult]) -> CaseResult:
    """The trials of one case as one result. Its evidence is a trial that went wrong, if any did."""
    if len(trials) == 1:
        return trials[0]
    # The rest of the key only makes the order independent of the file's.
    trials = sorted(trials, key=lambda t: (t.cause is None, t.answer_hash or "", repr(t.scores)))
    first = trials[0]
    others = tuple(trial.evidence for trial in trials[1:] if trial.evidence)
    result = structs.replace(
        first, scores={}, skipped={}, failed={}, trials={}, other_trials=others
    )
    for name in first.scores:
        failures = [trial.failed[name] for trial in trials if name in trial.failed]
        result.trials[name] = [trial.scores[name] for trial in trials]
        result.scores[name] = mean_of_trials(result.trials[name], len(failures))
        if result.scores[name] is None and failures:
            result.failed[name] = failures[0]
        elif result.scores[name] is None:
            result.skipped[name] = first.skipped[name]
    return result
