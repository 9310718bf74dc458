"""Finding a gold fact in a text as a reader would.

The search has two steps. Both texts are reduced to a key, which holds only their letters, digits
and symbols, and the fact's key is looked for in the other. Each place where it occurs is then
checked against the text as written: it must have the same words and the same numbers, and must
not be a part of a longer word, of another number or of a negated compound.
"""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from spanscore.text.facts.boundaries import ends_cleanly, has_same_figures, starts_cleanly
from spanscore.text.facts.keys import Extent, KeyedText
from spanscore.text.markup import SourceMap, link_targets, visible_text
from spanscore.text.match import contains, is_spaced_letter, normalise
from spanscore.text.sentences import split_sentences

_HYPHEN = re.compile("[-‐‑–]")
_STOP = re.compile(r"[.!?]\S*\s|[。！？]")
_REACH = 32  # characters on either side of a match that can change what it means
_ADDRESS = re.compile(r"[^\s./]*[./]\S+")
_NOTE_MARK = re.compile(r"\[(?<=\S.)(?:\d{1,3}|[a-z]|note \d+|citation needed)\](?![(\w])")


class Phrase(KeyedText):
    """What is looked for: a fact, one of its sentences, or a part of that.

    An open start or end is one at which the text was cut, so that it may lie inside a word.
    """

    def __init__(self, visible: str, *, open_start: bool = False, open_end: bool = False):
        super().__init__(visible)
        self.open_start = open_start
        self.open_end = open_end

    def part(self, start: int, end: int) -> "Phrase":
        """The phrase that `key[start:end]` stands for."""
        is_start, is_end = start == 0, end == len(self.key)
        first, last = self.visible_extent(start, end)
        return Phrase(
            self.visible[0 if is_start else first : None if is_end else last],
            open_start=self.open_start or not is_start,
            open_end=self.open_end or not is_end,
        )


class SearchedText(KeyedText):
    """A passage, an answer or a document, prepared so that many facts can be looked for in it."""

    def __init__(self, text: str):
        super().__init__(visible_text(text))
        self.text = text

    def holds(self, fact: str) -> bool:
        """Whether the whole of a fact stands in this text."""
        phrase = fact_phrase(fact)
        if not phrase.key:  # it is all punctuation or markup, such as "*" or "<br>"
            return contains(normalise(self.text), normalise(fact))
        return self.holds_phrase(phrase)

    def holds_phrase(self, phrase: Phrase) -> bool:
        if any(self._occurrences(phrase)) or any(self._links_with(phrase)):
            return True
        return self._without_notes is not None and any(self._without_notes._occurrences(phrase))

    def locate(self, phrase: Phrase) -> list[Extent]:
        """Each place in the text, as it was written, where a phrase stands."""
        extents = [self.written_extent(*found) for found in self._occurrences(phrase)]
        if not extents and (other := self._without_notes):
            extents = [other.written_extent(*found) for found in other._occurrences(phrase)]
        return _tightest(extents) or list(self._links_with(phrase))

    def written_extent(self, start: int, end: int) -> Extent:
        """The stretch of the text as it was written from which `key[start:end]` comes."""
        first, last = self.visible_extent(start, end)
        return self._sources.source(first)[0], self._sources.source(last - 1)[1]

    def has_phrase_at(self, phrase: Phrase, at: int) -> bool:
        """Whether a phrase stands at `key[at]`, with clean boundaries and the same figures.

        Equal keys are not enough, since the match may lie inside a longer word or number.
        """
        if not self.key.startswith(phrase.key, at):
            return False
        start, end = self.visible_extent(at, at + len(phrase.key))
        if self.key_position(end) - self.key_position(start) != len(phrase.key):
            return False  # it takes only a part of a character, such as the 2 of ½
        before = "" if phrase.open_start else self.visible[max(start - _REACH, 0) : start]
        after = "" if phrase.open_end else self.visible[end : end + _REACH]
        found = self.visible[start:end]
        return (
            starts_cleanly(before, found)
            and ends_cleanly(before, found, after)
            and has_same_figures(phrase.visible, before, found, after)
            and _has_same_words(phrase, found)
        )

    @cached_property
    def _sources(self) -> SourceMap:
        return SourceMap(self.text)

    @cached_property
    def _without_notes(self) -> "SearchedText | None":
        """This text with spaces in place of marks such as "Paris[1]", if it has any.

        They are not markup, because a fact that has "argv[1]" must not be found in "argv[2]".
        """
        text, count = _NOTE_MARK.subn(lambda mark: " " * len(mark[0]), self.text)
        return SearchedText(text) if count else None

    def _occurrences(self, phrase: Phrase) -> Iterator[Extent]:
        """Each stretch of the key at which a phrase stands. They may overlap."""
        at = self.key.find(phrase.key) if phrase.key else -1
        while at >= 0:
            if self.has_phrase_at(phrase, at):
                yield at, at + len(phrase.key)
            at = self.key.find(phrase.key, at + 1)

    @cached_property
    def _links(self) -> list[tuple[int, str]]:
        return list(link_targets(self.text)) if self.visible != self.text else []

    def _links_with(self, phrase: Phrase) -> Iterator[Extent]:
        """The addresses of the links that hold a phrase, if it is an address or a file's name."""
        if self._links and _ADDRESS.fullmatch(wanted := normalise(phrase.visible).rstrip(".")):
            for start, address in self._links:
                if contains(normalise(address), wanted):
                    yield start, start + len(address)


@lru_cache(maxsize=256)  # Each fact is looked for in every passage of its case.
def fact_phrase(fact: str) -> Phrase:
    """A whole gold fact, ready to be looked for."""
    return Phrase(visible_text(fact))


@lru_cache(maxsize=16)  # The refusal metrics and the diagnosis both ask this of an answer.
def holds_fact(text: str, fact: str) -> bool:
    """Whether the whole of a fact stands in a text. Both are given as they were written."""
    return SearchedText(text).holds(fact)


def _tightest(extents: list[Extent]) -> list[Extent]:
    """Of places that overlap, the shortest: "日日" in "日 (日日)" does not cross the bracket."""
    kept: list[Extent] = []
    for start, end in extents:
        if not kept or start >= kept[-1][1]:
            kept.append((start, end))
        elif end - start < kept[-1][1] - kept[-1][0]:
            kept[-1] = start, end
    return kept


def _has_same_words(phrase: Phrase, found: str) -> bool:
    """Whether a text with the phrase's key is also divided into the same words and sentences.

    "a therapist" is not "the rapist". A hyphen may join or part words, as at the end of a line.
    """
    if found.casefold() in phrase.visible.casefold():
        return True
    expected, actual = phrase.gaps(), KeyedText(found).gaps()
    for at in expected.keys() ^ actual.keys():
        gap = expected.get(at) or actual[at]
        is_in_word = 0 < at < len(phrase.key) and all(
            map(is_spaced_letter, phrase.key[at - 1 : at + 1])
        )
        if is_in_word and any(map(str.isspace, gap)) and not _HYPHEN.search(gap):
            return False
    adds_a_stop = any(
        _STOP.search(gap) and not expected.get(at, "").strip() for at, gap in actual.items()
    )
    return not adds_a_stop or _count_sentences(found) <= _count_sentences(phrase.visible)


def _count_sentences(text: str) -> int:
    return len(split_sentences(" ".join(text.split())))
