"""A scored run: what gates, calibration and reports work from."""

from typing import Literal

from msgspec import Struct

from spanscore.cases.case import Case, Record
from spanscore.outcomes import Scored

FORMAT = 1

Better = Literal["higher", "lower"]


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
    gated: bool = False  # gates by default, where gate.toml has no thresholds
    judged: bool = False


class CaseResult(Record):
    """One gold row's scores. Each None has its reason under `skipped` or `failed`."""

    id: str
    scores: dict[str, float | None]
    skipped: dict[str, str] = {}
    failed: dict[str, str] = {}
    gold_hash: str | None = None
    answer_hash: str | None = None
    group: str | None = None  # resampled together: the row's group, else its conversation
    tags: tuple[str, ...] = ()
    cause: str | None = None
    # With repeats, `scores` are the means of these. The first is the trial that `evidence` shows.
    trials: dict[str, list[float | None]] = {}
    findings: dict[str, Scored] = {}  # by metric: the reasons and verdicts behind a score
    evidence: Case | None = None


class JudgeInfo(Record):
    model: str
    served_by: tuple[str, ...] = ()  # the models that really wrote the replies
    missing_calls: int = 0  # not in the cache, with no judge in reach


class Results(Struct, kw_only=True):
    format: int = FORMAT
    run: str
    metrics: dict[str, Summary]
    judge: JudgeInfo | None = None
    context_source: str | None = None
    cases: list[CaseResult]

    def rows(self) -> list[dict[str, object]]:
        """A flat record per case, as `pandas.DataFrame` takes them."""
        return [
            {"run": self.run, "id": c.id, **c.scores, "tags": list(c.tags), "cause": c.cause}
            for c in self.cases
        ]
