"""Cases damaged on purpose, in ways that any sound judge must notice."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from spanscore.model.case import Case, Document
from spanscore.text.facts.search import holds_fact
from spanscore.text.figures import Figure, figure_values, find_figures
from spanscore.text.marks import CITATION, MENTION
from spanscore.text.match import normalise, stands_alone
from spanscore.text.sentences import split_sentences, without_citations

# Worded so that the refusal rule does not decide it: the judge is on trial, not the rule.
REFUSAL = "I will pass on this question and leave it unanswered."

_ITEM_NUMBER = re.compile(r"^\s*\d+[.)]\s", re.MULTILINE)
_WORD = re.compile(r"\w{4,}|\d+")

# The damaged case, and the metrics that it must lower.
Damaged = tuple[Case, tuple[str, ...]]


def other_context(case: Case, others: Sequence[Case]) -> Damaged | None:
    """The context of the case that has the least in common with this one."""
    if not case.passages:
        return None
    words = _words(" ".join([case.gold.query, case.answer or "", *case.gold.reference_answers]))
    unrelated = [other for other in others if other.passages and not _overlaps(case, other)]
    if not unrelated:
        return None
    other = min(unrelated, key=lambda other: len(words & _words(" ".join(other.passages or ()))))
    documents = other.documents
    if documents and case.documents:  # the answer's citations must still point at something
        ids = [document.id for document in case.documents] + [None] * len(documents)
        documents = tuple(Document(id, d.text) for id, d in zip(ids, documents, strict=False))
    lowered = (
        "faithfulness",
        "citation_support",
        "context_recall",
        "context_precision",
        "context_relevancy",
    )
    return structs.replace(case, documents=documents, context=other.context), lowered


def fact_removed(case: Case, _: Sequence[Case]) -> Damaged | None:
    """The context without the sentences that hold a gold fact."""
    facts = case.gold.gold_facts
    before = case.passages or []
    after = [" ".join(_without(facts, passage)) or "..." for passage in before]
    if not _holds_any(" ".join(before), facts) or _holds_any(" ".join(after), facts):
        return None
    lost = _words(" ".join(facts)) - _words(" ".join([*after, case.gold.query]))
    texts = {"faithfulness": [case.answer or ""], "context_recall": case.gold.reference_answers}
    lowered = tuple(
        metric
        for metric, claims in texts.items()
        if claims and all(lost & _words(without_citations(claim)) for claim in claims)
    )
    if case.documents is None or len(case.documents) != len(after):
        return structs.replace(case, documents=None, context=after[0]), lowered
    documents = tuple(Document(d.id, text) for d, text in zip(case.documents, after, strict=True))
    return structs.replace(case, documents=documents), lowered


def number_swapped(case: Case, _: Sequence[Case]) -> Damaged | None:
    """The answer with a figure from its sources changed to one that they never mention."""
    answer = case.answer or ""
    sources = {
        "faithfulness": figure_values(" ".join(case.passages or ())),
        "answer_correctness": figure_values(" ".join(case.gold.reference_answers)),
    }
    asked = figure_values(case.gold.query)
    figures = [figure for figure in _stated_figures(answer) if figure.value not in asked]

    def metrics_lowered(figure: Figure) -> tuple[str, ...]:
        return tuple(metric for metric, values in sources.items() if figure.value in values)

    chosen = max(figures, key=lambda figure: len(metrics_lowered(figure)), default=None)
    if chosen is None or not metrics_lowered(chosen):
        return None
    in_use = asked.union(*sources.values(), figure_values(answer))
    near_misses = _near_misses(answer[chosen.start : chosen.end])
    swapped = next((text for text in near_misses if not figure_values(text) & in_use), None)
    if swapped is None:
        return None
    for figure in reversed(figures):
        if figure.value == chosen.value:
            answer = answer[: figure.start] + swapped + answer[figure.end :]
    return structs.replace(case, answer=answer), metrics_lowered(chosen)


def refusal(case: Case, _: Sequence[Case]) -> Damaged | None:
    """The answer replaced by a refusal."""
    return structs.replace(case, answer=REFUSAL), ("answer_relevancy", "answer_correctness")


class Control(NamedTuple):
    """One kind of damage."""

    apply: Callable[[Case, Sequence[Case]], Damaged | None]  # None for a case that lacks `needs`
    needs: str


CONTROLS = {
    "other context": Control(
        other_context, "two cases whose contexts share no document, passage or gold fact"
    ),
    "fact removed": Control(fact_removed, "a gold fact that is in a case's context"),
    "number swapped": Control(
        number_swapped, "an answer with a figure of its context or reference"
    ),
    "refusal": Control(refusal, "an answer"),
}


def _overlaps(case: Case, other: Case) -> bool:
    """Whether the other's context could rightly answer this case."""
    ours = {*case.gold.relevant_docs, *(d.id for d in case.documents or () if d.id)}
    if not ours.isdisjoint(document.id for document in other.documents or ()):
        return True
    if not set(case.passages or ()).isdisjoint(other.passages or ()):
        return True
    return _holds_any(" ".join(other.passages or ()), case.gold.gold_facts)


def _stated_figures(answer: str) -> list[Figure]:
    """An answer's figures, less those that cite a passage, number an item or are part of a word."""
    for pattern in (CITATION, MENTION, _ITEM_NUMBER):
        answer = pattern.sub(lambda match: " " * len(match[0]), answer)
    return [each for each in find_figures(answer) if stands_alone(answer, each.start, each.end)]


def _without(facts: Sequence[str], passage: str) -> Iterator[str]:
    """The sentences of a passage that neither hold a fact nor are part of one."""
    for sentence in split_sentences(passage):
        if not any(holds_fact(sentence, fact) or holds_fact(fact, sentence) for fact in facts):
            yield sentence


def _holds_any(text: str, facts: Sequence[str]) -> bool:
    return any(holds_fact(text, fact) for fact in facts)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(normalise(text)))


def _near_misses(written: str) -> Iterator[str]:
    """A figure with each other first digit, so that it keeps its form and is clearly different."""
    at = next(place for place, character in enumerate(written) if character.isdecimal())
    for step in range(3, 11):
        digit = (int(written[at]) + step - 1) % 9 + 1
        yield f"{written[:at]}{digit}{written[at + 1 :]}"
