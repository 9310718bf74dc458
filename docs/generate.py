"""Writes the reference pages from the code: `make docs`."""

import inspect
import re
from collections import Counter
from functools import reduce
from pathlib import Path

from typer.main import get_command

from spanscore.cli.app import COMMANDS, build_app
from spanscore.config.thresholds import DEFAULT_DROP
from spanscore.metrics.catalogue import FAMILIES, members
from spanscore.metrics.registry import on_request

NOTICE = "<!-- Written by docs/generate.py. Edit the source, then run `make docs`. -->"

EXIT_CODES = """\
Every command has `--help`, and `spanscore --version` prints the version. The exit code is 0 when it
is done, 1 when the gate blocks or a check finds faults, 2 for bad usage or input, and 3 when no
verdict is possible. An interrupted `run` exits with 130."""

METRICS_OPENING = """\
# Metrics

Each metric on each case is **scored**, **skipped** (it does not apply) or **failed** (it applies
but could not be measured). The three counts stand beside every mean, and the results file holds
the reason for each. A failed case is never counted as 0, and too many of them stop the
[gate](../guides/gate-a-change.md) from passing.

Scores lie in 0-1 and higher is better, unless marked otherwise. By default a run gets every metric
that applies to it; `metrics` in [gate.toml](settings.md) or `--metrics` names others. Some are
always measured, so that no breakage can hide from them. A metric gates at a drop of 0.03 unless
marked otherwise. Judged metrics need a [judge](../guides/use-a-judge.md), and you can add
[your own](../guides/add-a-metric.md). [How metrics read text](../how-it-works/metric-rules.md) has
the rules behind them, and their limits.

Crashing never improves a run: a crash scores 0 on correctness, relevancy and any retrieval that it
did not reach, and is left out of latency, tokens and cost. Repeats of a case are averaged.
"""


def commands() -> str:
    """Each command's help, with the options that several commands share listed only once."""
    root = get_command(build_app())
    found = {name: _command(root, name) for name in COMMANDS}
    uses = Counter(line for command in found.values() for line in _options(command).values())
    shared = [line for line, count in uses.items() if count > 2]
    sections = ["# Commands", NOTICE, EXIT_CODES, "## Shared options", "\n".join(shared)]
    for name, command in found.items():
        options = _options(command)
        sections += [f"## spanscore {name}", inspect.cleandoc(command.help)]
        sections.append("\n".join(line for line in options.values() if line not in shared))
        if flags := [f"`{flag}`" for flag, line in options.items() if line in shared]:
            sections.append(f"Shared options: {', '.join(flags)}.")
    return "\n\n".join(sections) + "\n"


def _command(root, name: str):
    """The command with this name, which may be that of a group's member, such as "gold add"."""
    return reduce(lambda group, word: group.commands[word], name.split(), root)


def _options(command) -> dict[str, str]:
    """An item of a list for each of a command's arguments and options, by its first flag."""
    context = command.make_context(command.name, [], resilient_parsing=True)
    items = {}
    for parameter in command.params:
        usage, meaning = parameter.get_help_record(context)
        if parameter.param_type_name == "argument":
            usage = parameter.metavar or parameter.name.upper()
        meaning = re.sub(r"  \[(?:default: ([^;\]]+))?.*\]$", _default, meaning)
        items[parameter.opts[0]] = f"- `{usage}`: {meaning}"
    return items


def _default(notes: re.Match) -> str:
    """What is worth keeping of the notes that Typer puts in brackets after an option's help."""
    if notes[1]:
        return f" Default: {notes[1]}."
    return " Required." if "required" in notes[0] else ""


def metrics() -> str:
    sections = [METRICS_OPENING + f"\n{NOTICE}"]
    for family in FAMILIES:
        title = family.__name__.rpartition(".")[2].capitalize()
        sections.append(f"## {title}\n\n{inspect.getdoc(family)}")
        for metric in members(family):
            cutoffs = ", ".join(map(str, metric.cutoffs))
            traits = {
                "lower is better": metric.better == "lower",
                "not limited to 0-1": not metric.bounded,
                "needs a judge": metric.judged,
                "always measured": metric.always,
                "measured on request": metric.by_default is on_request,
                f"gates at {metric.drop}": metric.drop != DEFAULT_DROP,
                f"gates only where {metric.stands_in_for} does not": metric.stands_in_for,
                "gated only with a threshold": not metric.gated,
                f"by default k = {cutoffs}": cutoffs,
            }
            notes = "; ".join(trait for trait, holds in traits.items() if holds)
            sections += [f"### {metric.name}", inspect.getdoc(metric.measure)]
            sections += [f"*{notes.capitalize()}.*"] if notes else []
    return "\n\n".join(sections) + "\n"


PAGES = {"reference/commands.md": commands, "reference/metrics.md": metrics}

if __name__ == "__main__":
    for name, write in PAGES.items():
        (Path(__file__).parent / name).write_text(write(), encoding="utf-8")
