"""Splitting text into sentences. Cache keys depend on the result, so sentencex is pinned."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import sentencex  # type: ignore[import-untyped]

from spanscore._util.surrogates import encodable
from spanscore.text.abbreviations import continues_sentence
from spanscore.text.marks import (
    CITATION,
    CITED,
    masked_citations,
    without_citing_words,
    without_marks,
)
from spanscore.text.markup import with_blocks_as_lines
from spanscore.text.patterns import Pattern

_ITEM = re.compile(r"(?:[-*+•–]|\(?(?:\d{1,2}|[a-z])[.)]|#{1,6}|>)\s+|\d{1,2}、|[•・]")
_ITEM_NUMBER = re.compile(r"(?<![^\s:：。])(?:\*\*)?(\d{1,2})\.(?:\*\*)? +(?=\S)")
_STOP_AFTER_DIGIT = re.compile(r"\.(?<=\d\.)")  # opening with the stop makes it quick
_FENCE = Pattern(r"^[ \t]*(```.*?^[ \t]*```)", re.DOTALL | re.MULTILINE)
_WORD = re.compile(r"[^\W_]")
_MAY_END = re.compile(r"[.!?](?!(?: ?\[\d+\])*$)")  # anywhere but at the end of the line
_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_WRAP_WIDTH = 60  # a line this long that ends in a word was wrapped
_STOPS = tuple(".!?。！？")

# While a line is split, its citations are masked.
_CITATIONS = re.compile(rf"{CITED}[{CITED} ,;]*")
_CLOSING_CITATIONS = re.compile(rf"(?<=[.!?。！？]) *{CITED}[{CITED} ]*$")


def split_sentences(text: str) -> list[str]:
    """The sentences of a text in any script, each with its citations.

    A list item, a heading, a table row and a block of code each stand alone, with or without
    punctuation. List markers are dropped, and so is a model's thinking.
    """
    return list(_sentences(text))


@lru_cache(maxsize=64)  # Several metrics read each answer.
def _sentences(text: str) -> list[str]:
    text = encodable(with_blocks_as_lines(without_thinking(text)))
    sentences: list[str] = []
    for part in _parts(text):
        if _WORD.match(part) or _WORD.search(without_marks(part)):
            sentences.append(part)
        elif sentences and CITATION.search(part):
            sentences[-1] += f" {part}"
        elif any(map(str.isalpha, part)):
            sentences.append(part)
    return sentences or ([text.strip()] if text.strip() else [])


@lru_cache(maxsize=64)  # An answer and its prose are often the same text.
def without_citations(text: str) -> str:
    """A text without its citations, whatever their style.

    Besides marks such as "[2]", "(Source 2)" and "²", it loses "According to Source 2," and a
    note such as "Source: fares.md" after a sentence.
    """
    return without_citing_words(without_marks(text))


def without_thinking(text: str) -> str:
    """An answer without the block in which a reasoning model prepared it, if more follows."""
    answer = text[thinking.end() :] if (thinking := _THINKING.match(text)) else text
    return answer if answer.strip() else text


def _parts(text: str) -> Iterator[str]:
    """Blocks of code whole, and the prose between them cut at each end of a sentence."""
    for index, part in enumerate(_FENCE.split(text)):
        if index % 2:
            yield part
            continue
        for marker, line in _lines(part):
            yield from _split_line(marker, line)


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """Each line's list marker, if any, and its text. Lines that were only wrapped are joined."""
    marker = ""
    held: list[str] = []
    for line in map(str.strip, text.splitlines()):
        item = _ITEM.match(line)
        if held and (item or not _is_wrapped(held[-1], line)):
            yield marker, " ".join(held)
            held = []
        if not held:
            marker = item[0] if item else ""
        if line:
            held.append(line[item.end() :] if item else line)
    if held:
        yield marker, " ".join(held)


def _is_wrapped(before: str, line: str) -> bool:
    """Whether `line` goes on with the sentence in the line before it."""
    if not line or not before:
        return False
    is_full = len(before) >= _WRAP_WIDTH and before[-1].isalnum()
    return is_full or before.endswith(",") or (line[0].islower() and " " in before)


def _split_line(marker: str, line: str) -> Iterator[str]:
    """The sentences of one line, which may hold a numbered list."""
    if line.isascii() and not _MAY_END.search(line):
        yield line
        return
    masked = masked_citations(line)
    numbers = _item_numbers(marker, masked)
    if numbers and _follows(masked, numbers[-1].start(), _STOPS):
        # Its items are sentences, so it is read like a list that has a line for each.
        starts = [0, *(number.end() for number in numbers)]
        ends = [*(number.start() for number in numbers), len(line)]
        for start, end in zip(starts, ends, strict=True):
            if item := line[start:end].rstrip():
                yield from _split(item, masked[start : start + len(item)], set())
        return
    # A number that opens the line is no sentence either, as in "**1. Fees**" or "### 1. Fees".
    if opening := _ITEM_NUMBER.match(masked):
        numbers.append(opening)
    yield from _split(line, masked, {number.end() for number in numbers})


def _item_numbers(marker: str, masked: str) -> list[re.Match[str]]:
    """The numbers of a list that is written within a line: "Steps: 1. Pay. 2. Board."

    They count upwards from the line's own marker, or from a 1 after a colon or a sentence.
    """
    if not _STOP_AFTER_DIGIT.search(masked):
        return []
    first = _ITEM_NUMBER.match(f"{marker}x")
    expected = int(first[1]) + 1 if first else 1
    numbers = []
    for number in _ITEM_NUMBER.finditer(masked):
        if int(number[1]) != expected:
            continue
        opens = number.start() == 0 or _follows(masked, number.start(), (*_STOPS, ":", "："))
        # Within a sentence, the number in "am 2. Mai" is an ordinal.
        if opens or (expected > 1 and not continues_sentence(masked, number.end())):
            numbers.append(number)
            expected += 1
    return numbers if first or len(numbers) > 1 else []


def _follows(masked: str, at: int, punctuation: tuple[str, ...]) -> bool:
    """Whether one of these characters comes before `at`, apart from spaces and citations."""
    while at and masked[at - 1] in f" *{CITED}":
        at -= 1
    return masked.endswith(punctuation, 0, at)


def _split(line: str, masked: str, item_starts: set[int]) -> list[str]:
    """The sentences of `line`. `masked` shows its citations, and none ends at `item_starts`."""
    # Blanked, a citation after a full stop counts as space, which stays with the sentence before.
    blanked = _CITATIONS.sub(lambda marks: " " * len(marks[0]), masked)
    cites_first = masked.startswith(CITED) and not _CLOSING_CITATIONS.search(masked)
    starts = [0]
    for bound in sentencex.get_sentence_boundaries("en", blanked)[1:]:
        text = bound["text"].lstrip()
        start = bound["end_index"] - len(text)
        if not text or start in item_starts or continues_sentence(line, start):
            continue
        # Citations between two sentences open the second in "It is free. [2] says so".
        is_subject = line[start].islower() and line[starts[-1]].isupper()
        if cites_first or is_subject:
            marks = _CLOSING_CITATIONS.search(masked, starts[-1], start)
            start = marks.start() if marks else start
        starts.append(start)
    return [line[start:end].strip() for start, end in pairwise([*starts, len(line)])]
