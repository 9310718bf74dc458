"""The JSON schemas of replies. They enter cache keys, so no library generates them."""

from collections.abc import Iterable
from typing import Any

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}


def record(**fields: Schema) -> Schema:
    """An object with exactly these fields, in the form that strict servers require."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def one_of(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


def number_in(numbers: Iterable[int]) -> Schema:
    return {"type": "integer", "enum": list(numbers)}


def numbered(count: int, definition: str) -> Schema:
    """An object with one entry for each number from 1 to `count`, and no other."""
    return record(**{str(n): {"$ref": f"#/$defs/{definition}"} for n in range(1, count + 1)})


def finding(passages: int) -> Schema:
    return record(
        claim=FLAG,
        evidence=TEXT,
        verdict=one_of("supported", "unsupported", "contradicted"),
        passages={"type": "array", "items": number_in(range(1, passages + 1))},
    )
