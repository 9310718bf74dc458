"""What `init` wrote, and what to do next."""

import sys

from rich.console import Console

from spanscore.commands.init.installation import as_typed, spanscore_command
from spanscore.commands.init.plan import CALL, PIPELINE, Plan
from spanscore.commands.init.write import WORKFLOW, Started
from spanscore.report.console import safe


def show_started(console: Console, plan: Plan, started: Started) -> None:
    """Prints the files, where users' text goes, what CI still needs, and the next commands."""
    for path, action in started.files.items():
        console.print(safe(f"{action.capitalize()} {path}"), soft_wrap=True)
    for paragraph in (_privacy(plan), _continuous_integration(plan, started)):
        console.print(safe(f"\n{paragraph}"))
    if plan.traces:
        _show_next_from_traces(console, plan)
    else:
        _show_next(console, plan)


def _privacy(plan: Plan) -> str:
    return (
        f"Users' text (questions, passages, answers) goes into {plan.gold}, {plan.baseline} and,"
        f" with a judge, {plan.cache}: read them before you commit them. It is also in .spanscore/,"
        " results-*.json, report.html and the other files that .gitignore now lists."
    )


def _continuous_integration(plan: Plan, started: Started) -> str:
    """A sentence on what is left to do before the workflow can run."""
    tasks = [f"commit {plan.baseline}"]
    if plan.baseline.is_absolute() or {"..", ".spanscore"} & {*plan.baseline.parts}:
        tasks = ["move the baseline to a place that git tracks, and name that in gate.toml"]
    if started.files[WORKFLOW] == "wrote":
        settings = {"SPANSCORE_SOURCE": started.source}
        if plan.traces:
            settings["PIPELINE_COMMAND"] = plan.command
        if unset := [name for name, value in settings.items() if not value]:
            tasks.append(f"set {' and '.join(unset)} at the top of {WORKFLOW}")
        if started.subfolder:
            tasks.append("move that workflow to the .github folder at the repository's top")
    return f"For CI: {'; '.join(tasks)}."


def _show_next(console: Console, plan: Plan) -> None:
    """Prints the next steps for a project that was started from the example pipeline."""
    commands = [f"{plan.record_candidate} {CALL}", plan.gate]
    if not plan.baseline.exists():
        commands.insert(0, f"run --out {as_typed(plan.baseline.as_posix())} {CALL}")
    first = "" if plan.new_gold else f"make `answer` in {PIPELINE} ask your system; then "
    _show_commands(console, f"Next, {first}record runs and gate one against the other:", commands)
    if plan.new_gold:
        console.print(
            "To see the gate block, record the candidate with --param worse=true. Then put your"
            f" system in {PIPELINE} and your questions in {plan.gold}, and record the baseline"
            " again with --replace."
        )


def _show_next_from_traces(console: Console, plan: Plan) -> None:
    """Prints the next steps for a project that was started from traces."""
    commands = [f"score {as_typed(plan.baseline.as_posix())}"]
    if plan.command:
        commands += [f"{plan.record_candidate} -- {_as_one_command(plan.command)}", plan.gate]
        _show_commands(console, "Next, score the baseline, and gate a new run:", commands)
    else:
        _show_commands(console, "Next, score the baseline:", commands)
        console.print(
            f"To gate a change, record it with `spanscore {plan.record_candidate}` and one of"
            " `--call FILE.py:NAME`, `--url URL` and `-- COMMAND`."
            f" Then run `spanscore {plan.gate}`."
        )
    if waiting := ", ".join(plan.metrics.awaiting_gold):
        advice = f"Fill in {plan.gold}: until it says what to expect, the gate is blind to"
        console.print(safe(f"{advice} {waiting}."))


def _as_one_command(command: str) -> str:
    """The command as `spanscore run` takes it: under a shell, if it has variables or pipes."""
    needs_shell = "=" in command.split()[0] or any(mark in command for mark in ";&|<>\n")
    shell = "cmd /c" if sys.platform == "win32" else "bash -c"
    return f"{shell} {as_typed(command)}" if needs_shell else command


def _show_commands(console: Console, lead: str, commands: list[str]) -> None:
    console.print(safe(f"\n{lead}\n"))
    for command in commands:
        console.print(safe(f"  {spanscore_command()} {command}"), style="bold", soft_wrap=True)
    console.print()
