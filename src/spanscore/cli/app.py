"""The command line. Each command is one module here, which imports the library when it runs."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from spanscore._util.garbage import rare_collections
from spanscore.cli.options import guarded
from spanscore.errors import SpanscoreError

COMMANDS = (
    "init",
    "run",
    "score",
    "gate",
    "accept",
    "compare",
    "rank",
    "report",
    "inspect",
    "calibrate",
    "pull",
    "export",
    "gold check",
    "gold draft",
    "gold pool",
    "gold add",
    "judge check",
    "judge compare",
    "cache prune",
)
GROUPS = {
    "gold": "Check, draft or extend a gold set.",
    "judge": "Test a judge, or compare two.",
    "cache": "Look after the judge's cache.",
}


@rare_collections()
def main(arguments: list[str] | None = None) -> None:
    """Runs one command, and turns a fault in its input into a message and an exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    atexit.register(gc.freeze)  # Python's last search for cycles is a tenth of a small run.
    if arguments[:1] != ["run"]:
        # Nothing here multiplies large matrices, and NumPy's idle threads add a quarter to the CPU
        # time. `run` is left out, because the user's pipeline would inherit the setting.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    log = logging.getLogger("spanscore")
    log.handlers, log.propagate = [_StandardError()], False
    log.setLevel(logging.INFO)
    try:
        # Only the named command is built, if there is one, since each costs start-up time.
        named = [command for command in COMMANDS if [command] == arguments[:1]]
        build_app(named or COMMANDS)(args=_with_baseline_value(arguments), prog_name="spanscore")
    except SpanscoreError as error:
        log.error("%s", error)
        sys.exit(error.exit_code)
    except OSError as error:
        log.error("%s: %s.", error.filename or "input or output failed", error.strerror or error)
        sys.exit(2)
    except MemoryError:
        log.error("out of memory. Score fewer traces at once, or use a larger machine.")
        sys.exit(2)
    finally:
        log.handlers, log.propagate = [], True


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    """The Typer application. The command "gold add" is the function `add` in cli/gold_add.py."""
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    groups = {"": app}
    for name, summary in GROUPS.items():
        groups[name] = typer.Typer(help=summary, no_args_is_help=True, rich_markup_mode=None)
        app.add_typer(groups[name], name=name)
    for command in commands:
        group, _, name = command.rpartition(" ")
        module = import_module(f"spanscore.cli.{command.replace(' ', '_')}")
        # In `run`, the flags after the pipeline's command belong to the pipeline.
        settings = {"allow_interspersed_args": command != "run"}
        groups[group].command(name, context_settings=settings)(guarded(getattr(module, name)))
    return app


def _show_version(wanted: bool) -> None:
    """Prints the installed version and exits, if --version was given."""
    if wanted:
        from importlib.metadata import version

        print(f"spanscore {version('spanscore')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Did that change make your RAG pipeline or agent worse? Ask its OpenTelemetry spans.

    Exit codes: 0 done, 1 the gate blocks or a check finds faults, 2 bad usage or input,
    3 no verdict is possible.
    """


def _with_baseline_value(arguments: list[str]) -> list[str]:
    """The arguments, with a bare `gate --baseline` rewritten as `--baseline=`.

    The flag's value is optional, which Typer cannot express.
    """
    if arguments[:1] != ["gate"]:
        return arguments
    following = [*arguments[1:], "--"]
    return [
        "--baseline=" if this == "--baseline" and after.startswith("--") else this
        for this, after in zip(arguments, following, strict=True)
    ]


class _StandardError(logging.Handler):
    """Prints log messages to standard error. One that several runs give is printed once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        from spanscore.report.console import console, safe

        message = record.getMessage()
        if message in self._said:
            return
        self._said.add(message)
        label, style = {
            logging.WARNING: ("warning: ", "yellow"),
            logging.ERROR: ("error: ", "red"),
        }.get(record.levelno, ("", "dim"))
        console(stderr=True).print(label + safe(message), style=style, soft_wrap=True)
