"""The gate's decision in the terminal, and the phrases that its other forms share."""

import io
from collections import defaultdict

from rich.console import Console
from rich.text import Text

from spanscore.gating.decision import Decision, Fall, Row
from spanscore.report.console import excerpt, safe, table
from spanscore.report.numbers import interval, number

FALLS_SHOWN = 6
_WIDE = 110
_STYLES = {
    "block": "bold red",
    "inconclusive": "bold magenta",
    "warn": "yellow",
    "pass": "green",
    "reported": "dim",
}


def show_decision(console: Console, decision: Decision) -> None:
    show_evidence(console, decision)
    show_verdict(console, decision)


def show_evidence(console: Console, decision: Decision) -> None:
    console.print(safe(subject(decision)), style="bold")
    if decision.judge:
        console.print(excerpt(decision.judge, 200))
    _show_rows(console, decision)
    if decision.notes:
        console.print()
    for note in decision.notes:
        console.print(excerpt(note, 1000))
    _show_blind_spots(console, decision)
    _show_falls(console, decision)


def show_verdict(console: Console, decision: Decision) -> None:
    verdict = (decision.verdict.upper(), _STYLES[decision.verdict])
    console.print(Text.assemble("\n", verdict, "  ", excerpt(decision.summary, 1000)))


def decision_text(decision: Decision) -> str:
    """Plain text, whatever the terminal or notebook that asks for it."""
    text = io.StringIO()
    console = Console(
        file=text, width=100, color_system=None, force_jupyter=False, markup=False, emoji=False
    )
    show_decision(console, decision)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def subject(decision: Decision) -> str:
    against = excerpt(decision.baseline, 40) if decision.baseline else "its floors and ceilings"
    return f"{excerpt(decision.candidate, 40)} against {against}"


def label(name: str, row: Row) -> str:
    return excerpt(name, 60) + (" ↓" if row.better == "lower" else "")


def change(row: Row) -> str:
    return interval(row.delta, row.low, row.high, signed=True)


def level(row: Row) -> str:
    return interval(row.mean, row.mean_low, row.mean_high)


def movement(before: float | None, after: float | None) -> str:
    size = max(abs(before or 0), abs(after or 0))
    return " → ".join(number(x, like=size) for x in (before, after) if x is not None) or "-"


def sentence(name: str, row: Row) -> str:
    """A row on one line, for where there is no table."""
    parts = [row.reason]
    if row.pairs:
        parts.append(f"change {change(row)} over {row.pairs:,} pairs")
    if row.threshold is not None:
        parts.append(f"threshold {amount(row.threshold)}")
    if row.mean is not None:
        parts.append(f"mean {level(row)}")
    return f"{excerpt(name, 200)}: {'; '.join(parts)}"


def falls_heading(decision: Decision) -> str:
    return "Cases that fell most" if decision.baseline else "The worst cases"


def what_fell(fall: Fall) -> list[str]:
    return [f"{excerpt(name, 60)} {movement(*scores)}" for name, scores in fall.scores.items()]


def amount(value: float | None) -> str:
    return number(value, like=value)


def blind_spots(decision: Decision) -> dict[tuple[str, str, str], list[str]]:
    """Metrics by their threshold, smallest detectable drop and cases needed."""
    alike = defaultdict(list)
    for name, row in decision.metrics.items():
        if row.detectable is not None:
            needed = f"{row.cases_needed:,}" if row.cases_needed else "-"
            alike[amount(row.threshold), amount(row.detectable), needed].append(name)
    return alike


def _show_rows(console: Console, decision: Decision) -> None:
    rows = decision.metrics
    if not rows:
        return
    wide = bool(decision.baseline) and console.width >= _WIDE
    heading = "change [95% interval]" if decision.baseline else "mean [95% interval]"
    extra = ["means"] * wide + ["pairs"] * bool(decision.baseline)
    grid = table("", "metric", heading, *extra, left=2)
    grid.add_column("why", overflow="fold")
    for column in grid.columns[:-1]:
        column.no_wrap = console.width >= 80 and max(map(len, rows)) <= 24
    for name, row in rows.items():
        cells, reason = [level(row)], row.reason
        if decision.baseline:
            cells = [change(row), *[movement(row.baseline, row.candidate)] * wide, f"{row.pairs:,}"]
            reason += f": {level(row)}" if row.mean is not None else ""
        verdict = {"reported": "-", "inconclusive": "?"}.get(row.verdict, row.verdict)
        grid.add_row(
            Text(verdict, _STYLES[row.verdict]),
            label(name, row),
            *cells,
            safe(reason),
            style="dim" if row.verdict == "reported" else None,
        )
    console.print()
    console.print(grid)
    keys = {
        "↓ lower is better": any(row.better == "lower" for row in rows.values()),
        "- not gated": any(row.verdict == "reported" for row in rows.values()),
        "? inconclusive": any(row.verdict == "inconclusive" for row in rows.values()),
    }
    if any(keys.values()):
        console.print("   ".join(key for key, used in keys.items() if used), style="dim")


def _show_blind_spots(console: Console, decision: Decision) -> None:
    if not (alike := blind_spots(decision)):
        return
    console.print("\nWhat this many cases could miss", style="bold")
    grid = table("metric", "threshold", "smallest drop\nit can detect", "cases for\nthe threshold")
    for column in grid.columns[1:]:
        column.no_wrap = True
    for figures, names in alike.items():
        grid.add_row(", ".join(excerpt(name, 60) for name in names), *figures)
    console.print(grid)


def _show_falls(console: Console, decision: Decision) -> None:
    if decision.fell:
        console.print(f"\n{falls_heading(decision)}", style="bold")
    for fall in decision.fell[:FALLS_SHOWN]:
        case = excerpt(fall.id, 40)
        query = excerpt(fall.query or "", max(console.width - len(case) - 4, 20))
        console.print(Text.assemble("  ", (case, "bold"), f"  {query}".rstrip()))
        lines: list[str] = []
        for phrase in what_fell(fall):
            if lines and len(lines[-1]) + len(phrase) + 3 <= console.width:
                lines[-1] += f", {phrase}"
            else:
                lines.append(f"    {phrase}")
        console.print("\n".join(lines), style="dim")
