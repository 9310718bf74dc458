"""An answer's prose: what is left without thinking, citations, lists of sources and markup."""

import html
import re
from functools import lru_cache

from spanscore.text.answers.citations import without_source_list
from spanscore.text.answers.envelope import without_envelope
from spanscore.text.marks import LABEL, MENTION, SOURCES
from spanscore.text.patterns import Pattern
from spanscore.text.sentences import without_citations

_THINKING_TAGS = r"think|thinking|thought|reasoning|scratchpad"
_THINKING = re.compile(
    rf"\s*<({_THINKING_TAGS})>.*?(?:</\1>|\Z)"  # it may have been cut off
    r"|(?=.*<)(?:(?!<think).)*?</think(?:ing)?>"  # some chat templates supply the opening tag
    r"|\s*\[THINK\].*?(?:\[/THINK\]|\Z)"
    r"|\s*<\|channel\|>analysis.*?(?:<\|channel\|>final<\|message\|>|\Z)",
    re.DOTALL | re.IGNORECASE,
)

_LINK = Pattern(r"\[([^\[\]\n]{1,200})\]\((?:[^\s()]|\([^\s()]{0,99}\)){1,500}\)")
_QUOTED_LIST = Pattern(r"""\[(\s*["'][^\[\]]*)\]""")  # a list in JSON, not a citation
# An address, or a reference such as "(Handbook, p. 12)" or "(Smith et al., 2020)".
_LOCATION = Pattern(
    r"https?://\S+|(?<!\S)[\w.+-]+@\w\S+"
    r"|\([^()\n]{0,100}?(?:\b(?:pp?\.|pages?|section) |§ ?)\d[^()\n]{0,20}\)"
    r"|\([A-Z][^()\n\d]{1,60}(?:,|et al\.) (?:19|20)\d\d\)"
)
_SOURCE_LINE = Pattern(
    rf"(?:^[^\w\n]{{0,9}}(?i:{SOURCES}|see also)|\bSources?)[*_ ]*[:：].*", re.MULTILINE
)
_HEADING = Pattern(r"^#{1,6} +(.*[^\s:.!?])$(?=\s*\S)", re.MULTILINE)
_ITEM_NUMBER = re.compile(r"\n *\(?\d{1,2}[.)] (?=\S)")
_MARKUP = Pattern(r"</?[a-zA-Z][^<>\n]{0,200}>|\*+|`{3}\w*|`|(?<!\w)_+|_+(?!\w)")
_WORD = re.compile(r"\w")


@lru_cache(maxsize=16)
def visible(answer: str) -> str:
    """What an answer says, without a reasoning model's thinking and any JSON around it.

    Empty if the model never got past its thinking.
    """
    text = without_envelope(answer.strip())  # the thinking may be inside the JSON, or before it
    thinking = _THINKING.match(text)
    return without_envelope((text[thinking.end() :] if thinking else text).strip())


@lru_cache(maxsize=1024)  # Several metrics read each answer.
def prose_of(answer: str, document_ids: tuple[str, ...] = ()) -> str:
    """The words of an answer that a new citation style or layout would leave as they are.

    `document_ids` are the ids of its context, which it may cite in any form.
    """
    text = html.unescape(visible(answer))
    body = _SOURCE_LINE.sub("", without_source_list(text))
    body = _QUOTED_LIST.sub(r"\1", _LINK.sub(_link_text, body))
    body = _LOCATION.sub("", MENTION.sub("", without_citations(body)))
    body = _HEADING.sub(r"\1:", body)  # a heading leads in to what follows
    for name in document_ids:
        body = _without_id(body, name)
    # An answer may be nothing but a bracket, a link or the name of a document.
    body = body if _WORD.search(body) else text
    return _MARKUP.sub("", _ITEM_NUMBER.sub("\n", f"\n{body}")).strip()


def _link_text(link: re.Match[str]) -> str:
    """A link's label is prose, unless it is only a rank or a word such as "source"."""
    is_citation = re.fullmatch(rf"{LABEL}? ?\d{{0,2}}", link[1], re.IGNORECASE)
    return "" if is_citation else link[1]


def _without_id(text: str, name: str) -> str:
    """The text without a document's id. An id that could be a word or a figure stays."""
    if name not in text or not re.search(r"[^\W\d]\d|\d[^\W\d]|[^\W\d][-_/#.:]+\w", name):
        return text
    return re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "", text)
