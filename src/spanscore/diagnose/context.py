"""Why the generator was not given what it needed."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from spanscore.model.case import Case, Document
from spanscore.text.facts.cuts import parts_in_chunk
from spanscore.text.facts.evidence import find_facts, missing_sentences
from spanscore.text.facts.search import SearchedText, fact_phrase

DOMINANT_SHARE = 0.75  # of the passages, from one source
# The longest scrap and heading, in bytes of UTF-8, which measure content alike in every script.
SCRAP_BYTES = 20
HEADING_BYTES = 60


def lacking_facts(case: Case, scores: Mapping[str, float | None]) -> list[str] | None:
    """The gold facts, or sentences of them, that no passage holds. None if that is unknown."""
    if scores.get("context_sufficiency") == 1:
        return []
    facts, passages = case.gold.gold_facts, case.passages
    if not facts or passages is None:
        return None
    if not case.gold.relevant:  # the fact may as well come from a tool that is no search
        passages = [*passages, *(call.result or "" for call in case.tool_calls or ())]
    return [
        sentence
        for fact, ranks in zip(
            facts, find_facts(facts, tuple(passages), unsplit=case.is_unsplit), strict=True
        )
        for sentence in missing_sentences(fact, ranks)
    ]


def context_cause(case: Case, lacking: list[str], scores: Mapping[str, float | None]) -> str | None:
    """The fault in retrieval or chunking, or None where the context is not known to fall short."""
    absent = _absent_documents(case, lacking)
    if not (lacking or absent or scores.get("context_recall") == 0):
        return None
    useful = _useful_passages(case)
    if _is_fragmented(case, useful, lacking):
        return "fragments"
    if rank := _rank_of_dropped(case, lacking, absent):
        return "crowded_out" if absent and _repeats_took_its_place(case, rank) else "dropped"
    texts = [SearchedText(document.text or "") for document in useful] if lacking else []
    cut = [_is_cut(fact, texts) for fact in lacking]
    if any(cut) and (all(cut) or not absent):
        return "fact_cut"
    if absent:
        return _why_not_retrieved(case)
    if case.candidates == ():
        return "never_retrieved"
    return "chunk_lacks_fact" if case.gold.relevant and _ids(case.documents) else "not_in_context"


def _ids(documents: Iterable[Document] | None) -> set[str | None] | None:
    """The documents' ids. None unless every one has an id, since one without could be any."""
    ids = None if documents is None else {document.id for document in documents}
    return None if ids is None or None in ids else ids


def _absent_documents(case: Case, lacking: list[str]) -> set[str]:
    """The relevant documents that did not reach the generator.

    Where some did, no fact is lacking and there was no room for all, none counts as absent.
    """
    relevant, arrived = set(case.gold.relevant), _ids(case.documents)
    if arrived is None:
        return set()
    absent = relevant - arrived
    had_no_room = len(relevant) > len(case.documents or ())
    return set() if absent != relevant and had_no_room and not lacking else absent


def _useful_passages(case: Case) -> list[Document]:
    """The passages that might have held what is lacking: those of relevant documents, if known."""
    documents, relevant = case.documents or (), case.gold.relevant
    if not documents or documents[0].text is None:
        return []
    if not relevant or _ids(documents) is None:
        return list(documents)
    return [document for document in documents if document.id in relevant]


def _is_fragmented(case: Case, useful: Sequence[Document], lacking: list[str]) -> bool:
    """Whether most passages, or all the useful ones, are too short to say anything."""
    documents = case.documents or ()
    if not documents or documents[0].text is None:
        return False
    # With no fact to hold, short texts may be all that a corpus has, as in a search of titles.
    if not lacking and all(map(_is_fragment, case.candidates or documents)):
        return False
    if 2 * sum(map(_is_fragment, documents)) > len(documents):
        return True
    return bool(useful) and all(map(_is_fragment, useful))


def _is_fragment(document: Document) -> bool:
    """Whether a passage is only headings, a short line that is no sentence, or a scrap."""
    if document.text is None:
        return False
    text = document.text.strip()
    size = len(text.encode(errors="replace"))
    if size <= SCRAP_BYTES:
        return True
    ends_a_sentence = unicodedata.category(text[-1]) == "Po" and text[-1] not in ":：*"
    if ends_a_sentence:
        return False
    if text.startswith("#") and size <= 2 * HEADING_BYTES:
        return all(line.startswith("#") for line in text.splitlines() if line)
    return size <= HEADING_BYTES and not any(map(str.isdigit, text))


def _rank_of_dropped(case: Case, lacking: list[str], absent: set[str]) -> int | None:
    """Where the first candidate stood that was needed and did not reach the generator."""
    if not case.candidates or case.candidates == case.documents:
        return None
    kept = set(case.documents or ())
    for rank, candidate in enumerate(case.candidates, start=1):
        if candidate in kept:
            continue
        if candidate.id in absent:
            return rank
        if lacking and any(map(SearchedText(candidate.text or "").holds, lacking)):
            return rank
    return None


def _repeats_took_its_place(case: Case, rank: int) -> bool:
    """Whether the candidate at this rank would have fitted with one passage from each source."""
    documents = case.documents or ()
    sources_ahead = {candidate.id for candidate in (case.candidates or ())[: rank - 1]}
    return bool(_dominant_source(documents)) and len(sources_ahead) < len(documents) < rank


def _why_not_retrieved(case: Case) -> str:
    """The cause where a relevant document is absent, and is not among the candidates either."""
    documents = case.documents or ()
    source = _dominant_source(documents)
    if source and (source in case.gold.relevant or _is_one_source(case.candidates or documents)):
        return "crowded_out"
    return "not_in_context" if _ids(case.candidates) is None else "never_retrieved"


def _dominant_source(documents: Sequence[Document]) -> str | None:
    """The id of the source from which nearly all the passages come, if there is one."""
    ids = [document.id for document in documents]
    if len(set(ids)) == len(ids):
        return None
    [(source, passages)] = Counter(ids).most_common(1)
    return source if passages >= DOMINANT_SHARE * len(documents) else None


def _is_one_source(documents: Sequence[Document]) -> bool:
    return len(documents) >= 3 and len({document.id for document in documents}) == 1


def _is_cut(fact: str, texts: Iterable[SearchedText]) -> bool:
    """Whether the passages' edges hold both halves of a fact, or a third of it in one piece."""
    phrase = fact_phrase(fact)
    size = len(phrase.key)
    parts = [part for text in texts for part in parts_in_chunk(phrase, text, (0, len(text.key)))]
    head_end = max((end for start, end in parts if start == 0), default=0)
    tail_start = min((start for start, end in parts if end == size), default=size)
    if 0 < tail_start <= head_end:
        return True
    # A shorter piece, such as "EUR" or "the", turns up at a boundary by chance.
    return any(end - start >= max(4, size / 3) for start, end in parts)
