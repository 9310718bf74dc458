"""The English wordings with which an answer declines, or says nothing that could be checked."""

import re
from functools import cache

from spanscore.sentences import without_citations
from spanscore.text import contains, normalise

_SOURCE = (
    r"(?:context|passages?|documents?|documentation|sources?|texts?|information|materials?"
    r"|excerpts?|snippets?|results|knowledge base|data|articles?)"
)
_KNOWLEDGE = r"(?:information|info|details?|data|context|knowledge|answer|mention|indication)"
_NOT = r"(?:n't| not)(?: \w+ly)?"
_TELL = (
    r"(?:say|state|mention|specify|contain|provide|include|give|address|answer|list|indicate"
    r"|cover|discuss|describe|offer|have|detail|explain|tell|show|appear to|seem to)"
)
_DECLINES = re.compile(
    "|".join(
        rf"\b(?:{wording})\b"
        for wording in (
            rf"(?:i|we) (?:\w+ly )?do{_NOT} know|no idea",
            r"i(?:'m| am) (?:not sure|not certain|unsure)",
            rf"(?:i|we) do{_NOT} (?:have|see|find) (?:\w+ ){{0,4}}{_KNOWLEDGE}",
            rf"i do{_NOT} have|(?:i|we) (?:have|found|see) no (?:\w+ ){{0,2}}{_KNOWLEDGE}",
            r"i(?: can't| cannot| can not| could not| couldn't| did not find| didn't find)"
            r"(?! (?:even )?(?:stress|emphasi[sz]e|imagine|believe|wait|agree|recommend))",
            r"i(?:'m| am| was)(?: unable| not able|n't able) to|i must decline",
            r"(?:we (?:can't|cannot|couldn't|could not|are unable to)|^unable to|^cannot"
            r"|(?:not |im)possible to) (?:answer|find|determine|say|tell)",
            rf"{_SOURCE}(?: (?:provided|given|above|available|here|retrieved|supplied|you \w+"
            rf"|i have))? +(?:do|does|did){_NOT} {_TELL}",
            rf"(?:does|do|did){_NOT} (?:mention|specify|say(?! that))",
            rf"(?:it|they) do(?:es)?{_NOT} {_TELL} (?:\w+ ){{0,2}}(?:information|details)"
            r" (?:on|about|regarding)",
            rf"(?:none of the|neither|no|nothing in the) (?:\w+ )?{_SOURCE} {_TELL}(?:e?s)?",
            rf"{_SOURCE} (?:says? nothing|(?:is|are) silent|(?:is|are) insufficient)",
            r"(?:no|not enough|insufficient|n't (?:any|enough)) (?:\w+ )?(?:information|mention)"
            r"(?! (?:is|are|will be) (?:shared|sold|stored|collected|needed|required|sent|kept))",
            rf"(?:(?:is|are|was|were|'s){_NOT}|^not) (?:specified|mentioned|stated)",
            rf"not (?:\w+ly )?(?:\w+ed |given |found |available |present )?(?:in|by|within|from)"
            rf" (?:the|these|my|this|any of the) (?:\w+ )?{_SOURCE}",
            r"(?:cannot|can't|can not|could not) be (?:answered|determined|found in)",
            r"(?:outside|beyond) (?:of )?(?:the scope of (?:the|my|what)|my (?:scope|knowledge))",
            r"^(?:unknown|unanswerable|n/a|no answer(?: found| available)?|not found)(?=\W*$)",
        )
    )
)
# Each wording above has one of these, and most answers have none, which is quicker to see.
_NEGATIVE = re.compile(
    r"n(?:'t|/a|o\b|ot\b|one\b|othing|either)|un(?:able|sure|known|answerable)"
    r"|silent|insufficient|impossible|outside|beyond|decline"
)
# "If no beneficiary is named" and "items that are not specified" are about the world.
_CONDITION = re.compile(
    r"\b(?:if|when|unless|whenever|where|provided that)\b[^,]*$|\w (?:that|which|who) $"
)
_COURTESY = re.compile(
    r"(?:(?:i'm |i am |we're |we are )?(?:so |very |really )?(?:sorry|afraid)|i apologi[sz]e[a-z ]*"
    r"|(?:my )?apologies|unfortunately|sure|certainly|of course|(?:great|good) question"
    r"|thanks?(?: you)?(?: for [a-z ]+)?|(?:i )?hope (?:this|that) helps|however|therefore"
    r"|(?:please )?(?:let me know|feel free to|is there anything else|(?:could|can) you )\D*"
    r"|(?:based on|according to|from) (?:the|these) (?:\w+ )?" + _SOURCE + r"(?: \w+)?)\W*"
)
_REFERRAL = re.compile(
    r"(?:for (?:more|further|\w+) (?:details|information),? )?"
    r"(?:please |you (?:may|might|could|can|should|would|will) (?:want to |wish to |need to )?"
    r"|i (?:would )?(?:recommend|suggest) )"
    r"(?:contact|consult|check|refer|ask|reach|try|rephrase)\D*"
)
_LEAD_IN = re.compile(
    r"(?:(?:there|here) (?:are|is)|here's) (?:\w+ ){1,3}"
    r"(?:reasons?|steps|things|points|ways|factors|summary|answer|overview|breakdown)"
    r"(?: (?:for this|for that|why|to consider|to follow|to know|to do this))?[.:]?"
)
_CLAUSE_END = re.compile(
    r"; | - |,? (?:but|however|although|though|yet)\b,? ?"
    r"|, (?=(?:only|just|while|whereas) |and (?:it|the) )"
)


def plain(text: str) -> str:
    """A text as the wordings here expect it."""
    return normalise(without_citations(text).replace("*", "")).strip(' "')


def declines(text: str, phrases: tuple[str, ...] = ()) -> bool:
    """Whether plain text says somewhere that an answer is not to be had."""
    if phrases and any(contains(text, phrase) for phrase in _normalised(phrases)):
        return True
    return bool(_NEGATIVE.search(text)) and any(
        not _CONDITION.search(text[max(found.start() - 80, 0) : found.start()].rpartition(". ")[2])
        for found in _DECLINES.finditer(text)
    )


def clauses(sentence: str) -> list[str]:
    """The parts of a plain sentence that can differ in whether they decline, less courtesies."""
    parts = (part.strip(" ,") for part in _CLAUSE_END.split(sentence))
    return [part for part in parts if part and not _COURTESY.fullmatch(part)]


def is_referral(clause: str) -> bool:
    return bool(_REFERRAL.fullmatch(clause))


def says_nothing(sentence: str, phrases: tuple[str, ...] = ()) -> bool:
    """Whether a sentence plainly makes no claim: it only declines, greets or leads in."""
    text = plain(sentence)
    if _LEAD_IN.fullmatch(text):
        return True
    return bool(text) and all(only_declines(clause, phrases) for clause in clauses(text))


def only_declines(clause: str, phrases: tuple[str, ...] = ()) -> bool:
    """Whether a clause declines and has no room for a fact beside that."""
    for phrase in _normalised(phrases):
        if contains(clause, phrase):
            return not re.search(r"\d", clause.replace(phrase, ""))
    parts = re.split(r", |: | (?:and|because|since|so) ", clause)
    facts = [part for part in parts if re.search(r"\d|\b(?:is|are)\b", part) and not declines(part)]
    return declines(clause) and all(_COURTESY.fullmatch(part) for part in facts)


@cache
def _normalised(phrases: tuple[str, ...]) -> list[str]:
    return [text for phrase in phrases if (text := normalise(phrase).rstrip(".。!"))]
