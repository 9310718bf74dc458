"""Which passages a text holds, and in what order, in time that grows in step with their length."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct

from spanscore.dialects.step import Passage
from spanscore.join.questions import WORD, unescaped
from spanscore.text.match import normalise

SHORT = 24  # characters; a shorter passage may be in a text by chance, so it is not found by itself
RUN = 6  # words in a row that show that part of a passage is there,
RUN_BYTES = 24  # if they are at least this long

MOST_SHARERS = 8  # passages; a run of words that more of them have is boilerplate

Words = tuple[str, ...]


class Located(Struct):
    passage: Passage
    is_whole: bool = True
    start: int | None = None  # its place in the text, if it stands there letter for letter


def locate(passages: Sequence[Passage], text: str, quoted: Sequence[str] = ()) -> list[Located]:
    """Return the passages that `text` holds, wholly or in part, in its order.

    Case, markup and escapes are ignored. No part of the text counts twice: a passage is not found
    inside a longer one, or inside one of the `quoted` texts, such as the question. Of two passages
    with the same text, the earlier in `passages` is found.
    """
    leading, rest_of_text = _verbatim(passages, text, "\n".join(quoted))
    rest = passages[len(leading) :]
    if not rest or not _by_words(rest, rest_of_text, quoted):
        return leading
    return _by_words(passages, text, quoted)


class PassageIndex:
    """Narrows many passages down to those that a text may hold, for a search in many texts."""

    def __init__(self, passages: Sequence[Passage]):
        self._passages = passages
        self._by_run: defaultdict[Words, list[int]] = defaultdict(list)
        runs = [set(_runs(_words(passage.text or ""), RUN)) for passage in passages]
        holders = Counter(run for own in runs for run in own)
        self._always = []  # those with no run of words that few others have
        for place, own in enumerate(runs):
            rare = [run for run in own if holders[run] <= MOST_SHARERS]
            for run in rare:
                self._by_run[run].append(place)
            if not rare:
                self._always.append(place)

    def near(self, text: str) -> list[Passage]:
        """Return, in their order, the passages that share a run of words with `text`."""
        places = {place for run in _runs(_words(text), RUN) for place in self._by_run.get(run, ())}
        return [self._passages[place] for place in sorted(places.union(self._always))]


def _verbatim(passages: Sequence[Passage], text: str, quoted: str) -> tuple[list[Located], str]:
    """Return the leading passages that stand in `text` in order, and the text without them.

    That is how nearly every prompt has them, and it takes no more than one pass to see.
    """
    found, between, position = [], [], 0
    for passage in passages:
        own = passage.text
        start = text.find(own, position) if own and len(own) >= SHORT and own not in quoted else -1
        if start < 0:
            break
        found.append(Located(passage, True, start))
        between.append(text[position:start])
        position = start + len(own or "")
    # A longer passage that was not reached may be what the text really holds.
    rest = "\0".join([passage.text or "" for passage in passages[len(found) :]])
    if rest and any((located.passage.text or "") in rest for located in found):
        return [], text
    return found, "\n".join([*between, text[position:]])


def _by_words(passages: Sequence[Passage], text: str, quoted: Sequence[str]) -> list[Located]:
    """Locate passages by their words alone: first those that are there whole, then the others."""
    words: list[str | None] = list(
        _words(text)
    )  # Each is replaced by None once it is accounted for.
    places: dict[Words, list[int]] = {}
    for size in {min(len(_words(own)), 3) for own in (*quoted, *(p.text or "" for p in passages))}:
        for place, opening in enumerate(_runs(_words(text), size)):
            places.setdefault(opening, []).append(place)
    wanted: list[tuple[Words, Passage | None]] = [(_words(own), None) for own in quoted]
    wanted += [(_words(passage.text or ""), passage) for passage in passages]
    found, missing, claimed = [], [], []
    for own, passage in sorted(wanted, key=lambda pair: -len(pair[0])):
        starts = _possible_starts(own, places)
        # A question follows the passages, so it is looked for from the end.
        start = _claim(words, own, starts if passage else starts[::-1])
        if start is not None:
            claimed.append(own)
            found += [(start, Located(passage))] if passage else []
        elif passage:
            missing.append((own, passage))
    if missing:
        seen = {located.passage.id or located.passage.text for _, located in found}
        unseen = [(own, p) for own, p in missing if (p.id or p.text) not in seen]
        found += _parts(unseen, words, claimed)
    return [located for _, located in sorted(found, key=lambda pair: pair[0])]


def _possible_starts(own: Words, places: dict[Words, list[int]]) -> list[int]:
    """Return where `own` may begin: by its opening or, if many share that, by its rarest words."""
    starts = places.get(own[:3], []) if own else []
    if len(starts) <= MOST_SHARERS or len(own) <= 3:
        return starts
    found = (places.get(run, []) for run in _runs(own, 3))
    offset, rarest = min(enumerate(found), key=lambda pair: len(pair[1]))
    return [place - offset for place in rarest if place >= offset]


def _claim(words: list[str | None], own: Words, starts: list[int]) -> int | None:
    """Find `own` at one of `starts`, blank it out of `words`, and return where it was."""
    for start in starts:
        end = start + len(own)
        if end <= len(words) and words[end - 1] == own[-1] and tuple(words[start:end]) == own:
            words[start:end] = [None] * len(own)
            return start
    return None


def _parts(
    missing: list[tuple[Words, Passage]], words: list[str | None], claimed: list[Words]
) -> list[tuple[int, Located]]:
    """Find the passages that were shortened, among the words that are not accounted for.

    Words that a whole passage has too, such as a heading, prove nothing.
    """
    unclaimed = {run: place for place, run in enumerate(_runs(words, RUN)) if None not in run}
    matches = [(p, [run for run in _runs(own, RUN) if run in unclaimed]) for own, p in missing]
    matches = [(passage, runs) for passage, runs in matches if runs]
    used = {run for own in claimed for run in _runs(own, RUN)} if matches else set()
    found = []
    for passage, runs in sorted(matches, key=lambda match: -len(match[1])):
        own = [run for run in runs if run not in used]
        if (
            len("".join(dict.fromkeys(str(word) for run in own for word in run)).encode())
            >= RUN_BYTES
        ):
            found.append((unclaimed[own[0]], Located(passage, is_whole=False)))
            used.update(own)
    return found


def _runs(words: Sequence[str | None], size: int) -> Iterator[tuple[Any, ...]]:
    """Return each run of `size` words in a row."""
    return zip(*(words[start:] for start in range(size)), strict=False)


@lru_cache(maxsize=512)
def _words(text: str) -> Words:
    """Return a text's words alone, so that markup, quoting and escapes do not hide a passage."""
    return tuple(re.findall(WORD, normalise(html.unescape(unescaped(text)))))
