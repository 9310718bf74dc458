"""`spanscore judge check`: does each metric fall when a case is damaged? It needs no labels."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from spanscore.commands.judge.controls import CONTROLS, Control
from spanscore.commands.judge.sample import asks_the_judge, judged_metrics, sampled_runs
from spanscore.config.settings import Config
from spanscore.errors import InputError
from spanscore.judge.judge import Judge
from spanscore.metrics.refusal import is_refusal
from spanscore.metrics.registry import Metric
from spanscore.model.case import Case
from spanscore.model.outcome import Failed, Outcome, Scored
from spanscore.scoring.measure import measure
from spanscore.stats.agreement import Estimate
from spanscore.stats.intervals import mean_interval
from spanscore.text.facts.search import SearchedText

MOST_DONORS = 50  # cases whose context another may borrow


class Miss(Struct):
    """A damaged case whose score did not fall."""

    id: str
    before: float
    after: float | None  # None: the judge found nothing left to score
    answer: str | None  # of the damaged case
    reason: str


class Check(Struct):
    """One control on one metric."""

    control: str
    metric: str
    fell: int = 0
    unmoved: int = 0
    rose: int = 0
    no_room: int = 0  # scored as low as the damage should make it, even before
    failed: int = 0
    rate: Estimate | None = None  # of falling
    verdict: Literal["pass", "warn", "fail", "untested"] = "untested"
    misses: list[Miss] = []

    @property
    def tried(self) -> int:
        """The damaged cases whose score could have fallen."""
        return self.fell + self.unmoved + self.rose


class JudgeCheck(Struct):
    """All that `judge check` finds. `--json` prints it as it is."""

    judge: str
    min_rate: float
    checks: list[Check]
    not_run: dict[str, str]  # the controls that have no check, and why

    @property
    def exit_code(self) -> int:
        """1 if a check fails, 3 if none was tried or the judge failed on all of one, else 0."""
        verdicts = {check.verdict for check in self.checks}
        if "fail" in verdicts:
            return 1
        is_lost = any(check.failed and check.rate is None for check in self.checks)
        return 3 if is_lost or verdicts <= {"untested"} else 0


class _Damaged(NamedTuple):
    """A case, a copy that a control has damaged, and a metric that should score the copy lower."""

    control: str
    metric: Metric
    original: Case
    copy: Case


def check_judge(paths: Sequence[Path], config: Config, size: int, min_rate: float) -> JudgeCheck:
    """Damages up to `size` answered cases of a run, and counts how often the judge notices."""
    judge = Judge(config)
    run = sampled_runs(paths, config, size=max(4 * size, MOST_DONORS))[0]
    cases = [case for case in run.cases if _is_an_answer(case, config)][:size]
    metrics = judged_metrics(run, config, [judge])
    donors = run.cases[:MOST_DONORS]
    damaged = list(_damage(cases, donors, metrics))
    if not damaged:
        raise InputError(
            f"no control can be built from run '{run.name}'. It needs answers with contexts or "
            "references, and a metric such as faithfulness or answer_correctness."
        )
    checks = {(d.control, d.metric.name): Check(d.control, d.metric.name) for d in damaged}
    for metric in metrics:
        for_metric = [d for d in damaged if d.metric is metric]
        both_sides = [case for d in for_metric for case in (d.original, d.copy)]
        [outcomes] = measure(both_sides, [metric], judge)
        for d, before, after in zip(for_metric, outcomes[::2], outcomes[1::2], strict=True):
            _count(checks[d.control, metric.name], d, before, after)
    for check in checks.values():
        _decide(check, min_rate)
    tried = {d.control for d in damaged}
    not_run = {
        name: _why_not_run(CONTROLS[name], cases, donors) for name in CONTROLS if name not in tried
    }
    return JudgeCheck(judge.info().model, min_rate, list(checks.values()), not_run)


def _why_not_run(control: Control, cases: list[Case], donors: list[Case]) -> str:
    if any(control.apply(case, donors) for case in cases):
        return "it lowers none of the metrics that the judge is asked for"
    return f"it needs {control.needs}"


def _damage(cases: list[Case], donors: list[Case], metrics: list[Metric]) -> Iterator[_Damaged]:
    """Each control applied to each case, for each metric that it should lower.

    A pair is left out if a rule would score either side, since that would not test the judge.
    """
    for name, control in CONTROLS.items():
        applied = [(case, result) for case in cases if (result := control.apply(case, donors))]
        for metric, (case, (copy, lowered)) in product(metrics, applied):
            if metric.name in lowered and all(asks_the_judge(metric, c) for c in (case, copy)):
                yield _Damaged(name, metric, case, copy)


def _is_an_answer(case: Case, config: Config) -> bool:
    """Whether the pipeline answered an answerable question, leaving something to damage."""
    if not case.answer or case.error or case.gold.answerable is False:
        return False
    return not is_refusal(case.answer, config.refusal_phrases, case.gold)


def _is_known_to_be_good(case: Case) -> bool:
    """Whether both the answer and its context hold what the gold set expects, word for word."""
    expected = case.gold.gold_facts or case.gold.reference_answers[:1]
    texts = SearchedText(case.answer or ""), SearchedText(" ".join(case.passages or ()))
    return bool(expected) and all(text.holds(fact) for text in texts for fact in expected)


def _count(check: Check, damaged: _Damaged, before: Outcome, after: Outcome) -> None:
    """Adds to `check` how the score moved from the original case to its damaged copy."""
    if isinstance(before, Failed) or isinstance(after, Failed):
        check.failed += 1
        return
    if not isinstance(before, Scored) or not _has_room_to_fall(damaged, before.value):
        check.no_room += 1
        return
    score = after.value if isinstance(after, Scored) else None
    if score is not None and score < before.value:
        check.fell += 1
        return
    if score is not None and score > before.value:
        check.rose += 1
    else:
        check.unmoved += 1
    verdicts = after.verdicts if isinstance(after, Scored) else ()
    reason = after.reason or " ".join(verdict.reason for verdict in verdicts)
    case_id = damaged.original.gold.id
    check.misses.append(Miss(case_id, before.value, score, damaged.copy.answer, reason))


def _has_room_to_fall(damaged: _Damaged, score: float) -> bool:
    """Whether the original's `score` is above what the damage deserves, or should have been."""
    is_refusal_graded = damaged.control == "refusal" and damaged.metric.name == "answer_correctness"
    deserved = 0.25 if is_refusal_graded else 0  # an honest refusal ranks above a wrong answer
    return score > deserved or _is_known_to_be_good(damaged.original)


def _decide(check: Check, min_rate: float) -> None:
    """Sets the check's rate and verdict, unless no case could be tried.

    It fails if the rate's whole interval is below `min_rate`. It warns if the rate itself is, or
    if most cases could not be counted.
    """
    if not check.tried:
        return
    falls = np.array([1.0] * check.fell + [0.0] * (check.tried - check.fell))
    check.rate = Estimate(*mean_interval(falls))
    if check.rate.high < min_rate:
        check.verdict = "fail"
    elif check.rate.value < min_rate or check.no_room + check.failed > check.tried:
        check.verdict = "warn"
    else:
        check.verdict = "pass"
