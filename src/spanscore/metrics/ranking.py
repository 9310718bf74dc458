"""Ranking metrics, as trec_eval defines them, over the documents that reached the generator.

Documents count in their recorded order, whatever their scores. One that repeats (several chunks)
uses up a rank each time and is credited once. Any grade above 0 is relevant. Where a row lists
facts and no relevant document, the facts take the documents' place: each is credited once, to the
first passage that holds it, and one of several sentences by the share of them found. These metrics
are skipped for a row with neither, score 0 when nothing was retrieved, and fail when the list is
clipped or its ids are unknown.
"""

from collections.abc import Callable, Iterable, Sequence
from math import fsum, log2

from msgspec import Struct

from spanscore.config.settings import Config
from spanscore.metrics.per_case import once_per_case
from spanscore.metrics.registry import metric, on_request
from spanscore.model.case import Case, Document, GoldRow, Run
from spanscore.model.gold_edits import ZERO_GRADES
from spanscore.model.outcome import Failed, Outcome, Scored, Skipped
from spanscore.text.facts.evidence import Ranks, find_facts

_READS = ("relevant_docs", "gold_facts")
_NOTHING_RELEVANT = Skipped("the gold row lists no relevant documents")


class _Found(Struct, order=True):
    """A relevant document or a fact that is in a ranked list."""

    ranks: list[int]  # the first rank of the document, or of each sentence found, in order
    grade: float = 1.0
    parts: int = 1  # the sentences that the fact has in all


class _Ranking(Struct):
    """What the formulas need to know of a ranked list."""

    found: list[_Found]  # in order of rank
    grades: list[float]  # of all that the gold row wants, found or not
    k: int
    # The rank of the first document without an id, and the outcome for a top k that has it.
    unknown_id: tuple[int, Failed] | None = None


_Formula = Callable[[_Ranking], float]


@metric("recall@k", cutoffs=(1, 3, 5), reads=_READS)
def recall(case: Case, k: int) -> Outcome:
    """Relevant documents in the top k ÷ relevant documents in the gold row."""
    return _score(_recall, _context(case), k)


@metric("precision@k", cutoffs=(3,), gated=False, reads=_READS)
def precision(case: Case, k: int) -> Outcome:
    """Relevant documents in the top k ÷ k, even when fewer than k came back."""
    return _score(_precision, _context(case), k)


@metric("hit@k", cutoffs=(3,), reads=_READS)
def hit(case: Case, k: int) -> Outcome:
    """1 if any of the top k documents is relevant, else 0."""
    return _score(_hit, _context(case), k)


@metric("ndcg@k", cutoffs=(10,), reads=_READS)
def ndcg(case: Case, k: int) -> Outcome:
    """The sum of grade ÷ log2(rank + 1) over the top k, ÷ the same sum for the best ranking.

    The best ranking comes from the gold row and k alone, so returning fewer documents never helps.
    """
    return _score(_ndcg, _context(case), k)


@metric(reads=_READS)
def mrr(case: Case) -> Outcome:
    """1 ÷ the rank of the first relevant document, or 0 if there is none."""
    return _score(_reciprocal_rank, _context(case))


@metric("retriever_recall@k", cutoffs=(10,), by_default=on_request, reads=_READS)
def retriever_recall(case: Case, k: int) -> Outcome:
    """`recall@k` over the retriever's own list, before any reranker, cut or rearranging.

    It fails where the run does not show one such list, as when several searches were combined.
    """
    return _score(_recall, _candidates(case), k)


@metric(by_default=on_request, reads=_READS)
def retriever_mrr(case: Case) -> Outcome:
    """`mrr` over the retriever's own list. It fails where `retriever_recall@k` does."""
    return _score(_reciprocal_rank, _candidates(case))


def has_zero_grades(rows: Iterable[GoldRow]) -> bool:
    """Whether a gold set records irrelevant documents too, and so tells which ones were judged."""
    return any(len(row.relevant) < len(row.relevant_docs) for row in rows)


def unjudged_documents(case: Case, k: int | None = None) -> dict[int, str] | None:
    """The ids in the top k that the gold row has no grade for, by rank. None if ids are unknown."""
    if case.documents is None:
        return None
    unjudged = {}
    for rank, document in enumerate(case.documents[:k], 1):
        if document.id is None:
            return None
        if document.id not in case.gold.relevant_docs:
            unjudged[rank] = document.id
    return unjudged


def _where_zeros_are_graded(run: Run, config: Config) -> bool:
    return has_zero_grades(case.gold for case in run.cases)


@metric(
    "judged@k",
    cutoffs=(10,),
    by_default=_where_zeros_are_graded,
    gated=False,
    reads=("relevant_docs", ZERO_GRADES),
)
def judged(case: Case, k: int) -> Outcome:
    """Share of the top k that the gold row has a grade for, 0 included.

    The other ranking metrics count a document without a grade as irrelevant, so where this is low
    they may be too low. If fewer than k documents came back, it is the share of those. Skipped for
    a row with no grades, and when nothing was retrieved.
    """
    if not case.gold.relevant_docs:
        return Skipped("the gold row grades no documents")
    if case.crashed_before_retrieval or case.documents == ():
        return Skipped("nothing was retrieved")
    if case.documents is None:
        return Failed(case.why_unknown("documents"))
    unjudged = unjudged_documents(case, k)
    if unjudged is None:
        return Failed(case.why_unknown("document_ids"))
    returned = min(k, len(case.documents))
    return Scored((returned - len(unjudged)) / returned)


def _score(formula: _Formula, ranking: _Ranking | Outcome, k: int | None = None) -> Outcome:
    """Applies a formula to the top k of a ranking, or to all of it."""
    if not isinstance(ranking, _Ranking):
        return ranking
    k = k or ranking.k
    if ranking.unknown_id and ranking.unknown_id[0] <= k:
        return ranking.unknown_id[1]
    top = [
        found if found.ranks[-1] <= k else _up_to(k, found)
        for found in ranking.found
        if found.ranks[0] <= k
    ]
    return Scored(formula(_Ranking(sorted(top), ranking.grades, k)))


def _up_to(k: int, fact: _Found) -> _Found:
    return _Found([rank for rank in fact.ranks if rank <= k], fact.grade, fact.parts)


@once_per_case
def _context(case: Case) -> _Ranking | Outcome:
    """The ranking of the passages that reached the generator, or the outcome if there is none."""
    gold = case.gold
    if not (gold.relevant or gold.gold_facts):
        return _NOTHING_RELEVANT
    if case.crashed_before_retrieval:
        return Scored(0.0)
    if case.context is not None and not gold.relevant and _texts(case.documents) is None:
        return Skipped("the context is not split into passages, so a fact has no rank")
    if case.documents is None:
        return Failed(case.why_unknown("documents"))
    return _rank(case, case.documents)


def _candidates(case: Case) -> _Ranking | Outcome:
    """The ranking of the retriever's own list, or the outcome if there is none."""
    if not (case.gold.relevant or case.gold.gold_facts):
        return _NOTHING_RELEVANT
    if case.crashed_before_retrieval or case.candidates == ():
        return Scored(0.0)
    if case.candidates is None:
        return Failed(case.why_unknown("candidates"))
    if not case.candidates_ranked:
        return Failed("the run does not show one retriever's own list, in its own order")
    return _rank(case, case.candidates)


def _rank(case: Case, documents: Sequence[Document]) -> _Ranking | Failed:
    """The ranking of a whole list, by ids where the gold row has any and otherwise by facts."""
    if case.gold.relevant:
        return _rank_documents(case, documents)
    texts = _texts(documents)
    if texts is None:
        return Failed(case.why_unknown("document_texts"))
    return _rank_facts(case.gold.gold_facts, texts)


def _texts(documents: Sequence[Document] | None) -> tuple[str, ...] | None:
    """The text of each document, or None unless all are known."""
    if documents is None:
        return None
    texts = tuple(document.text for document in documents if document.text is not None)
    return texts if len(texts) == len(documents) else None


def _rank_documents(case: Case, documents: Sequence[Document]) -> _Ranking:
    relevant = case.gold.relevant
    found: dict[str, _Found] = {}
    unknown_id = None
    for rank, document in enumerate(documents, 1):
        if document.id is None:
            unknown_id = rank, Failed(case.why_unknown("document_ids"))
            break
        if document.id in relevant and document.id not in found:
            found[document.id] = _Found([rank], relevant[document.id])
    return _Ranking(list(found.values()), list(relevant.values()), len(documents), unknown_id)


def _rank_facts(facts: tuple[str, ...], passages: tuple[str, ...]) -> _Ranking:
    found = [
        _Found(ranks, parts=len(sentence_ranks))
        for sentence_ranks in find_facts(facts, passages, unsplit=False)
        if (ranks := _as_if_uncut(sentence_ranks))
    ]
    return _Ranking(sorted(found), [1.0] * len(facts), len(passages))


def _as_if_uncut(sentence_ranks: Ranks) -> list[int]:
    """The ranks of a fact's sentences, in order, with consecutive passages counted as the first.

    A gold passage that arrives as several chunks in a row then scores as it does in one chunk.
    """
    ranks = sorted(rank for rank in sentence_ranks if rank is not None)
    counted_as: dict[int, int] = {}
    for rank in ranks:
        counted_as[rank] = counted_as.get(rank - 1, rank)
    return [counted_as[rank] for rank in ranks]


def _recall(ranking: _Ranking) -> float:
    return fsum([len(found.ranks) / found.parts for found in ranking.found]) / len(ranking.grades)


def _precision(ranking: _Ranking) -> float:
    return len({found.ranks[0] for found in ranking.found}) / ranking.k


def _hit(ranking: _Ranking) -> float:
    return 1.0 if ranking.found else 0.0


def _reciprocal_rank(ranking: _Ranking) -> float:
    return 1 / ranking.found[0].ranks[0] if ranking.found else 0.0


def _ndcg(ranking: _Ranking) -> float:
    """The ranking's discounted gain ÷ that of the best ranking, which has one grade at each rank.

    One passage can hold several facts. The nth fact found therefore counts at rank n or later, so
    that no ranking beats the best one, and the same text in fewer passages never scores less.
    """
    gains = [
        fsum([found.grade / log2(max(rank, place) + 1) for rank in found.ranks]) / found.parts
        for place, found in enumerate(ranking.found[: ranking.k], 1)
    ]
    if not any(gains):
        return 0.0
    best_grades = sorted(ranking.grades, reverse=True)[: ranking.k]
    best_gains = [grade / log2(rank + 1) for rank, grade in enumerate(best_grades, 1)]
    return min(fsum(gains) / fsum(best_gains), 1.0)  # rounding can pass 1
