"""The text that a reader sees in Markdown or HTML, and where each part of it stood."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator

from spanscore.text.patterns import Pattern

# Only HTML's own tags are markup: "<token>" and "List<String>" are text.
_INLINE_TAGS = (
    "a|abbr|b|big|cite|code|del|em|font|i|ins|kbd|mark|q|rb|ruby|s|small|span|strong|sub|time|tt"
    "|u|var|wbr"
)
_BLOCK_TAGS = (
    "article|aside|blockquote|body|caption|dd|details|div|dl|dt|figcaption|figure|footer|h[1-6]"
    "|header|hr|html|li|main|nav|ol|p|pre|section|summary|table|tbody|tfoot|thead|tr|ul"
)
_ATTRIBUTES = r"(?:(?:\s+[\w-]+)??\s+[\w:-]+=[^<>]{0,2000})?\s*/?"
_TARGET = r"(?:[^()\s]|\([^()\s]{0,200}\)){0,2000}+"
# Marks that most writers leave out: Hebrew and Arabic vowels, and the tatweel.
_OPTIONAL_MARKS = "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u0652\u0670"
_INVISIBLE = f"\u00ad\u200b\u2060\ufeff{_OPTIONAL_MARKS}"
_FIRST_CHARACTERS = rf"<&\[\]*`~\\¬¹²³⁴-⁹\u0301\u0307\u0308{_INVISIBLE}"

# The group's name says what takes the markup's place. Whatever has no group is just removed.
_MARKUP = Pattern(
    rf"""
    (?=(?-i:[\n{_FIRST_CHARACTERS}]))
    (?: (?P<struck> ~~(?![\s~])[^~\n]{{1,500}}~~
          | <(?:del|s|strike){_ATTRIBUTES}>[^<>]{{0,500}}</(?:del|s|strike)> )
      | <r[tp]>[^<>]{{0,100}}</r[tp]>                                  # a reading above its word
      | </?(?:{_INLINE_TAGS}){_ATTRIBUTES}>
      | (?:(?<=[a-z]{{3}})|(?<=[.,;:"”]))                              # a raised footnote mark
        (?:<sup>\[?\d{{1,3}}\]?</sup>|[¹²³⁴-⁹][⁰¹²³⁴-⁹]?)
      | (?P<line> </?(?:{_BLOCK_TAGS}){_ATTRIBUTES}>
          | \n[ ]{{0,3}}(?:(?:>[ ]?)+(?:\#{{1,6}}[ ])?|\#{{1,6}}[ ]|\+[ ]|={{3,}}) )
      | (?P<cell> </?t[dh]{_ATTRIBUTES}> )
      | (?P<wrap> <br\s*/?> )
      | (?P<space> </?(?:sup|img){_ATTRIBUTES}> | <!--[^<>]{{0,2000}}--> )
      | (?P<entity> &\#?\w{{2,10}}; )
      | \[(?=[^\[\]]{{1,500}}\][(\[](?!\d{{1,3}}\]))                  # the start of a link
      | \](?: \({_TARGET}(?:[ ]"[^"\n]{{0,200}}")?\) | \[(?!\d{{1,3}}\])[\w -]{{0,50}}\] )
      | \[\^\w{{1,20}}\] | (?<=[.,;:)"”])(?:\[\d{{1,3}}\])+            # a footnote's mark
      | (?<!\d)[*`]+ | [*`]+(?!\d) | ~~ | \\(?=[-+.])
      | (?<=[α-ωа-я])[\u0301\u0308]+ | (?<=i)\u0307                    # as in keys.fold
      | [\u00ad¬][ ]*\r?\n[ ]* | [{_INVISIBLE}] )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Most passages have no markup, and this shows it ten times as fast.
_MAY_BE_MARKUP = re.compile(f"[>#+={_FIRST_CHARACTERS}]")
_REPLACEMENTS = {None: "", "line": "\n", "cell": " | ", "wrap": "\n", "space": " ", "struck": " "}
_OPENING = re.compile(r"\s*(?:#{1,6} |> (?!\W?\d))+")  # a heading or a quotation, but not "> 5"
_LINK_TARGET = re.compile(rf"(?:\]\(|\bhref=[\"'])({_TARGET})")
_BLOCK_TAG = Pattern(rf"<(/?(?:{_BLOCK_TAGS}|br)){_ATTRIBUTES}>\s*", re.IGNORECASE)
_AS_MARKDOWN = {"br": "\n", "li": "\n- ", "/li": "\n"} | {f"h{n}": "\n\n# " for n in range(1, 7)}


def with_blocks_as_lines(text: str) -> str:
    """A text that is HTML, with its paragraphs, headings and items laid out as in Markdown.

    A text that only mentions a tag, and does not open with one, stays as it is.
    """
    if "<" not in text or not _BLOCK_TAG.compiled.match(text.lstrip()):
        return text
    return _BLOCK_TAG.sub(lambda tag: _AS_MARKDOWN.get(tag[1].lower(), "\n\n"), text).strip()


def visible_text(text: str) -> str:
    """A text without tags, emphasis, link targets, footnote marks or what is struck out.

    Entities are decoded.
    """
    if not _MAY_BE_MARKUP.search(text):
        return text
    return _MARKUP.sub(_replacement, _without_opening(text))


def link_targets(text: str) -> Iterator[tuple[int, str]]:
    """The position and the address of each link, which `visible_text` leaves out."""
    for link in _LINK_TARGET.finditer(text):
        yield link.start(1), link[1]


class SourceMap:
    """Turns positions in `visible_text(text)` into positions in `text`."""

    def __init__(self, text: str):
        # For each piece of markup: where its replacement starts and ends, and its own extent.
        self._starts: list[int] = []
        self._markup: list[tuple[int, int, int]] = []
        removed = 0
        for markup in _MARKUP.finditer(_without_opening(text)):
            start = markup.start() - removed
            end = start + len(_replacement(markup))
            self._starts.append(start)
            self._markup.append((end, *markup.span()))
            removed = markup.end() - end

    def source(self, at: int) -> tuple[int, int]:
        """The start and end of what the visible character at `at` was written as."""
        index = bisect_right(self._starts, at) - 1
        if index < 0:
            return at, at + 1
        visible_end, start, end = self._markup[index]
        if at < visible_end:
            return start, end
        position = end + at - visible_end
        return position, position + 1


def _without_opening(text: str) -> str:
    """The text with spaces in place of the marker of its first line."""
    marker = _OPENING.match(text)
    return " " * marker.end() + text[marker.end() :] if marker else text


def _replacement(markup: re.Match[str]) -> str:
    if markup.lastgroup == "entity":
        return html.unescape(markup[0]).strip("\u00ad\u200b")
    return _REPLACEMENTS[markup.lastgroup]
