"""What a citation looks like, in each of the styles that models write."""

import re

from spanscore.text.figures import NUMBER_WORDS
from spanscore.text.patterns import Pattern

# The words with which a model numbers its passages, as in "Source 2".
LABEL = (
    r"(?:(?:source|passage|document|doc|context|chunk|excerpt|snippet|reference|ref|citation"
    r"|cite|id|fuente|documento|référence)s?|quellen?|dokumente?|font[ei]s?|bron(?:nen)?"
    r"|источники?|документы?|来源|來源|文档|资料|参考|出典|資料|출처|문서)"
)
# The words that head a list of sources, or open a note such as "Source: fares.md".
SOURCES = (
    r"(?:(?:source|reference|citation|footnote|fuente|referencia|référence)s?(?:\(s\))?"
    r"(?: used| cited)?|quellen?|font[ei]s?|bron(?:nen)?|источники?"
    r"|来源|來源|参考资料|参考文献|出典|출처)"
)
FILE_NAME = r"[\w./-]{1,100}\.(?:md|mdx|txt|pdf|html?|docx?|pptx?|xlsx?|rst|csv|json)"
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"

# [2], [doc-id], [^2], 【4:0†file】 or a Markdown link. A sentence in brackets is no citation.
_IN_BRACKETS = (
    r"\^?[\[【［]{1,2}(?!(?-i:I) )(?P<brackets>[^\[\]【】［］\n]{1,200})(?<![.!?。])[\]】］]{1,2}"
    r"(?:\((?P<link>[^()\s]{1,500})\))?"
)

# Most text in parentheses is prose, so it must be labelled as a source or be a file's name.
_MORE_NUMBERS = rf"(?: ?(?:[,;&、，–-]|and|und|et|y) ?(?:{LABEL}\.? ?)?#?\d{{1,9}}){{0,20}}"
_PLACE = r"(?:[,;:] [^()\n]{1,60})?"  # in the source, such as a page
_IN_PARENTHESES = (
    r"[(（](?:(?:see|cf\.|from|per|siehe|vgl\.) )?[*_`]{0,2}(?P<parentheses>"
    rf"{LABEL}[ .:：#=_-]{{0,3}}\d{{1,9}}{_MORE_NUMBERS}{_PLACE}"
    rf"|(?:{SOURCES}|doc|document|ref) ?[:：][^()（）\n]{{1,200}}"
    rf"|{FILE_NAME}{_PLACE}"
    r")[*_`]{0,2}[)）]"
)
# A bare "(2)" cites only at the end of a sentence. Elsewhere it numbers an item, or repeats a word.
_REPEATS_A_WORD = "|".join(rf"(?<=\b{word} \(){n}\)" for word, n in NUMBER_WORDS.items())
_BARE_NUMBER = (
    rf"(?<=[^\s:;,] )\((?=\d)(?!{_REPEATS_A_WORD})"
    r"(?P<bare>1?\d(?:, ?1?\d){0,9})\)(?=(?: ?\(1?\d\)){0,9}(?:[.!?。]|$))"
    r"|(?<=\d\))\((?P<next_bare>1?\d)\)"
)

# A raised number is an exponent after a variable, a unit of length, 2 or 10: x², m³, 10⁶.
# Nobody writes the exponent 1.
_NO_EXPONENT = (
    rf"(?<![⁻⁺{SUPERSCRIPTS}])(?:(?=¹(?![{SUPERSCRIPTS}])|<sup>1<|\^1\^)|"
    r"(?<!(?<![a-zà-ÿα-ω'’])[a-zα-ω])(?<!(?<![a-z])(?:[cdkmn]m|ft|in|yd|mi|mc))(?<![\d方 ]米)"
    r"(?<!(?<![\d$€£.,:])2)(?<!(?<![\d$€£.,:])10))"
)
_RAISED = (
    rf"{_NO_EXPONENT}(?:"
    rf"(?P<raised>[{SUPERSCRIPTS}]{{1,4}}(?:[,˒⸴⁻ ] ?[{SUPERSCRIPTS}]{{1,4}}){{0,20}})"
    rf"(?![a-z{SUPERSCRIPTS}]| ?[=+×])"
    r"|<sup>(?:<a [^<>]{1,500}>)?(?P<sup>\d[\d,;– -]{0,40})(?:</a>)?</sup>"
    r"|\^(?P<carets>\d[\d,]{0,20})\^)"
)
_IN_TAGS = (
    r"<sup>(?:<a [^<>]{1,500}>)?[\[(](?P<sup_brackets>[^<>\n]{1,200}?)[\])]"
    r"(?:\([^()\s]{1,500}\))?(?:</a>)?</sup>"
    r"|<(?:cite|ref|source|citation)>(?P<tag>[^<>\n]{1,200})</(?:cite|ref|source|citation)>"
)

CITATION = Pattern(
    rf"(?=[\[【［(（<^{SUPERSCRIPTS}])"
    rf"(?:{_IN_BRACKETS}|{_IN_PARENTHESES}|{_BARE_NUMBER}|{_IN_TAGS}|{_RAISED})",
    re.IGNORECASE | re.MULTILINE,
)

# What `masked_citations` puts in place of each character of a citation.
CITED = "\ufff9"
# What stands around citations and belongs to them: **[1]**, \[1\], ([1]) and (Source [1]).
_MARKS = rf"{CITED}(?:[ ,;\\]{{0,3}}{CITED})*+"
_WRAPPED = Pattern(
    rf"(?=[\\*_`(<])(?:\\{CITED}++|([*_`]{{1,3}})\\?{_MARKS}\1"
    rf"|<(a|b|i|em|strong|span|sup)\b[^<>]{{0,500}}>{_MARKS}</\2>"
    rf"|\((?:see )?(?:{LABEL}:? ?)?\\?{_MARKS}\))",
    re.IGNORECASE,
)

# A citation in the sentence's own words: "According to Source 2, ...".
_SOURCE_WORD = r"(?:source|passage|document|context|chunk|excerpt|quelle)[sn]?"
_NUMBERED_SOURCE = rf"{_SOURCE_WORD} #?\d\d?{_MORE_NUMBERS}(?![.,]?\d)\b"
MENTION = Pattern(rf"\b{_NUMBERED_SOURCE}", re.IGNORECASE)
_ATTRIBUTION = Pattern(
    r"\b(?:according to|(?:as )?per|based on|as (?:\w+ed|shown|seen|found) (?:in|by)"
    rf"|see|laut|gemäß) {_NUMBERED_SOURCE},?",
    re.IGNORECASE,
)

# "Source: fares.md" after a sentence. "Reference: AB12" is as likely a part of the answer.
_SOURCE_NOTE = Pattern(
    rf"(?<=[.!?。！？\n])[ *_(—–-]{{0,6}}(?!reference\b){SOURCES}[*_ ]{{0,3}}[:：]"
    r"(?P<names>(?:[^\n.。]|\.(?! ))*)",
    re.IGNORECASE,
)


def cited_text(mark: re.Match[str]) -> str:
    """What a match of CITATION says, without its brackets or tags: "2" for "<sup>2</sup>"."""
    return next(text for text in mark.groups() if text)


def masked_citations(text: str) -> str:
    """A text with CITED for each character of a citation, and of the emphasis or the like on it."""
    masked = CITATION.sub(_mask, text)
    if CITED in masked:
        masked = _WRAPPED.sub(_mask, _WRAPPED.sub(_mask, masked))  # twice, as in (**[1]**)
    return masked


def without_marks(text: str) -> str:
    """A text without what `masked_citations` masks."""
    return masked_citations(text).replace(CITED, "")


def _mask(match: re.Match[str]) -> str:
    return CITED * len(match[0])


def cited_in_words(text: str) -> list[str]:
    """What a text cites without a mark: "Source 2" in a sentence, or the names after "Source:"."""
    notes = _SOURCE_NOTE.findall(f"\n{text}")
    return [*MENTION.findall(text), *[names.strip(" .*_)") for names in notes]]


def without_citing_words(text: str) -> str:
    """A text without "According to Source 2," and without notes such as "Source: fares.md"."""
    return _ATTRIBUTION.sub("", _SOURCE_NOTE.sub("", text))
