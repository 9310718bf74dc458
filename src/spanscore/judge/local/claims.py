"""What a sentence claims about the world, without its talk about the sources and the answer."""

import re

from spanscore.declining import clauses, is_referral, only_declines, plain, says_nothing
from spanscore.judge.local.words import stems
from spanscore.sentences import without_citations

_SOURCE = (
    r"(?:(?:the|these|this|all|both|given|provided|retrieved|above|available|first|second|third) )*"
    r"(?:passages?|contexts?|documents?|sources?|texts?|information|excerpts?)"
    r"(?: \d{1,2}(?:(?:,|,? and| &) (?:passage )?\d{1,2})*)?(?: provided| given| above)?"
)
_REPORTS = (
    r"(?:state|say|mention|describe|provide|discuss(?:es)?|explain|suggest|note|indicate|show"
    r"|highlight|emphasi[sz]e|recommend|add|confirm)s?"
)
_ATTRIBUTION = re.compile(
    "|".join(
        (
            rf"\b(?:based on|according to|as per|(?:as|this is) \w+ed in) (?:{_SOURCE} in )?"
            rf"{_SOURCE}(?:,|(?=[.:;)]|$| the ))",
            rf"^{_SOURCE} (?:also |further |\w+ly )?{_REPORTS}"
            r"(?: that| information (?:about|on))? ",
            rf"\((?:(?:see|from|ref|refer to|source):? )?{_SOURCE}\)",
            r"\b(?:in|from) passages? \d{1,2}\b|^(?:passage|step|option|answer) ?\d{0,2}:",
        )
    ),
    re.IGNORECASE,
)
_CONNECTIVE = re.compile(
    r"(?:^[\s,]*|, )(?:therefore|however|additionally|also|overall|finally|so|thus|alternatively"
    r"|furthermore|moreover|in (?:summary|conclusion|addition|contrast|short)|to summari[sz]e"
    r"|on the other hand|for (?:example|instance)|sure|note)[,:!]",
    re.IGNORECASE,
)
# "It" is the passage here, as the object shows: "it does not provide cover" is a claim.
_SILENCE = re.compile(
    r"(?:(?:it|they) )?(?:do(?:es)?(?: not|n't) (?:explain|(?:provide|offer|give|contain) "
    r"(?:\w+ ){0,2}(?:information|instructions|details))|is unable to answer)\b[^,;\d]*"
)
FRAMING = stems(
    "passage context document source text information answer question provide given based "
    "following step way reason method example several few main brief mention summary guide "
    "however therefore additionally sure according include involve various specific typically "
    "difference use make need first enough"
)
_PLEASANTRIES = stems("hope help good luck great thank please let know feel free ask I me glad")


def claim_of(sentence: str, query: str) -> str | None:
    """The statement to look for in the context. None if the sentence makes no claim."""
    if says_nothing(sentence) or is_referral(plain(sentence)):
        return None
    text = " ".join(re.sub(r"\*\*|`", "", without_citations(sentence)).split())
    text = _CONNECTIVE.sub(" ", text).strip()
    parts = clauses(plain(text))
    stated = [part for part in parts if not (only_declines(part) or _SILENCE.fullmatch(part))]
    if stated != parts:
        text = ", ".join(stated)
    text = _ATTRIBUTION.sub("", text)
    text = re.sub(r" (?=[.,;:](?:\s|$))", "", " ".join(_CONNECTIVE.sub(" ", text).split()))
    words = stems(text) - FRAMING
    # A lead-in repeats the question, and leaves the claims to what follows it.
    own = words - stems(query)
    leads_in = text.endswith(":") and len(own) <= 2 and not any(w[0].isdigit() for w in own)
    return None if leads_in or words <= _PLEASANTRIES else text
