"""Which passages a sentence cites."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from spanscore.model.case import Document
from spanscore.text.marks import (
    CITATION,
    FILE_NAME,
    LABEL,
    SOURCES,
    SUPERSCRIPTS,
    cited_in_words,
    cited_text,
)
from spanscore.text.markup import with_blocks_as_lines
from spanscore.text.match import contains, normalise
from spanscore.text.patterns import Pattern
from spanscore.text.sentences import split_sentences, without_thinking

_LABEL = re.compile(rf"^(?:\^|#|(?:{LABEL}[ .:#=_-]*){{1,2}}|(?:[sd]|src|web|file)[ :]?(?=\d))|\^$")
_NUMBERS = re.compile(r"(\d{1,18})(?: ?- ?(\d{1,4}))?(?:†.*)?")
_FILE_SEARCH = re.compile(r"\d+:(\d{1,4})†(.*)")  # OpenAI's message:hit†file, with hits from 0
_SEPARATOR = re.compile(r" ?(?:[,;、&]| (?:and|und|et|y) ) ?")
_RAISED_SEPARATORS = str.maketrans("˒⸴ ", ",,,")
_PARENTHESES = re.compile(r"\(([^()\n]{1,200})\)")
_CODE = Pattern(r"```.*?```|`[^`\n]*[^`\s]\[[^`\n]*`", re.DOTALL)  # not a bare `[2]`
_FILE_NAME = re.compile(FILE_NAME)
_FILE_OR_ADDRESS = Pattern(rf"(?:https?://|www\.)[^\s<>()\[\]]+|(?<![\w./-]){FILE_NAME}\b")
_SITE = re.compile(r"(?:https?://|www\.)[^/]+/?")
# A number on a name in the middle of a sentence, as in "use array[1] for it".
_INDEX = Pattern(r"\[(?<=[a-z\d_].)\d+\](?= (?:[a-z]|[-+*/=<>]+ )|\.[a-z])")
_ATTACHED_AT_END = re.compile(r"[^\s\]](?:\[\d+\])++(?:[.!?]?\s+[A-Z]|[.!?]?$)", re.MULTILINE)
_LONGEST_RANGE = 100

_SOURCES_HEADING = rf"[#*_ (]*{SOURCES}[*_ ]*(?:[:：][*_ ]*|$)"
_SOURCES_LABEL = re.compile(_SOURCES_HEADING, re.IGNORECASE)
_ENTRY = (
    rf"(?:[-*•] |\d+[.)] |\(\d+\) |[\[【].*[\]】].*\w|[{SUPERSCRIPTS}]+ ?\w|<sup>.*</sup> ?\w"
    rf"|{LABEL} ?\d+ ?[:–-]).*"
)
# A list under its heading, or a footnote, which needs none.
_SOURCE_LIST = Pattern(
    rf"^{_SOURCES_HEADING}(?:\s*\n *{_ENTRY})+"
    rf"|^(?:\[\^[^\]\n]+\]:?|\[\d+\]:|[{SUPERSCRIPTS}]+|<sup>\d+</sup>) .*"
    rf"|^(?:\[\d+\]|{LABEL} ?\d+:) (?:{FILE_NAME}|https?://\S+) *$",
    re.IGNORECASE | re.MULTILINE,
)
_FOOTNOTE = Pattern(
    rf"^[-*• ]*(?:\[\^?([^\]\n]+)\]|(?:<sup>|\(|{LABEL} ?)?(\d+)(?:</sup>)?)[.:)]? ?(.+)",
    re.MULTILINE,
)
_LAYOUT = Pattern(
    r"^#{1,6} [^\[\n]*$|^\*\*(?:\d\d?\. )?[^*\[.!?。\n]+\*\*:? *$"  # a heading
    r"|^\|.*\n\|[-:| ]+$"  # a table's head
    r"|^ *```(?s:.*?)^ *```",
    re.MULTILINE,
)


class CitedNumber(NamedTuple):
    """A number in a citation, which may be a passage's rank or its id."""

    value: int
    called_id: bool  # as in [ID:2]


def without_source_list(answer: str) -> str:
    """An answer without its list of sources and its footnotes."""
    return _SOURCE_LIST.sub("", answer.replace("\r\n", "\n")) if "\n" in answer else answer


def citable_sentences(answer: str) -> list[str]:
    """An answer's sentences, less headings, code and the list of sources, which cite for none."""
    answer = with_blocks_as_lines(without_thinking(answer))
    prose = without_source_list(answer)
    if "\n" in answer:
        prose = _LAYOUT.sub(_unless_it_cites, prose)
    sentences: list[str] = []
    for sentence in split_sentences(prose):
        if sentences and _SOURCES_LABEL.match(CITATION.sub("", sentence)):
            # As in "It is free. Source: [2]". The line break keeps the note recognisable.
            sentences[-1] += f"\n{sentence}"
        else:
            sentences.append(sentence)
    return sentences or split_sentences(answer)


def _unless_it_cites(layout: re.Match[str]) -> str:
    """Removes a piece of layout, unless it is a heading with a citation, which makes a claim."""
    is_heading = layout[0].startswith(("#", "**"))
    return layout[0] if is_heading and CITATION.search(layout[0]) else ""


class CitationReader:
    """Reads the citations of one answer, against the documents that its generator was given.

    A name is a document's id. A number is a rank, or an id if `by_id` is set. Where the answer's
    footnotes or its list of sources say which document a number stands for, they decide, and so
    does a link. If they name a file or an address that is none of the documents', nothing is cited.
    """

    def __init__(self, answer: str, documents: Sequence[Document], *, by_id: bool = False):
        self._ids = [normalise(document.id or "") for document in documents]
        self._ranks: dict[str, list[int]] = {}
        for rank, id_ in enumerate(self._ids, 1):
            self._ranks.setdefault(id_, []).append(rank)
        self._documents = documents
        self._answer = answer
        self._by_id = by_id
        self.has_numeric_ids = any(map(str.isdecimal, self._ids))
        self._footnotes = self._read_footnotes(answer) if "\n" in answer else {}

    def cited_passages(self, sentence: str) -> tuple[int, ...]:
        """The ranks, counted from 1, of the passages that a sentence cites."""
        ranks: set[int] = set()
        for target in self._targets(sentence):
            if isinstance(target, CitedNumber):
                ranks.update(self.numbered(target.value, by_id=self._by_id))
            else:
                ranks.add(target)
        return tuple(sorted(ranks))

    def cited_numbers(self, text: str) -> list[CitedNumber]:
        """The numbers in a text's citations that could be ranks or ids."""
        return [target for target in self._targets(text) if isinstance(target, CitedNumber)]

    def numbered(self, number: int, *, by_id: bool) -> list[int]:
        """The ranks of the passages that a cited number means, read as an id or as a rank.

        Passages that have no numeric ids of their own were given them in the prompt, from 0.
        """
        if by_id and self.has_numeric_ids:
            return [
                rank
                for rank, id_ in enumerate(self._ids, 1)
                if id_.isdecimal() and id_.lstrip("0") == str(number).lstrip("0")
            ]
        rank = number + 1 if by_id else number
        return [rank] if 1 <= rank <= len(self._ids) else []

    def _targets(self, sentence: str) -> Iterator[int | CitedNumber]:
        """The ranks of the passages that a sentence cites by name, and the numbers it cites."""
        prose = _CODE.sub("", sentence)
        if _INDEX.search(prose) and not self._attaches_citations:
            prose = _INDEX.sub("", prose)
        for mark in CITATION.finditer(prose):
            text = self._text_of(mark)
            link = normalise(mark["link"] or "")
            if linked := self._named(link):
                yield from _narrowed(linked, text)
            elif not self._is_invented(link) or self._named(text):
                yield from self._read_mark(text)
        prose = CITATION.sub("", prose)
        for words in cited_in_words(prose):
            yield from self._read_mark(normalise(words))
        for aside in _PARENTHESES.findall(prose):
            yield from self._named(normalise(aside))

    @cached_property
    def _attaches_citations(self) -> bool:
        """Whether the answer cites as in "It is free[1].", so that "fare[1] is" cites too."""
        return bool(_ATTACHED_AT_END.search(self._answer))

    def _is_invented(self, source: str) -> bool:
        """Whether a link or a footnote names only files or addresses that the context lacks.

        That can be known only where the documents' ids are file names or addresses too.
        """
        names = [name.rstrip(".,") for name in _FILE_OR_ADDRESS.findall(source)]
        if names and not any(
            "://" in id_ for id_ in self._ids
        ):  # the files may well be on that site
            names = [name for name in names if not _SITE.fullmatch(name)]
        if not names or not all(map(_FILE_OR_ADDRESS.search, self._ids)):
            return False
        stems = set(map(_stem, self._ids))
        texts = [(document.text or "").casefold() for document in self._documents]
        return not any(
            _stem(name) in stems or any(name in text for text in texts) for name in names
        )

    def _text_of(self, mark: re.Match[str]) -> str:
        """A mark's normalised text, with the raised numbers that run together set apart."""
        if not mark["raised"]:
            return normalise(cited_text(mark).removesuffix("\\"))  # Markdown's \[2\]
        text = normalise(mark["raised"].translate(_RAISED_SEPARATORS))
        if text.isdecimal() and "0" not in text and not self._by_id and int(text) > len(self._ids):
            return ",".join(text)  # among three passages, ¹² is 1 and 2
        return text

    def _read_mark(self, text: str) -> Iterator[int | CitedNumber]:
        """What the normalised text of one citation points to. It may list several sources."""
        if hit := _FILE_SEARCH.fullmatch(text):
            yield from self._file_search_hit(int(hit[1]), hit[2])
            return
        for name in [text] if text in self._ranks else filter(None, _SEPARATOR.split(text)):
            bare = _LABEL.sub("", name)
            file = bare.partition("†")[2]
            if bare in self._footnotes:
                yield from self._footnotes[bare]
            elif ranks := self._named(name) or self._named(file or bare):
                yield from ranks
            elif (numbers := _NUMBERS.fullmatch(bare)) and not self._is_like_an_id(name):
                first, last = int(numbers[1]), int(numbers[2] or numbers[1])
                for number in range(first, min(last, first + _LONGEST_RANGE) + 1):
                    yield CitedNumber(number, called_id=text.startswith("id"))

    def _named(self, name: str) -> list[int]:
        """The ranks of the passages with this id, or else of those from the file of this name."""
        if not name or name.isdecimal():
            return []
        ranks = self._ranks.get(name, [])
        if ranks or ("." not in name and "/" not in name):
            return ranks
        file = name.partition("#")[0].rpartition("/")[2]
        spellings = {file, file.rpartition(".")[0]} - {""}
        return [
            rank
            for rank, id_ in enumerate(self._ids, 1)
            if id_ in spellings or id_.endswith(f"/{name}")
        ]

    def _file_search_hit(self, hit: int, file: str) -> list[int]:
        """The passages of the named file. Where the ids are no file names, the hit's position."""
        if ranks := self._named(file):
            return ranks
        if "." in file and any(map(_FILE_NAME.fullmatch, self._ids)):
            return []
        return [hit + 1] if hit < len(self._ids) else []

    def _is_like_an_id(self, name: str) -> bool:
        """Among documents named doc-7 and doc-9, "doc-2" is an absent document and not a rank."""
        stem = name.rstrip("0123456789")
        return bool(stem) and any(id_.rstrip("0123456789") == stem for id_ in self._ids)

    def _read_footnotes(self, answer: str) -> Mapping[str, list[int]]:
        """For each footnote or listed source that names a document, its passages' ranks, if any."""
        listed = _SOURCE_LIST.findall(answer.replace("\r\n", "\n"))
        lines = "\n".join(map(normalise, "\n".join(listed).splitlines()))
        footnotes = {}
        for label, number, entry in _FOOTNOTE.findall(lines):
            if ranks := self._named(entry.strip(" .*_`")) or self._files_in(entry):
                footnotes[label or number] = _narrowed(ranks, label or number)
            elif self._is_invented(entry):
                footnotes.setdefault(label or number, [])
        return footnotes

    def _files_in(self, entry: str) -> list[int]:
        """The passages whose id stands in a longer text, unless it is a plain word or number."""
        return [
            rank
            for rank, id_ in enumerate(self._ids, 1)
            if not (id_.isalpha() or id_.isdecimal()) and contains(entry, id_)
        ]


def _stem(name: str) -> str:
    """What is left of a file's name or an address without its folders, ending and fragment."""
    last = re.split("[#?]", name)[0].rstrip("/").rpartition("/")[2].removeprefix("www.")
    return last.rpartition(".")[0] or last


def _narrowed(ranks: list[int], number: str) -> list[int]:
    """Of a named document's passages, the one whose rank is the citation's number, or else all."""
    return [rank for rank in ranks if str(rank) == number] or ranks
