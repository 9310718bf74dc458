"""The parts of a sentence that are left in passages when chunk boundaries cut it.

A chunk ends with the sentence's start, starts with its end, or lies inside it. Text that runs alike
and then goes on differently is another sentence, and no part of this one.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

from spanscore.text.facts.keys import Extent, KeyedText
from spanscore.text.facts.search import Phrase, SearchedText
from spanscore.text.markup import visible_text
from spanscore.text.patterns import Pattern

# Less of a sentence than this turns up at a chunk's edge by chance.
SHORTEST_PART = 16  # letters
SHORTEST_IN_IDEOGRAPHS = 6

_IDEOGRAPH = Pattern("[\u3040-\u30ff\u3400-\u9fff]")

# What a pipeline puts around a chunk. A line that ends in a lower-case word is running text.
_LABEL = r"(?:[\w #.-]{1,40}: |\[[^\]\n]{1,100}\])"  # "Fares: " or "[1]"
_METADATA = rf" *(?:{_LABEL}.*|<[^<>\n]+>|[-=]{{3,}})"
_TITLE = r" *#+ .*|[^\sa-zà-ÿа-я].{0,80}(?=\r?\n\s*\n)|(?:.{0,80} )?[^\sa-zà-ÿа-я]\S{0,80}"
_HEADER_LINE = re.compile(rf"(?:{_METADATA}|{_TITLE})\r?\n\s*")
_LINE_LABEL = re.compile(r"[^\n:\]|]{0,100}(?:[:|] |\])|\s*<[^<>\n]+>")
_FOOTER_LINE = re.compile(rf"{_METADATA}\s*")
_MOST_METADATA = 8  # lines
_BETWEEN_CHUNKS = re.compile(rf"\n\s*\n|\n(?={_METADATA}$)", re.MULTILINE)

# What is left of a link's address, a tag or an entity that a chunk boundary cut.
_CUT_MARKUP_AT_START = re.compile(r"""\(?[^\s()]*\)|(?:[^<>\n]*["'/]|/?\w*)>|#?\w{0,8};""")
_CUT_MARKUP_AT_END = re.compile(r"(?:\]\([^\s()]*|</?(?:[a-z][^<>\n]*)?|&#?\w{0,8})\Z")
_LONGEST_MARKUP = 500  # characters


class ChunkedText(SearchedText):
    """A passage, with the places at which the chunk in it may start and end.

    An `unsplit` text is a whole context. It may hold many chunks, with a blank line or a label
    between them. Any other line break is no boundary: the sentence goes on in the next line.
    """

    def __init__(self, text: str, *, unsplit: bool = False):
        super().__init__(text)
        self._unsplit = unsplit

    @cached_property
    def chunks(self) -> list[Extent]:
        """The stretches of the key that may be one chunk, with and without what surrounds it."""
        chunks = {(0, len(self.key))}
        offset = 0
        for block in _BETWEEN_CHUNKS.split(self.text) if self._unsplit else [self.text]:
            size = _key_length(block) if self._unsplit else len(self.key)
            starts = [offset + _key_length(block[:at]) for at in _chunk_starts(block)]
            ends = [offset + size - _key_length(block[at:]) for at in _chunk_ends(block)]
            chunks.update(product([offset, *starts], [offset + size, *ends]))
            offset += size
        return sorted((start, end) for start, end in chunks if start < end <= len(self.key))

    @cached_property
    def long_chunks(self) -> list[str]:
        """The keys of those chunks that are too long to lie inside a sentence by chance."""
        return [key for start, end in self.chunks if is_long(key := self.key[start:end])]


def is_long(key: str) -> bool:
    """Whether a part of a sentence is too long to occur by chance."""
    return len(key) >= _shortest_part(key)


def cut_parts(sentence: Phrase, texts: Sequence[ChunkedText]) -> list[list[Extent]]:
    """For each text, the stretches of the sentence's key that its chunks hold."""
    if not any(_may_hold_a_large_part(sentence, text) for text in texts):
        return []
    return [
        [part for chunk in text.chunks for part in parts_in_chunk(sentence, text, chunk)]
        for text in texts
    ]


def parts_in_chunk(sentence: Phrase, text: SearchedText, chunk: Extent) -> Iterator[Extent]:
    """The stretches of a sentence's key that one chunk, a stretch of the text's key, holds."""
    start, end = chunk
    size = len(sentence.key)
    found = []  # each part's start and end in the sentence, and its start in the text
    head = _overlap(text.key[max(end - size + 1, 0) : end], sentence.key)
    # A chunk that ends in a full stop was not cut there, unless the sentence has that stop too.
    if head and (sentence.has_stop_at(head) or not text.has_stop_at(end)):
        found.append((0, head, end - head))
    if tail := _overlap(sentence.key[1:], text.key[start : start + size]):
        found.append((size - tail, size, start))
    if end - start < size and is_long(inner := text.key[start:end]):
        position = sentence.key.find(inner)
        if position > 0:
            found.append((position, position + len(inner), start))
    for first, last, at in found:
        if text.has_phrase_at(sentence.part(first, last), at):
            yield first, last


def merged(extents: list[Extent]) -> list[Extent]:
    """The same stretches in order, with those that touch or overlap made one."""
    runs: list[Extent] = []
    for start, end in sorted(extents):
        if runs and start <= runs[-1][1]:
            runs[-1] = (runs[-1][0], max(runs[-1][1], end))
        else:
            runs.append((start, end))
    return runs


def _chunk_starts(passage: str) -> list[int]:
    """Where a passage's chunk may start if not at once: after a title, a label or cut markup."""
    lines = [0]
    while len(lines) <= _MOST_METADATA and (header := _HEADER_LINE.match(passage, lines[-1])):
        lines.append(header.end())
    starts = lines + [label.end() for at in lines if (label := _LINE_LABEL.match(passage, at))]
    leftovers = (_CUT_MARKUP_AT_START.match(passage, at, at + _LONGEST_MARKUP) for at in starts)
    return starts[1:] + [leftover.end() for leftover in leftovers if leftover]


def _chunk_ends(passage: str) -> list[int]:
    """Where a passage's chunk may end early: before a line such as "Source: a", or cut markup."""
    ends = [len(passage)]
    text, _, line = passage.rstrip().rpartition("\n")
    while text and len(ends) <= _MOST_METADATA and _FOOTER_LINE.fullmatch(line):
        ends.append(len(text.rstrip()))
        text, _, line = text.rstrip().rpartition("\n")
    leftovers = (
        _CUT_MARKUP_AT_END.search(passage, max(at - _LONGEST_MARKUP, 0), at) for at in ends
    )
    return ends[1:] + [leftover.start() for leftover in leftovers if leftover]


def _key_length(written: str) -> int:
    return len(KeyedText(visible_text(written)).key)


def _may_hold_a_large_part(sentence: Phrase, text: ChunkedText) -> bool:
    """Whether a text could hold a long part of a sentence, or half of a short one.

    Small parts count only beside such a one, so this spares most sentences a look at every edge.
    """
    key = sentence.key
    length = min(_shortest_part(key), (len(key) + 1) // 2)
    if key[:length] in text.key or key[-length:] in text.key:
        return True
    return len(key) > _shortest_part(key) and any(chunk in key for chunk in text.long_chunks)


def _shortest_part(key: str) -> int:
    is_ideographic = not key.isascii() and _IDEOGRAPH.compiled.search(key)
    return SHORTEST_IN_IDEOGRAPHS if is_ideographic else SHORTEST_PART


def _overlap(left: str, right: str) -> int:
    """The length of the longest end of `left` with which `right` starts."""
    at = left.find(right[0]) if right else -1
    while at >= 0:
        if right.startswith(left[at:]):
            return len(left) - at
        at = left.find(right[0], at + 1)
    return 0
