"""What a judge replies, whichever back end it is. The cache stores these."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, kw_only=True):
    """One numbered sentence against the passages."""

    claim: bool  # False for a sentence that only frames, greets or declines
    reason: str
    verdict: Literal["supported", "unsupported", "contradicted"]
    passages: tuple[int, ...]  # those that together support it, its cited ones if they suffice


class Usefulness(Struct, kw_only=True):
    reason: str
    useful: bool


class AnswerReview(Struct, kw_only=True, omit_defaults=True):
    sentences: dict[int, Finding] = {}  # by number, counted from 1
    reason: str = ""
    response: Literal["full", "partial", "off_topic", "declined"] | None = None  # None: not judged


class Correctness(Struct, kw_only=True):
    reason: str
    grade: Literal["complete", "omission", "partly", "refusal", "wrong"]  # levels 5 down to 1


class ContextReview(Struct, kw_only=True, omit_defaults=True):
    passages: dict[int, Usefulness] = {}  # empty where the back end cannot judge them
    sentences: dict[int, Finding] = {}  # the reference's


class Decision(Struct, kw_only=True):
    reason: str
    verdict: Literal["pass", "partial", "fail"]


class Rating(Struct, kw_only=True, omit_defaults=True):
    reason: str
    score: int
    weighted: float | None = None  # the mean score under the judge's token probabilities
