"""Whether an answer declines what was asked, decided from evidence before wording."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from spanscore.judge.questions import ANSWER_REVIEW
from spanscore.judge.replies import AnswerReview
from spanscore.metrics.boilerplate import own_prose
from spanscore.metrics.registry import Ask, metric
from spanscore.metrics.sources import (
    answer_prose,
    holds_what_was_expected,
    is_drawn_from_sources,
    is_quoted,
)
from spanscore.model.case import Case, GoldRow
from spanscore.model.outcome import Failed, Outcome, Scored, Skipped
from spanscore.text.answers.claims import (
    TALK,
    is_only_talk,
    is_referral,
    only_declines,
    sounds_like_talk,
)
from spanscore.text.answers.refusals import (
    clauses,
    declines,
    declines_in_person,
    has_phrase,
    normalised_phrases,
    plain,
)
from spanscore.text.answers.words import (
    NEGATION,
    Content,
    content_of,
    is_english,
    length_in_words,
    yes_or_no,
)
from spanscore.text.figures import figure_values
from spanscore.text.sentences import split_sentences

Phrases = tuple[str, ...]

_CANNOT_TELL = Skipped(
    "nothing shows whether the answer declines. Set refusal_phrases or a judge in gate.toml"
)
READS_TO_TELL_A_REFUSAL = ("answerable", "reference_answers", "gold_facts")

_LONG_ANSWER = 10  # clauses

# How an answer that has declined goes on to answer after all.
_TURN = re.compile(
    r"(?:but|however|although|though|yet|that said|still|therefore|thus|so|rounded"
    r"|aber|mais|pero)\b"
)
_GUESS = re.compile(
    r"^(?:but|however,?) it(?:'s| is| was) (?!not|only|best|\w*possible|important|\w+ed to)"
    r"|\b(?:the answer is|impl(?:y|ies)|probably|presumably|i (?:think|believe)|my \w* ?guess)\b"
)
# How an answer opens that has not begun to answer yet.
_PLAN = re.compile(r"(?:^|, )(?:in order )?to \w+|\bwould\b")
_SIDE_ISSUE = re.compile(r"\b(?:whether|other|further|additional|more)\b")


class RefusalFinding(NamedTuple):
    refused: bool | None  # None: it cannot be told
    sure: bool  # False: a judge, where there is one, has the last word


def ruling_on(case: Case, phrases: Phrases = ()) -> RefusalFinding:
    """Whether a case's answer declines. Past the usual case, the strongest evidence comes first."""
    prose = answer_prose(case)
    text = plain(prose)
    if not prose:
        return RefusalFinding(refused=True, sure=True)
    is_suspect = case.stock_reply or declines(text, phrases)
    if not is_suspect and _sounds_like_an_answer(text, case.gold) and _shows_an_answer(case, prose):
        return RefusalFinding(refused=False, sure=True)
    if holds_what_was_expected(prose, case.gold):
        return RefusalFinding(refused=False, sure=True)
    if _declines_plainly(prose, phrases):
        return RefusalFinding(refused=True, sure=True)
    if case.stock_reply:
        return RefusalFinding(refused=True, sure=False)
    if declines(text, phrases):
        return RefusalFinding(
            refused=_is_mainly_refusal(case, list(_clauses(prose)), phrases), sure=False
        )
    return RefusalFinding(refused=False if _shows_an_answer(case, prose) else None, sure=False)


def is_refusal(answer: str, phrases: Sequence[str] = (), gold: GoldRow | None = None) -> bool:
    """Whether an answer is known to decline, where there is no case to give more evidence."""
    return bool(ruling_on(Case(gold or GoldRow("", ""), answer=answer), tuple(phrases)).refused)


def is_certain_refusal(case: Case, phrases: Phrases = ()) -> bool:
    """Whether the answer is empty or a plain first-person refusal, so that no judge need see it."""
    return ruling_on(case, phrases) == RefusalFinding(refused=True, sure=True)


def declines_outright(case: Case, phrases: Phrases = ()) -> bool:
    """Whether the answer is a refusal, in any wording, that states no fact beside it."""
    prose = answer_prose(case)
    if prose and not case.stock_reply and not declines(plain(prose), phrases):
        return False
    states_nothing = (
        case.stock_reply
        or _declines_plainly(prose, phrases)
        or _offers_nothing(own_prose(case), phrases)
    )
    return states_nothing and bool(ruling_on(case, phrases).refused)


def _clauses(prose: str) -> Iterator[str]:
    """The clauses of all an answer's sentences, as plain text."""
    return (clause for sentence in split_sentences(prose) for clause in clauses(plain(sentence)))


@lru_cache(maxsize=16)  # Four metrics ask this of an answer.
def _declines_plainly(prose: str, phrases: Phrases) -> bool:
    """Whether an answer declines in the first person or the user's phrases, and offers nothing."""
    text = plain(prose)
    if not declines(text, phrases):
        return False
    if text.rstrip(".。!") in normalised_phrases(phrases):  # a phrase may be several sentences
        return True
    return declines_in_person(text, phrases) and _offers_nothing(prose, phrases)


@lru_cache(maxsize=16)
def _offers_nothing(prose: str, phrases: Phrases) -> bool:
    """Whether every clause declines, is a courtesy, asks back, or says where else to ask."""
    return all(
        only_declines(clause, phrases)
        or is_only_talk(clause)
        or ((is_referral(clause) or clause.endswith("?")) and not content_of(clause).figures)
        for clause in _clauses(prose)
    )


def _is_mainly_refusal(case: Case, parts: list[str], phrases: Phrases) -> bool:
    """Whether an answer with declining words withholds what was asked.

    It does not if those words come from its context, or if it answers before or after them.
    """
    declining = [
        place
        for place, part in enumerate(parts)
        if declines(part, phrases)
        and (declines_in_person(part, phrases) or not is_quoted(content_of(part), case))
    ]
    if not declining:  # though a user's phrase may be longer than a clause
        return has_phrase(plain(answer_prose(case)), phrases)
    question = content_of(case.gold.query)
    before, after = parts[: declining[0]], parts[declining[-1] + 1 :]
    declined = " ".join(parts[place] for place in declining)
    if _answers_first(before, declined, question) or _answers_last(after, declined, question):
        return False
    # A long answer that works with figures often notes a gap in its sources along the way.
    rest = " ; ".join(part for part in parts if not declines(part, phrases))
    has_figures = len(content_of(rest).without(question).figures) >= 2
    return not (len(parts) >= _LONG_ANSWER and has_figures and not re.search(r"\bi\b", declined))


def _answers_first(before: list[str], declined: str, question: Content) -> bool:
    """Whether an answer opens with a statement on the question, and declines only a side issue."""
    statements = [part for part in before if not is_only_talk(part)]
    if not statements or _PLAN.search(statements[0]):
        return False
    if yes_or_no(statements[0]) is not None:
        return True
    own = content_of(" ".join(statements)).without(question, TALK)
    if not own or _SIDE_ISSUE.search(declined):
        return bool(own)
    named = max(_share_named(question, part) for part in statements)
    return named >= _share_named(question, declined) and bool(named or own.figures)


def _answers_last(after: list[str], declined: str, question: Content) -> bool:
    """Whether an answer goes on to guess, or to give a figure for what it declined."""
    withheld = _share_named(question, declined)
    for part in after:
        own = content_of(part).without(question, TALK)
        if _GUESS.search(part) and (content_of(part).figures or (own and part == after[0])):
            return True
        is_on_topic = _share_named(question, part) >= 0.6 * withheld
        if _TURN.match(part) and own.figures and is_on_topic and not is_referral(part):
            return True
    return False


def _share_named(question: Content, text: str) -> float:
    """The share of the question's words and figures that a text repeats."""
    return 1 - len(question.without(content_of(text))) / max(len(question), 1)


def _sounds_like_an_answer(text: str, gold: GoldRow) -> bool:
    """Whether plain text is an English statement with no negation.

    A refusal in words that no rule knows still has a negation, or speaks to the reader.
    """
    said = content_of(text)
    if NEGATION in said.words or not is_english(text):
        return False
    return bool(said.without(content_of(gold.query)).figures) or not sounds_like_talk(text)


def _shows_an_answer(case: Case, prose: str) -> bool:
    """Whether an answer with no declining words has something that a refusal would lack."""
    text = plain(prose)
    if yes_or_no(text) is not None:
        return True
    content = content_of(text)
    # In English the rules know the usual refusals, so that a statement without one is an answer.
    is_readable = is_english(text) or (
        length_in_words(text) <= 3 and is_english(plain(case.gold.query))
    )
    if is_readable and (len(content.without(TALK)) > 2 or not sounds_like_talk(text)):
        return True
    if figure_values(prose) - figure_values(case.gold.query):
        return True
    question = content_of(case.gold.query)
    for sentence in split_sentences(prose):  # a long greeting must not hide a short answer
        if is_drawn_from_sources(content_of(sentence).without(question, TALK), case):
            return True
    # It may only affirm or deny the question, as in "Dogs are not allowed".
    return is_drawn_from_sources(content.without(TALK), case)


def _refusal_outcome(case: Case, phrases: Phrases, *, count: bool) -> Outcome | Ask[AnswerReview]:
    """1 where the answer's being a refusal equals `count`, else 0."""
    if case.error:
        return Skipped("the pipeline crashed")
    if case.answer is None:
        return Failed(case.why_unknown("answer"))
    refused, sure = ruling_on(case, phrases)
    by_evidence = _CANNOT_TELL if refused is None else Scored(float(refused == count))
    if sure:
        return by_evidence

    def read(review: AnswerReview) -> Outcome:
        # Small judges call a bare "The passages do not say" a partial answer. So only a verdict
        # of a full answer overrules the evidence that an answer does nothing but decline.
        is_upheld = review.response != "full" and declines_outright(case, phrases)
        declined = review.response == "declined" or is_upheld
        return Scored(float(declined == count), review.summary)

    return Ask(ANSWER_REVIEW, read, without_judge=by_evidence)


_TRAITS = {
    "better": "lower",
    "asks": (ANSWER_REVIEW,),
    "settings": ("refusal_phrases",),
    "reads": READS_TO_TELL_A_REFUSAL,
}
_NO_GOLD = Skipped("there is no gold set to say whether the question is answerable")


@metric(None, always=True, version=2, **_TRAITS)
def false_refusal(case: Case, refusal_phrases: Phrases = ()) -> Outcome | Ask[AnswerReview]:
    """1 where an answerable question was declined, else 0.

    An answer that holds its reference or a gold fact is never a refusal. An empty answer is one,
    and so is the same reply to several different questions that is drawn from none of their
    contexts. Otherwise the wording decides, helped by `refusal_phrases` in gate.toml. A chat judge
    has the last word on all but plain cases. Without one, an answer that shows no sign either way
    is skipped. So is a crash, which `error_rate` counts.
    """
    if case.gold.answerable is None:
        return _NO_GOLD
    if not case.gold.answerable:
        return Skipped("the question is unanswerable")
    return _refusal_outcome(case, refusal_phrases, count=True)


@metric(None, always=True, version=2, **_TRAITS | {"reads": ("answerable",)})
def missed_refusal(case: Case, refusal_phrases: Phrases = ()) -> Outcome | Ask[AnswerReview]:
    """1 where a question with `answerable: false` was answered, else 0.

    Refusals are recognised as for `false_refusal`. Answerable questions and crashes are skipped.
    """
    if case.gold.answerable is None:
        return _NO_GOLD
    if case.gold.answerable:
        return Skipped("the question is answerable")
    return _refusal_outcome(case, refusal_phrases, count=False)


@metric(None, gated=False, optional=True, **_TRAITS)
def refusal_rate(case: Case, refusal_phrases: Phrases = ()) -> Outcome | Ask[AnswerReview]:
    """1 where the answer declines, else 0, for questions that have no gold row.

    Refusals are recognised as for `false_refusal`. Nothing says whether declining was right, so
    it blocks only if it is given a threshold. Without one, a large and significant rise warns.
    """
    if case.gold.answerable is not None:
        return Skipped("the gold row says whether the question is answerable")
    return _refusal_outcome(case, refusal_phrases, count=True)
