"""Where a run came from, and the attributes in which its spans say so."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

# Attributes of a resource.
PARAM_PREFIX = "spanscore.param."
COMMIT = "vcs.ref.head.revision"
ASKING = "spanscore.asking_id"
# On the span that `spanscore run` puts around a question: the reply, as a samples row in JSON.
SAMPLE = "spanscore.sample"


class Origin(Struct, frozen=True):
    """What a span's resource says of its run."""

    params: tuple[tuple[str, str], ...] = ()  # each value is read by `param_value`
    commit: str | None = None
    asking: str | None = None  # the id of a run in which spanscore asked the questions


def origin_of(resource: dict[str, Any]) -> Origin | None:
    """The origin that a resource's attributes give, or None if they give none."""
    params = tuple(
        (key.removeprefix(PARAM_PREFIX), param_text(value))
        for key, value in sorted(resource.items())
        if key.startswith(PARAM_PREFIX)
    )
    commit, asking = (param_text(resource.get(key) or "") or None for key in (COMMIT, ASKING))
    return Origin(params, commit, asking) if params or commit or asking else None


def param_value(text: str) -> Any:
    """A setting's value: its text read as JSON where that parses, and else the text."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    return text


def param_text(value: Any) -> str:
    """A setting's value as `--param` takes it."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
