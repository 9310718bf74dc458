"""Turning the bytes of a file that a person saved into text."""

import codecs
import logging
import re
from pathlib import Path
from typing import NamedTuple

from spanscore.errors import InputError, quoted

log = logging.getLogger(__name__)

# It decodes any bytes, which keeps the library from guessing further. Its text is never scored.
_UNKNOWN = "iso-8859-1"
# Western text never has four such characters in a row, and most words of another script seem to.
_ANOTHER_SCRIPT = re.compile(r"[^\0-\x7f\xa0–—…•·]{4}")


class Decoded(NamedTuple):
    """A file's text, with what is needed to write it back as it was."""

    text: str
    encoding: str
    mark: bytes  # the byte-order mark, which `text` lacks


def decode(content: bytes) -> Decoded:
    """Decodes by a byte-order mark, else as UTF-8, else as Excel's default, Windows-1252."""
    unmarked = content.removeprefix(codecs.BOM_UTF8)
    if unmarked.isascii():  # The library takes longer to import than most files take to read.
        return Decoded(unmarked.decode(), "utf-8", content[: len(content) - len(unmarked)])
    from bs4.dammit import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", _UNKNOWN])
    mark = content[: len(content) - len(found.markup)]
    return Decoded(found.unicode_markup or "", found.original_encoding or "utf-8", mark)


def text_of(content: bytes, path: Path) -> str:
    """The text of the file at `path`, with plain line ends.

    No bytes can confirm Windows-1252, so a warning shows the words that depend on it.
    """
    text, encoding, mark = decode(content)
    if not encoding.startswith("utf") and "\0" not in text[:4096]:  # or else it is no text at all
        advice = "save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')."
        if mark or encoding == _UNKNOWN or _ANOTHER_SCRIPT.search(text):
            fault = "is neither UTF-8 nor Windows-1252."
            raise InputError(f"{fault} Open it in the program that wrote it, and {advice}", path)
        words = " ".join(dict.fromkeys(word for word in text.split() if not word.isascii()))
        log.warning(
            f"{path}: is not UTF-8, and is read as {encoding}. If {quoted(words, 40)} is garbled, "
            f"do not trust the results: {advice}"
        )
    return plain_lines(text)


def plain_lines(text: str) -> str:
    """The text with a line feed alone at the end of each line."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
