"""Regular expressions that cost little until a text can match them.

Most rules here look for something rare, and `re` tries a rule at every position of a text, which
takes 20 to 200 times as long as looking for a fixed string. So a text is first searched for the
rule's clues, and a rule is compiled only once a text has them.
"""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from spanscore.text.clues import Clue, ClueFinder, Parts, folded, has_all, parse

_IGNORES_CASE_IN_PART = re.compile(r"\(\?\w*i")


class Pattern:
    """A regular expression that gives the same results as `re.compile(source, flags)`."""

    def __init__(self, source: str, flags: int = 0):
        self._source = source
        self._flags = flags
        self._ignores_case = bool(flags & re.IGNORECASE or _IGNORES_CASE_IN_PART.search(source))

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        """For a match at or near one position, which is quicker than a look at the whole text."""
        return re.compile(self._source, self._flags)

    def search(self, text: str) -> re.Match[str] | None:
        return self.compiled.search(text) if self._may_match(text) else None

    def finditer(self, text: str) -> Iterable[re.Match[str]]:
        return self.compiled.finditer(text) if self._may_match(text) else ()

    def findall(self, text: str) -> list[Any]:
        return self.compiled.findall(text) if self._may_match(text) else []

    def split(self, text: str) -> list[str]:
        return self.compiled.split(text) if self._may_match(text) else [text]

    def sub(self, replacement: str | Callable[[re.Match[str]], str], text: str) -> str:
        return self.compiled.sub(replacement, text) if self._may_match(text) else text

    def _may_match(self, text: str) -> bool:
        if text.isascii():
            return has_all(self._ascii_clues, text.lower() if self._ignores_case else text)
        return has_all(self._clues, folded(text) if self._ignores_case else text)

    @cached_property
    def _parts(self) -> Parts:
        return parse(self._source, self._flags)

    @cached_property
    def _clues(self) -> list[Clue]:
        return ClueFinder(self._ignores_case, is_ascii=False).find(self._parts)

    @cached_property
    def _ascii_clues(self) -> list[Clue]:
        return ClueFinder(self._ignores_case, is_ascii=True).find(self._parts)
