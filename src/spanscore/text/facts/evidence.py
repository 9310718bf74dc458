"""How much of a gold fact a list of passages holds, whatever the chunking."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from spanscore.text.facts.cuts import ChunkedText, cut_parts, is_long, merged
from spanscore.text.facts.keys import Extent
from spanscore.text.facts.search import Phrase, fact_phrase
from spanscore.text.match import UNSPACED, UNSPACED_RANGES
from spanscore.text.patterns import Pattern
from spanscore.text.sentences import split_sentences

SHORT_SENTENCE = 2  # words; a sentence such as "See below." turns up anywhere
LONGEST_HEADING = 8  # words

# Two characters of a script without spaces say about as much as a word.
_WORD = Pattern(rf"{UNSPACED}{{1,2}}|[^\W_{UNSPACED_RANGES}]+")
_STOP = re.compile(r"[.!?。！？।؟]\W*$")
# Thai and Lao end a sentence with a space. One between short runs of letters only parts phrases.
_SPACE_AS_STOP = re.compile("(?<=[\u0e00-\u0eff]{20}) +(?=[\u0e00-\u0eff]{20})")

# For each sentence of a fact, the rank of the first passage that holds it, or None if none does.
Ranks = tuple[int | None, ...]


class Overlap(NamedTuple):
    """Lengths of text in letters and digits, so that markup and spacing do not count."""

    shared: int  # of the facts' text that the passages hold, counted once
    facts: int
    passages: int


@lru_cache(maxsize=256)  # Several metrics read each fact.
def fact_sentences(fact: str) -> tuple[Phrase, ...]:
    """The sentences of a fact, each of which can be found on its own.

    A fact stays whole unless at least two of its parts are surely sentences, so that "Yahoo! Mail"
    is one. A fact that is a chunk of a document may start or end inside a word.
    """
    whole = fact_phrase(fact)
    texts = [part for text in split_sentences(whole.visible) for part in _SPACE_AS_STOP.split(text)]
    if len(texts) < 2 or sum(map(_is_surely_a_sentence, texts)) < 2:
        return (whole,)
    sentences = [
        Phrase(
            text,
            open_start=index == 0 and text[0].islower(),
            open_end=index == len(texts) - 1 and text[-1].isalpha(),
        )
        for index, text in enumerate(texts)
    ]
    return tuple(sentence for sentence in sentences if sentence.key)


@lru_cache(maxsize=4)  # Ten metrics ask this of a case, one after the other.
def find_facts(
    facts: tuple[str, ...], passages: tuple[str, ...], *, unsplit: bool
) -> tuple[Ranks, ...]:
    """For each fact, the rank of the first passage that holds each of its sentences.

    `unsplit` says that the one passage is a whole context, which may hold many chunks.
    """
    texts = _prepared(passages, unsplit)
    return tuple(_sentence_ranks(fact, texts) for fact in facts)


def share_found(ranks: Ranks) -> float:
    """The share of a fact's sentences that the passages hold."""
    return (len(ranks) - ranks.count(None)) / len(ranks)


def missing_facts(facts: Sequence[str], passages: Iterable[str]) -> list[str]:
    """The facts of which the passages lack at least one sentence."""
    found = find_facts(tuple(facts), tuple(passages), unsplit=False)
    return [fact for fact, ranks in zip(facts, found, strict=True) if None in ranks]


def missing_sentences(fact: str, ranks: Ranks) -> list[str]:
    """The sentences of a fact that were not found, without their markup."""
    sentences = zip(fact_sentences(fact), ranks, strict=True)
    return [sentence.visible or fact for sentence, rank in sentences if rank is None]


@lru_cache(maxsize=4)  # Both evidence metrics ask this of a case.
def measure_overlap(
    facts: tuple[str, ...], passages: tuple[str, ...], *, unsplit: bool = False
) -> Overlap:
    """How much of the facts' text the passages hold between them.

    A sentence that is not whole in any passage counts by the parts that chunk boundaries left of
    it. A sentence that several facts share counts once.
    """
    texts = _prepared(passages, unsplit)
    held: dict[str, int] = {}
    for fact, ranks in zip(facts, find_facts(facts, passages, unsplit=unsplit), strict=True):
        for sentence, rank in zip(fact_sentences(fact), ranks, strict=True):
            length = len(sentence.key) if rank else _length_in_parts(sentence, texts)
            held[sentence.key] = max(length, held.get(sentence.key, 0))
    return Overlap(
        shared=sum(held.values()),
        facts=sum(map(len, held)),
        passages=sum(len(text.key) for text in texts),
    )


@lru_cache(maxsize=4)  # `find_facts` and `measure_overlap` read the same passages.
def _prepared(passages: tuple[str, ...], unsplit: bool) -> list[ChunkedText]:
    return [ChunkedText(passage, unsplit=unsplit) for passage in passages]


def _sentence_ranks(fact: str, texts: Sequence[ChunkedText]) -> Ranks:
    """The rank of the first text that holds each sentence of a fact.

    A fact of one sentence must be whole in one text. A longer one is a passage, which any chunking
    cuts somewhere, so its sentences may also be put together from their parts.
    """
    sentences = fact_sentences(fact)
    whole = next((rank for rank, text in enumerate(texts, 1) if text.holds(fact)), None)
    if len(sentences) == 1:
        return (whole,)
    earlier = texts[: whole - 1] if whole else texts
    ranks = [_rank_when_complete(sentence, earlier) or whole for sentence in sentences]
    # A short sentence after a long one, such as "No.", says something only in that place.
    for index, (previous, sentence) in enumerate(pairwise(sentences), 1):
        if ranks[index - 1] and ranks[index] and not whole and _is_reply(sentence, previous):
            pair = Phrase(f"{previous.visible} {sentence.visible}", open_start=True, open_end=True)
            if pair.key in fact_phrase(fact).key:  # no list's number stands between the two
                ranks[index] = _rank_when_complete(pair, texts)
    # The other sentences count only once a distinctive one has shown that this is the right text.
    first = min(filter(None, (ranks[index] for index in _distinctive(sentences))), default=None)
    return tuple(max(rank, first) if rank and first else None for rank in ranks)


def _distinctive(sentences: Sequence[Phrase]) -> list[int]:
    """The indexes of a fact's sentences that are neither short nor headings.

    If there are none, those that have more than one word must do.
    """
    texts = [sentence.visible for sentence in sentences]
    body = range(_count_headings(texts), len(texts))
    long = [index for index in body if not _is_short(texts[index])]
    return long or [index for index in body if _count_words(texts[index]) > 1] or list(body)


def _count_headings(texts: Sequence[str]) -> int:
    """How many of a fact's first sentences are headings: brief lines that lead to running text."""
    for index, text in enumerate(texts):
        if _STOP.search(text) or _count_words(text) > LONGEST_HEADING:
            return index
        if "|" in text or ": " in text:  # a table's row, or "Weight: 5 kg"
            return index
    return 0


def _is_reply(sentence: Phrase, previous: Phrase) -> bool:
    """Whether a sentence is short, is no heading, and follows a longer one or a question."""
    is_led_to = not _is_short(previous.visible) or previous.visible.endswith(("?", "？"))
    return is_led_to and _is_short(sentence.visible) and bool(_STOP.search(sentence.visible))


def _rank_when_complete(sentence: Phrase, texts: Sequence[ChunkedText]) -> int | None:
    """The rank of the first text that holds a sentence whole, or else supplies its last part."""
    for rank, text in enumerate(texts, 1):
        if text.holds_phrase(sentence):
            return rank
    runs: list[Extent] = []
    for rank, parts in enumerate(cut_parts(sentence, texts), 1):
        runs = merged(runs + parts)
        if runs == [(0, len(sentence.key))]:
            return rank
    return None


def _length_in_parts(sentence: Phrase, texts: Sequence[ChunkedText]) -> int:
    """How much of a sentence's key its cut parts cover. A short run of them must be all of it."""
    parts = [part for in_text in cut_parts(sentence, texts) for part in in_text]
    if not is_long(sentence.key):
        # The parts of a short fact meet by chance, and a passage that opens with a capital was
        # hardly cut there: "Route 500" and "EUR is the currency" do not hold "500 EUR".
        parts = [
            part for part in parts if not (part[0] and sentence.part(*part).visible[0].isupper())
        ]
    covered = (sentence.key[start:end] for start, end in merged(parts))
    return sum(len(run) for run in covered if run == sentence.key or is_long(run))


def _is_surely_a_sentence(text: str) -> bool:
    """Whether a text has several words, or has two and reads like "Free entry." or "Size: L"."""
    return not _is_short(text) or (
        _count_words(text) > 1 and bool(": " in text or _STOP.search(text))
    )


def _is_short(sentence: str) -> bool:
    return _count_words(sentence) <= SHORT_SENTENCE


def _count_words(text: str) -> int:
    return len(_WORD.compiled.findall(text))
