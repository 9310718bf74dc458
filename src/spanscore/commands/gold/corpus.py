"""The documents that a gold set refers to, and the names that it may call them by."""

import logging
from bisect import bisect
from collections import defaultdict
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

from spanscore._util.encoding import decode, plain_lines
from spanscore.errors import InputError
from spanscore.model.passage_keys import TEXT_KEYS
from spanscore.tables import cells
from spanscore.tables.cells import CellError
from spanscore.tables.columns import Renamer
from spanscore.tables.gold import DOCUMENT_KEYS
from spanscore.tables.reader import Table
from spanscore.text.wording import some

log = logging.getLogger(__name__)

_COLUMNS = {
    "id": " ".join(dict.fromkeys(("id", "_id", *DOCUMENT_KEYS))),
    "text": " ".join(dict.fromkeys(("text", *TEXT_KEYS))),
}
NAMES_COMPARED = 500  # on each side of an unknown name, in alphabetical order


class Corpus:
    """A folder with a text file for each document, or a table of `id` and `text`."""

    def __init__(self, path: Path):
        if not path.exists():
            raise InputError("no such file or folder. Check --corpus.", path)
        self._folder = path.resolve().name if path.is_dir() else None
        documents = _read_folder(path) if path.is_dir() else _read_table(path)
        self.texts = {name: text for name, text in documents.items() if text is not None}
        if not any(text.strip() for text in self.texts.values()):
            raise InputError("holds no text. Save each document as a UTF-8 text file.", path)
        if unreadable := [name for name in documents if name not in self.texts]:
            names = some(unreadable, most=3)
            log.warning("%s: files that are not UTF-8 text are not searched (%s).", path, names)

        # The documents that each name can mean.
        self._names: defaultdict[str, list[str]] = defaultdict(list)
        for document in documents:
            for alias in _aliases(document) if self._folder else {document}:
                self._names[alias].append(document)
        self._sorted_names = sorted(self._names, key=str.casefold)

    def find(self, name: str) -> list[str]:
        """The documents that a gold set's id can mean: one, if all is well."""
        if self._folder and name not in self._names:
            name = _path_within(self._folder, name)
        found = self._names.get(name, [])
        if len(found) < 2:
            return found
        # A whole path counts before the bare name of a file in another folder.
        if by_path := [document for document in found if name in (document, _stem(document))]:
            found = by_path
        # A PDF beside its extracted text is one document.
        readable = [document for document in found if document in self.texts]
        return readable or found

    def nearest_name(self, name: str) -> str | None:
        """The document name that is most like `name`, or None if none is close.

        Comparing is slow, so in a large corpus only the names that sort near it are tried.
        """
        at = bisect(self._sorted_names, name.casefold(), key=str.casefold)
        near = self._sorted_names[max(at - NAMES_COMPARED, 0) : at + NAMES_COMPARED]
        return next(iter(get_close_matches(name, near, n=1)), None)

    def id_of(self, document: str) -> str:
        """A document's id in a new gold row: its path, without the suffix unless that is needed."""
        return _stem(document) if self.find(_stem(document)) == [document] else document


def _stem(name: str) -> str:
    """A path without its suffix."""
    return name.removesuffix(PurePosixPath(name).suffix)


def _path_within(folder: str, path: str) -> str:
    """The part of a path after the corpus folder: "rules/a.md" for "data/corpus/rules/a.md"."""
    path = "/" + path.replace("\\", "/")
    _, _, inside = path.rpartition(f"/{folder}/")
    return inside.lstrip("/")


def _aliases(name: str) -> set[str]:
    """The ids that can mean a file: its path and its name, each with and without the suffix."""
    file = PurePosixPath(name).name
    return {name, _stem(name), file, _stem(file)}


def _read_folder(folder: Path) -> dict[str, str | None]:
    """The text of every file below a folder, by its path there. Hidden files are left out."""
    texts = {}
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder)
        if file.is_file() and not any(part.startswith(".") for part in name.parts):
            texts[name.as_posix()] = _read_text(file)
    return texts


def _read_text(file: Path) -> str | None:
    """A file's text, or None if it is not Unicode text."""
    text, encoding, _ = decode(file.read_bytes())
    is_binary = "\0" in text or text.startswith("%PDF-")
    return None if is_binary or not encoding.startswith("utf") else plain_lines(text)


def _read_table(path: Path) -> dict[str, str | None]:
    """The text of each id in a table. Rows that share an id are the chunks of one document."""
    chunks = defaultdict(list)
    for line, row in Renamer(path, _COLUMNS).rename(Table(path)):
        try:
            name, text = cells.text(row.get("id"), "id"), cells.text(row.get("text"), "text")
        except CellError as error:
            raise InputError(str(error), path, line) from None
        if not name or "text" not in row:
            advice = "Give each row both, or name a folder of text files."
            raise InputError(f"a document needs an 'id' and a 'text'. {advice}", path, line)
        chunks[name].append(text or "")
    return {name: "\n\n".join(texts) for name, texts in chunks.items()}
