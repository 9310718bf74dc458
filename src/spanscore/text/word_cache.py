"""Reading each distinct word once. Texts are new, but their words seldom are."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Reading = TypeVar("Reading")

_MOST_WORDS = 100_000


class WordCache(dict[str, Reading]):
    """A function's result for each word. A look-up takes half as long as with `lru_cache`."""

    def __init__(self, read: Callable[[str], Reading]):
        self._read = read

    def __missing__(self, word: str) -> Reading:
        if len(self) >= _MOST_WORDS:
            self.clear()
        reading = self[word] = self._read(word)
        return reading

    def each(self, words: Iterable[str]) -> Iterator[Reading]:
        return map(self.__getitem__, words)
