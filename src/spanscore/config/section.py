"""The base of every table in gate.toml."""

from msgspec import Struct


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """An unknown key is an error, and a field of type Path is relative to the file."""
