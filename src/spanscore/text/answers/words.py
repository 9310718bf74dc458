"""A text in any script as the words and figures that carry its meaning."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import chain, filterfalse

from msgspec import Struct

from spanscore.text.answers import vocabulary
from spanscore.text.figures import (
    NUMBER_WORDS,
    Figure,
    find_figures,
    find_spelled_figures,
    without_figures,
)
from spanscore.text.match import normalise
from spanscore.text.word_cache import WordCache

NEGATION = "not"  # the one word that stands for every negation
_STEM_LENGTH = 6
_HAS_NUMBER_WORD = "<number>"  # among a token's stems, says that it has a word such as "four"

_HAN = "\u3005-\u3007\u3400-\u9fff\U00020000-\U0003ffff"
_HIRAGANA, _KATAKANA = "\u3041-\u309f", "\u30a1-\u30fa\u30fc-\u30ff"
_ALPHABETIC_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3"  # Thai, Lao, Myanmar, Khmer
_UNSPACED = _HAN + _HIRAGANA + _KATAKANA + _ALPHABETIC_UNSPACED
_ACCENTS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f"
_INDIC = "\u0900-\u0963\u0970-\u0dff"  # \w leaves out their vowel signs
_WORD = re.compile(
    rf"[a-z]++(?![^\x00-\x7f])|[{_HAN}]+|[{_HIRAGANA}]+|[{_KATAKANA}]+|[{_ALPHABETIC_UNSPACED}]+"
    rf"|(?:[^\W\d_{_UNSPACED}]|[{_ACCENTS}{_INDIC}])+|[%€$£¥₹°]"
)
_IN_HAN = re.compile(f"[{_HAN}]")
_IN_HIRAGANA = re.compile(f"[{_HIRAGANA}]")
_IN_UNSPACED = re.compile(f"[{_UNSPACED}]")
_ACCENT = re.compile(f"[{_ACCENTS}]")
_NOT = re.compile(r"\b(?:can't|cannot|won't)\b|n't\b")
# What an apostrophe joins to a word in English and French.
_CLITIC = re.compile(r"'(?:s|d|m|ll|re|ve)\b|\b(?:[cdjlmnst]|qu)'(?!s\b)")
_ENDING = re.compile(r"(?<=\w{3})(?:ings?|ie[sd]|ed|(?<!s)s|ly|ами|ями|ого|[аоеыия][ймхв])$")
_LAST_VOWELS = re.compile(r"(?<=\w{3})[aeiouyаеиоуыьюя]+$")
_DOUBLED_LETTER = re.compile(r"(?<=\w\w(\w))\1$")  # as in "stopped"
_ARABIC_ARTICLE = re.compile(r"^(?:[وبفك]?ال|لل)(?=\w{2})")

_ENGLISH_GRAMMAR = frozenset(vocabulary.ENGLISH_GRAMMAR.split())
GRAMMAR = _ENGLISH_GRAMMAR | frozenset(vocabulary.OTHER_GRAMMAR.split())
# Words that other languages written in Latin letters do not share with English.
_ONLY_ENGLISH = frozenset(
    re.findall(
        r"\w+",
        "the and of you your it its this that with are were have been must can should would from "
        "they their there which what not yes",
    )
)
_SPELLINGS = dict.fromkeys(vocabulary.NEGATIONS.split(), NEGATION) | {
    other: line.split()[0] for line in vocabulary.SYNONYMS.splitlines() for other in line.split()
}
_YES_OR_NO = dict.fromkeys(vocabulary.YES.split(), True) | dict.fromkeys(
    vocabulary.NO.split(), False
)
_OPENING_WORD = re.compile(r"\W*([^\s,.;:!。、()-]+) ?(?:[,.;:!。、(]|- |$)")


class Amount(Struct, frozen=True):
    """A figure without its place in a text."""

    value: str  # "1.5" for "1.5 million"
    scaled: str  # "1500000"


class Findable(Struct, frozen=True, kw_only=True):
    """All that can be found in a text: also its grammar words, and single Han characters."""

    findable: frozenset[str] = frozenset()

    def holds(self, figure: Amount) -> bool:
        """Whether the text has an equal figure.

        "1.5 million" equals "1,500,000", and also a bare "1.5", since a table or a question often
        gives the millions once for all. It does not equal "1.5 billion".
        """
        if figure.scaled in self.findable or figure.value in self.findable:
            return True
        return figure.scaled == figure.value and f"{figure.value}×" in self.findable


class Content(Findable, frozen=True):
    """What a text says: the stems of its content words, and its figures."""

    words: frozenset[str]
    figures: frozenset[Amount]

    def __len__(self) -> int:
        return len(self.words) + len(self.figures)

    def without(self, *others: Findable) -> "Content":
        """The words and figures that none of `others` holds."""
        words, figures = self.words, self.figures
        for other in others:
            words = words - other.findable
            if figures:
                figures = frozenset(filterfalse(other.holds, figures))
        return Content(words, figures)


@lru_cache(maxsize=256)  # Several metrics read each text.
def content_of(text: str) -> Content:
    """The content of a text, whatever its case, accents, inflections and number formats."""
    return _content_of_normalised(normalise(text))


@lru_cache(maxsize=2048)  # Passages recur between cases.
def findable_in(text: str) -> Findable:
    """The part of `content_of` that is needed of a text in which words are only looked for."""
    return Findable(findable=_read(normalise(text))[2])


def findable_in_any(texts: Iterable[str]) -> Findable:
    """What is in one text or another, so that a sentence need not be held against each."""
    return Findable(findable=frozenset[str]().union(*[findable_in(t).findable for t in texts]))


def every_word_of(text: str) -> Content:
    """Like `content_of`, with grammar words too: for a text such as "The Who" that has no other."""
    content = content_of(text)
    return content if len(content) else Content(content.findable, frozenset())


def split_words(text: str) -> list[str]:
    """The words of a normalised text, in order. A stretch of an unspaced script is one word."""
    return _WORD.findall(text)


def length_in_words(text: str) -> int:
    """About how many words and figures a normalised text has, in any script."""
    sizes = (len(word) // 2 if _IN_UNSPACED.match(word) else 1 for word in split_words(text))
    return sum(sizes) + len(find_figures(text))


def count_words(stems: Collection[str]) -> float:
    """About how many words these stems stand for. An unspaced word gives several pieces."""
    unspaced = len(list(filter(_IN_UNSPACED.match, stems)))
    return len(stems) - unspaced + 0.4 * unspaced


def is_english(text: str) -> bool:
    """Whether a normalised text has grammar words that only English has."""
    if not _ONLY_ENGLISH.isdisjoint(text.split()):  # as is usual, with no punctuation beside it
        return True
    words = set(split_words(text))
    return not words.isdisjoint(_ONLY_ENGLISH) or len(words & _ENGLISH_GRAMMAR) >= 3


def yes_or_no(text: str) -> bool | None:
    """True if a normalised text opens with a "yes" that stands alone, False with a "no"."""
    opening = _OPENING_WORD.match(text)
    return _YES_OR_NO.get(opening[1]) if opening else None


@lru_cache(maxsize=256)  # A sentence is read both as it was written and as plain text.
def _content_of_normalised(text: str) -> Content:
    tokens, figures, findable = _read(text)
    words = frozenset(chain.from_iterable(_CONTENT_STEMS.each(tokens)))
    amounts = frozenset([Amount(figure.value, figure.scaled) for figure in figures])
    return Content(words, amounts, findable=findable)


def _read(text: str) -> tuple[list[str], list[Figure], frozenset[str]]:
    """What stands between a normalised text's spaces and figures, those figures, and its stems."""
    figures = find_figures(text)
    readings = [reading for figure in figures for reading in _readings(figure, text)]
    rest = without_figures(text, figures)
    tokens = rest.split()
    findable = frozenset(chain(readings, *_ALL_STEMS.each(tokens)))
    if _HAS_NUMBER_WORD in findable:
        if spelled := find_spelled_figures(rest):
            figures += spelled
            readings += (reading for figure in spelled for reading in _readings(figure, ""))
            tokens = without_figures(rest, spelled).split()
            findable = frozenset(chain(readings, *_ALL_STEMS.each(tokens)))
        findable -= {_HAS_NUMBER_WORD}
    return tokens, figures, findable


def _readings(figure: Figure, text: str) -> list[str]:
    """The values under which a figure can be found."""
    if figure.power:
        return [figure.scaled, f"{figure.value}×"]
    # In a table, "12 345" may be two numbers, and so may "12,345" in a row of CSV.
    written = text[figure.start : figure.end]
    parts = written.split("," if text.endswith(",", 0, figure.start) else None)
    return [figure.value, *parts] if len(parts) > 1 else [figure.value]


def _content_stems(token: str) -> tuple[str, ...]:
    """The stems of a token's content words. Japanese writes its grammar in hiragana."""
    stems: list[str] = []
    for word in _words(token):
        if word not in GRAMMAR and not _IN_HIRAGANA.match(word):
            stems += _STEMS[word]
    return tuple(stems)


def _all_stems(token: str) -> tuple[str, ...]:
    """The stems of all a token's words. Each Han character is a word too."""
    stems: list[str] = []
    for word in _words(token):
        stems += _STEMS[word]
        if word in NUMBER_WORDS:
            stems.append(_HAS_NUMBER_WORD)
        elif _IN_HAN.match(word):
            stems += word
    return tuple(stems)


def _words(token: str) -> list[str]:
    if "'" in token or "cannot" in token:
        token = _CLITIC.sub(" ", _NOT.sub(" not", token))
    return split_words(token)


def _stems(word: str) -> tuple[str, ...]:
    """A crude stem that needs no dictionary, or overlapping pieces of an unspaced stretch."""
    word = _SPELLINGS.get(word, word)
    if _IN_UNSPACED.match(word):
        size = 3 if re.match(f"[{_ALPHABETIC_UNSPACED}]", word) else 2
        return tuple(word[at : at + size] for at in range(max(len(word) - size + 1, 1)))
    if "\uac00" <= word[0] <= "\ud7af":
        return (word[:2],)  # Korean joins particles and endings to a word's first syllables.
    stem = _ENDING.sub("", word)
    if not stem.isascii():
        stem = _ARABIC_ARTICLE.sub("", _ACCENT.sub("", unicodedata.normalize("NFD", stem)))
    return (_DOUBLED_LETTER.sub("", _LAST_VOWELS.sub("", stem))[:_STEM_LENGTH],)


_STEMS = WordCache(_stems)
_CONTENT_STEMS = WordCache(_content_stems)
_ALL_STEMS = WordCache(_all_stems)
