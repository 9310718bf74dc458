"""The flags and the safeguards that several commands share."""

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

ConfigOption = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="Settings. Default: gate.toml, if there is one."),
]
GoldOption = Annotated[
    Path | None,
    Option(
        "--gold",
        metavar="FILE",
        help="The gold set. Default: the one in gate.toml, else gold.jsonl.",
    ),
]
MetricsOption = Annotated[
    str | None,
    Option("--metrics", metavar="A,B", help="The metrics to measure. Default: all that apply."),
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
JudgeOption = Annotated[
    str | None,
    Option("--judge", metavar="MODEL", help="The judge's model; 'local' is the embedded judge."),
]
OfflineOption = Annotated[
    bool, Option("--offline", help="Use only cached verdicts: never call the judge.")
]
HtmlOption = Annotated[Path | None, Option("--html", metavar="FILE", help="Also write a report.")]
NoTextOption = Annotated[
    bool, Option("--no-text", help="Keep questions, answers and passages out of all output.")
]
MergeOption = Annotated[
    bool, Option("--merge", help="Treat everything in a folder as repeats of one run.")
]
UnpairedOption = Annotated[
    bool,
    Option("--unpaired", help="Compare runs that share no case, such as weeks of traffic."),
]
SampleOption = Annotated[
    int | None, Option("--sample", min=1, metavar="N", help="Score only N cases, chosen at random.")
]


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Wraps a command so that it overwrites none of its inputs, and obeys --no-text throughout.

    The command needs no code for this: see `OUTPUT_PARAMETERS` in commands/overwrite_guard.py.
    """

    @wraps(command)
    def guarded_command(**arguments: Any) -> None:
        from spanscore._util.files import protecting
        from spanscore.commands.overwrite_guard import Guard
        from spanscore.errors import withholding_text

        with withholding_text(arguments.get("no_text", False)):
            guard = Guard(command.__name__, arguments)
            guard.check_outputs()
            with protecting(guard.why_protected):
                command(**arguments)

    return guarded_command


def print_json(document: object) -> None:
    """Prints a document, or bytes that already are one, as UTF-8 whatever the locale."""
    import msgspec

    from spanscore.report.console import drop_output

    if not isinstance(document, bytes):
        document = msgspec.json.format(msgspec.json.encode(document)) + b"\n"
    try:
        # The escape reads back as the same text, and keeps a CI runner from obeying it.
        sys.stdout.buffer.write(document.replace(b"##[", rb"#\u0023["))
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        drop_output(sys.stdout)
