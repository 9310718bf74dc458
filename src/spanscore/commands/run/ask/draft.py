"""The spans of a run that is still being asked, kept so that the same command can resume it."""

import hashlib
import logging
import os
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct

from spanscore._util.digest import digest
from spanscore._util.files import replacing, write_file
from spanscore._util.recording import mark_unfinished
from spanscore.commands.run.ask.outer_span import Asked, read_outer_span
from spanscore.commands.run.destination import FILE_NAME, new_private_folder, private_folder
from spanscore.commands.run.params import Combination
from spanscore.errors import InputError

log = logging.getLogger(__name__)

_UNFINISHED = "not every question was asked"


class _Note(Struct):
    """What the draft's answers depend on."""

    asking: str  # the run's id
    facts: dict[str, str]  # a digest of each, by what a message calls it
    sources: dict[str, str] = {}  # a digest of each file of code, by its path
    keeps_turns: bool = False  # the pipeline may hold a conversation's turns in its memory


def draft_file(target: str, out: Path | None, combination: Combination) -> Path:
    """Where a run's draft is, which the same command finds again."""
    command = [target, out and os.path.realpath(out), sorted(combination.texts.items())]
    return private_folder("unfinished") / digest(ascii(command)) / FILE_NAME


class Draft:
    """A file of spans in a folder of its own, with a note of what they depend on."""

    def __init__(self, file: Path) -> None:
        self.file, self._folder = file, file.parent
        self._note_file = self._folder / ".note.json"
        self._note, self._lock = _Note("", {}), threading.Lock()

    @property
    def asking(self) -> str:
        return self._note.asking

    @property
    def keeps_turns(self) -> bool:
        return self._note.keeps_turns

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second run of the same command from writing here too."""
        self._folder.mkdir(exist_ok=True)
        lock = FileLock(self._folder / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError("the same run is being recorded by another process.") from None
        try:
            yield
        finally:
            lock.release()

    def begin(self, facts: dict[str, object], *, fresh: bool) -> list[Asked]:
        """Returns what was asked already. If any fact or any code differs, starts afresh."""
        digests = {name: digest(value) for name, value in facts.items()}
        with suppress(OSError, ValueError):
            self._note = msgspec.json.decode(self._note_file.read_bytes(), type=_Note)
        asked = self._asked() if self._note.asking else []
        if any(not one.has_failed for one in asked):
            change = "--fresh was given" if fresh else self._what_changed(digests)
            if not change:
                return asked
            kept = self.file.rename(new_private_folder() / FILE_NAME)
            mark_unfinished(kept, _UNFINISHED)
            log.info("Not resuming, because %s. The earlier answers are in %s.", change, kept)
        self._note = _Note(secrets.token_hex(8), digests)
        write_file(self.file, b"")
        mark_unfinished(self.file, _UNFINISHED, is_growing=True)
        self._save()
        return []

    def note_start(self, files: Iterable[str], *, keeps_turns: bool) -> None:
        """Notes a process that has imported the pipeline, which must be the code of the others."""
        with self._lock:
            if edited := self._edited_source():
                raise InputError(f"{edited} was edited during the run, so the run was stopped.")
            self._note.keeps_turns = keeps_turns
            self._save()
        self.note_sources(files)

    def note_sources(self, files: Iterable[str]) -> None:
        """Notes files of code that the pipeline has imported."""
        with self._lock:
            if new := set(files) - self._note.sources.keys():
                self._note.sources |= {file: file_digest(Path(file)) for file in new}
                self._save()

    def keep_only(self, asked: Iterable[Asked]) -> None:
        """Drops the other outer spans, and a last line that was cut short."""
        kept = {one.trace_id for one in asked}
        with replacing(self.file, rewrite=True) as target:
            for line in self._lines():
                if not (one := read_outer_span(line)) or one.trace_id in kept:
                    target.write(line)

    def give_up(self) -> None:
        """Makes sure that it is not resumed."""
        self._note = _Note("", {})
        self._note_file.unlink(missing_ok=True)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _save(self) -> None:
        write_file(self._note_file, msgspec.json.encode(self._note))

    def _what_changed(self, digests: dict[str, str]) -> str | None:
        facts = (name for name in digests if self._note.facts.get(name) != digests[name])
        changed = self._edited_source() or next(facts, None)
        return changed and f"{changed} changed"

    def _edited_source(self) -> str | None:
        sources = ((Path(file), known) for file, known in self._note.sources.items())
        return next((file.name for file, known in sources if file_digest(file) != known), None)

    def _asked(self) -> list[Asked]:
        try:
            return list(filter(None, map(read_outer_span, self._lines())))
        except (OSError, ValueError):  # it is damaged, and so of no use
            return []

    def _lines(self) -> Iterator[bytes]:
        with self.file.open("rb") as lines:
            yield from (line for line in lines if line.endswith(b"\n"))


def file_digest(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return "unreadable"
