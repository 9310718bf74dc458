"""A ranking in the terminal: a line per run, on one screen."""

from rich.console import Console
from rich.text import Text

from spanscore.gating.rank import RankedRun, Ranking
from spanscore.model.origin import param_text
from spanscore.report.console import excerpt, safe, table
from spanscore.report.numbers import arrow, interval, number
from spanscore.text.wording import count

MOST_LINES = 20


def show_ranking(console: Console, ranking: Ranking) -> None:
    """The table, what to choose, and what could make that wrong."""
    shown = _shown(ranking)
    metric = excerpt(ranking.metric, 24) + arrow(ranking.better)
    expense = [ranking.against] if ranking.against else []
    grid = table("", "run", metric, *expense, "", left=2)
    grid.columns[-1].justify = "left"
    smallest = min((run.expense for run in shown if run.expense), default=None)
    for run in shown:
        marks = ["best?"] * run.could_be_best + ["frontier"] * run.on_frontier
        grid.add_row(
            str(place(run, ranking)),
            Text(_label(run, ranking), "bold" if run.run == ranking.cheapest else ""),
            interval(run.mean, run.low, run.high),
            *[number(run.expense, like=smallest)] * len(expense),
            Text(" ".join(marks), "green" if run.could_be_best else ""),
        )
    console.print(grid)
    if hidden := len(ranking.runs) - len(shown):
        console.print(f"{count(hidden, 'more run')} not shown: --json lists them all.", style="dim")
    console.print(_legend(ranking), style="dim")
    console.print(safe(conclusion(ranking)))
    for name, why in ranking.unranked.items():
        console.print(safe(f"Not ranked: {name} ({why})."), style="yellow")
    for note in ranking.notes:
        console.print(safe(note), style="yellow")


def place(run: RankedRun, ranking: Ranking) -> int:
    """A run's place, counted from 1. Equal means share one."""
    return 1 + sum(other.mean != run.mean for other in ranking.runs[: ranking.runs.index(run)])


def conclusion(ranking: Ranking) -> str:
    """What to choose, in a sentence or two."""
    standing = [run.run for run in ranking.runs if run.could_be_best]
    if len(standing) == 1:
        return f"Best: {standing[0]}. Every other run is ruled out."
    found = f"{len(standing)} of {len(ranking.runs)} runs could be best."
    if ranking.cheapest is None:
        return found
    return f"{found} Cheapest of those, by {ranking.against}: {ranking.cheapest}."


def _shown(ranking: Ranking) -> list[RankedRun]:
    """The runs that get a line. Of too many, the choice and the frontier are kept first."""
    wanted = sorted(
        ranking.runs,
        key=lambda run: (
            run is not ranking.runs[0] and run.run != ranking.cheapest,
            not run.on_frontier,
            not run.could_be_best,
        ),
    )
    names = {run.run for run in wanted[:MOST_LINES]}
    return [run for run in ranking.runs if run.run in names]


def _label(run: RankedRun, ranking: Ranking) -> str:
    """A run's name, and those of its settings that differ between runs and are not in the name."""
    settings = [
        f"{key}={param_text(value)}"
        for key, value in run.params.items()
        if any(other.params.get(key) != value for other in ranking.runs)
        and f",{key}=" not in f",{run.run}"
    ]
    return excerpt(" ".join([run.run, *settings]), 100)


def _legend(ranking: Ranking) -> str:
    legend = f"Mean [95% interval] of {count(ranking.cases, 'case')}. best?: could be the best."
    if ranking.against:
        legend += f"\nfrontier: no other run is as good for less ({ranking.against} per case)."
    return legend
