"""What one metric can say about one case. Unknown is never zero."""

from typing import Literal

from msgspec import Struct

from spanscore.model.case import Record


class Judgement(Record):
    """A judge's finding on one sentence or passage."""

    holds: bool | None  # supported, or useful; None for a sentence that makes no claim
    sentence: str | None = None  # None where the finding is about the passage itself
    passage: int | None = None  # counted from 1; of a sentence, the first support the judge named
    reason: str = ""
    # Where that is not all, or is a tool's result: each document and tool call that supports the
    # sentence, counted from 1.
    documents: tuple[int, ...] = ()
    calls: tuple[int, ...] = ()
    contradicted: bool = False  # it does not hold, and the context says otherwise


CallProblem = Literal[
    "forbidden", "extra", "wrong_arguments", "unknown_arguments", "out_of_order", "repeat"
]


class CallMark(Record):
    """What the agent metrics found in one tool call."""

    expected: int | None = None  # the position of the expected call that it stands for
    problems: tuple[CallProblem, ...] = ()


class Scored(Record):
    """The metric was measured."""

    value: float
    reason: str = ""
    verdicts: tuple[Judgement, ...] = ()
    by_rule: bool = False  # a judge was at hand for this metric, but a rule gave the score


class Skipped(Struct, frozen=True):
    """The metric does not apply to this case."""

    reason: str


class Failed(Struct, frozen=True):
    """The metric applies, but could not be measured."""

    reason: str
    by_judge: bool = False  # the case had all that it takes, and the judge gave no verdict


Outcome = Scored | Skipped | Failed
