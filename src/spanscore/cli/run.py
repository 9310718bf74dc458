from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from spanscore.cli import options


def run(
    command: Annotated[
        list[str] | None,
        Argument(
            metavar="[-- COMMAND...]",
            help="A program that asks the questions itself, in any language. With no command,"
            " --call or --url, listen until Ctrl-C.",
        ),
    ] = None,
    call: Annotated[
        str | None,
        Option(
            metavar="FILE.py:NAME",
            help="Ask this Python function each question of the gold set. It returns the answer's"
            " text or a samples row. package.module:NAME works too.",
        ),
    ] = None,
    url: Annotated[
        str | None,
        Option(
            "--url",
            metavar="URL",
            help="Post each question to this service, as [pipeline] in gate.toml describes.",
        ),
    ] = None,
    param: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=A,B",
            help="A setting to pass to the pipeline and to record; may be repeated. Several values"
            " make a sweep, with a run in --out for each combination.",
        ),
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, max=1000, metavar="N", help="Ask each question N times.")
    ] = None,
    concurrency: Annotated[
        int | None, Option(min=1, max=256, metavar="N", help="Ask N questions at once. Default: 1.")
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            min=0.001,
            max=86_400,
            metavar="SECONDS",
            help="The time limit for each question. Default: 300.",
        ),
    ] = None,
    python: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="The Python for --call. Default: the active environment's, else the project's.",
        ),
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Start again, and do not resume an interrupted run.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="The folder or .jsonl file for the spans. Default: a new folder under"
            " .spanscore/runs, which git ignores.",
        ),
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Overwrite the run at --out, once the new one is whole.")
    ] = False,
    port: Annotated[
        list[int] | None,
        Option(
            min=0,
            max=65535,
            metavar="N",
            help="Listen here; may be repeated. Default: a free port, or 4318 and 4317 when"
            " there is no command.",
        ),
    ] = None,
    capture_content: Annotated[
        bool,
        Option(
            "--capture-content",
            help="Record text even where your environment switches that off. Every exporter in"
            " the pipeline then gets it.",
        ),
    ] = False,
    no_score: Annotated[bool, Option("--no-score", help="Only record.")] = False,
    gold: options.GoldOption = None,
    config: options.ConfigOption = None,
    metrics: options.MetricsOption = None,
    as_json: options.JsonOption = False,
    sample: options.SampleOption = None,
    judge: options.JudgeOption = None,
    offline: options.OfflineOption = False,
) -> None:
    """Run a pipeline, record its spans, and score them."""
    from functools import partial

    from msgspec import structs

    from spanscore._util.files import PRIVATE_FOLDER
    from spanscore.cli.score import score
    from spanscore.commands.run.params import combinations
    from spanscore.commands.run.record import record
    from spanscore.commands.run.sweep import RecordOne, record_each
    from spanscore.config.load import load_config
    from spanscore.config.settings import Config
    from spanscore.errors import NoVerdictError
    from spanscore.tables.gold import load_gold
    from spanscore.text.wording import some

    flags = {"repeats": repeats, "concurrency": concurrency, "timeout": timeout, "python": python}
    given = {name: value for name, value in flags.items() if value}
    sweep, target = combinations(param or ()), url if call is None else call
    _check_flags(command, call, url, [*given, *["fresh"] * fresh], is_sweep=len(sweep) > 1)
    if replace and not out:
        raise BadParameter("--replace needs --out.")

    def read_settings() -> Config:
        settings = load_config(
            config, gold=gold, metrics=metrics, sample=sample, judge=judge, offline=offline
        )
        return structs.replace(settings, pipeline=structs.replace(settings.pipeline, **given))

    def prepare_command() -> RecordOne:
        # A fault in the settings is best heard of before the pipeline has run.
        if not no_score and (settings := read_settings()).gold:
            load_gold(settings.gold, settings)
        return partial(
            record,
            command or (),
            ports=port or (),
            keep_stdout=as_json,
            capture_content=capture_content,
        )

    if target is None:
        recordings, failed = record_each(sweep, out, prepare_command, replace=replace)
    else:
        from spanscore.commands.run.ask.run import ask_each

        recordings, failed = ask_each(
            target,
            sweep,
            out,
            read_settings,
            is_url=call is None,
            replace=replace,
            fresh=fresh,
            ports=port or (),
            capture_content=capture_content,
        )
    if recordings and not no_score:
        options.guarded(score)(
            paths=[recording.path for recording in recordings],
            gold=gold,
            config=config,
            metrics=metrics,
            out=None if out else PRIVATE_FOLDER,
            as_json=as_json,
            sample=sample,
            judge=judge,
            offline=offline,
        )
    elif as_json:
        made = [
            {**one._asdict(), "path": bytes(one.path).decode(errors="replace")}
            for one in recordings
        ]
        options.print_json(made if len(sweep) > 1 else made[0])
    if failed:
        raise NoVerdictError(f"{len(failed)} of {len(sweep)} runs failed: {some(failed, 10)}.")


def _check_flags(
    command: list[str] | None,
    call: str | None,
    url: str | None,
    asking: list[str],
    *,
    is_sweep: bool,
) -> None:
    """Refuses flags that do not go together. `asking` has those given that need a pipeline."""
    pipelines = bool(command) + (call is not None) + (url is not None)
    if pipelines > 1:
        raise BadParameter("give only one of --call, --url and a command.")
    if "python" in asking and call is None:
        raise BadParameter("--python needs --call.")
    if asking and call is None and url is None:
        raise BadParameter(f"--{asking[0]} needs --call or --url.")
    if is_sweep and not pipelines:
        raise BadParameter("a sweep needs --call, --url or a command.")
