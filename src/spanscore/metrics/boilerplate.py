"""Finding the notices and lead-ins that a pipeline puts around whatever it answers."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain

from spanscore._util.parallel import map_in_batches
from spanscore.metrics.sources import answer_prose, is_quoted, source_texts
from spanscore.metrics.stock_replies import SEVERAL_QUESTIONS
from spanscore.model.case import Case
from spanscore.text.answers.claims import is_referral, must_be_a_claim
from spanscore.text.answers.grounding import word_features
from spanscore.text.answers.prose import prose_of
from spanscore.text.answers.words import content_of, findable_in, yes_or_no

# A phrase ends with a sentence or a line, or with a comma or a colon, which may close a lead-in.
_BEFORE_A_SPACE, _ANYWHERE = ".!?:,;।؟،", r"\n。！？：，"
_PHRASE = re.compile(
    rf"(?:[^{_BEFORE_A_SPACE}{_ANYWHERE}]++|[{_BEFORE_A_SPACE}](?! ))*+"
    rf"(?:[{_BEFORE_A_SPACE}] |[{_ANYWHERE}])?"
)
_WORD = re.compile(r"\w")
_LETTER = re.compile(r"[^\W\d_]")


def answer_phrases(case: Case) -> frozenset[str]:
    """The phrases of a case's answer, any of which may be boilerplate."""
    return _phrases(answer_prose(case)) if case.answer and not case.error else frozenset()


def find_boilerplate(cases: Sequence[Case], phrases: Sequence[frozenset[str]]) -> set[str]:
    """The run's boilerplate, from the `answer_phrases` of each case.

    That is a phrase which stands word for word in most answers, beside something else that
    differs, and comes from none of their contexts. No gold field is read but the question.
    """
    counts = Counter(chain.from_iterable(phrases))
    answers = sum(map(bool, phrases))
    common = {phrase for phrase, count in counts.items() if 2 * count > answers}
    if not common:
        return common
    found = {phrase for phrase in _beside_others(common, cases, phrases) if not _is_fact(phrase)}
    return found - _from_contexts(found, cases)


def own_prose(case: Case) -> str:
    """An answer's prose without its boilerplate, or all of it if it has nothing else."""
    prose = answer_prose(case)
    if not case.boilerplate:
        return prose
    parts = _PHRASE.findall(prose)
    rest = "".join("\n\n" if _key(part) in case.boilerplate else part for part in parts)
    return rest.strip() if _WORD.search(rest) else prose


def is_boilerplate(sentence: str, case: Case) -> bool:
    """Whether a sentence of a case's answer is nothing but boilerplate."""
    if not case.boilerplate:
        return False
    phrases = _phrases(prose_of(sentence))
    return bool(phrases) and phrases.issubset(case.boilerplate)


def _phrases(prose: str) -> frozenset[str]:
    """The sentences of some prose, cut again at each comma and colon."""
    return frozenset(map(_key, filter(_WORD.search, _PHRASE.findall(prose))))


def _key(part: str) -> str:
    """A phrase without a list's marker, and without the space that a citation left behind."""
    return " ".join(part.split()).lstrip("-•> ").replace(" .", ".")


def _beside_others(
    common: set[str], cases: Sequence[Case], phrases: Sequence[frozenset[str]]
) -> list[str]:
    """The common phrases that come with different answers to several different questions.

    An error message that is the whole of each answer does not.
    """
    rests, questions = defaultdict(set), defaultdict(set)
    for case, own in zip(cases, phrases, strict=True):
        if rest := own - common:
            for phrase in own & common:
                rests[phrase].add(rest)
                questions[phrase].add(case.gold.query)
    return [
        phrase
        for phrase in rests
        if min(len(rests[phrase]), len(questions[phrase])) >= SEVERAL_QUESTIONS
    ]


def _is_fact(phrase: str) -> bool:
    """Whether a phrase says something that repeating cannot make harmless.

    That is a yes or a no, a figure other than a number to call, or an English statement with a
    name in it.
    """
    if yes_or_no(phrase.casefold()) is not None or not _LETTER.search(phrase):
        return True
    features = word_features(phrase, content_of(""), ())
    if features.new_figures:
        return not is_referral(phrase.casefold())
    return bool(features.new_names) and must_be_a_claim(phrase)


def _from_contexts(phrases: set[str], cases: Sequence[Case]) -> set[str]:
    """The phrases that any context states, or whose words are all in most contexts."""
    if not phrases:
        return set()
    findings = map_in_batches(partial(_held_by_context, phrases), cases, "Reading contexts")
    held = Counter(chain.from_iterable(findings))
    quoted = {phrase for finding in findings for phrase in finding if finding[phrase]}
    return quoted | {phrase for phrase, count in held.items() if 2 * count > len(cases)}


def _held_by_context(phrases: set[str], case: Case) -> dict[str, bool]:
    """The phrases whose words a case's context has, each with whether one sentence has them."""
    context = list(map(findable_in, source_texts(case) or ()))
    return {
        phrase: is_quoted(said, case)
        for phrase in phrases
        if (said := content_of(phrase)) and not said.without(*context)
    }
