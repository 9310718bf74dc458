"""Finding the replies that a pipeline gives whatever it is asked."""

import re
from collections import defaultdict
from collections.abc import Sequence

from spanscore.metrics.sources import (
    answer_prose,
    has_acted,
    holds_what_was_expected,
    is_drawn_from_sources,
    is_quoted,
)
from spanscore.model.case import Case
from spanscore.text.answers.claims import TALK, is_only_talk
from spanscore.text.answers.prose import visible
from spanscore.text.answers.refusals import plain
from spanscore.text.answers.words import GRAMMAR, content_of, length_in_words, yes_or_no
from spanscore.text.match import normalise

SEVERAL_QUESTIONS = 3
_SHORTEST_REPLY = 3  # words; "Not covered" or a label may rightly answer many questions
_SHORTEST_TEMPLATE = 4  # words; "X is not covered" and "Y is not covered" are two answers
_WORD = re.compile(r"\w+")


def reply_key(case: Case) -> str | None:
    """A key that is equal for replies which differ only in how they repeat their questions.

    None for a case that cannot have a stock reply.
    """
    if not case.answer or case.error or has_acted(case):
        return None
    question = normalise(case.gold.query).rstrip("?？.。 ")
    reply = plain(visible(case.answer))
    if len(question) > 3:  # a shorter one may be a part of the reply's own words
        reply = reply.replace(question, " ")
    words = _WORD.findall(reply)
    own = set(words).difference(_WORD.findall(question), GRAMMAR)
    return ",".join(sorted(own)) if len(own) >= _SHORTEST_TEMPLATE else " ".join(words)


def find_stock_replies(cases: Sequence[Case], keys: Sequence[str | None]) -> set[int]:
    """The places of the cases whose reply also went to several different questions.

    A pipeline that has nothing to say tends to say it in the same words, in any language. A reply
    that one of those questions expected, or that came from their contexts, is an answer instead.
    """
    alike: dict[str, list[int]] = defaultdict(list)
    for place, key in enumerate(keys):
        if key is not None:
            alike[key].append(place)
    stock: set[int] = set()
    for places in alike.values():
        if len(places) >= SEVERAL_QUESTIONS and _is_stock([cases[place] for place in places]):
            stock.update(places)
    return stock


def _is_stock(cases: list[Case]) -> bool:
    """Whether a reply that these cases share is no answer to any of their questions."""
    if _is_yes_no_or_very_short(cases[0]):
        return False
    questions, drawn = set(), 0
    for case in cases:
        prose = answer_prose(case)
        said = content_of(prose)
        if holds_what_was_expected(prose, case.gold):
            return False
        # An unsplit context is the whole prompt, which may well dictate the refusal.
        if case.documents is not None and is_quoted(said, case):
            return False
        own = said.without(content_of(case.gold.query), TALK)
        drawn += is_drawn_from_sources(own, case) and not _is_dictated(prose, case)
        if not is_only_talk(plain(case.gold.query)):  # "Thanks!" may always get the same reply
            questions.add(case.gold.group or normalise(case.gold.query))
    return len(questions) >= SEVERAL_QUESTIONS and 2 * drawn < len(cases)


def _is_yes_no_or_very_short(case: Case) -> bool:
    """Whether an answer is a yes, a no, or only a word or two beside its question."""
    reply = plain(answer_prose(case))
    beside_question = reply.replace(normalise(case.gold.query).rstrip("?？.。 "), "", 1)
    return yes_or_no(reply) is not None or length_in_words(beside_question) < _SHORTEST_REPLY


def _is_dictated(prose: str, case: Case) -> bool:
    """Whether an unsplit prompt sets the reply apart, as an instruction to give it would."""
    prompt, reply = normalise(case.context or ""), plain(prose).rstrip(".。")
    return any(mark + reply in prompt for mark in ('"', "'", "„", "«", "« ", "「", ": "))
