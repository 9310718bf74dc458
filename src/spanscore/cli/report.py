from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from spanscore.cli import options


def report(
    paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="RUN...",
            help="The baseline first and the candidate last; three or more also show a trend, or"
            " are ranked if their settings differ."
            " Default: the baseline and candidate in gate.toml.",
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")] = Path("report.html"),
    unpaired: options.UnpairedOption = False,
    gold: options.GoldOption = None,
    config: options.ConfigOption = None,
    metrics: options.MetricsOption = None,
    no_text: Annotated[
        bool, Option("--no-text", help="Keep questions, answers and passages out of the report.")
    ] = False,
    merge: options.MergeOption = False,
    judge: options.JudgeOption = None,
    offline: options.OfflineOption = False,
) -> None:
    """Write one HTML file that shows what changed, and why, case by case."""
    from msgspec import structs

    from spanscore.commands.report import report_runs
    from spanscore.config.load import load_config
    from spanscore.model.results_file import without_text
    from spanscore.report.console import console, safe
    from spanscore.scoring.load import RunLoader, configured_runs, load_results

    settings = load_config(
        config,
        gold=gold,
        metrics=metrics,
        merge=merge,
        judge=judge,
        offline=offline,
        unpaired=unpaired,
        # One path is read as `score` reads it, and a baseline and a candidate as `gate` does.
        traffic="possible" if paths and len(paths) == 1 else None,
    )
    paths = paths or configured_runs(settings)
    # The gate needs the gold set too, and this reads it once for both.
    settings = structs.replace(settings, gold_rows=RunLoader(settings).gold)
    runs = load_results(paths, settings)
    if no_text:
        runs = [without_text(run) for run in runs]
    report_runs(out, runs, paths, settings)
    console().print(safe(f"Wrote {out}."), soft_wrap=True)
    if any(run.judge and run.judge.missing_calls for run in runs):
        raise Exit(3)
