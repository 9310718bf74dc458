"""A case's answer, what it could draw on, and the evidence that it did."""

import json
from functools import lru_cache

from spanscore.metrics.per_case import once_per_case
from spanscore.model.case import Case, GoldRow
from spanscore.text.answers.prose import prose_of
from spanscore.text.answers.words import NEGATION, Content, Findable, content_of, findable_in
from spanscore.text.facts.search import holds_fact
from spanscore.text.sentences import split_sentences


@once_per_case
def answer_prose(case: Case) -> str:
    """The answer without its thinking, citations and markup."""
    if not case.answer:
        return ""
    ids = tuple([document.id for document in case.documents or () if document.id])
    return prose_of(case.answer, ids)


@once_per_case
def source_texts(case: Case) -> list[str] | None:
    """All that an answer may draw on: its passages, and an agent's tool calls with their results.

    None where the run does not record that.
    """
    passages, calls = case.passages, case.tool_calls or ()
    if passages is None and (case.documents or not any(call.result for call in calls)):
        return None
    texts = list(passages or ())
    for call in calls:
        arguments = json.dumps(call.arguments or {}, ensure_ascii=False, default=str)
        texts.append(f"{call.name} ; {arguments} ; {_unescaped(call.result or '')}")
    return texts


def has_acted(case: Case) -> bool:
    """Whether an agent did something with a tool other than search, which it may confirm."""
    succeeded = any(not call.failed for call in case.tool_calls or ())
    return succeeded and not case.documents


def holds_what_was_expected(prose: str, gold: GoldRow) -> bool:
    """Whether an answer holds a reference answer or a gold fact.

    One that only repeats the question, or is a bare "No", would be found in a refusal too, and
    does not count.
    """
    if gold.answerable is False:
        return False
    said, question = content_of(prose), content_of(gold.query)
    for expected in (*gold.reference_answers, *gold.gold_facts):
        own = content_of(expected).without(question)
        is_telling = own.figures or own.words - {NEGATION}
        if is_telling and len(own.without(said)) < len(own) and holds_fact(prose, expected):
            return True
    return False


def is_drawn_from_sources(content: Content, case: Case) -> bool:
    """Whether the context, the tools or the references have at least half of some content."""
    texts = [*(source_texts(case) or ()), *case.gold.reference_answers, *case.gold.gold_facts]
    return len(content) > 0 and 2 * len(content.without(*map(findable_in, texts))) <= len(content)


def is_quoted(content: Content, case: Case) -> bool:
    """Whether one sentence of the context has all of some content, of three words or more."""
    if len(content) < 3:
        return False
    return any(
        not content.without(sentence)
        for text in source_texts(case) or ()
        if not content.without(findable_in(text))
        for sentence in _sentence_contents(text)
    )


@lru_cache(maxsize=64)
def _sentence_contents(text: str) -> frozenset[Findable]:
    return frozenset(map(findable_in, split_sentences(text)))


def _unescaped(result: str) -> str:
    """A tool's result with the escapes of JSON, such as \\u00e9 and \\n, read as characters."""
    if "\\" not in result:
        return result
    try:
        text = json.dumps(json.loads(result), ensure_ascii=False)
    except (ValueError, RecursionError):
        return result
    return text.replace("\\n", " ")
