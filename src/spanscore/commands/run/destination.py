"""Where a recording goes, so that it never mixes with or destroys an earlier one unasked."""

import filecmp
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from spanscore._util.files import PRIVATE_FOLDER, check_writable, make_folder, replacing
from spanscore._util.recording import mark_unfinished, mark_whole
from spanscore.errors import InputError
from spanscore.traces.files import files_under, is_trace_file

FILE_NAME = "spans.jsonl"


class Destination:
    """The place of one recording.

    `run` is the file or folder that names it, and `file` holds its spans. They are written to
    `draft`, which is `file` itself unless an earlier run there must be kept until the new is whole.
    """

    def __init__(self, out: Path | None, *, replace: bool, draft: Path | None = None) -> None:
        """Checks that the place is free or may be replaced, and changes nothing in it.

        A `draft` is the caller's, and outlives this object. A copy of it counts as no other run:
        that is what an interrupted sweep leaves.
        """
        self.run = out or new_private_folder()
        self.file = self.run if _names_a_file(self.run) else self.run / FILE_NAME
        self.draft = draft or self.file
        self._is_lent = draft is not None
        self._is_private = out is None
        self._is_marked = out is not None  # a private folder is new, so nothing in it is stale
        self._has_draft = False
        check_writable(self.file)
        if self.run.is_dir():
            _refuse_other_traces(self.run, self.file)
        self._is_taken = self.file.exists()
        if self._is_taken and not (draft and draft.exists() and filecmp.cmp(draft, self.file)):
            _check_replaceable(self.file, replace)

    def reserve(self) -> None:
        """Marks an earlier run here as out of date, while a sweep has not yet come to it."""
        if self._is_taken:
            mark_unfinished(self.file, "the sweep ended before this run")

    def open(self) -> BinaryIO:
        """Marks the run as unfinished, and opens the draft without a buffer."""
        if self._is_lent:
            if self._is_marked:
                mark_unfinished(self.file)
            return self.draft.open("ab", buffering=0)
        if self._is_taken:
            self.draft, self._is_private = new_private_folder() / FILE_NAME, True
        try:
            make_folder(self.draft.parent)
            stream = self.draft.open("xb", buffering=0)
        except OSError as error:
            if self.draft.exists():  # another run has just begun there
                self._is_marked = False
                raise _taken(self.draft) from error
            raise InputError(f"cannot be written ({error.strerror}).", self.draft) from error
        self._has_draft = True
        if self._is_marked:
            mark_unfinished(self.file, is_growing=not self._is_taken)
        return stream

    def finish(self) -> Path:
        """Puts the whole recording in its place, and returns the path that names the run."""
        if self.draft != self.file:
            with self.draft.open("rb") as source, replacing(self.file, rewrite=True) as target:
                shutil.copyfileobj(source, target)
            if not self._is_lent:
                self._discard()
        mark_whole(self.file)
        return self.run

    def abandon(self, reason: str) -> None:
        """Keeps any spans that arrived, and leaves `reason` where the gate will find it."""
        with suppress(OSError):
            if self._has_draft and not self.draft.stat().st_size:
                self._discard()
            elif self._is_private:
                folder = self.run if self._is_lent else self.draft.parent
                folder.rmdir()  # succeeds only if nothing was recorded there
        if self._is_marked:
            with suppress(InputError):  # on a full disk, the marker from the start remains
                mark_unfinished(self.file, reason)

    def _discard(self) -> None:
        self.draft.unlink()
        if self._is_private:
            self.draft.parent.rmdir()


def _names_a_file(out: Path) -> bool:
    return out.suffix in (".jsonl", ".json") and not out.is_dir()


def _check_replaceable(file: Path, replace: bool) -> None:
    if not replace:
        raise _taken(file)
    if file.stat().st_size and not is_trace_file(file):
        raise InputError("holds something other than traces, and is not replaced.", file)


def places_of(out: Path | None, names: Sequence[str]) -> list[Path | None]:
    """The --out of each run: a folder for each name of a sweep, or else `out` itself."""
    if len(names) == 1:
        return [out]
    if out and (out.is_file() or _names_a_file(out) or (out / FILE_NAME).exists()):
        raise InputError("is the place of one run, and a sweep needs a folder of its own.", out)
    folder = out or new_private_folder()
    return [folder / name for name in names]


def private_folder(name: str) -> Path:
    """Makes a folder in .spanscore, which git ignores."""
    folder = PRIVATE_FOLDER / name
    try:
        make_folder(folder)
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}).", folder) from error
    return folder


def new_private_folder() -> Path:
    """Makes a private folder that is named after the time."""
    runs = private_folder("runs")
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for number in count(1):
        folder = runs / (stamp if number == 1 else f"{stamp}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _refuse_other_traces(folder: Path, own: Path) -> None:
    for file in files_under(folder):
        if file != own and is_trace_file(file):
            raise InputError(
                f"already holds traces ({file.relative_to(folder)}), which would mix with the new "
                "run. Name another folder with --out, or remove them.",
                folder,
            )


def _taken(file: Path) -> InputError:
    return InputError(
        "holds an earlier run. Name another place with --out, or overwrite it with --replace.", file
    )
