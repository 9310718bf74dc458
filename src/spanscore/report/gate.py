"""The gate's decision in the terminal, and the phrases that its other forms share."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from spanscore.gating.decision import MILDEST_FIRST, Decision, Drift, Fall, Row, TagVerdict, Verdict
from spanscore.gating.provenance import short_commit
from spanscore.report.causes import show_growth
from spanscore.report.console import excerpt, plain_text, safe, table
from spanscore.report.numbers import arrow, interval, number
from spanscore.text.wording import some

FALLS_SHOWN, FALLS_SHOWN_IF_VERBOSE = 3, 10
TAGS_SHOWN = 5
_WIDE = 110
_STYLES = {
    "block": "bold red",
    "inconclusive": "bold magenta",
    "warn": "yellow",
    "pass": "green",
    "reported": "dim",
}


def show_decision(console: Console, decision: Decision, *, verbose: bool = False) -> None:
    """The verdict, then what stands against the change and why, then what was checked.

    Unless `verbose`, the metrics that raise no doubt are folded into a line or two.
    """
    verdict = (decision.verdict.upper(), _STYLES[decision.verdict])
    console.print(Text.assemble(verdict, "  ", excerpt(decision.summary, 1000)))
    judge = f", with {excerpt(decision.judge, 400)}" if decision.judge else ""
    console.print(f"{subject(decision)}{judge}", style="dim")
    if differences := decision.provenance.in_words():
        console.print(excerpt(differences, 1000), style="dim")

    _show_tags(console, decision, decision.tags if verbose else telling_tags(decision)[:TAGS_SHOWN])
    _show_rows(
        console, decision, decision.metrics if verbose else gravest_first(doubtful_rows(decision))
    )
    if anchor := decision.anchor:
        drifted = anchor.metrics if verbose else gravest_first(drifted_rows(decision))
        _show_rows(console, decision, drifted, anchor_heading(anchor, decision.candidate))
    if verbose or decision.verdict != "pass":
        show_growth(console, decision.causes, verbose=verbose)
    _show_falls(console, decision, FALLS_SHOWN_IF_VERBOSE if verbose else FALLS_SHOWN)
    if verbose:
        _show_blind_spots(console, decision)

    console.print()
    for line in [*(() if verbose else folded_rows(decision)), *decision.notes]:
        console.print(excerpt(line, 1000))
    console.print(excerpt(coverage(decision), 2000))


def decision_text(decision: Decision) -> str:
    """The verbose form as plain text."""
    return plain_text(lambda console: show_decision(console, decision, verbose=True))


def subject(decision: Decision) -> str:
    """What was held against what."""
    against = excerpt(decision.baseline, 40) if decision.baseline else "its floors and ceilings"
    manner = ", unpaired" if decision.unpaired else ""
    return f"{excerpt(decision.candidate, 40)} against {against}{manner}"


def anchor_heading(anchor: Drift, candidate: str) -> str:
    """As in "Since the anchor (v1, 3f2a9c1e, 2027-01-04)". The candidate's own name is left out."""
    name = "" if anchor.run == candidate else anchor.run
    facts = (name, short_commit(anchor.commit or ""), (anchor.recorded or "")[:10])
    known = ", ".join(excerpt(fact, 40) for fact in facts if fact)
    return f"Since the anchor ({known})" if known else "Since the anchor"


def gravest_first(rows: dict[str, Row]) -> dict[str, Row]:
    return dict(sorted(rows.items(), key=lambda item: -MILDEST_FIRST.index(item[1].verdict)))


def doubtful_rows(decision: Decision) -> dict[str, Row]:
    """The rows that need a look, less those that only the anchor faults and where no case fell."""
    return {
        name: row
        for name, row in decision.metrics.items()
        if needs_a_look(row) and (row.against == "baseline" or row.losses)
    }


def drifted_rows(decision: Decision) -> dict[str, Row]:
    """The rows against the anchor, for the metrics that have their verdict from it."""
    rows = decision.anchor.metrics if decision.anchor else {}
    return {name: row for name, row in rows.items() if decision.metrics[name].against == "anchor"}


def compared(row: Row) -> str:
    """How many pairs a row rests on or, of unpaired runs, how many cases on each side."""
    if row.baseline_cases is None:
        return f"{row.pairs:,}"
    return f"{row.baseline_cases:,} → {row.pairs:,}"


def counted(decision: Decision) -> str:
    """The name of what `compared` counts."""
    return "cases" if decision.unpaired else "pairs"


def needs_a_look(row: Row) -> bool:
    """Whether a row blocks, warns or has no verdict."""
    return row.verdict not in ("pass", "reported")


def folded_rows(decision: Decision) -> Iterator[str]:
    """The rows that need no look: a line for those that held, and a line for those that moved."""
    on_tags = {each.metric for each in decision.tags}
    quiet = {
        name: row
        for name, row in decision.metrics.items()
        if not needs_a_look(row) and name not in on_tags
    }
    if held := [name for name, row in quiet.items() if row.verdict == "pass" and not row.moved]:
        yield f"Held: {some(held, 6)}."
    for heading, verdict in ("Moved, and passed", "pass"), ("Moved, but not gated", "reported"):
        moved = [
            f"{label(name, row)} {movement(row.baseline, row.candidate)}"
            for name, row in quiet.items()
            if row.verdict == verdict and row.moved
        ]
        if moved:
            yield f"{heading}: {some(moved, 4)}."


def coverage(decision: Decision) -> str:
    """What was and was not checked, on one line."""
    unchecked = f" Not checked: {'; '.join(decision.unchecked)}." if decision.unchecked else ""
    return decision.checked + unchecked


def telling_tags(decision: Decision) -> list[TagVerdict]:
    """The verdicts on tags, less those that only repeat a block on the whole run."""
    return [each for each in decision.tags if decision.metrics[each.metric].verdict != "block"]


def label(name: str, row: Row) -> str:
    """A metric's name, with an arrow where lower is better."""
    return excerpt(name, 60) + arrow(row.better)


def change(row: Row) -> str:
    """The paired difference with its interval."""
    return interval(row.delta, row.low, row.high, signed=True)


def level(row: Row) -> str:
    """The candidate's mean with its interval."""
    return interval(row.mean, row.mean_low, row.mean_high)


def movement(before: float | None, after: float | None) -> str:
    """Two values, as in "0.950 → 0.800"."""
    size = max(abs(before or 0), abs(after or 0))
    return " → ".join(number(x, like=size) for x in (before, after) if x is not None) or "-"


def sentence(name: str, decision: Decision) -> str:
    """A metric's row on one line, for where there is no table."""
    row = decision.metrics[name]
    parts = [row.reason]
    if drift := drifted_rows(decision).get(name):
        parts.append(
            f"since the anchor {change(drift)}, {movement(drift.baseline, drift.candidate)}"
        )
    if row.pairs:
        parts.append(f"change {change(row)} over {compared(row)} {counted(decision)}")
    if row.threshold is not None:
        parts.append(f"threshold {amount(row.threshold)}")
    if row.mean is not None:
        parts.append(f"mean {level(row)}")
    return f"{excerpt(name, 200)}: {'; '.join(parts)}"


def tag_sentence(each: TagVerdict, decision: Decision) -> str:
    """A verdict on a tag, on one line."""
    moved = f"{excerpt(each.metric, 60)} {number(each.delta, signed=True)}"
    over = f"{each.pairs:,} {counted(decision)}"
    return f"tag {excerpt(each.tag, 60)}: {moved} over {over}; {tag_reason(each)}"


def tag_reason(each: TagVerdict) -> str:
    return f"since the anchor, {each.reason}" if each.against == "anchor" else each.reason


def falls_heading(decision: Decision) -> str:
    if decision.anchor and decision.anchor.blocks:
        return "Cases that fell most since the anchor"
    return (
        "Cases that fell most" if decision.baseline and not decision.unpaired else "The worst cases"
    )


def what_fell(fall: Fall) -> list[str]:
    """Each of a case's falls, as in "mrr 1.000 → 0.500"."""
    return [f"{excerpt(name, 60)} {movement(*scores)}" for name, scores in fall.scores.items()]


def amount(value: float | None) -> str:
    """A number with enough places to show it, however small it is."""
    return number(value, like=value)


def blind_spots(decision: Decision) -> dict[tuple[str, str, str], list[str]]:
    """Metrics by their threshold, smallest detectable drop and cases needed."""
    alike = defaultdict(list)
    for name, row in decision.metrics.items():
        if row.detectable is not None:
            needed = f"{row.cases_needed:,}" if row.cases_needed else "-"
            alike[amount(row.threshold), amount(row.detectable), needed].append(name)
    return alike


def _badge(verdict: Verdict) -> Text:
    return Text({"reported": "-", "inconclusive": "?"}.get(verdict, verdict), _STYLES[verdict])


def _show_rows(
    console: Console, decision: Decision, rows: dict[str, Row], heading: str = ""
) -> None:
    if not rows:
        return
    is_wide = console.width >= _WIDE
    lines = [_cells(name, row, decision, is_wide) for name, row in rows.items()]
    grid = table("", *lines[0], left=2)
    for column in grid.columns[:-1]:
        column.no_wrap = console.width >= 80 and max(map(len, rows)) <= 24
    grid.columns[-1].justify = "left"
    for row, cells in zip(rows.values(), lines, strict=True):
        style = "dim" if row.verdict == "reported" else None
        grid.add_row(_badge(row.verdict), *cells.values(), style=style)
    console.print(f"\n{heading}" if heading else "", style="bold")
    console.print(grid)

    keys = {
        "↓ lower is better": any(row.better == "lower" for row in rows.values()),
        "- not gated": any(row.verdict == "reported" for row in rows.values()),
        "? inconclusive": any(row.verdict == "inconclusive" for row in rows.values()),
    }
    if any(keys.values()):
        console.print("   ".join(key for key, used in keys.items() if used), style="dim")


def _cells(name: str, row: Row, decision: Decision, is_wide: bool) -> dict[str, str]:
    """A row's cells after its verdict, by their headings."""
    if decision.baseline is None:
        return {
            "metric": label(name, row),
            "mean [95% interval]": level(row),
            "why": safe(row.reason),
        }
    cells = {"metric": label(name, row), "change [95% interval]": change(row)}
    if is_wide:
        cells["means"] = movement(row.baseline, row.candidate)
    why = row.reason if row.mean is None else f"{row.reason}: {level(row)}"
    return cells | {counted(decision): compared(row), "why": safe(why)}


def _show_tags(console: Console, decision: Decision, tags: list[TagVerdict]) -> None:
    if tags:
        console.print()
    for each in tags:
        console.print(Text.assemble(_badge(each.verdict), "  ", tag_sentence(each, decision)))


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


def _show_falls(console: Console, decision: Decision, most: int) -> None:
    if decision.fell:
        console.print(f"\n{falls_heading(decision)}", style="bold")
    for fall in decision.fell[:most]:
        case = excerpt(fall.id, 40)
        query = excerpt(fall.query or "", max(console.width - len(case) - 4, 20))
        console.print(Text.assemble("  ", (case, "bold"), f"  {query}".rstrip()))
        lines: list[str] = []  # wrapped here, so that no line breaks inside a phrase
        for phrase in what_fell(fall):
            if lines and len(lines[-1]) + len(phrase) + 3 <= console.width:
                lines[-1] += f", {phrase}"
            else:
                lines.append(f"    {phrase}")
        console.print("\n".join(lines), style="dim")
