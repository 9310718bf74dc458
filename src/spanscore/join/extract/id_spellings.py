"""The shorter names by which a gold set may know a document."""

import re
import unicodedata
from typing import NamedTuple
from urllib.parse import unquote

CHUNK = re.compile(r"(#[^#/]*|::[^:/]*|:\d+|[-_:/. ](chunk|part)[-_ ]?\d+)$", re.IGNORECASE)
EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,4}$")
_HAS_OTHER_SPELLINGS = re.compile(r"[/\\.#:%]|chunk|part|[^\x00-\x7f]", re.IGNORECASE)
_SLASH = re.compile("/")


class Spelling(NamedTuple):
    """An id in its plain form, and what was taken off to get it."""

    id: str
    folder: str = ""
    chunk: bool = False
    extension: bool = False


def has_other_spellings(name: str) -> bool:
    return bool(_HAS_OTHER_SPELLINGS.search(name))


def plain_id(name: str) -> str:
    """Return an id without the differences that systems make in writing one path.

    URLs escape characters, Windows has backslashes, and macOS stores accents apart from letters.
    """
    return unicodedata.normalize("NFC", unquote(name)).replace("\\", "/").removeprefix("./")


def spellings(name: str) -> list[Spelling]:
    """Return an id with and without its folders, chunk suffix and extension, the longest first."""
    path = plain_id(name)
    document = CHUNK.sub("", path)
    endings = {path: (False, False)}
    endings.setdefault(document, (True, False))
    endings.setdefault(EXTENSION.sub("", path), (False, True))
    endings.setdefault(EXTENSION.sub("", document), (True, True))
    starts = [0, *(slash.end() for slash in _SLASH.finditer(document))]
    return [
        Spelling(text[start:], path[:start], *dropped)
        for start in starts
        for text, dropped in endings.items()
    ]
