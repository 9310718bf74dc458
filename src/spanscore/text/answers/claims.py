"""Whether a sentence makes a claim, or only greets, leads in, refers on or declines.

Three functions answer that with three degrees of certainty. `makes_no_claim` and `must_be_a_claim`
are sure enough to overrule a judge. `sounds_like_talk` is a hint, for use beside other evidence.
"""

import re
from functools import lru_cache

from spanscore.text.answers import vocabulary
from spanscore.text.answers.refusals import clauses, declines, normalised_phrases, plain
from spanscore.text.answers.words import NEGATION, Content, content_of, is_english
from spanscore.text.patterns import Pattern

COURTESY = content_of(vocabulary.COURTESY)
FRAMING = content_of(vocabulary.FRAMING)
FILLER = content_of(vocabulary.FILLER)
_TALK_WORDS = COURTESY.words | FRAMING.words | FILLER.words
_TALK_OR_NEGATION = _TALK_WORDS | {NEGATION}
TALK = Content(_TALK_WORDS, frozenset(), findable=_TALK_WORDS)

_DIGIT = re.compile(r"\d")
_SOURCE_NUMBER = Pattern(r"\b(?:passage|source|document|step)s? \d+(?:(?:, | and | & )\d+\b)*")
# "Please contact the claims office": where else to ask is no claim about what was asked.
_REFERRAL = Pattern(
    r"(?:^|, |\bplease |\byou (?:\w+ ){1,3}|\bi(?:'d| would)? (?:recommend|suggest) |\bbest to )"
    r"(?:contact|consult|check|refer|ask|reach|try|rephras|speak|visit|look|call|email|rate"
    r"|let me know)"
    r"(?:e|ing)?\b|\bplease provide\b"
)
# A part of a sentence with a verb of its own, or with a figure, can hold a fact.
_STATES = re.compile(r"\d|\b(?:is|are|was|were|ha[sd]|will|must|costs?|appl(?:y|ies))\b")
_STATEMENT = re.compile(r"\b(?:the|are|has|have|does|your|must|can|cannot) \w{3}|\bis \w+ed\b")
_FIRST_PERSON = re.compile(r"\b(?:i|me|my)\b")


@lru_cache(maxsize=256)
def makes_no_claim(sentence: str, phrases: tuple[str, ...] = ()) -> bool:
    """Whether a sentence plainly makes no claim: each of its clauses only declines or is talk."""
    parts = clauses(plain(sentence))
    return bool(parts) and all(only_declines(p, phrases) or is_only_talk(p) for p in parts)


def must_be_a_claim(sentence: str) -> bool:
    """Whether a sentence holds a figure, or is an English statement with no sign of being talk."""
    text = plain(sentence)
    if _DIGIT.search(_SOURCE_NUMBER.sub("", text)):
        return True
    return bool(_STATEMENT.search(text)) and not sounds_like_talk(text) and not declines(text)


def is_only_talk(clause: str) -> bool:
    """Whether a plain clause is a courtesy or about the answer, and has no word besides.

    A count in words does not matter ("There are three reasons"), but one in digits does.
    """
    if _DIGIT.search(clause) or not (words := content_of(clause).words) <= _TALK_OR_NEGATION:
        return False
    if NEGATION in words:  # "No worries" is talk, and "No documents are needed" is not
        return not words.isdisjoint(COURTESY.words)
    return not words.isdisjoint(COURTESY.words | FRAMING.words)


def sounds_like_talk(text: str) -> bool:
    """Whether plain text has any sign of being said to the reader, or about the answer."""
    if text.endswith((":", "?", "!")) or is_referral(text):
        return True
    words = content_of(text).words
    if not (words.isdisjoint(COURTESY.words) and words.isdisjoint(FRAMING.words)):
        return True
    return bool(_FIRST_PERSON.search(text)) and is_english(text)


def is_referral(clause: str) -> bool:
    """Whether a plain clause tells the reader to ask or look elsewhere."""
    return bool(_REFERRAL.search(clause))


def only_declines(clause: str, phrases: tuple[str, ...] = ()) -> bool:
    """Whether a plain clause declines, and has no room for a fact beside that."""
    if not declines(clause, phrases):
        return False
    for phrase in normalised_phrases(phrases):
        if phrase in clause:
            return not _DIGIT.search(clause.replace(phrase, ""))
    parts = re.split(r", |: |(?:^| )(?:and|because|since|so) ", clause)
    return all(declines(p) or is_only_talk(p) or not _STATES.search(p) for p in parts)
