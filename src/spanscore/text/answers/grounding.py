"""Which words, names and figures of an answer's sentences are found in its context.

These features need no model. `answer_grounding` turns them into a score, and a judge can weigh
them beside its own.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from spanscore.text.answers.claims import (
    COURTESY,
    FRAMING,
    TALK,
    is_referral,
    makes_no_claim,
    sounds_like_talk,
)
from spanscore.text.answers.refusals import clauses, declines, plain
from spanscore.text.answers.words import NEGATION, Amount, Content, Findable, content_of, is_english
from spanscore.text.figures import figure_values
from spanscore.text.sentences import split_sentences

# Capitalised inside a sentence. German writes every noun so, and names are looked for in English.
_NAME = re.compile(r"[A-Z](?<=[a-z,] .)[^\W\d_]+(?: [A-Z][^\W\d_]+)*")
# "Hi Anna," or "Laut Handbuch:" before the rest of a sentence.
_OPENING = re.compile(r"[^,:，：、—]{1,80}(?:[,:] |[，：、—])(?=\s*\S)")
_SECOND_PERSON = re.compile(r"\b(?:you|your|we|our|us)\b")


class WordFeatures(Struct, frozen=True):
    """A sentence against its context. The question's words and small talk are in neither count."""

    sentence: str
    found_words: int
    found_figures: int
    new_words: frozenset[str]  # as stems
    new_names: frozenset[str]  # those of `new_words` that are written as names
    new_figures: frozenset[str]

    @property
    def found(self) -> int:
        return self.found_words + self.found_figures

    @property
    def new(self) -> int:
        return len(self.new_words) + len(self.new_figures)


def word_features(sentence: str, question: Content, context: Sequence[Findable]) -> WordFeatures:
    """What the context has and lacks of what a sentence adds to the question."""
    own = content_of(sentence).without(question, TALK)
    new = own.without(*context)
    names: frozenset[str] = frozenset()
    if new.words and (capitalised := _NAME.findall(sentence)) and is_english(plain(sentence)):
        names = new.words & content_of(" ".join(capitalised)).words
    return WordFeatures(
        sentence,
        found_words=len(own.words - new.words - {NEGATION}),
        found_figures=len(own.figures) - len(new.figures),
        new_words=new.words,
        new_names=names,
        new_figures=frozenset(f.scaled for f in new.figures if not _is_a_count(f, sentence)),
    )


def _is_a_count(figure: Amount, sentence: str) -> bool:
    """Whether a figure is a small number in words, as in "the two plans", which needs no source."""
    return figure.scaled in ("1", "2", "3") and figure.value not in figure_values(sentence)


def claim_features(
    prose: str, question: Content, context: Sequence[Findable], phrases: tuple[str, ...] = ()
) -> list[WordFeatures]:
    """The features of each claim of an answer: not of its greetings, lead-ins and refusals."""
    claims: list[WordFeatures] = []
    talk: list[WordFeatures] = []
    for sentence in split_sentences(prose):
        stated = _without_declining_clauses(sentence, phrases)
        features = word_features(stated, question, context)
        if features.found or not _is_talk(features):
            features = _without_lead_in(features, question, context)
        if features.found + features.new:
            (talk if _is_talk(features) else claims).append(features)
    # If all of it sounds like talk, what takes words from the context is the answer after all.
    return _without_talk_at_the_ends(claims or [each for each in talk if each.found])


def _without_talk_at_the_ends(claims: list[WordFeatures]) -> list[WordFeatures]:
    """Drops the openings and sign-offs that no list of words gives away, in any language.

    They stand before or after the claim that takes most from the context, and take little.
    """
    main = max(range(len(claims)), key=lambda place: claims[place].found, default=0)
    first, last = 0, len(claims) - 1
    while first < main and _may_be_talk(claims[first]):
        first += 1
    while last > main and _may_be_talk(claims[last]):
        last -= 1
    return claims[first : last + 1]


def share_reworded(prose: str, question: Content, context: Sequence[Findable]) -> float:
    """The share of all an answer's words, even "I" and "the", that neither source has.

    It tells a quotation from a retelling or a personal remark. Plain courtesies are left out.
    """
    stated = (sentence for sentence in split_sentences(prose) if not makes_no_claim(sentence))
    words = Content(content_of(" ".join(stated)).findable, frozenset())
    return len(words.without(question, *context)) / max(len(words), 1)


def _without_declining_clauses(sentence: str, phrases: tuple[str, ...]) -> str:
    """What is left of "Gold is not specified, but plus is 300 EUR": its second clause."""
    if not declines(plain(sentence), phrases):
        return sentence
    return ", ".join(part for part in clauses(plain(sentence)) if not declines(part, phrases))


def _without_lead_in(
    whole: WordFeatures, question: Content, context: Sequence[Findable]
) -> WordFeatures:
    """A sentence's features without an opening phrase that takes nothing from the context."""
    opening = _OPENING.match(whole.sentence)
    if not opening:
        return whole
    lead_in = word_features(opening[0], question, context)
    if lead_in.found or not (_is_talk(lead_in) or _may_be_talk(lead_in)):
        return whole
    return word_features(whole.sentence[opening.end() :], question, context)


def _is_talk(features: WordFeatures) -> bool:
    """Whether a sentence that is not mainly from the context is a courtesy or about the answer."""
    if features.found > features.new:
        return False
    text = plain(features.sentence)
    words = content_of(features.sentence).words
    courtesies, framing = len(words & COURTESY.words), len(words & FRAMING.words)
    if features.new_figures:  # a telephone number, or the "three" of "three reasons:"
        return is_referral(text) or text.endswith(":") or courtesies > len(features.new_words) + 1
    if text.endswith((":", "?")):
        return True
    return 3 * courtesies + framing >= len(features.new_words) and courtesies + framing > 0


def _may_be_talk(features: WordFeatures) -> bool:
    """Whether a sentence has no figure, takes little from the context, and may be personal."""
    if features.new_figures or features.found_figures or features.found > features.new:
        return False
    text = plain(features.sentence)
    if not is_english(text):
        return True
    is_personal = bool(_SECOND_PERSON.search(text)) and not features.new_names
    return is_personal or sounds_like_talk(text)
