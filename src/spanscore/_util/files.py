"""Writing a file whole or not at all, and never over one that the running command protects."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from spanscore.errors import InputError

PRIVATE_FOLDER = Path(".spanscore")  # for files with users' text, which git must not see

# Says why a path must not be written, as in "it is the gold set", or None if it may be.
Protection = Callable[[Path], str | None]

_protection: ContextVar[Protection | None] = ContextVar("protection", default=None)


@contextmanager
def protecting(protection: Protection) -> Iterator[None]:
    """Makes every write inside the block ask `protection` first."""
    token = _protection.set(protection)
    try:
        yield
    finally:
        _protection.reset(token)


def why_protected(path: Path) -> str | None:
    """The reason for which a write to `path` would be refused, or None."""
    protection = _protection.get()
    return protection(path) if protection else None


def is_same_file(one: Path, other: Path) -> bool:
    """Whether two paths lead to one file, by any spelling, symbolic link or hard link.

    Files that do not exist yet are compared by name. Case is ignored for them, as the file
    systems of Windows and macOS ignore it.
    """
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one).casefold() == os.path.realpath(other).casefold()


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or a name such as /dev/stdout, which is written in place.

    /dev/stdout can lead to a regular file, such as a job's log, which must not be replaced.
    """
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or path.parent.as_posix() in ("/dev", "/dev/fd")


def check_writable(path: Path) -> None:
    """Raises InputError if it is plain, without writing, that the file cannot be written."""
    if is_stream(path):
        return
    target = Path(os.path.realpath(path))
    nearest = next(place for place in (target, *target.parents) if os.path.lexists(place))
    if target.is_dir():
        raise InputError("cannot be written (it is a folder). Name a file.", path)
    if nearest != target and not nearest.is_dir():
        raise InputError(f"cannot be written ({nearest.name} is not a folder).", path)
    if not os.access(nearest, os.W_OK):
        raise InputError("cannot be written (Permission denied).", path)


def make_folder(folder: Path) -> None:
    """Makes a folder, with its parents. If it lies in .spanscore, git is told to ignore that."""
    folder.mkdir(parents=True, exist_ok=True)
    for place in (folder, *folder.parents):
        if place.name == PRIVATE_FOLDER.name and not (place / ".gitignore").exists():
            (place / ".gitignore").write_bytes(b"*\n")


@contextmanager
def replacing(path: Path, *, rewrite: bool = False) -> Iterator[BinaryIO]:
    """Yields a stream whose content replaces `path` once the block ends without an exception.

    The new file gets the permissions of the old one. A protected path is refused, unless
    `rewrite` says that changing this very file is the command's purpose.
    """
    if not rewrite and (reason := why_protected(path)):
        raise InputError(f"is not overwritten, because {reason}. Name another file.", path)
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                yield stream
            return
        check_writable(path)
        target = Path(os.path.realpath(path))
        make_folder(target.parent)
        draft = target.with_name(f".{target.name[:50]}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as stream:
                if target.exists():  # before any content, which may be private
                    shutil.copymode(target, draft)
                yield stream
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}).", path) from error


def write_file(path: Path, content: str | bytes, *, rewrite: bool = False) -> None:
    """Writes text as UTF-8, or bytes as they are, through `replacing`."""
    with replacing(path, rewrite=rewrite) as stream:
        stream.write(content.encode(errors="replace") if isinstance(content, str) else content)
