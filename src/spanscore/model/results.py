"""A scored run: what gates, calibration and reports work from."""

from collections.abc import Iterable
from math import fsum
from typing import Any, Literal

from msgspec import Struct

from spanscore.model.case import Case, Record
from spanscore.model.outcome import CallMark, Scored

FORMAT = 1

Better = Literal["higher", "lower"]


class PassRate(Struct):
    """pass^k: the chance that k trials of a case all get the best score."""

    k: int
    mean: float
    low: float
    high: float
    cases: int


class Summary(Struct, omit_defaults=True):
    """One metric over a run. The mean and its 95% interval are None when no case was scored."""

    mean: float | None
    low: float | None
    high: float | None
    scored: int
    skipped: int
    failed: int
    signature: str | None = None  # None for another tool's score table
    better: Better | None = None  # None where nobody has said
    bounded: bool = True  # lies in 0-1
    gated: bool = False  # gates by default
    judged: bool = False
    pass_k: tuple[PassRate, ...] = ()  # with repeated trials

    @property
    def best(self) -> float:
        """The best score of a bounded metric."""
        return 0.0 if self.better == "lower" else 1.0


class CaseResult(Record):
    """One gold row's scores. Each None has its reason under `skipped` or `failed`."""

    id: str
    scores: dict[str, float | None]
    skipped: dict[str, str] = {}
    failed: dict[str, str] = {}
    gold_hash: str | None = None
    field_hashes: str | None = None  # of each field of the gold row, where its text is left out
    answer_hash: str | None = None
    group: str | None = None  # resampled together: the row's group, else its conversation
    tags: tuple[str, ...] = ()
    cause: str | None = None
    # With repeats, `scores` are the means of these. The first is the trial that `evidence` shows.
    trials: dict[str, list[float | None]] = {}
    findings: dict[str, Scored] = {}  # by metric: the reasons and verdicts behind a score
    call_marks: tuple[CallMark, ...] | None = None  # one for each tool call of `evidence`
    evidence: Case | None = None
    other_trials: tuple[Case, ...] = ()  # the evidence of the trials after the first

    @property
    def has_text(self) -> bool:
        """Whether it holds its question and answer. Score tables and --no-text results do not."""
        return bool(self.evidence and self.evidence.gold.query)

    @property
    def trial_cases(self) -> tuple[Case, ...]:
        """The evidence of each trial, as far as it was kept."""
        return (self.evidence, *self.other_trials) if self.evidence else ()

    @property
    def never_ran(self) -> bool:
        """Whether its run has no answer to this gold row at all."""
        return bool(self.failed) and all(score is None for score in self.scores.values())

    def trial_scores(self, metric: str) -> list[float | None]:
        """A metric's score on each trial: just one, unless the question was repeated."""
        return self.trials.get(metric) or [self.scores.get(metric)]

    def flips(self, metric: str, best: float) -> bool:
        """Whether some of its trials get the best score and others do not."""
        return len({v == best for v in self.trials.get(metric, ()) if v is not None}) == 2


def mean_of_trials(scores: Iterable[float | None], failures: int) -> float | None:
    """The mean of the scored trials, or None unless they outnumber those that failed."""
    known = [score for score in scores if score is not None]
    return fsum(known) / len(known) if len(known) > failures else None


def is_within_0_and_1(cases: Iterable[CaseResult], metric: str) -> bool:
    """Whether every score of this metric lies between 0 and 1."""
    scores = [case.scores.get(metric) or 0.0 for case in cases]
    return not scores or 0 <= min(scores) <= max(scores) <= 1


class JudgeInfo(Record):
    """Who judged a run."""

    model: str
    served_by: tuple[str, ...] = ()  # the models that really wrote the replies
    missing_calls: int = 0  # not in the cache, with no judge in reach


class Results(Struct, kw_only=True):
    """A scored run: each metric's summary, and each case's scores."""

    format: int = FORMAT
    run: str
    metrics: dict[str, Summary]
    # These three are taken from the run's spans, so that the same run always gives the same file.
    params: dict[str, Any] = {}  # the settings that the pipeline ran with
    commit: str | None = None
    recorded: str | None = None  # when the run began, in ISO 8601
    judge: JudgeInfo | None = None
    context_source: str | None = None
    id_rule: str | None = None  # how the documents' ids were read, in words
    sample: int | None = None  # how many cases were drawn at random, if not all were scored
    unfinished: str | None = None  # why the latest recording of this run failed, if it did
    cases: list[CaseResult]

    def rows(self, *, text: bool = False) -> list[dict[str, object]]:
        """A flat record per case, as `pandas.DataFrame` takes them.

        With `text`, each also has the question, answer and passages of one of its trials.
        """
        return [
            {"run": self.run, "id": c.id}
            | (_texts(c) if text else {})
            | {**c.scores, "tags": list(c.tags), "cause": c.cause}
            for c in self.cases
        ]

    def __repr__(self) -> str:
        """A line for each metric. The default form would print every passage in a notebook."""
        lines = [f"Run '{self.run}', {len(self.cases)} cases"]
        for name, s in self.metrics.items():
            mean = "-" if s.mean is None else f"{s.mean:.4g} [{s.low:.4g}, {s.high:.4g}]"
            lines.append(
                f"  {name}: {mean}; {s.scored} scored, {s.skipped} skipped, {s.failed} failed"
            )
        return "\n".join(lines)


def _texts(result: CaseResult) -> dict[str, object]:
    """A case's texts under the names that samples give them. None is unknown, or left out."""
    case = result.evidence
    if case is None or not result.has_text:
        return dict.fromkeys(("query", "answer", "contexts", "context_ids"))
    return {
        "query": case.gold.query,
        "answer": case.answer,
        "contexts": case.passages,
        "context_ids": None if case.documents is None else [each.id for each in case.documents],
    }
