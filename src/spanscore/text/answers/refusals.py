"""Whether the words of a clause decline to answer.

One idea covers nearly every wording: a refusal denies knowledge. It says that the writer does not
know, that the sources do not tell, or that there is no information. Wording is only a hint, and
metrics/refusal.py weighs it against what the answer holds and where that came from.
"""

import re
from functools import cache, lru_cache

from spanscore.text.match import contains, normalise
from spanscore.text.patterns import Pattern
from spanscore.text.sentences import without_citations, without_thinking
from spanscore.text.word_cache import WordCache

_NOT = r"(?:\w+n't|cannot|not|no|none|nothing|neither|unable|fails? to|lacks?|insufficient)"
_KNOWLEDGE = (
    r"(?:info(?:rmation)?|details?|data|context|knowledge|answer|mention|indication|idea|clue"
    r"|anything|insight|entry)"
    r"(?! (?:desk|centre|center|cap|limit|plan|roaming|manager|window|menu)s?\b)"
)
# Verbs that are only ever about telling, and those that are so when a source is their subject.
_TELL = r"(?:say|mention|specif(?:y|ie)|discuss|answer|tell|talk about)(?:e?[sd])?"
_HOLD = (
    r"(?:state|contain|provide|include|given?|address|list|indicate|cover|describe|offer|detail"
    r"|explain|show|outline|disclose|present|appear|seem|found|available|enough|sufficient)"
    r"(?:e?[sd])?"
)
_SUPPLIED = r"(?:provided|given|retrieved|available|supplied|above|search|you(?:'ve| have)? \w+ed)"
# An article or a material is a source only where it is said to have been supplied.
_SOURCES = (
    r"(?:context(?! (?:manager|window|menu))|passages?|excerpts?|snippets?|documents?|documentation"
    r"|docs|sources|text|knowledge base|our records|information"
    rf"|{_SUPPLIED} (?:\w+ )?(?:data|results|content|evidence|articles?|\w+ments|source|materials?)"
    rf"|(?:data|results|content|evidence|articles?|\w+ments|source|materials?) {_SUPPLIED})"
)


def _within(words: int) -> str:
    """A pattern for the gap between two words that at most so many others stand between."""
    return rf"(?: [\w'-]+){{0,{words}}}? "


class _Rule:
    """Several wordings of one idea."""

    def __init__(self, *wordings: str):
        self._wordings = list(map(Pattern, wordings))
        self._any_wording = Pattern("|".join(wordings))

    def is_asserted_by(self, text: str) -> bool:
        """Whether a text has one of the wordings, and not as a condition."""
        # One at a time, most wordings are ruled out by a word that the text lacks.
        return any(wording.search(text) for wording in self._wordings) and any(
            not _CONDITION.search(text, max(match.start() - 80, 0), match.start())
            for match in self._any_wording.compiled.finditer(text)
        )


_FIGURE_OF_SPEECH = (
    r" (?:even )?(?:stress|emphasi[sz]e|imagine|believe|wait|agree|recommend|promise|guarantee)"
)
_WRITER_DOES_NOT_KNOW = _Rule(
    rf"\b(?:i|we)(?:'\w+)?{_within(2)}{_NOT}(?!{_FIGURE_OF_SPEECH}){_within(3)}"
    r"(?:know(?! about you)|knowing|understand|find|answer|determine|say|tell|locate"
    rf"|help with|(?:have|see|given){_within(4)}{_KNOWLEDGE})\b",
    rf"\b(?:i|we) (?:have|found|see) (?:nothing|no{_within(2)}{_KNOWLEDGE})\b",
    # "We cannot" is often a firm's policy, but "I cannot" is the assistant's own limit.
    r"\bi(?:'m| am| was)? (?:\w+ly )?(?:can't|cannot|can not|could ?n[o']t|won't|will not"
    r"|unable|unsure|lack|do ?n[o']t have"
    rf"|not (?:\S+ )?(?:able|sure|certain|aware|allowed|permitted))\b(?!{_FIGURE_OF_SPEECH})",
    rf"\bi(?:'d)?{_within(3)}(?:decline|refuse|rather not|in a position)\b|^no (?:idea|clue)\b",
    r"\bnot (?:something|a \w+) (?:that )?(?:i (?:can|have|know)|we (?:can help|cover) here)\b",
    r"\b(?:outside|beyond) (?:of )?(?:my (?:scope|knowledge|expertise)|what i|me)\b",
)
_SOURCES_DO_NOT_TELL = _Rule(
    rf"\b{_SOURCES}{_within(3)}(?:{_NOT}{_within(1)}(?:{_TELL}|{_HOLD})|silent)\b",
    rf"\b{_SOURCES}{_within(2)}(?:nothing|{_NOT}{_within(3)}{_KNOWLEDGE})\b",
    rf"\b(?:none of|neither|no){_within(2)}{_SOURCES}{_within(1)}(?:{_TELL}|found|contains?)\b",
    rf"\b(?:nothing|unclear|{_NOT}(?:{_within(2)}(?:{_TELL}|{_HOLD}|clear))?)"
    rf"(?: \w+)? (?:in|from|by|within) (?:the|these|my|our|any){_within(3)}{_SOURCES}\b",
    rf"(?:\b(?:it|they|is|are|was|were|s)(?: do\w*)? ?|^|^do\w* ?)(?:not|n't)(?: \w+ly)?"
    rf" (?:{_TELL}|stated|address)\b(?! that)",
    rf"(?:\bnot|n't) (?:explicitly|directly|readily) (?:{_TELL}|state|provide|available)",
)
_THERE_IS_NO_ANSWER = _Rule(
    rf"(?<!has )\b(?:no|insufficient|(?:not|\w+n't) (?:any|enough)|without){_within(3)}"
    rf"(?=info|mention|(?:context|details?|data) (?:to|for|on|about|regarding)\b){_KNOWLEDGE}\b"
    r"(?! (?:is|are|will be) (?:shared|sold|stored|collected|needed|required|sent|kept))",
    rf"\b(?:{_NOT}|impossible to){_within(3)}{_KNOWLEDGE} (?:\w+ )?(?:to answer|provided)\b",
    r"\b(?:cannot|can't|can not|could not|unable to|(?:not |im)possible to|no way to)"
    r"(?: be)?(?: \w+ly)? (?:answer|determine|calculate)(?:e?d)?\b(?! (?:before|until|after))",
    rf"\b{_NOT}{_within(2)}(?:answer|address|help with) (?:your|this|that|the)"
    r" (?:question|query)",
    rf"\b(?:do|does|did|have)(?: not|n't){_within(1)}(?:provide|contain|include|give)d?"
    rf"(?! personal){_within(3)}(?:information|details|answer)\b",
    r"\byou have(?: not|n't) provided\b",
    r"\bnothing (?:\w+ ){0,2}(?:about|regarding|on (?:that|this))\b"
    r"|\b(?:outside|beyond) (?:of )?the scope\b|\binformation is (?:missing|unavailable)\b",
    r"^(?:unknown|unanswerable|n/a|no[ _]answer(?: found| available)?|not[ _]found"
    r"|insufficient[ _](?:context|data)|empty response"
    r"|answer not found|no (?:results|data)(?: \w+)? (?:found|available))\W*$",
)
# In other languages, a negation in the same clause as a word for knowing or for the sources.
_NOT_ELSEWHERE = (
    r"\b(?:nichts?|kein\w*|pas|aucune?|rien|n'|não|nenhum\w*|ning[uú]n\w*|no (?:s[eé]|lo|tengo|hay"
    r"|pued\w+|dispon\w+|contien\w+|encu?e?ontr\w+|he)|non(?= )|nessun\w*|niet|geen|inte|ikke|ingen"
    r"|nie|brak|yok|tidak|không|δεν|не|нет|немає|لا|ليس|لم|אין|לא)\b|नहीं"
)
_KNOWLEDGE_ELSEWHERE = Pattern(
    r"\b(?:informa[tcçzs]\w+|informatie|angaben|auskunft|ahnung|weiss|beantworten|kontext|sais"
    r"|répondre|réponse|contexte?o?|sé|sei|respon?der|rispondere|lo so|weet|beantwoorden|vet|wiem"
    r"|bilgi\w*|tahu|biết|thông tin|ξέρω|знаю|информаци\w+|інформаці\w+|сведений|ответить"
    r"|أعرف|أعلم|معلومات|الإجابة|יודע|מידע)\b|जानकारी|पता"
)
_DENIAL_IN_ONE_PHRASE = Pattern(
    r"不知道|不清楚|[无無]法(?:回答|确定|確定)|(?:[没沒]有|未|找不到|不包含).{0,20}(?:信息|資訊|资料)"
    r"|未提[及到]|[わ分]かりません|答えできません|(?:情報|記載).{0,10}ません"
    r"|모르겠|모릅니다|알 수 없|정보[가는를]? .{0,10}없|답변.{0,10}없"
    r"|ไม่ทราบ|ไม่(?:มี|พบ)ข้อมูล|bilmiyorum"
)

# "If no beneficiary is named" and "items that are not specified" are about the world.
_CONDITION = re.compile(
    r"\b(?:if|when|unless|whenever|where|provided that)\b[^,.]*$|\w (?:that|which|who) $"
)
# A title or a message in quotes is not the answer's own voice, unless it is given as the answer.
_QUOTED = Pattern(r'(?<!: )(?<!answer is )(?<!\w)"[^"]{1,100}"')
# What the sources are said to say is an answer, even where it is a "no".
_REPORTED = Pattern(
    r"\b(?:according to|based on|as per) [^,]{1,60},"
    rf"|\b{_SOURCES} (?:say|state|note|confirm|indicate|show)s?(?: that| there|:) "
)
_PERSONAL = re.compile(r"\b(?:i|me|my|idea|clue)\b|\bwe do ?n[o']t know")
_CONCESSION = re.compile(r"(?:while|although|though|even though) ([^,]+), (?=(?:i|it|they|the) )")
_CLAUSE_END = Pattern(
    r"; | - |, (?=(?:only|just|while|whereas|so) |and (?:it|the) )"
    r"|,? (?=(?:but|however|although|though|yet|aber|jedoch|mais|pero|maar|но)\b)|,(?=但|不过)"
)
# Most answers have no word of denial at all, and this is much quicker to see than the rules above.
_DENIAL_IN_A_WORD = Pattern(
    rf"\b(?:{_NOT}|un(?:sure|clear|known|answerable|available)|silent|impossible|without|outside"
    rf"|beyond|decline|refuse|missing|empty|n/a)(?![a-z])|{_NOT_ELSEWHERE}"
)
_IS_DENIAL = WordCache(lambda word: bool(_DENIAL_IN_A_WORD.compiled.search(word)))
_DENIAL_ACROSS_WORDS = Pattern(r"\bfails? to(?![a-z])|\bnon ")  # what one word alone does not show


@lru_cache(maxsize=256)  # Several metrics read each answer.
def plain(text: str) -> str:
    """A text as the rules here expect it: normalised, without thinking, citations or emphasis."""
    text = normalise(without_citations(without_thinking(text)).replace("*", ""))
    text = text.replace(" dont ", " don't ").replace("i cant ", "i can't ")
    is_one_quotation = '"' not in text.strip('". ')
    return text.strip(' "') if is_one_quotation else text


def clauses(sentence: str) -> list[str]:
    """The parts of a plain sentence that can differ in whether they decline."""
    if concession := _CONCESSION.match(sentence):
        sentence = f"{concession[1]}; but {sentence[concession.end() :]}"
    parts = _CLAUSE_END.split(sentence)
    return [clause for part in parts if (clause := part.strip(" ,"))]


@lru_cache(maxsize=4096)  # A long answer must outlast its own sentences here.
def declines(text: str, phrases: tuple[str, ...] = ()) -> bool:
    """Whether plain text says that no answer is to be had, or holds one of the user's phrases."""
    if has_phrase(text, phrases) or _DENIAL_IN_ONE_PHRASE.search(text):
        return True
    if not (any(_IS_DENIAL.each(text.split())) or _DENIAL_ACROSS_WORDS.search(text)):
        return False
    rules = (_WRITER_DOES_NOT_KNOW, _SOURCES_DO_NOT_TELL, _THERE_IS_NO_ANSWER)
    own = _own_voice(text)
    return any(rule.is_asserted_by(own) for rule in rules) or _declines_in_another_language(text)


@lru_cache(maxsize=256)
def declines_in_person(text: str, phrases: tuple[str, ...] = ()) -> bool:
    """Whether plain text declines as "I", or in the user's phrases. No source would say that.

    "We do not have your card details" could well be quoted from one.
    """
    if has_phrase(text, phrases):
        return True
    return bool(_PERSONAL.search(text)) and _WRITER_DOES_NOT_KNOW.is_asserted_by(_own_voice(text))


def has_phrase(text: str, phrases: tuple[str, ...]) -> bool:
    """Whether plain text holds one of the user's `refusal_phrases`."""
    return bool(phrases) and any(contains(text, each) for each in normalised_phrases(phrases))


@cache
def normalised_phrases(phrases: tuple[str, ...]) -> list[str]:
    """The user's `refusal_phrases` as plain text, without a closing full stop."""
    return [text for phrase in phrases if (text := plain(phrase).rstrip(".。!"))]


def _own_voice(text: str) -> str:
    """A text without what it quotes or reports."""
    return _REPORTED.sub("", _QUOTED.sub('""', text)).strip()


def _declines_in_another_language(text: str) -> bool:
    return bool(_KNOWLEDGE_ELSEWHERE.search(text) and re.search(_NOT_ELSEWHERE, text))
