"""Figures that are in the context, but were said of something else."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spanscore.judge.local.words import stem_sequence

_REACH = 3  # the words on either side of a figure that say what it counts
_MARGIN = 2


class MixUp(NamedTuple):
    ours: str
    theirs: str


def misplaced_figure(claim: str, sentences: Iterable[str]) -> MixUp | None:
    """A figure of the claim whose neighbouring words clearly go with another in the sentences."""
    ours = list(_figures(claim))
    theirs = [found for sentence in sentences for found in _figures(sentence)]
    claimed = {figure for figure, _ in ours}
    for figure, near in ours:
        fits = [(len(near & words), other) for other, words in theirs]
        own = [fit for fit, other in fits if other == figure]
        best, rival = max((pair for pair in fits if pair[1] not in claimed), default=(0, ""))
        if own and best >= max(own) + _MARGIN:
            return MixUp(figure, rival)
    return None


def _figures(text: str) -> Iterator[tuple[str, set[str]]]:
    words = stem_sequence(text)
    for place, word in enumerate(words):
        if word[0].isdigit():
            yield word, set(words[max(place - _REACH, 0) : place + _REACH + 1]) - {word}
