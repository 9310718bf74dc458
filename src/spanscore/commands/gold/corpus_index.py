"""Searching a corpus through inverted indexes, so that no search reads every document."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from math import log

import numpy as np

from spanscore.text.facts.evidence import fact_sentences, missing_facts
from spanscore.text.facts.index_words import indexed_words, required_words
from spanscore.text.facts.search import Phrase, SearchedText, fact_phrase
from spanscore.text.match import UNSPACED_RANGES, normalise

# For BM25: a number, a word, or one character of a script that has no spaces.
_WORD = re.compile(rf"\d+|[^\W\d_{UNSPACED_RANGES}]+|[^\W_]")
_K1, _B = 1.2, 0.75  # BM25's usual constants
FRUITLESS_SCANS = 100  # after this many facts that are truly missing, the index alone is trusted
_MARGIN = 15  # characters shown on each side of the nearest passage, before whole words are added


class KeywordSearch:
    """BM25 over whole documents, as a stand-in for the plainest retriever."""

    def __init__(self, texts: Mapping[str, str]):
        self._names = list(texts)
        # For each word, how often each document has it, by the document's number.
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        lengths = []
        for number, text in enumerate(texts.values()):
            words = _WORD.findall(normalise(text))
            lengths.append(len(words))
            for word, times in Counter(words).items():
                self._counts[word][number] = times
        relative_lengths = np.array(lengths) / (np.mean(lengths) or 1)
        self._damping = _K1 * (1 - _B + _B * relative_lengths)
        self._weights: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def best(self, query: str, depth: int) -> list[str]:
        """The documents that score highest for a query, among those that share a word with it."""
        scores = np.zeros(len(self._names))
        for word in sorted(self._counts.keys() & _WORD.findall(normalise(query))):
            numbers, weights = self._weights_of(word)
            scores[numbers] += weights
        best = np.argsort(-scores, kind="stable")[:depth]
        return [self._names[number] for number in best if scores[number]]

    def _weights_of(self, word: str) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the documents that have a word, and what it adds to the score of each."""
        if word not in self._weights:
            numbers = np.array(list(self._counts[word].keys()))
            times = np.array(list(self._counts[word].values()))
            rarity = log((len(self._names) + 1) / (len(numbers) + 0.5))
            self._weights[word] = numbers, rarity * times / (times + self._damping[numbers])
        return self._weights[word]


class CorpusIndex:
    """Finds facts in a corpus with the matcher that the metrics use."""

    def __init__(self, texts: Mapping[str, str]):
        self._texts = {name: SearchedText(text) for name, text in texts.items()}
        self._fruitless_scans = 0

    @cached_property
    def keywords(self) -> KeywordSearch:
        """BM25 over the same documents."""
        return KeywordSearch({name: text.text for name, text in self._texts.items()})

    def is_found(self, fact: str, documents: Sequence[str] = ()) -> bool:
        """Whether a context of these whole documents would hold all of a fact.

        With no documents named, the fact may be anywhere in the corpus.
        """
        if documents:
            is_whole = any(self._texts[name].holds(fact) for name in documents)
            return is_whole or self._is_in_parts(fact, documents)
        return any(self.holders(fact)) or self._is_in_parts(fact, ()) or self._scan(fact)

    def holders(
        self, fact: str, among: int | None = None, besides: Sequence[str] = ()
    ) -> Iterator[str]:
        """The documents with a fact's words that hold it whole. `among` is as for `_candidates`."""
        candidates = self._candidates(fact_phrase(fact), among)
        return (
            name for name in candidates if name not in besides and self._texts[name].holds(fact)
        )

    def _is_in_parts(self, fact: str, documents: Sequence[str]) -> bool:
        """Whether each sentence of a fact is somewhere in these documents, or else in any."""
        sentences = fact_sentences(fact)
        if len(sentences) == 1:
            return False
        documents = documents or [name for each in sentences for name in self._places_of(each)]
        passages = [self._texts[name].text for name in dict.fromkeys(documents)]
        return not missing_facts([fact], passages)

    def _scan(self, fact: str) -> bool:
        """Looks for a fact in every document, for the few matches that no index of words shows.

        One is a file name in a link's address. Scans stop once the check has failed many times
        over, so that a wrong corpus is not read once for each fact.
        """
        if self._fruitless_scans >= FRUITLESS_SCANS:
            return False
        if any(text.holds(fact) for text in self._texts.values()):
            return True
        self._fruitless_scans += 1
        return False

    def _places_of(self, sentence: Phrase) -> list[str]:
        """A document that holds a sentence, or else those that may hold the parts of it."""
        for name in self._candidates(sentence):
            if self._texts[name].holds_phrase(sentence):
                return [name]
        return self.keywords.best(sentence.visible, depth=3)

    def _candidates(self, phrase: Phrase, among: int | None = None) -> Iterator[str]:
        """The documents that have all of a phrase's words, in the corpus's order.

        Only the first `among` documents that have its rarest word are considered.
        """
        having = [self._documents_by_word.get(word, {}) for word in sorted(required_words(phrase))]
        rarest = min(having, key=len) if having else self._texts
        return (name for name in islice(rarest, among) if all(name in each for each in having))

    @cached_property
    def _documents_by_word(self) -> dict[str, dict[str, None]]:
        """The names of the documents that have each word, as an ordered set."""
        documents: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for name, text in self._texts.items():
            for word in indexed_words(text):
                documents[word][name] = None
        return documents


def nearest_passage(fact: str, text: str) -> tuple[float, str]:
    """How much of a fact the most similar stretch of a text has, from 0 to 1, and that stretch.

    A window as long as the fact slides over the text. Its similarity is the share of its
    character n-grams that the fact has too.
    """
    fact, text = " ".join(fact.split()), " ".join(text.split())
    n = min(4, max(2, len(fact) // 4))
    ngrams = {fact[at : at + n].casefold() for at in range(len(fact) - n + 1)}
    is_shared = np.array([text[at : at + n].casefold() in ngrams for at in range(len(text))])
    if not is_shared.any():
        return 0.0, ""
    window = min(len(fact) - n + 1, len(text))
    running_totals = np.append(0, is_shared.cumsum())
    shared_by_start = running_totals[window:] - running_totals[:-window]
    start = int(shared_by_start.argmax())
    similarity = float(shared_by_start[start] / window)
    return similarity, _with_margins(text, start, start + len(fact))


def _with_margins(text: str, start: int, end: int) -> str:
    """`text[start:end]` with a few words on each side, since what differs may lie just outside.

    Each margin ends at a space if there is one within twice its usual length.
    """
    word_start = text.rfind(" ", 0, max(start - _MARGIN, 0)) + 1
    word_end = text.find(" ", end + _MARGIN)
    if word_end < 0:
        word_end = len(text)
    return text[max(word_start, start - 2 * _MARGIN) : min(word_end, end + 2 * _MARGIN)]
