"""What a function returned or a service replied, as a samples row."""

import json
import logging
from functools import lru_cache
from typing import Any

from spanscore._util.surrogates import encodable
from spanscore.config.columns import ColumnPaths
from spanscore.tables import mapping
from spanscore.tables.columns import OUTPUTS, fields_of, misspelt
from spanscore.tables.dataset import MAPPED_SCORES
from spanscore.tables.samples import REPLY_COLUMNS, read_sample
from spanscore.text.wording import some

log = logging.getLogger(__name__)


def read_json(text: bytes) -> Any:
    """JSON as Python writes it, with NaN as null and with "?" for half a surrogate pair."""
    value = json.loads(text, parse_constant=lambda _: None)
    return json.loads(encodable(json.dumps(value, ensure_ascii=False)))


def as_row(value: object, columns: ColumnPaths) -> dict[str, Any]:
    """The cells that are read of a text or a row, under our names. No other is ever stored.

    Raises a ValueError that completes "the pipeline gave ...".
    """
    if isinstance(value, str):
        return {"answer": value}
    if not isinstance(value, dict):
        raise no_row(None if value is None else type(value).__name__)
    mapped = _mapped(value, columns)
    fields = fields_of(mapped, REPLY_COLUMNS)
    row = {REPLY_COLUMNS[field].split()[0]: mapped[column] for field, column in fields.items()}
    try:
        case = read_sample(row)
    except ValueError as error:
        raise ValueError(f"a row that cannot be read: {str(error).rstrip('.')}") from error
    if not case.error and OUTPUTS.isdisjoint(fields):
        raise ValueError(
            f"a row without 'answer' or 'contexts' (it has {some([*value]) or 'none'})"
        )
    for column in mapped.keys() - fields.values():
        if (meant := _meant(column)) and meant not in row:
            log.warning("The pipeline's '%s' is not read. Did you mean '%s'?", column, meant)
    return row


def no_row(kind: str | None) -> ValueError:
    """The error for a value of another type, or for None."""
    what = f"a value of type {kind}" if kind else "None"
    return ValueError(f"{what}, which is neither text nor a samples row")


def _mapped(row: dict[str, Any], columns: ColumnPaths) -> dict[str, Any]:
    """The row with the fields that [columns] names, as if it stood alone in a file."""
    paths = {field: each for field, each in columns.paths().items() if field in REPLY_COLUMNS}
    found = {field: mapping.first_present(each, [row]) for field, each in paths.items()}
    switched_off = [field for field in paths if not paths[field]]
    mapped = mapping.remapped(row, {f: path for f, path in found.items() if path}, switched_off)
    if mapping.first_present(columns.scores.values(), [row]):
        mapped[MAPPED_SCORES] = mapping.values_at(row, columns.scores)
    return mapped


@lru_cache(maxsize=1024)
def _meant(column: str) -> str | None:
    return misspelt(column, REPLY_COLUMNS)
