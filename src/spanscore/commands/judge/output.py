"""`judge compare` and `judge check`, in the terminal."""

from rich.console import Console
from rich.text import Text

from spanscore.commands.judge.check import Check, JudgeCheck, Miss
from spanscore.commands.judge.compare import NO_CLAIM, JudgeComparison, JudgementPair, Order
from spanscore.commands.judge.disputes import Settlement
from spanscore.report.calibration import show_quotes
from spanscore.report.console import excerpt, safe, table
from spanscore.report.numbers import interval, number
from spanscore.stats.agreement import Estimate
from spanscore.text.wording import count

MISSES_SHOWN = 2

_WORDS = {
    "sentence": {1.0: "supported", 0.0: "unsupported", NO_CLAIM: "no claim"},
    "passage": {1.0: "useful", 0.0: "not useful"},
}
_STYLES = {"pass": "green", "warn": "yellow", "fail": "red", "untested": "dim"}


def show_comparison(console: Console, found: JudgeComparison) -> None:
    """Prints the disagreements, and then the summary, so that it is what stays on the screen."""
    for pair in found.disagreements:
        _show_disagreement(console, pair)
    console.print(safe("A is {}, B is {}.".format(*found.judges)), style="bold")
    if found.same_judge:
        console.print("They are one judge, asked afresh for B: what differs is its own noise.")
    _show_agreement(console, found)
    _show_shifts(console, found)
    orders = [(name, order) for name, metric in found.metrics.items() for order in metric.orders]
    _show_orders(console, orders)


def _show_agreement(console: Console, found: JudgeComparison) -> None:
    """Prints each metric's agreement and kappa, and on how many cases a judge failed."""
    grid = table("metric", "compared", "agreement", "kappa")
    for name, metric in found.metrics.items():
        kappa = _formatted(metric.kappa) if metric.kappa or not metric.n else "undefined"
        grid.add_row(safe(name), count(metric.n, metric.unit), _formatted(metric.agreement), kappa)
    console.print()
    console.print(grid)
    for name, metric in found.metrics.items():
        if metric.failed:
            line = f"{name}: a judge failed on {count(metric.failed, 'case')}."
            console.print(safe(line), style="red")


def _show_shifts(console: Console, found: JudgeComparison) -> None:
    """Prints each run's mean under each judge, and their difference."""
    grid = table("metric", "run", "n", "A", "B", "B - A, paired", left=2)
    for name, metric in found.metrics.items():
        for run, shift in metric.shifts.items():
            by_a, by_b = map(number, shift.means)
            difference = _formatted(shift.difference, signed=True)
            grid.add_row(safe(name), excerpt(run, 14), str(shift.cases), by_a, by_b, difference)
    if grid.rows:
        console.print()
        console.print(grid)


def show_settlement(console: Console, settlement: Settlement) -> None:
    """Prints how often each judge was right where the two disagreed."""
    console.print(safe("A is {}, B is {}.\n".format(*settlement.judges)), style="bold")
    grid = table("metric", "labelled", "A right", "B right", "neither", "A's share of wins")
    for name, tally in settlement.metrics.items():
        sizes = tally.labelled, *tally.right, tally.neither
        grid.add_row(safe(name), *map(str, sizes), _formatted(tally.first_share))
    console.print(grid)
    console.print("These are their disagreements only, not either one's accuracy.", style="dim")


def show_check(console: Console, found: JudgeCheck) -> None:
    """Prints a few misses of each check that did not pass, and then the table of all checks."""
    for check in found.checks:
        if check.verdict != "pass":
            for miss in check.misses[:MISSES_SHOWN]:
                _show_miss(console, check, miss)
    console.print(
        safe(f"Judge {found.judge}: how often a damaged case scores lower\n"), style="bold"
    )
    grid = table("control", "metric", "fell", "share [95% interval]", "", left=2)
    for check in found.checks:
        fell = f"{check.fell}/{check.tried}"
        verdict = Text(check.verdict, _STYLES[check.verdict])
        grid.add_row(check.control, check.metric, fell, _formatted(check.rate), verdict)
    console.print(grid)
    console.print(
        f"A share below {found.min_rate:g} warns, and an interval wholly below it fails.",
        style="dim",
    )
    for control, why in found.not_run.items():
        console.print(f"Not run: {control}, because {why}.", style="yellow")
    if no_room := sum(check.no_room for check in found.checks):
        console.print(
            f"Not counted: {count(no_room, 'control')} whose case scored too low to fall."
        )
    if failed := sum(check.failed for check in found.checks):
        console.print(
            f"Not counted: {count(failed, 'control')} on which the judge failed.", style="red"
        )


def _show_miss(console: Console, check: Check, miss: Miss) -> None:
    """Prints a damaged case whose score did not fall, with the judge's reason."""
    move = "stayed at" if miss.after == miss.before else f"went from {number(miss.before)} to"
    change = f"{check.metric} {move} {number(miss.after)}"
    console.print(safe(f"{excerpt(miss.id, 20)}, {check.control}: {change}"), style="bold")
    show_quotes(console, {"answer": miss.answer, "judge": miss.reason})
    console.print()


def _show_disagreement(console: Console, pair: JudgementPair) -> None:
    """Prints one sentence, passage or answer with each judge's verdict and reason."""
    console.print(safe(f"{pair.run} {excerpt(pair.id, 30)}: {pair.metric}"), style="bold")
    words = _WORDS.get(pair.unit, {})
    quotes: dict[str, str | None] = {"question": pair.query, pair.unit: pair.text}
    for judge, value, reason in zip("AB", pair.values, pair.reasons, strict=True):
        quotes[judge] = f"{words.get(value, f'{value:g}')}: {reason}"
    show_quotes(console, quotes | {"passage": pair.passage})
    console.print()


def _show_orders(console: Console, orders: list[tuple[str, Order]]) -> None:
    """Prints the gaps between runs under each judge, and whether any changes its sign."""
    for runs in dict.fromkeys(order.runs for _, order in orders):
        grid = table(f"{excerpt(runs[1], 12)} - {excerpt(runs[0], 12)}", "by A", "by B")
        for name, order in orders:
            if order.runs == runs:
                grid.add_row(safe(name), *(_formatted(gap, signed=True) for gap in order.gaps))
        console.print()
        console.print(grid)
    if flipped := dict.fromkeys(name for name, order in orders if order.reversed):
        line = f"The choice of judge reverses the order of the runs on {', '.join(flipped)}."
        console.print(safe(line), style="bold red")
    elif orders:
        console.print("The choice of judge does not reverse the order of the runs.", style="bold")


def _formatted(found: Estimate | None, *, signed: bool = False) -> str:
    """A value with its interval, or a dash for none."""
    return interval(found.value, found.low, found.high, signed=signed) if found else "-"
