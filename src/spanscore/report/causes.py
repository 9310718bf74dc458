"""Why cases failed, and which causes grew, in the terminal."""

from collections import Counter

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from spanscore.diagnose.causes import count_causes, describe, was_diagnosed
from spanscore.gating.decision import GrownCause
from spanscore.model.results import Results
from spanscore.report.console import excerpt, safe
from spanscore.text.wording import some

EXAMPLES = 4
CAUSES_SHOWN = 3


def show_causes(console: Console, runs: list[Results]) -> None:
    """The count of each cause in each run, the commonest first, and what usually cures it."""
    runs = [run for run in runs if was_diagnosed(run)]
    counts = [count_causes(run) for run in runs]
    if not any(counts):
        return
    grid = _grid(*(run.run for run in runs))
    for key, _ in sum(counts, Counter[str]()).most_common():
        grid.add_row(*(f"{count[key]:,}" for count in counts), _explained(key))
    console.print(Text("\nWhy cases failed", style="bold"))
    console.print(Padding(grid, (0, 0, 0, 2), expand=False))


def show_growth(console: Console, causes: list[GrownCause], *, verbose: bool) -> None:
    """The causes that more cases have than before: all of them, or those that grew most."""
    if not causes:
        return
    grid = _grid("before", "after")
    for each in causes if verbose else causes[:CAUSES_SHOWN]:
        grid.add_row(f"{each.before:,}", f"{each.after:,}", _explained(each.cause, each.new))
    console.print(Text("\nCauses that grew", style="bold"))
    console.print(Padding(grid, (0, 0, 0, 2), expand=False))


def _grid(*headers: str) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="none")
    for header in headers:
        grid.add_column(excerpt(header, 16), justify="right", overflow="fold")
    grid.add_column(overflow="fold")
    return grid


def _explained(key: str, new: list[str] | None = None) -> Text:
    """A cause's label and key, the cases that are new to it, and its usual cure."""
    cause = describe(key)
    text = Text(safe(cause.label))
    if cause.label != key:
        text.append(f" ({key})", style="dim")
    if new:
        text.append(f"\nNew: {excerpt(some(new, EXAMPLES), 400)}")
    return text.append(f"\n{cause.cure}", style="dim")
