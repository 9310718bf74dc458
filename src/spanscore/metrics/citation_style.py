"""Whether the numbers that a run's answers cite are ranks or ids.

One prompt numbers the passages of every case, so a number in a citation is always a rank or always
an id. Reading it as both would credit a citation of the wrong passage.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from spanscore.model.case import Case, Document
from spanscore.text.answers.citations import CitationReader, CitedNumber, citable_sentences
from spanscore.text.answers.words import content_of, findable_in
from spanscore.text.sentences import without_citations

# One stray [0] is a slip. This many answers with one show that the prompt numbers from 0.
ANSWERS_CITING_ZERO = 3

_ZERO = re.compile(r"0(?<![\d.,]0)(?!\d)")


class Numbering(NamedTuple):
    """What one case shows. Its two counts are for ids, less the same counts for ranks."""

    has_ids: bool  # its documents have numeric ids, or it cites [ID:0]
    cites_zero: bool
    fitting: int  # cited numbers that point to a passage in only this reading
    shared_words: int  # between its sentences and the passages that they cite


def read_numbering(case: Case) -> Numbering | None:
    """What a case shows, or None if it gives no reason to think of ids."""
    if not (case.answer and case.documents):
        return None
    numbers = []
    if _ZERO.search(case.answer):
        numbers = CitationReader("", case.documents).cited_numbers(case.answer)
    cites_zero = CitedNumber(0, called_id=False) in numbers
    has_ids = CitedNumber(0, called_id=True) in numbers or any(
        document.id and document.id.isdecimal() for document in case.documents
    )
    return Numbering(has_ids, cites_zero, *_counts(case)) if has_ids or cites_zero else None


def cites_by_id(cases: Sequence[Case], numberings: Sequence[Numbering | None]) -> bool:
    """Whether the run's cited numbers are ids rather than ranks.

    The reading under which more of them point to a passage wins. If that does not decide, the one
    wins under which the sentences share more words with the passages that they cite.
    """
    shown = list(filter(None, numberings))
    is_from_zero = sum(each.cites_zero for each in shown) >= ANSWERS_CITING_ZERO
    if not (is_from_zero or any(each.has_ids for each in shown)):
        return False
    counts = [
        (each.fitting, each.shared_words) if each else _counts(case)
        for case, each in zip(cases, numberings, strict=True)
    ]
    fitting, shared_words = map(sum, zip(*counts, strict=True))
    return (fitting or shared_words) > 0


def _counts(case: Case) -> tuple[int, int]:
    """The `fitting` and `shared_words` of a case's Numbering."""
    if not (case.answer and case.documents):
        return 0, 0
    fitting = shared_words = 0
    reader = CitationReader(case.answer, case.documents)
    for sentence in citable_sentences(case.answer):
        for number in reader.cited_numbers(sentence):
            as_id = reader.numbered(number.value, by_id=True)
            as_rank = reader.numbered(number.value, by_id=False)
            if as_id and number.called_id and reader.has_numeric_ids:
                fitting += 1
            elif not (as_id and as_rank):
                fitting += bool(as_id) - bool(as_rank)
            elif as_id != as_rank:
                shared_words += _shared_words(sentence, case.documents, as_id)
                shared_words -= _shared_words(sentence, case.documents, as_rank)
    return fitting, shared_words


def _shared_words(sentence: str, documents: Sequence[Document], ranks: list[int]) -> int:
    """How many of a sentence's content words and figures the passages at these ranks hold."""
    passages = " ".join(documents[rank - 1].text or "" for rank in ranks)
    said = content_of(without_citations(sentence))
    return len(said) - len(said.without(findable_in(passages)))
