"""Reading the spans and log records of a trace file, whole or in parts."""

import io
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from spanscore.errors import InputError
from spanscore.traces import frames, streams
from spanscore.traces.backends.exports import CsvRows, Export, Layout, parquet_rows, read_row
from spanscore.traces.console import ConsoleDocuments, read_console
from spanscore.traces.formats import Container, identify, why_unreadable
from spanscore.traces.jaeger import read_jaeger
from spanscore.traces.json_text import Documents, damaged
from spanscore.traces.limits import MAX_RECORD_BYTES, MIB, CutOffError, RecordError, too_large
from spanscore.traces.otlp_json import read_otlp_json
from spanscore.traces.span import Event, Span

log = logging.getLogger(__name__)

Items = Iterator[Span | Event]
RecordReader = Callable[[bytes], Items]
_HEADER_READERS = {Container.FRAMED: frames.frame_header, Container.PROTOBUF: frames.field_header}


class Part(NamedTuple):
    """Whole records of one file, which any process can read without the others."""

    path: Path
    start: int = 0
    end: int | None = None  # None: to the end of the file
    size: int = 0  # its bytes on disk
    is_stream: bool = False  # a pipe or standard input, which can be read only once


def split_file(path: Path, size: int = 8 * MIB) -> list[Part]:
    """A file as parts of about `size` bytes, or as one if its format cannot be entered midway."""
    if streams.is_stream(path):
        return [Part(path, is_stream=True)]
    starts, total = [0], path.stat().st_size
    if total > size:
        # A fault ends the splitting, and is reported with its place when the last part is read.
        with suppress(RecordError), streams.opened(path) as (head, stream):
            container = identify(head, stream)
            while stream.seekable() and _skip_ahead(stream, container, size):
                if stream.tell() >= total:
                    break
                starts.append(stream.tell())
    ends = [*starts[1:], None]
    return [
        Part(path, start, end, (end or total) - start)
        for start, end in zip(starts, ends, strict=True)
    ]


def _skip_ahead(stream: BinaryIO, container: object, size: int) -> bool:
    """Moves to the first record `size` bytes or more from here. Returns False if it cannot."""
    target = stream.tell() + size
    if container is Container.OTLP_LINES or (
        isinstance(container, Export) and container.layout is Layout.LINES
    ):
        stream.seek(target)
        return bool(_read_line(stream))
    if isinstance(container, Container) and container in _HEADER_READERS:
        while header := _HEADER_READERS[container](stream):
            _, length = header
            if length > MAX_RECORD_BYTES:
                break
            if stream.seek(length, io.SEEK_CUR) >= target:
                return True
    return False


def read_spans(source: Path | Part) -> Items:
    """The spans and log records of a file, a part of one, or standard input (`-`).

    A fault raises InputError with its place. A last record that is cut off is only a warning if
    whole ones came before it, since a writer may still be at work.
    """
    part = source if isinstance(source, Part) else Part(source)
    name = "standard input" if part.path == streams.STDIN else part.path
    reader = _Reader(part)
    has_whole_records = part.start > 0
    try:
        for item in reader.items():
            has_whole_records = True
            yield item
    except RecordError as error:
        line = reader.line()
        place = f"{name}, at byte {reader.byte}" if reader.byte is not None else name
        fault = InputError(str(error), place, line)
        if not isinstance(error, CutOffError):
            raise fault from error
        if not has_whole_records:
            raise InputError(f"{fault} Wait for its writer, or export it again.") from error
        log.warning("%s That record is left out: is the file still being written?", fault)


class _Reader:
    """Reads one part, and keeps track of its position so that an error can name it."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._length = sys.maxsize if part.end is None else part.end - part.start
        # Where the current record is: in text its line, which is counted on demand; else its byte.
        self.line: Callable[[], int | None] = lambda: None
        self.byte: int | None = None

    def items(self) -> Items:
        """The part's spans and log records, read in the format that the file's head shows."""
        with streams.opened(self._part.path) as (head, stream):
            if self._part.start:
                stream.seek(self._part.start)
            match found := identify(head, stream):
                case Container.OTLP_LINES:
                    yield from self._lines(stream, read_otlp_json)
                case Container.FRAMED | Container.PROTOBUF:
                    yield from self._binary(stream, _HEADER_READERS[found])
                case Container.OTLP_DOCUMENTS:
                    yield from self._documents(Documents(stream), read_otlp_json)
                case Container.JAEGER:
                    yield from self._documents(Documents(stream), read_jaeger)
                case Container.CONSOLE:
                    yield from self._documents(ConsoleDocuments(stream), read_console)
                case Export(layout=Layout.LINES):
                    yield from self._lines(stream, found.read_json)
                case Export(layout=Layout.DOCUMENTS):
                    yield from self._documents(Documents(stream), found.read_json)
                case Export():
                    yield from self._table(stream, found)
                case _:
                    raise RecordError(why_unreadable(found) if head else "is empty.")

    def _documents(self, documents: Documents, read_record: RecordReader) -> Items:
        """Reads each JSON object of `documents` with `read_record`."""
        self.line = lambda: documents.line
        for record in documents:
            yield from read_record(record)

    def _table(self, stream: BinaryIO, export: Export) -> Items:
        """Reads a back end's export in CSV or Parquet."""
        rows = CsvRows(stream) if export.layout is Layout.CSV else parquet_rows(stream)
        self.line = lambda: rows.line if isinstance(rows, CsvRows) else None
        for row in rows:
            yield from read_row(export.backend, row)

    def _lines(self, stream: BinaryIO, read_record: RecordReader) -> Items:
        """Reads each line of JSON with `read_record`, to the end of the part."""
        number, left = 1, self._length
        self.line = lambda: _lines_before(self._part) + number
        while left > 0 and (line := _read_line(stream)):
            if not line.isspace():
                try:
                    yield from list(read_record(line))  # all of the line or none of it
                except RecordError:
                    yield from _read_irregular_line(line, stream, read_record)
            number += 1
            left -= len(line)

    def _binary(self, stream: BinaryIO, header: frames.HeaderReader) -> Items:
        """Reads the records that `header` delimits, to the end of the part."""
        from spanscore.traces.otlp_protobuf import read_otlp_protobuf

        self.byte = self._part.start
        while self.byte - self._part.start < self._length:
            if (frame := frames.next_record(stream, header)) is None:
                return
            record, size = frame
            read_record = read_otlp_json if record.startswith(b"{") else read_otlp_protobuf
            yield from read_record(record)
            self.byte += size


def _read_line(stream: BinaryIO) -> bytes:
    """The next line, or nothing at the end. It is read in pieces, to stop at the limit on size."""
    pieces, size = [], 0
    while piece := stream.readline(MIB):
        size += len(piece)
        if size > MAX_RECORD_BYTES:
            raise too_large()
        pieces.append(piece)
        if piece.endswith(b"\n"):
            break
    return b"".join(pieces)


def _read_irregular_line(line: bytes, rest: BinaryIO, read_record: RecordReader) -> Items:
    """Reads a line that is not one plain record: it has a byte-order mark, several, or a fault.

    A record that stops short counts as cut off only if the `rest` of the stream is empty.
    """
    try:
        for record in Documents(io.BytesIO(line.rstrip())):
            yield from read_record(record)
    except CutOffError as error:
        if line.endswith(b"\n") and rest.read(MIB).strip():
            raise damaged("stops in the middle of a record") from error
        raise


def _lines_before(part: Part) -> int:
    """The number of lines in the file before this part."""
    if not part.start:
        return 0
    with part.path.open("rb") as file:
        sizes = (min(MIB, part.start - done) for done in range(0, part.start, MIB))
        return sum(file.read(size).count(b"\n") for size in sizes)
