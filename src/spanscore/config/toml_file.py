"""A TOML file to typed settings, with each fault traced to its key and line."""

import re
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

import msgspec
import tomli
from msgspec import structs

from spanscore._util.encoding import text_of
from spanscore.config.section import Section
from spanscore.errors import InputError, did_you_mean

S = TypeVar("S", bound=Section)


class _KeyFaultError(Exception):
    def __init__(self, keys: list[str], message: str):
        self.keys, self.message = keys, message


def read_settings(path: Path, kind: type[S]) -> S:
    """The file as a `kind`, with its paths taken from the file's folder."""
    try:
        text = text_of(path.read_bytes(), path)
        document = tomli.loads(text)
        _check(document, kind, [])
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}).", path) from error
    except tomli.TOMLDecodeError as error:
        raise _syntax_error(str(error), text, path) from error
    except RecursionError as error:
        raise InputError("is nested too deeply.", path) from error
    except _KeyFaultError as fault:
        raise InputError(fault.message, path, _line_of(fault.keys, text)) from fault
    settings: S = _anchored(_convert(document, kind), path.parent)
    return settings


def settings_from(document: dict[str, Any], kind: type[S]) -> S:
    """Settings that a program gives as the dicts that the file would be parsed into."""
    try:
        _check(document, kind, [])
    except _KeyFaultError as fault:
        raise InputError(fault.message) from None
    settings: S = _convert(document, kind)
    return settings


def _syntax_error(message: str, text: str, path: Path) -> InputError:
    """tomli's message as ours, with the line that it names."""
    fault, _, place = message.rpartition(" (at ")
    lines = text.split("\n")
    found = re.match(r"line (\d+)", place)
    number = int(found[1]) if found else len(lines)
    line = lines[number - 1][:80]
    # Its repr shows invisible characters. A line that names a key may hold a pasted API key.
    shown = "" if "key" in line.lower() else f" in {line!r}"
    return InputError(f"is not valid TOML: {fault}{shown}.", path, number)


def _convert(value: object, kind: Any) -> Any:
    return msgspec.convert(value, kind, dec_hook=lambda _, text: Path(text).expanduser())


def _check(value: object, kind: Any, keys: list[str]) -> None:
    """Raises if `value`, found under `keys`, is no `kind`.

    The innermost keys are checked first, since msgspec's own messages leave out a table's name.
    """
    if isinstance(value, dict):
        known = _key_types(kind, value)
        for key, item in value.items() if known else ():
            if key not in known:
                where = f" in [{'.'.join(keys)}]" if keys else ""
                advice = _advice(key, known)
                raise _KeyFaultError([*keys, key], f"unknown key '{key}'{where}. {advice}")
            _check(item, known[key], [*keys, key])
    try:
        _convert(value, kind)
    except msgspec.ValidationError as error:
        fault = _number_in_quotes(value, kind) or f"{str(error).rstrip('.')}."
        raise _KeyFaultError(keys, f"{'.'.join(keys)}: {fault}") from error


def _number_in_quotes(value: object, kind: Any) -> str | None:
    """What to write in place of "0.85" or "85%", if that number would be a `kind`."""
    found = re.fullmatch(r"(-?\d*\.?\d+) ?(%?)", value) if isinstance(value, str) else None
    if not found:
        return None
    number = float(found[1]) / (100 if found[2] else 1)
    try:
        _convert(int(number) if number.is_integer() else number, kind)
    except msgspec.ValidationError:
        return None
    return f'is "{value}", and must be a plain number without quotes, such as {number:.10g}.'


def _advice(key: str, known: dict[str, Any]) -> str:
    if key in {"gold", "baseline", "candidate", "metrics", "labels"}:
        return "Move it above the first [table]."
    return did_you_mean(key, known)


def _key_types(kind: Any, table: dict[str, Any]) -> dict[str, Any]:
    """The type of each key that a table of this kind may have. Empty if `kind` is no table."""
    for option in get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,):
        if get_origin(option) is dict:
            return dict.fromkeys(table, get_args(option)[1])
        if isinstance(option, type) and issubclass(option, Section):
            fields = structs.fields(option)
            return {f.encode_name: f.type for f in fields}
    return {}


def _line_of(keys: list[str], text: str) -> int | None:
    """The line on which a nested key stands, found by looking for each of its parts in turn."""
    at = None
    for key in keys:
        pattern = re.compile(rf"""^[^#\n]*?(?<![\w-]){re.escape(key)}["']?\s*[=\].]""", re.M)
        if found := pattern.search(text, at or 0):
            at = found.start()
    return None if at is None else text.count("\n", 0, at) + 1


def _anchored(value: Any, folder: Path) -> Any:
    """The same settings, with every path taken from `folder`."""
    if isinstance(value, Path):
        return folder / value
    if isinstance(value, dict):
        return {key: _anchored(item, folder) for key, item in value.items()}
    if isinstance(value, Section):
        return structs.replace(value, **_anchored(structs.asdict(value), folder))
    return value
