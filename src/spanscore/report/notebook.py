"""Results and decisions as the HTML tables that a notebook displays. Every text is escaped."""

from collections.abc import Iterable, Sequence
from html import escape

from spanscore.gating.decision import Decision
from spanscore.model.results import Results
from spanscore.report import gate
from spanscore.report.numbers import arrow, interval
from spanscore.text.wording import count

# Notebooks would typeset what stands between two dollar signs as a formula.
_PLAIN = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'


def results_html(results: Results) -> str:
    """A row for each metric, with its mean and the cases behind it."""
    headings = ("metric", "mean [95% interval]", "scored", "skipped", "failed")
    rows = [
        (
            name + arrow(each.better),
            interval(each.mean, each.low, each.high),
            *(f"{cases:,}" for cases in (each.scored, each.skipped, each.failed)),
        )
        for name, each in results.metrics.items()
    ]
    title = f"<p><b>{escape(results.run)}</b>: {count(len(results.cases), 'case')}</p>"
    return _PLAIN.format(title + _table(headings, rows))


def decision_html(decision: Decision) -> str:
    """The verdict, a row for each metric, and then the tags, the notes and what was checked."""
    if decision.baseline is None:
        headings = ["mean [95% interval]"]
        figures = [[gate.level(row)] for row in decision.metrics.values()]
    else:
        headings = ["change [95% interval]", "means", "pairs"]
        figures = [
            [gate.change(row), gate.movement(row.baseline, row.candidate), f"{row.pairs:,}"]
            for row in decision.metrics.values()
        ]
    rows = [
        (gate.label(name, row), row.verdict, *cells, row.reason)
        for (name, row), cells in zip(decision.metrics.items(), figures, strict=True)
    ]
    tags = [f"{each.verdict}: {gate.tag_sentence(each, decision)}" for each in decision.tags]
    verdict = f"<b>{decision.verdict.upper()}</b> {escape(decision.summary)}"
    parts = [
        f"<p>{verdict}<br>{escape(gate.subject(decision))}</p>",
        _table(("metric", "verdict", *headings, "why"), rows),
        *(f"<p>{escape(line)}</p>" for line in [*tags, *decision.notes, gate.coverage(decision)]),
    ]
    return _PLAIN.format("".join(parts))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join(_row("td", cells) for cells in rows)
    return f"<table><thead>{_row('th', headings)}</thead><tbody>{body}</tbody></table>"


def _row(tag: str, cells: Sequence[str]) -> str:
    written = (f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{''.join(written)}</tr>"
