"""Runs in the terminal: never a mean without its interval and its counts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from spanscore.config.settings import Config
from spanscore.errors import NoVerdictError, SpanscoreError
from spanscore.gating.compare import Comparison, Difference, compare
from spanscore.gating.rank import rank_runs
from spanscore.model.requests import counts_requests
from spanscore.model.results import Results, Summary
from spanscore.report.causes import show_causes
from spanscore.report.console import excerpt, safe, table
from spanscore.report.numbers import arrow, interval, number
from spanscore.report.ranking import show_ranking
from spanscore.scoring.days import Day
from spanscore.scoring.summary import split_by_tag
from spanscore.text.wording import count

MOST_SIDE_BY_SIDE = 3  # any more runs are ranked


def show_scored(console: Console, runs: list[Results], config: Config, *, by_tag: bool) -> None:
    """All that `score` says: the runs, who judged them, and why their cases failed."""
    is_ranked = show_compared(console, runs, config, by_tag=by_tag)
    if judged := [results for results in runs if results.judge]:
        from spanscore.calibration.judge_line import judge_line

        for line in dict.fromkeys(judge_line(results, config, runs) for results in judged):
            console.print(safe(line or ""))
    if not is_ranked:
        show_causes(console, runs)


def show_compared(console: Console, runs: list[Results], config: Config, *, by_tag: bool) -> bool:
    """A few runs side by side, or many in order of merit. Returns whether they were ranked."""
    is_many = len(runs) > MOST_SIDE_BY_SIDE and not config.unpaired
    is_ranked = is_many and _show_ranked(console, runs, config, by_tag)
    if not is_ranked:
        show_runs(console, runs, "tag" if by_tag else None, unpaired=config.unpaired)
    return is_ranked


def _show_ranked(console: Console, runs: list[Results], config: Config, by_tag: bool) -> bool:
    """Shows the runs as `rank` does. Returns False, and shows nothing, if most have no rank."""
    try:
        ranking = rank_runs(runs, config)
    except NoVerdictError:
        return False
    if len(ranking.unranked) > len(ranking.runs):
        return False
    show_ranking(console, ranking)
    for tag, parts in _by_tag(runs).items() if by_tag else ():
        with suppress(SpanscoreError):  # The metric does not apply to this tag.
            of_tag = rank_runs(parts, config, ranking.metric)
            console.print(f"\ntag {excerpt(tag)}", style="bold")
            show_ranking(console, of_tag)
    console.print(
        "For other metrics: `spanscore rank --metric M`, or `compare` two runs.", style="dim"
    )
    return True


def show_days(console: Console, days: Sequence[Day]) -> None:
    """The trend: a line for each day, and a column for each metric that is not always the same."""
    if not days:
        return
    if len(days) == 1:  # Its means are the run's, which have been shown.
        console.print(f"\nEvery case began on {days[0].day} (UTC), so there is no trend yet.")
        return
    has_runs = len({day.run for day in days}) > 1
    labels = [f"{day.day or 'no date'} {excerpt(day.run, 20) * has_runs}".strip() for day in days]
    columns, steady = {}, []
    for name, label in _labels(days).items():
        summaries = [day.metrics.get(name) for day in days]
        is_steady = len({each and (each.mean, each.failed) for each in summaries}) == 1
        if is_steady:
            steady.append(f"{label} {number(days[0].metrics[name].mean)}")
        else:
            columns[label] = [_day_cell(each) for each in summaries]
    room = console.width - max(map(len, labels)) - 9
    per_table = max(1, room // (max([_widest([*columns.values()]), *map(len, columns)]) + 2))
    for first in range(0, max(len(columns), 1), per_table):
        shown = list(columns)[first : first + per_table]
        grid = table("day (UTC)", "cases", *shown)
        for at, day in enumerate(days):
            grid.add_row(labels[at], str(day.cases), *(columns[label][at] for label in shown))
        console.print()
        console.print(grid)
    console.print("mean [95% interval] of the cases scored that day", style="dim")
    if steady:
        console.print(f"The same on every day: {', '.join(steady)}.", style="dim")


def _day_cell(summary: Summary | None) -> Text:
    """A mean with its interval, and the failed cases that it leaves out, if any."""
    if summary is None:
        return Text("-")
    return Text.assemble(
        _mean(summary), (f" {summary.failed} failed" * bool(summary.failed), "red")
    )


def show_runs(
    console: Console, runs: Sequence[Results], by: str | None = None, *, unpaired: bool = False
) -> None:
    """The runs side by side, then each one's differences from the first."""
    _show_means(console, runs)
    _show_remarks(console, runs)
    for candidate in runs[1:]:
        _show_differences(console, runs[0], candidate, unpaired)
    for results in runs:
        _show_trials(console, results)
    if by:
        _show_tags(console, runs, unpaired)


def _by_tag(runs: Sequence[Results]) -> dict[str, list[Results]]:
    """For each tag, the part of each run that bears it."""
    split = [split_by_tag(results) for results in runs]
    tags = sorted({tag for run in split for tag in run})
    return {tag: [run[tag] for run in split if tag in run] for tag in tags}


def _show_tags(console: Console, runs: Sequence[Results], unpaired: bool) -> None:
    for tag, parts in _by_tag(runs).items():
        console.print(f"\ntag {excerpt(tag)}: {count(len(parts[0].cases), 'case')}", style="bold")
        _show_means(console, parts)
        for candidate in parts[1:]:
            _show_differences(console, parts[0], candidate, unpaired, is_part=True)


def _labels(runs: Sequence[Results | Day]) -> dict[str, str]:
    """The heading of each metric that applies to any of them."""
    return {
        name: _label(name, summary)
        for run in runs
        for name, summary in run.metrics.items()
        if summary.scored or summary.failed
    }


def _show_means(console: Console, runs: Sequence[Results]) -> None:
    """Each run's mean, interval and counts on every metric that applies to any of them."""
    labels = _labels(runs)
    if len(runs) == 1:
        _show_one_run(console, runs[0], labels)
    else:
        _show_side_by_side(console, runs, labels)


def _show_one_run(console: Console, run: Results, labels: Mapping[str, str]) -> None:
    heading = f"{excerpt(run.run, 20)}: mean [95% interval]"
    grid = table("metric", heading, "scored", "skipped", "failed")
    for name, label in labels.items():
        summary = run.metrics[name]
        failed = Text(str(summary.failed), "red" if summary.failed else "")
        grid.add_row(label, _mean(summary), str(summary.scored), str(summary.skipped), failed)
    console.print(grid)


def _show_side_by_side(
    console: Console, runs: Sequence[Results], labels: Mapping[str, str]
) -> None:
    """A column for each run, in as many tables as the terminal's width calls for."""
    room = console.width - max(map(len, labels.values()), default=0)

    def layout(gap: str) -> tuple[int, list[list[Text]]]:
        columns = [[_cell(run.metrics.get(name), gap) for name in labels] for run in runs]
        fitting = max(1, room // (_widest(columns) + 2))
        return min(fitting, len(runs)), columns

    # The counts go under the means only where that lets more runs stand side by side.
    beside, under = layout(" "), layout("\n")
    per_table, columns = under if under[0] > beside[0] else beside
    for first in range(0, len(runs), per_table):
        shown = slice(first, first + per_table)
        grid = table("metric", *(excerpt(run.run, 20) for run in runs[shown]))
        for row in zip(labels.values(), *columns[shown], strict=True):
            grid.add_row(*row)
        console.print(grid)
    console.print("mean [95% interval] scored/skipped/failed", style="dim")


def _widest(columns: list[list[Text]]) -> int:
    lines = (line for column in columns for cell in column for line in cell.plain.splitlines())
    return max(map(len, lines), default=0)


def _cell(summary: Summary | None, gap: str) -> Text:
    """A mean with its interval and, after `gap`, its three counts."""
    if summary is None:
        return Text("not measured")
    counts = f"{summary.scored}/{summary.skipped}/{summary.failed}"
    digits = len(str(summary.scored + summary.skipped + summary.failed))
    padded = counts.rjust(2 * digits + 3)  # so that the means of a column usually line up
    return Text.assemble(_mean(summary), gap, (padded, "red" if summary.failed else "dim"))


def _mean(summary: Summary) -> str:
    return interval(summary.mean, summary.low, summary.high)


def _label(name: str, summary: Summary) -> str:
    return excerpt(name, 40) + arrow(summary.better)


def _show_remarks(console: Console, runs: Sequence[Results]) -> None:
    """Names the metrics whose means could mislead, cannot rise, or apply to no case."""
    saturated, idle, partial = [], [], []
    for name, first in runs[0].metrics.items():
        summaries = [run.metrics[name] for run in runs if name in run.metrics]
        if not any(summary.scored or summary.failed for summary in summaries):
            idle.append(name)
        elif any(0 < summary.scored < summary.failed for summary in summaries):
            partial.append(name)
        elif first.bounded and first.better and all(s.mean == s.best for s in summaries):
            saturated.append(name)
    if any(summary.better == "lower" for summary in runs[0].metrics.values()):
        console.print("↓ lower is better", style="dim")
    if any(counts_requests(run.cases) for run in runs):
        console.print("Means count every request; a repeated question is one case.", style="dim")
    if partial:
        names = safe(", ".join(partial))
        console.print(f"Most cases failed, so the mean may mislead: {names}.", style="yellow")
    if saturated:
        names = safe(", ".join(saturated))
        console.print(f"Saturated, so these cases cannot show a gain: {names}.", style="dim")
    if idle:
        console.print(f"Applies to no case: {safe(', '.join(idle))}.", style="dim")


def _show_differences(
    console: Console,
    baseline: Results,
    candidate: Results,
    unpaired: bool,
    *,
    is_part: bool = False,
) -> None:
    comparison = compare(baseline, candidate, unpaired=unpaired)
    manner, tallies = ("unpaired", ()) if unpaired else ("paired", ("wins", "ties", "losses"))
    heading = f"{excerpt(candidate.run, 14)} - {excerpt(baseline.run, 14)}, {manner}"
    grid = table("metric", heading, *tallies, "")
    for name, d in comparison.metrics.items():
        summary = baseline.metrics[name]
        grid.add_row(
            _label(name, summary),
            interval(d.delta, d.low, d.high, signed=True),
            *(str(getattr(d, tally)) for tally in tallies),
            _reading(d, summary),
        )
    console.print()
    if grid.rows:
        console.print(grid)
    if not is_part and (differences := comparison.provenance.in_words()):
        console.print(excerpt(differences, 1000), style="dim")
    for remark in _caveats(comparison, baseline, candidate):
        console.print(safe(remark), style="yellow")


def _caveats(comparison: Comparison, *runs: Results) -> Iterator[str]:
    """The metrics and cases that a comparison leaves out, and its warnings."""
    reasons: dict[str, list[str]] = {}
    for name, why in comparison.incomparable.items():
        if any(name in run.metrics and run.metrics[name].scored for run in runs):
            reasons.setdefault(why, []).append(name)
    for why, names in reasons.items():
        yield f"Not compared ({why}): {', '.join(names)}."
    for why, ids in {
        f"only in {comparison.candidate}": comparison.added,
        f"only in {comparison.baseline}": comparison.missing,
        f"with no answer in {comparison.baseline}": comparison.unrecorded,
        "with another gold row": comparison.edited,
    }.items():
        if ids:
            yield f"Left out, {count(len(ids), 'case')} {why}: {excerpt(', '.join(ids[:30]), 60)}"
    yield from comparison.warnings


def _reading(difference: Difference, summary: Summary) -> Text:
    """A word for the direction of a difference, and nothing where it is within noise."""
    if not difference.sign:
        return Text()
    style = "red" if difference.is_worse(summary.better) else "green"
    return Text(difference.in_words(summary.better), style if summary.better else "")


def _show_trials(console: Console, results: Results) -> None:
    """pass^k for each metric on which some case passes in one trial and fails in another."""
    repeated = {name: summary for name, summary in results.metrics.items() if summary.pass_k}
    if not repeated:
        return
    console.print(f"\n{excerpt(results.run)}: repeated trials", style="bold")
    console.print("pass^k is the chance that k trials all get the best score.", style="dim")
    grid = table("metric", "", "mean [95% interval]", "cases", left=2)
    remarks = []
    for name, summary in repeated.items():
        flipping = [case.id for case in results.cases if case.flips(name, summary.best)]
        if not flipping:
            continue
        for rate in summary.pass_k:
            label = _label(name, summary) if rate.k == 1 else ""
            estimate = interval(rate.mean, rate.low, rate.high)
            grid.add_row(label, f"pass^{rate.k}", estimate, str(rate.cases))
        flips = (
            f"{excerpt(name)} flips on {count(len(flipping), 'case')}: {', '.join(flipping[:40])}"
        )
        remarks.append(excerpt(flips, console.width))
    if remarks:
        console.print(grid)
    console.print("\n".join(remarks) or "No case flips between trials.")
