"""Cutting JSON text into records, and decoding one as real writers spell it."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeVar

import msgspec

from spanscore.traces.limits import (
    MAX_RECORD_BYTES,
    MIB,
    CutOffError,
    RecordError,
    too_deep,
    too_large,
)

T = TypeVar("T")

_ESCAPE = re.compile(
    r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\xef\xbb\xbf]*", re.ASCII)
# What a parser can stop at for no other reason than that the text ends there.
_UNFINISHED_TOKEN = re.compile(r"[\w.+\\-]{0,32}\s*\Z", re.ASCII)
_SKIPPER = json.JSONDecoder(object_pairs_hook=len, parse_int=len)  # keeps nothing that it reads


def decode(
    record: bytes,
    decoder: msgspec.json.Decoder[T],
    tidy: Callable[[dict[str, Any]], Any] | None = None,
) -> T:
    """Decodes strictly, which is fast, and failing that allows NaN and half a surrogate pair."""
    try:
        try:
            return decoder.decode(record)
        except msgspec.MsgspecError:
            text = _ESCAPE.sub(lambda m: r"\ufffd" if m[1] else m[0], record.decode())
            loose: T = msgspec.convert(
                json.loads(text, object_hook=tidy), decoder.type, strict=False
            )
            return loose
    except RecursionError as error:
        raise too_deep() from error
    except json.JSONDecodeError as error:
        raise _not_json(error) from error
    except UnicodeDecodeError as error:
        raise RecordError("is not UTF-8 text. Export it again, or save it as UTF-8.") from error
    except (msgspec.MsgspecError, ValueError) as error:
        raise damaged(f"does not hold spans as they should be written ({error})") from error


def damaged(what: str) -> RecordError:
    return RecordError(f"{what}. Mend or remove that record, or export the traces again.")


def _not_json(error: json.JSONDecodeError) -> RecordError:
    return damaged(f"is not valid JSON ({error.msg.removesuffix(' at').lower()})")


class Documents:
    """The top-level objects of a stream, however they are laid out, and whether or not in arrays.

    `line` is where the object last given, or the fault, is.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._text, self._at = "", 0  # a character per byte, so that no read splits one
        self._open_arrays = 0
        self.line = 1

    def __iter__(self) -> Iterator[bytes]:
        while True:
            if self._reach_object():
                end = self._end_of_object()
                yield self._text[self._at : end].encode("latin-1")
                self._move_to(end)
            elif not self._read_more():
                return self._finish()

    def _reach_object(self) -> bool:
        """Moves to the next object, if one starts in the text that has been read."""
        gap = _BETWEEN_RECORDS.match(self._text, self._at)
        assert gap
        self._open_arrays += gap[0].count("[") - gap[0].count("]")
        self._move_to(gap.end())
        if self._text[self._at : self._at + 1] not in "{":
            raise damaged("is not a JSON object")
        return self._at < len(self._text)

    def _finish(self) -> None:
        if self._open_arrays > 0:
            raise CutOffError

    def _end_of_object(self) -> int:
        while True:
            try:
                return _SKIPPER.raw_decode(self._text, self._at)[1]
            except RecursionError as error:
                raise too_deep() from error
            except json.JSONDecodeError as error:
                if not _wants_more(error):
                    self._move_to(error.pos)
                    raise _not_json(error) from error
            if not self._read_more():
                raise CutOffError

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > MAX_RECORD_BYTES:
            raise too_large()
        more = self._stream.read(min(max(MIB, 3 * held), MAX_RECORD_BYTES + 1 - held))
        self._text, self._at = self._text[self._at :] + more.decode("latin-1"), 0
        return bool(more)

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position


def _wants_more(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated string") or bool(
        _UNFINISHED_TOKEN.match(error.doc, error.pos)
    )
