"""Finding and scoring the run that a file of labels was written for."""

import logging
from pathlib import Path

from msgspec import structs

from spanscore.config.settings import Config
from spanscore.errors import InputError
from spanscore.metrics.catalogue import built_in, metric_name
from spanscore.model.results import Results
from spanscore.scoring.file_kind import file_kind
from spanscore.scoring.load import load_one
from spanscore.tables.labels import Label

log = logging.getLogger(__name__)

_RUN_PATHS = ("results-{}.json", "{}", "traces/{}", "{}.jsonl", "{}.json", "{}.csv")
_RUN_FOLDERS = ("*/*/", ".spanscore/*/*/")  # such as those of a sweep


def load_labelled_run(
    run: Path | None,
    labels: list[Label],
    labels_path: Path,
    config: Config,
    metric: str | None = None,
) -> Results:
    """The results of `run`, or without it of the run that the labels are for.

    Where it is known which metrics were labelled (`metric`, or the labels' own column), only those
    are scored, so that the judge is asked nothing needless.
    """
    run = run or _find_run(labels, labels_path, config)
    written = {metric} if metric else {label.metric for label in labels}
    names = sorted({metric_name(name, config.criteria) for name in written if name})
    if all(written):
        narrowed = structs.replace(config, metrics=tuple(names))
        are_ours = all(built_in(name) or name in config.criteria for name in names)
        if are_ours or file_kind(run, narrowed) == "scores":
            config = narrowed
    return load_one(run, config, {label.run for label in labels})


def _find_run(labels: list[Label], labels_path: Path, config: Config) -> Path:
    """The run that the labels name, in gate.toml or nearby on disk. Failing that, the baseline."""
    names = list(dict.fromkeys(label.run for label in labels if label.run))
    for run in (config.baseline, config.candidate):
        if run and {run.name, run.stem, run.stem.removeprefix("results-")} & set(names):
            return run
    nearby = (
        folder / pattern.format(name)
        for name in names
        for pattern in _RUN_PATHS
        for folder in (Path(), labels_path.parent, config.folder)
    )
    for run in nearby:
        if run.exists() and run != labels_path:
            return run
    folders = (
        [run for pattern in _RUN_FOLDERS for run in config.folder.glob(pattern)] if names else []
    )
    if len(named := [run for run in folders if run.name in names]) == 1:
        return named[0]
    if config.baseline:
        if names:
            message = "The labels name the run '%s', which was not found. Using the baseline."
            log.info(message, names[0])
        return config.baseline
    problem = f"its run '{names[0]}' cannot be found" if names else "names no run"
    advice = f"Give it first: spanscore calibrate RUN {labels_path}"
    raise InputError(f"{problem}. {advice}", labels_path)
