"""Opening a file, a pipe or standard input as the bytes that it stands for."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from spanscore.errors import InputError
from spanscore.traces.limits import EXPANSION_ALLOWANCE, MAX_EXPANSION, MIB, RecordError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STDIN = Path("-")
HEAD_BYTES = MIB  # room for a program's own output before its first span
GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_READ_AHEAD = EXPANSION_ALLOWANCE + 1  # a bomb is refused before any of it is parsed


def is_stream(path: Path) -> bool:
    """Whether the input can be read only once."""
    return path == STDIN or path.is_fifo() or path.is_char_device() or path.is_socket()


@contextmanager
def opened(path: Path) -> Iterator[tuple[bytes, BinaryIO]]:
    """The first bytes of the decompressed content, and a stream of all of it."""
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb", MIB) as file:
            head, stream = _with_head(file)
            if head.startswith((GZIP_MAGIC, ZSTD_MAGIC)):
                head, stream = _with_head(decompressed(head, stream))
            yield head, stream
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}).", path) from error


def decompressed(head: bytes, stream: BinaryIO) -> BinaryIO:
    expanding = _Expanding(stream, gzipped=head.startswith(GZIP_MAGIC))
    return io.BufferedReader(expanding, _READ_AHEAD)


def _with_head(stream: BinaryIO) -> tuple[bytes, BinaryIO]:
    head = stream.read(HEAD_BYTES)
    if stream.seekable():
        stream.seek(-len(head), io.SEEK_CUR)
        return head, stream
    return head, io.BufferedReader(_Counted(stream, head), MIB)


class _Counted(io.RawIOBase):
    """Gives `head`, then the rest of a stream, and counts the bytes."""

    def __init__(self, rest: BinaryIO, head: bytes = b"") -> None:
        self._head, self._rest = io.BytesIO(head), rest
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


class _Expanding(io.RawIOBase):
    """Decompresses a stream, unless it grows as no trace file does."""

    def __init__(self, stream: BinaryIO, *, gzipped: bool) -> None:
        self._packed = _Counted(stream)
        self._unpacked = (gzip.open if gzipped else zstd.open)(self._packed)
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._unpacked.readinto(memoryview(buffer)[:_READ_AHEAD])
        except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
            raise RecordError(f"cannot be decompressed ({error}). Copy it again.") from error
        self._count += size
        if self._count > max(EXPANSION_ALLOWANCE, MAX_EXPANSION * self._packed.count):
            raise RecordError(
                f"expands to more than {MAX_EXPANSION} times its compressed size. "
                "If you trust it, decompress it first."
            )
        return size
