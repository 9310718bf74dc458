"""Lets a check be written for one case, while the model reads many cases at once."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class Pair(NamedTuple):
    premise: str
    hypothesis: str


class Reading(NamedTuple):
    """The model's probabilities for a pair. What is left of 1 is for "neither"."""

    entailed: float
    contradicted: float


# A check yields the pairs that it needs next, and is sent their readings.
Inquiry = Generator[list[Pair], list[Reading], Result]
Reader = Callable[[Sequence[Pair]], list[Reading]]


def together(inquiries: Iterable[Inquiry[Result]]) -> Inquiry[list[Result]]:
    """Several inquiries as one, which asks for all their pairs in each round."""
    running = list(inquiries)
    results: dict[int, Result] = {}
    replies: dict[int, list[Reading] | None] = dict.fromkeys(range(len(running)))
    while True:
        asked: dict[int, list[Pair]] = {}
        for index, reply in replies.items():
            try:
                inquiry = running[index]
                asked[index] = next(inquiry) if reply is None else inquiry.send(reply)
            except StopIteration as end:
                results[index] = end.value
        if not asked:
            return [results[index] for index in range(len(running))]
        readings = iter((yield [pair for pairs in asked.values() for pair in pairs]))
        replies = {index: [next(readings) for _ in pairs] for index, pairs in asked.items()}


def settle(inquiries: Iterable[Inquiry[Result]], read: Reader) -> list[Result]:
    """Runs inquiries to their results."""
    inquiry = together(inquiries)
    try:
        pairs = next(inquiry)
        while True:
            pairs = inquiry.send(read(pairs))
    except StopIteration as end:
        results: list[Result] = end.value
        return results
