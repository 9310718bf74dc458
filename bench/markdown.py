"""The one way in which a benchmark writes a table."""

import re
from collections.abc import Iterable, Sequence

FIGURE = re.compile(r"\W*\d[^a-zA-Z]*(s|ms|kB|MB|of [\d,]+)?\W*|–|")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table. Whole numbers get thousands marks, and columns of figures stand right."""
    body = [[_cell(value) for value in row] for row in rows]
    columns = zip(header, *body, strict=True)
    rules = ["--:" if all(map(FIGURE.fullmatch, cells)) else "---" for _, *cells in columns]
    head, *lines = (f"| {' | '.join(cells)} |" for cells in (header, *body))
    return "\n".join([head, f"|{'|'.join(rules)}|", *lines])


def percents(shares: Iterable[float], digits: int = 1) -> list[str]:
    return [f"{share:z.{digits}%}" for share in shares]


def _cell(value: object) -> str:
    text = f"{value:,}" if isinstance(value, int) else str(value)
    return " ".join(text.split()).replace("|", r"\|")
