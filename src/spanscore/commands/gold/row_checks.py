"""Finding what is wrong with one gold row."""

from collections.abc import Iterator
from itertools import islice

from msgspec import structs

from spanscore.commands.gold.corpus import Corpus
from spanscore.commands.gold.corpus_index import CorpusIndex, nearest_passage
from spanscore.commands.gold.findings import GoldProblem
from spanscore.model.case import GoldRow
from spanscore.tables.gold import is_long_sentence
from spanscore.text.facts.search import holds_fact
from spanscore.text.match import normalise

HINTS = 100  # a hint reads a whole document, so only this many faults get one
LEAST_SIMILARITY = 0.25  # of a passage that is shown as the nearest
COMMON_HOLDERS = 3  # a fact is common once this many other documents hold it
COMMON_CANDIDATES = 200  # searched for those, so that common words do not make the check quadratic


class RowChecker:
    """Checks rows against a corpus, and against the questions that it was told to remember."""

    def __init__(self, corpus: Corpus):
        self.corpus, self.index = corpus, CorpusIndex(corpus.texts)
        self._asked: dict[str, GoldRow] = {}
        self._hints_left = HINTS
        # A corpus of three documents has only two others.
        self._common_holders = COMMON_HOLDERS if len(corpus.texts) > COMMON_HOLDERS else 2

    def remember(self, row: GoldRow) -> None:
        """Notes a row's question, so that a later row that asks the same is reported.

        In a conversation the same words again are another turn, so those are not noted.
        """
        if not row.conversation:
            self._asked.setdefault(wording(row.query), row)

    def findings(self, row: GoldRow) -> list[GoldProblem]:
        """The faults and the advice for one row."""
        found = [*self._check_question(row), *self._check_documents(row), *self._check_facts(row)]
        return [structs.replace(finding, id=row.id, query=row.query) for finding in found]

    def documents(self, row: GoldRow) -> list[str]:
        """The corpus's names for a row's relevant documents. Empty unless all can be read."""
        found = [self.corpus.find(name) for name in row.relevant]
        if all(len(names) == 1 and names[0] in self.corpus.texts for names in found):
            return list(dict.fromkeys(names[0] for names in found))
        return []

    def _check_question(self, row: GoldRow) -> Iterator[GoldProblem]:
        """Reports a repeated question, and expectations that are absent or contradictory."""
        if not row.conversation and (first := self._asked.get(wording(row.query))):
            yield GoldProblem("duplicate_question", f"{first.id} asks the same")
        if row.unfilled:
            yield GoldProblem("unfilled", "added from a trace that went wrong")
        elif not row.answerable:
            if row.gold_facts:
                yield GoldProblem("unanswerable_with_facts", "answerable is false")
        elif not row.expects_something:
            why = "every grade is 0" if row.relevant_docs else "only the question is filled in"
            yield GoldProblem("nothing_expected", why)

    def _check_documents(self, row: GoldRow) -> Iterator[GoldProblem]:
        """Reports each id of the row that does not name exactly one readable document."""
        for name in row.relevant_docs:
            found = self.corpus.find(name)
            if not found:
                message = f"no document is '{name}'"
                if self._spend_hint() and (nearest := self.corpus.nearest_name(name)):
                    message += f"; did you mean '{nearest}'?"
                yield GoldProblem("missing_document", message, document=name)
            elif len(found) > 1:
                message = f"'{name}' could be {' or '.join(found[:3])}"
                yield GoldProblem("unclear_document", message, document=name)
            elif found[0] not in self.corpus.texts:
                message = f"{found[0]} is not UTF-8 text"
                yield GoldProblem("unclear_document", message, document=name)

    def _check_facts(self, row: GoldRow) -> Iterator[GoldProblem]:
        """Reports each fact that cannot be found, or that would be found too easily."""
        documents = self.documents(row)
        for fact in row.gold_facts:
            if not self.index.is_found(fact, documents):
                yield self._missing_fact(fact, documents)
            elif others := self._other_holders(fact, documents):
                yield GoldProblem("common_fact", f"also in {', '.join(others)}", fact=fact)
            if holds_fact(row.query, fact):
                yield GoldProblem("given_away", "the question holds it", fact=fact)
            if is_long_sentence(fact):
                message = f"one sentence of {len(fact):,} characters"
                yield GoldProblem("long_fact", message, fact=fact)

    def _other_holders(self, fact: str, documents: list[str]) -> list[str]:
        """Documents that hold a fact besides its own, if there are enough to call it common.

        Where the row names no documents, the first one that holds the fact is taken as its own.
        """
        holders = self.index.holders(fact, among=COMMON_CANDIDATES, besides=documents)
        own = 0 if documents else 1
        others = list(islice(holders, own, own + self._common_holders))
        return others if len(others) == self._common_holders else []

    def _missing_fact(self, fact: str, documents: list[str]) -> GoldProblem:
        """The fault for a fact that was not found, with hints on where or how it does occur."""
        message = f"not in {' or '.join(documents) or 'any document'}"
        finding = GoldProblem("missing_fact", message, fact=fact)
        if not self._spend_hint():
            return finding
        if holder := next(self.index.holders(fact), None):
            finding.message += f", but in {holder}, which relevant_docs does not list"
        searched = documents or self.index.keywords.best(fact, depth=3)
        passages = [(*nearest_passage(fact, self.corpus.texts[name]), name) for name in searched]
        similarity, nearest, document = max(passages, default=(0.0, "", ""))
        if similarity >= LEAST_SIMILARITY:
            finding.nearest, finding.document = nearest, document
            if normalise(fact) in normalise(nearest):
                finding.message += ": it begins or ends inside a word or a number"
        return finding

    def _spend_hint(self) -> bool:
        """Counts one hint, and says whether it was still within the limit."""
        self._hints_left -= 1
        return self._hints_left >= 0


def wording(query: str) -> str:
    """A question without case, spacing or the punctuation at its ends."""
    return normalise(query).strip(" ?!.。¿¡")
