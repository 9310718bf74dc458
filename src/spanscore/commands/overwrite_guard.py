"""The guard that keeps a command from overwriting what it reads or what the settings name."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, structs

from spanscore._util.files import check_writable, is_same_file, is_stream
from spanscore.config.judge import JudgeSettings
from spanscore.config.load import DEFAULT_GOLD, DEFAULT_PATH, load_config
from spanscore.config.settings import Config
from spanscore.errors import InputError
from spanscore.model.results_file import read_results
from spanscore.scoring.anchor_file import ANCHOR_SUFFIX
from spanscore.scoring.file_kind import file_kind
from spanscore.traces.files import files_under, is_trace_file

# A command's parameters with these names say where it writes. Any other path is one that it reads.
OUTPUT_PARAMETERS = ("out", "csv", "html", "markdown", "junit", "sheet")

_WRITE_TRACES = ("run", "pull")  # the commands that may replace traces
_SETTINGS_PARAMETERS = ("config", "config_path", "judge_config")
# Every file in these folders is read. In a run's folder only the trace files are.
_FOLDERS_READ_WHOLE = ("corpus", "prompts", "model_path")
_ROLES = {
    "gold": "the gold set",
    "queries": "the gold set's questions",
    "labels": "the file of labels",
    "baseline": "the baseline",
    "candidate": "the candidate",
    "cache": "the judge's cache",
    "corpus": "in the corpus",
    "prompts": "one of the judge's prompts",
    "model_path": "part of the judge's model",
}

_KINDS_KEPT = {
    "gold": "it holds a gold set",
    "samples": "it holds samples",
    "chat log": "it holds a log of chat messages",
    "labels": "it holds labels",
    "results": "it holds stored results",
}


class _Protected(NamedTuple):
    path: Path
    key: str  # the parameter or the setting that names it
    role: str  # completes "it is ..."


class Guard:
    """What one call of a command must not overwrite, worked out from its arguments.

    Only a file that exists is protected, so a command can still create the gold set or the
    baseline. The judge's cache is the exception, because the command itself may create it.
    """

    def __init__(self, command: str, arguments: Mapping[str, Any]) -> None:
        self._command = command
        self._keeps_text = not arguments.get("no_text")
        self._names_runs = bool(arguments.get("paths"))
        self._outputs: dict[str, Path] = {
            name: arguments[name] for name in OUTPUT_PARAMETERS if arguments.get(name)
        }
        self._inputs = list(_inputs(arguments))
        self._named = list(_named_in_settings(arguments))

    def check_outputs(self) -> None:
        """Refuses a protected or unwritable output, before the command does any work."""
        for flag, path in self._outputs.items():
            if reason := self._why_protected(path, flag):
                raise InputError(
                    f"is not overwritten, because {reason}. Name another file with --{flag}.", path
                )
            if not (flag == "out" and path.is_dir() and self._command != "report"):
                check_writable(path)

    def why_protected(self, path: Path) -> str | None:
        """Why `path` must not be written now, or None. The judge may rewrite its own cache."""
        caches = [named.path for named in self._named if named.key == "cache"]
        if path in caches or path in self._outputs.values():
            return None
        return self._why_protected(path, None)

    def _why_protected(self, path: Path, flag: str | None) -> str | None:
        """`flag` is the one that names `path`, or None if the command chose the name itself."""
        if is_stream(path):
            return None
        path = Path(os.path.realpath(path))  # what is written, even by way of an absent folder
        if path.is_dir():
            return None
        if path.suffix == ANCHOR_SUFFIX and path.exists():
            return "it is a baseline's anchor"
        for other, output in self._outputs.items():
            if other != flag and is_same_file(path, output):
                return f"--{other} names it too"
        kept = [named for named in self._named if not self._may_replace(named, flag)]
        for protected in (*kept, *self._inputs):
            if _covers(protected, path):
                return f"it is {protected.role}"
        # This also covers the files in a run's folder, and a run that only the labels name.
        if self._command not in _WRITE_TRACES and _holds_traces(path):
            return "it holds traces"
        return self._why_precious(path, flag) if path.is_file() else None

    def _why_precious(self, path: Path, flag: str | None) -> str | None:
        """Why a file that nothing names is kept all the same: no output of this kind is like it."""
        if self._command not in ("score", "gate", "report", "rank"):
            return None  # The others have rules of their own for the sheets and runs they write.
        if path.name in (DEFAULT_PATH.name, JudgeSettings(model="any").cache.name):
            return f"it is another folder's {path.name}"
        kind = file_kind(path)
        is_results_file = self._command == "score" and flag in ("out", None)
        if kind != "results" or not is_results_file:
            return _KINDS_KEPT.get(kind)
        baselines = [named.path for named in self._named if named.key == "baseline"]
        if (
            any(is_same_file(path, each) for each in baselines)
            and self._keeps_text
            and _lacks_text(path)
        ):
            return "it is a baseline without text, and --no-text was not given"
        return None

    def _may_replace(self, named: _Protected, flag: str | None) -> bool:
        """Whether this is a run in the settings that the command is meant to write anew.

        `run --out` replaces traces. `score` replaces stored results when it is scoring other runs:
        the candidate's always, and the baseline's only if --out was given.
        """
        if named.key not in ("baseline", "candidate") or flag not in ("out", None):
            return False
        if self._command in _WRITE_TRACES:
            return True
        if self._command != "score" or not self._names_runs:
            return False
        is_asked = named.key == "candidate" or "out" in self._outputs
        return is_asked and _holds_results(named.path)


def _covers(protected: _Protected, path: Path) -> bool:
    """Whether writing `path` would change the protected file, or a file in the protected folder."""
    if not path.exists():
        return protected.key == "cache" and is_same_file(path, protected.path)
    if protected.key in _FOLDERS_READ_WHOLE and protected.path.is_dir():
        return any(is_same_file(path, file) for file in files_under(protected.path))
    return is_same_file(path, protected.path)


def _inputs(arguments: Mapping[str, Any]) -> Iterator[_Protected]:
    """Every path among the arguments that is not an output."""
    for name, value in arguments.items():
        if name in OUTPUT_PARAMETERS:
            continue
        if name == "baseline" and value:  # typed as text, so that the flag can stand alone
            value = Path(value)
        for path in value if isinstance(value, list | tuple) else [value]:
            if isinstance(path, Path):
                source = Path("/dev/stdin") if path == Path("-") else path
                yield _Protected(source, name, _ROLES.get(name, "an input of this command"))


def _named_in_settings(arguments: Mapping[str, Any]) -> Iterator[_Protected]:
    """The settings files, the paths in them, and the files that are used by default."""
    files = [arguments[name] for name in _SETTINGS_PARAMETERS if arguments.get(name)]
    for file in (*files, DEFAULT_PATH):
        yield _Protected(file, "config", "the settings file")
        config = Config(folder=file.parent)
        # A pipe can be read only once, and a fault in the settings is the command's to report.
        if file.is_file():
            with suppress(InputError):
                config = load_config(file)
        yield from _paths_in(config)
        for module in _criteria_files(config):
            yield _Protected(module, "criteria", "the code of a criterion")
        default_cache = config.folder / JudgeSettings(model="any").cache
        yield _Protected(default_cache, "cache", _ROLES["cache"])
    yield _Protected(DEFAULT_GOLD, "gold", _ROLES["gold"])


def _paths_in(settings: Struct) -> Iterator[_Protected]:
    """Every path in a table of the settings, or in a table inside it."""
    for key, value in structs.asdict(settings).items():
        if isinstance(value, Struct):
            yield from _paths_in(value)
        elif isinstance(value, Path):
            yield _Protected(value, key, _ROLES.get(key, f"named as '{key}' in the settings"))


def _criteria_files(config: Config) -> Sequence[Path]:
    """The files that "checks.py:function" and "package.module:function" can stand for."""
    files = []
    for criterion in config.criteria.values():
        if place := (criterion.function or "").rpartition(":")[0]:
            module = place.replace(".", "/")
            files += [place, f"{module}.py", f"{module}/__init__.py"]
    return [config.folder / file for file in files]


def _holds_results(path: Path) -> bool:
    return path.is_file() and file_kind(path) == "results"


def _lacks_text(path: Path) -> bool:
    """Whether a results file was written with --no-text."""
    with suppress(InputError):
        cases = [case for results in read_results(path) or () for case in results.cases]
        return any(case.evidence and not case.has_text for case in cases)
    return False


def _holds_traces(path: Path) -> bool:
    """Whether the file holds spans. Results are ruled out, since a tool's arguments may seem to."""
    try:
        return path.is_file() and not _holds_results(path) and is_trace_file(path)
    except InputError:  # compressed and damaged: spanscore wrote no such file
        return True
