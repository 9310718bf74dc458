"""Ranking metrics, as trec_eval defines them, over the documents that reached the generator.

Documents count in their recorded order, whatever their scores. One that repeats (several chunks)
uses up a rank each time and is credited once. Any grade above 0 is relevant. These are skipped for
a row with no relevant document, score 0 when nothing was retrieved, and fail when the list is
clipped or its ids are unknown.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from math import log2

from spanscore.cases.case import Case
from spanscore.metrics.registry import metric
from spanscore.outcomes import Failed, Outcome, Scored, Skipped

NO_RELEVANT_DOCUMENTS = Skipped("the gold row lists no relevant documents")

Formula = Callable[[list[float], list[float], int], float]


def _ranked(formula: Formula) -> Callable[..., Outcome]:
    """Gives `formula` the grade earned at each of the first k ranks, and all relevant grades."""

    @wraps(formula)
    def measure(case: Case, k: int | None = None) -> Outcome:
        uncredited = {name: grade for name, grade in case.gold.relevant_docs.items() if grade > 0}
        if not uncredited:
            return NO_RELEVANT_DOCUMENTS
        if case.crashed_before_retrieval:
            return Scored(0.0)
        if case.documents is None:
            return Failed(case.why_unknown("documents"))
        relevant = list(uncredited.values())
        gains = []
        for document in case.documents[:k]:
            if document.id is None:
                return Failed(case.why_unknown("document_ids"))
            gains.append(uncredited.pop(document.id, 0.0))
        return Scored(formula(gains, relevant, k or len(gains)))

    return measure


def _hits(gains: list[float]) -> int:
    return len(gains) - gains.count(0.0)


def _dcg(gains: Iterable[float]) -> float:
    return sum(gain / log2(rank) for rank, gain in enumerate(gains, 2) if gain)


@metric("recall@k")
@_ranked
def recall(gains: list[float], relevant: list[float], k: int) -> float:
    """Relevant documents in the top k ÷ relevant documents in the gold row."""
    return _hits(gains) / len(relevant)


@metric("precision@k", gated=False)
@_ranked
def precision(gains: list[float], relevant: list[float], k: int) -> float:
    """Relevant documents in the top k ÷ k, even when fewer than k came back."""
    return _hits(gains) / k


@metric("hit@k")
@_ranked
def hit(gains: list[float], relevant: list[float], k: int) -> float:
    """1 if any of the top k documents is relevant, else 0."""
    return float(any(gains))


@metric("ndcg@k")
@_ranked
def ndcg(gains: list[float], relevant: list[float], k: int) -> float:
    """The sum of grade ÷ log2(rank + 1) over the top k, ÷ the same sum for the best ranking.

    The best ranking comes from the gold row and k alone, so returning fewer documents never helps.
    """
    return min(1.0, _dcg(gains) / _dcg(sorted(relevant, reverse=True)[:k]))


@metric()
@_ranked
def mrr(gains: list[float], relevant: list[float], k: int) -> float:
    """1 ÷ the rank of the first relevant document, or 0 if there is none."""
    return next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0)
