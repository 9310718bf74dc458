r"""The fixed strings without which a regular expression cannot match, worked out from its source.

A text that matches `(?:see|per) page \d+` has "see" or "per", and " page ", and a digit. Python's
own parser reads the source. A part of a kind that is not known here is taken to need nothing.
"""

import string
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

_LARGEST_CLASS = 64  # characters; looking for more, one by one, saves nothing
_IN_EVERY_TEXT = frozenset(f"{string.ascii_letters} .")

# A text has a clue if it holds one of the strings, or has all the clues of one of the branches.
Clue = tuple[tuple[str, ...], tuple[list["Clue"], ...]]
_IN_NO_TEXT: Clue = ((), ())

Parts = Iterable[tuple[Any, Any]]  # of a regular expression, each with its kind


def parse(source: str, flags: int = 0) -> Parts:
    return list(_parser.parse(source, flags))


def has_all(clues: list[Clue], text: str) -> bool:
    # These loops run for every rule on every text, and `any` would take three times as long.
    for strings, branches in clues:
        for wanted in strings:
            if wanted in text:
                break
        else:
            for branch in branches:
                if has_all(branch, text):
                    break
            else:
                return False
    return True


@lru_cache(maxsize=8)  # Several rules read a text in turn.
def folded(text: str) -> str:
    """One spelling for the texts that are equal where `re` ignores case."""
    return text.replace("İ", "i").replace("ı", "i").casefold()


class ClueFinder(NamedTuple):
    """Finds the clues for one kind of text."""

    is_folded: bool
    is_ascii: bool  # it has no word of another script, and only ten digits

    def find(self, parts: Parts) -> list[Clue]:
        """The clues that are worth looking for, with the quickest first."""
        clues = [clue for clue in self._of_each(parts) if _IN_EVERY_TEXT.isdisjoint(clue[0])]
        return sorted(clues, key=_size)

    def _of_each(self, parts: Parts) -> Iterator[Clue]:
        for kind, run in groupby(parts, key=lambda part: str(part[0])):
            values = [value for _, value in run]
            if kind == "LITERAL":
                yield self._one_of(["".join(map(chr, values))])
                continue
            for value in values:
                match kind, value:
                    case "IN", members if characters := self._characters(members):
                        yield self._one_of(characters)
                    case "BRANCH", (_, branches):
                        yield from _either(list(map(self.find, branches)))
                    case ("SUBPATTERN" | "ASSERT", (*_, inner)):
                        yield from self._of_each(inner)
                    case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT", (least, _, inner):
                        yield from self._of_each(inner) if least else ()

    def _one_of(self, strings: Iterable[str]) -> Clue:
        spelled = map(folded, strings) if self.is_folded else strings
        return tuple(each for each in spelled if each.isascii() or not self.is_ascii), ()

    def _characters(self, members: Any) -> list[str]:
        """The characters of a class, or none unless it lists them and they are few."""
        ranges = []
        for kind, value in members:
            if str(kind) == "LITERAL":
                ranges.append(range(value, value + 1))
            elif str(kind) == "RANGE":
                ranges.append(range(value[0], value[1] + 1))
            elif str(value) == "CATEGORY_DIGIT" and self.is_ascii:
                ranges.append(range(ord("0"), ord("9") + 1))
            else:
                return []
        is_small = sum(map(len, ranges)) <= _LARGEST_CLASS
        return [chr(code) for codes in ranges for code in codes] if is_small else []


def _either(branches: list[list[Clue]]) -> Iterator[Clue]:
    """The clue of a choice between branches. There is none if one of them needs nothing."""
    if not all(branches):
        return
    possible = [branch for branch in branches if _IN_NO_TEXT not in branch]
    # The quickest clue of each branch rules out most texts in one short list.
    yield _shortest(each for branch in possible for each in branch[0][0]), ()
    if any(len(branch) > 1 for branch in possible):
        yield (), tuple(possible)


def _shortest(strings: Iterable[str]) -> tuple[str, ...]:
    """The strings less those that hold another: "no" is enough to find "not" and "none"."""
    kept: list[str] = []
    for each in sorted(strings, key=len):
        if not any(shorter in each for shorter in kept):
            kept.append(each)
    return tuple(kept)


def _size(clue: Clue) -> int:
    strings, branches = clue
    return len(strings) + sum(_size(each) for branch in branches for each in branch)
