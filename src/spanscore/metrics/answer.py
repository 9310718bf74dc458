"""Coarse checks of an answer that need no judge, so that every run has them."""

import re
from statistics import fmean

from msgspec import structs

from spanscore.metrics.boilerplate import own_prose
from spanscore.metrics.refusal import declines_outright, ruling_on
from spanscore.metrics.registry import metric
from spanscore.metrics.sources import answer_prose, has_acted, source_texts
from spanscore.model.case import Case, GoldRow
from spanscore.model.outcome import Failed, Outcome, Scored, Skipped
from spanscore.text.answers import vocabulary
from spanscore.text.answers.claims import COURTESY
from spanscore.text.answers.envelope import without_envelope
from spanscore.text.answers.grounding import WordFeatures, claim_features, share_reworded
from spanscore.text.answers.prose import prose_of, visible
from spanscore.text.answers.refusals import declines, plain
from spanscore.text.answers.words import (
    NEGATION,
    Findable,
    content_of,
    count_words,
    every_word_of,
    findable_in_any,
    length_in_words,
    split_words,
    yes_or_no,
)
from spanscore.text.match import is_spaced_letter
from spanscore.text.sentences import split_sentences

Phrases = tuple[str, ...]

# The weights of answer_grounding, chosen on the fitting half of the sets in bench/answers/.
_FREE_WORDS = 2  # new words in each claim, which any rewording brings
_NAME_WEIGHT = 3  # a new name counts as this many new words
_HEAD_START = 4  # found words that every answer is given, so that a short one does not swing
_REWORDING_COST = 0.02  # the most that pronouns, filler and the free words can cost together

_CRASHED = "the pipeline crashed"
_REFUSAL = Skipped("the answer is a refusal")
_QUESTION_WORDS = frozenset(vocabulary.QUESTION_WORDS.split())
_QUOTATION = 20  # characters that do not match a passage by chance
_LOOP_TURNS, _SHORTEST_LOOP = 5, 120  # repetitions, and the characters that they fill
_NO_LAST_WORDS = (" the", " an", " and", " or", " but", " of")
_BREAKS_OFF = re.compile(r"\w \w+,? \w+$|\w \w+,$")
_ENDS_WITH_TO_BE = re.compile(r"[A-Z].* (?:is|are|was|were)")
_PRONOUN_AND_VERB = re.compile(r"\b(?:i|you|he|she|it|we|they|there) \w+$", re.IGNORECASE)


@metric(
    always=True,
    drop=0.05,
    stands_in_for="answer_correctness",
    reads=("answerable", "reference_answers", "gold_facts"),
    settings=("refusal_phrases",),
)
def answer_match(case: Case, refusal_phrases: Phrases = ()) -> Outcome:
    """Share of the reference's content words that the answer holds, the best over the references.

    Words that the question has do not count, unless nothing else is left. Figures must be equal,
    however they are written, and an answer with none of the reference's figures is 0. So are a
    "no" for a "yes", a refusal and a crash. A row without a reference answer is held to its gold
    facts. Unanswerable questions, and rows with neither, are skipped.
    """
    gold = case.gold
    if gold.answerable is False:
        return Skipped("the question is unanswerable")
    if not (gold.reference_answers or gold.gold_facts):
        return Skipped("the gold row has no reference answer or gold fact")
    if case.error:
        return Scored(0.0, _CRASHED)
    if case.answer is None:
        return Failed(case.why_unknown("answer"))
    references = gold.reference_answers or (" ; ".join(gold.gold_facts),)
    # "Not specified" can be the right answer.
    if declines_outright(case, refusal_phrases) and not any(
        declines(plain(reference), refusal_phrases) for reference in references
    ):
        return Scored(0.0, "a refusal")
    prose = answer_prose(case)
    return Scored(max(_share_held(prose, prose_of(text), gold.query) for text in references))


def _share_held(answer: str, reference: str, query: str) -> float:
    """How much of what one reference adds to the question is in the answer."""
    if (expected := yes_or_no(plain(reference))) is not None:
        said, is_bare = _yes_or_no_in(answer), length_in_words(plain(reference)) <= 1
        if said is None and is_bare:
            said = _implied_yes_or_no(answer, query)
        if said is not None and (is_bare or said != expected):
            return float(said == expected)
    wanted = content_of(reference).without(content_of(query)) or every_word_of(reference)
    if not wanted:  # it is all symbols
        return float(plain(reference) in plain(answer))
    lacking = wanted.without(content_of(answer))
    if wanted.figures and lacking.figures == wanted.figures:
        return 0.0
    return 1 - len(lacking) / len(wanted)


def _implied_yes_or_no(answer: str, query: str) -> bool | None:
    """What an answer means that says the question back as a statement: "Dogs are not allowed"."""
    question = content_of(query)
    for sentence in split_sentences(answer):
        said = content_of(sentence)
        repeats_it = 2 * len(question.without(said)) <= len(question)
        if question and repeats_it and not sentence.endswith(("?", "？")):
            return NEGATION not in said.words
    return None


def _yes_or_no_in(answer: str) -> bool | None:
    """The first "yes" or "no" that stands alone, which may follow a greeting or a lead-in."""
    for part in re.split(r"[.,:!?。] |\n|[，。！：]", answer, maxsplit=6)[:6]:
        if (said := yes_or_no(plain(part))) is not None:
            return said
    return None


@metric(
    always=True, drop=0.05, stands_in_for="faithfulness", reads=(), settings=("refusal_phrases",)
)
def answer_grounding(case: Case, refusal_phrases: Phrases = ()) -> Outcome:
    """How far the answer's claims stay within the words, names and figures of its context.

    A few new words cost almost nothing, since any rewording has them. A new name in English costs
    more, and a new figure most. Greetings, lead-ins, citations, the run's boilerplate and the
    question's own words are no claims, and what an agent's tools returned is context too. An answer
    that takes nothing from its context is 0, even an empty one. A refusal, a crash and a case whose
    context is not recorded are skipped.
    """
    if case.error:
        return Skipped(_CRASHED)
    if case.answer is None:
        return Failed(case.why_unknown("answer"))
    texts = source_texts(case)
    if texts is None:
        return Skipped("the run does not record the text of the context")
    prose = own_prose(case)
    is_refusal = _has_words_of_refusal(case, refusal_phrases)
    without_gold = structs.replace(case, gold=GoldRow(case.gold.id, case.gold.query))
    if is_refusal and declines_outright(without_gold, refusal_phrases):
        return _REFUSAL
    # What the user said earlier is a source too. The pipeline's own earlier answers are not.
    context = [findable_in_any([*texts, *(turn.query for turn in case.history)])]
    question = content_of(case.gold.query)
    if claims := claim_features(prose, question, context, refusal_phrases):
        score = _grounding_of_claims(claims, has_acted(case))
    elif has_acted(case):
        # "Order 7 is cancelled" adds nothing to "Cancel order 7", yet a tool may bear it out.
        echoes = claim_features(prose, content_of(""), context, refusal_phrases)
        is_confirmed = echoes and not any(echo.new for echo in echoes)
        return Scored(1.0) if is_confirmed else Skipped("the agent's reply makes no claims")
    elif is_refusal and ruling_on(without_gold, refusal_phrases).refused:
        return _REFUSAL
    else:
        score = _grounding_of_short_answer(prose, case.gold.query, context)
    if score:
        score *= 1 - _REWORDING_COST * share_reworded(prose, question, context)
    return Scored(score)


def _has_words_of_refusal(case: Case, phrases: Phrases) -> bool:
    """Whether the answer has declining words, or is a stock reply with a polite "no".

    Any other stock reply, such as an error message, is scored like an answer, and so gets 0.
    """
    if declines(plain(answer_prose(case)), phrases):
        return True
    words = content_of(own_prose(case)).words if case.stock_reply else frozenset()
    return NEGATION in words and not words.isdisjoint(COURTESY.words)


def _grounding_of_claims(claims: list[WordFeatures], acted: bool) -> float:
    """A score for the claims' words times a score for their figures, each from 0 to 1.

    A word or figure is found if the context has it, and new otherwise. The first score is
    found / (found + new) over all claims, with the weights above. The second is the mean, over
    the claims, of the share of a claim's figures that are found. If nothing is found the result
    is 0, unless an agent has `acted`: it may confirm that in words of its own, such as "All set".
    """
    found = sum(claim.found for claim in claims)
    if not found and not acted:
        return 0.0
    new = sum(max(count_words(claim.new_words) - _FREE_WORDS, 0) for claim in claims)
    new += _NAME_WEIGHT * len({name for claim in claims for name in claim.new_names})
    by_words = (found + _HEAD_START) / (found + _HEAD_START + new)
    by_figures = fmean(
        [
            claim.found_figures / (claim.found_figures + len(claim.new_figures))
            if claim.new_figures
            else 1.0
            for claim in claims
        ]
    )
    return by_words * by_figures


def _grounding_of_short_answer(prose: str, query: str, context: list[Findable]) -> float:
    """The score of an answer that adds only a yes, a no or a common word to its question.

    "Yes", "It is free" and "The red one" are such answers. They are grounded if the context has
    their words. A greeting alone, or the question said back, is not.
    """
    question = content_of(query)
    asked = set(split_words(plain(query)))
    is_open = not asked.isdisjoint(_QUESTION_WORDS) and "or" not in asked
    if _yes_or_no_in(prose) is not None and not is_open:
        return float(len(question.without(*context)) < len(question))
    for sentence in split_sentences(prose):
        said = every_word_of(sentence)
        said = said.without(question) if is_open else said
        is_statement = not sentence.endswith((":", "?"))
        if is_statement and said and 2 * len(said.without(*context)) <= len(said):
            return 1.0
    return 0.0


@metric(better="lower", always=True, reads=())
def broken_answer(case: Case) -> Outcome:
    """1 where generation was cut off or filtered, or the user saw only thinking, else 0.

    The generator's finish reason shows the first two. An empty answer counts, unless it follows an
    agent's tool calls. So does one that breaks off inside a word of its context, or after an
    English word such as "the", and one that ends in a loop of the same words. Crashes are skipped,
    since `error_rate` counts them.
    """
    if case.error:
        return Skipped(_CRASHED)
    if case.finish_reason == "length":
        return Scored(1.0, "cut off at the limit on tokens")
    if case.finish_reason == "filtered":
        return Scored(1.0, "stopped by a content filter")
    if case.answer is None:
        return Failed(case.why_unknown("answer"))
    if not without_envelope(case.answer.strip()):
        return Scored(0.0) if has_acted(case) else Scored(1.0, "empty")
    text = visible(case.answer)
    if not text:
        return Scored(1.0, "only thinking")
    if _breaks_off(text.rpartition("\n")[2][-200:]) or _ends_inside_a_word(text, case):
        return Scored(1.0, "breaks off in mid-sentence")
    if _ends_in_a_loop(own_prose(case)):
        return Scored(1.0, "repeats itself in a loop")
    return Scored(0.0)


def _breaks_off(line: str) -> bool:
    """Whether a line ends where English cannot. "They are" and "Yes, dogs are" are complete."""
    if _ENDS_WITH_TO_BE.fullmatch(line):
        return not _PRONOUN_AND_VERB.search(line) and yes_or_no(plain(line)) is None
    return line.endswith((*_NO_LAST_WORDS, ",")) and bool(_BREAKS_OFF.search(line))


def _ends_in_a_loop(prose: str) -> bool:
    """Whether an answer ends by saying the same words over and over."""
    text = prose.rstrip(".!?。 ")
    ending = text[-_SHORTEST_LOOP // 2 :]
    earlier = text.rfind(ending, 0, -1)
    if earlier < 0 or not any(map(str.isalpha, ending)):
        return False
    period = len(text) - len(ending) - earlier
    length = max(_LOOP_TURNS * period, _SHORTEST_LOOP)
    loop = text[-length:]
    return len(loop) == length and loop[period:] == loop[:-period]


def _ends_inside_a_word(text: str, case: Case) -> bool:
    """Whether an answer ends with a quotation of its context that stops in the middle of a word."""
    if len(text) < _QUOTATION or not is_spaced_letter(text[-1]):
        return False
    _, *rests = "\n".join(case.passages or ()).split(text[-_QUOTATION:])
    # One or two more letters may only be a plural's ending.
    return bool(rests) and all(re.match(r"[^\W\d_]{3}", rest) for rest in rests)
