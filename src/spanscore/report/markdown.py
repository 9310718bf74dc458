"""The gate's decision as Markdown, for a pull-request comment or a job summary."""

import re
from collections.abc import Iterable, Iterator

from spanscore.gating.decision import MILDEST_FIRST, Decision
from spanscore.report import gate
from spanscore.report.console import excerpt

# GitHub refuses a comment past 65,536 characters, and a job summary past 1 MiB.
_LIMIT = 60_000
_MOST_ROWS = 100

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.")
# No backslash stops a forge from notifying @someone or linking #12; an unseen character does.
_REFERENCE = re.compile(r"(?<![A-Za-z0-9])@(?=\w)|@(?=[\w-]+\.\w)|[#!](?=\d)")


def decision_markdown(decision: Decision) -> str:
    text = "\n".join(_lines(decision)) + "\n"
    if len(text) > _LIMIT:
        text = text[:_LIMIT].rpartition("\n")[0] + "\n\nCut short: the job's log has the rest.\n"
    return text


def _text(text: str, width: int = 1000) -> str:
    """Shown as written, in a cell or after the start of a line."""
    return _REFERENCE.sub("\\g<0>\u2060", _MARKUP.sub(r"\\\g<0>", excerpt(text, width)))


def _lines(decision: Decision) -> Iterator[str]:
    yield f"### spanscore: {decision.verdict}"
    yield ""
    judge = f", with {_text(decision.judge)}" if decision.judge else ""
    yield f"{_text(decision.summary)} Gated {_text(gate.subject(decision))}{judge}."
    yield from _metrics(decision)
    for note in decision.notes:
        yield f"\n{_text(note)}"
    if decision.fell:
        yield f"\n#### {gate.falls_heading(decision)}"
        yield from _table(
            ["Case", "Question", "Scores"],
            (
                [_text(f.id, 80), _text(f.query or "", 160), _text(", ".join(gate.what_fell(f)))]
                for f in decision.fell[:10]
            ),
        )
    if alike := gate.blind_spots(decision):
        yield "\n<details><summary>What this many cases could miss</summary>"
        yield from _table(
            ["Metric", "Threshold", "Smallest drop it can detect", "Cases for the threshold"],
            (
                [_text(", ".join(names)), *figures]
                for figures, names in list(alike.items())[:_MOST_ROWS]
            ),
        )
        yield "\n</details>"


def _metrics(decision: Decision) -> Iterator[str]:
    rows = sorted(decision.metrics.items(), key=lambda item: -MILDEST_FIRST.index(item[1].verdict))
    columns = [
        {
            "Verdict": f"**{row.verdict}**"
            if row.verdict in ("block", "inconclusive")
            else row.verdict,
            "Metric": _text(gate.label(name, row)),
            "Means": gate.movement(row.baseline, row.candidate),
            "Change [95% interval]": gate.change(row),
            "Threshold": gate.amount(row.threshold),
            "Pairs": f"{row.pairs:,}" if decision.baseline else "-",
            "Mean [95% interval]": gate.level(row),
            "Why": _text(row.reason),
        }
        for name, row in rows[:_MOST_ROWS]
    ]
    if columns:
        used = [header for header in columns[0] if any(row[header] != "-" for row in columns)]
        yield from _table(used, ([row[header] for header in used] for row in columns))
    if len(rows) > _MOST_ROWS:
        yield f"\n{len(rows) - _MOST_ROWS:,} more metrics, none graver, are in the job's log."


def _table(headers: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    yield ""
    for cells in (headers, ["---"] * len(headers), *rows):
        yield f"| {' | '.join(cells)} |"
