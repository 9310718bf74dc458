"""The Python API: what the commands call, with keywords for their flags."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from msgspec import structs, to_builtins

from spanscore._util.garbage import rare_collections
from spanscore._util.recording import failed_runs
from spanscore.calibration.calibrate import calibrate_run
from spanscore.calibration.findings import Calibration
from spanscore.commands.gate import run_gate
from spanscore.config.load import load_config
from spanscore.config.settings import Config, FileSettings
from spanscore.config.thresholds import ThresholdSetting, read_thresholds
from spanscore.config.toml_file import settings_from
from spanscore.gating.decision import Decision
from spanscore.gating.expense import Expense
from spanscore.gating.rank import Ranking, rank_runs
from spanscore.metrics.catalogue import metric_name
from spanscore.model.results import Results
from spanscore.report.console import plain_text
from spanscore.report.gate import decision_text
from spanscore.report.notebook import decision_html, results_html
from spanscore.report.ranking import show_ranking
from spanscore.scoring.load import RunLoader, load_one, load_results
from spanscore.tables.dataset import Dataset
from spanscore.tables.gold import gold_rows
from spanscore.tables.records import Records, as_json_lines, plain_values
from spanscore.text.names import unique_names

Place = str | PathLike[str]

# What rows that are in no file are called, in results and in messages.
_RUN, _CANDIDATE, _BASELINE, _GOLD = map(Path, ("rows", "candidate", "baseline", "gold"))


class _ShownResults(Results, kw_only=True):
    """Results that a notebook displays as a table."""

    def _repr_html_(self) -> str:
        return results_html(self)


class _ShownDecision(Decision, kw_only=True):
    """A decision that prints as the gate's table, in a notebook or in a failed test."""

    def __repr__(self) -> str:
        return decision_text(self)

    def _repr_html_(self) -> str:
        return decision_html(self)


class _ShownRanking(Ranking):
    """A ranking that prints as its table."""

    def __repr__(self) -> str:
        return plain_text(lambda console: show_ranking(console, self))


class Flags(TypedDict, total=False):
    """Each overrides gate.toml, as the flag or the table of its name does."""

    config: Place
    gold: Place | Records
    columns: Mapping[str, Any]
    metrics: Sequence[str]
    judge: str
    offline: bool
    merge: bool
    sample: int


@rare_collections()
def score(run: Place | Records, *, name: str | None = None, **flags: Unpack[Flags]) -> Results:
    """Scores one run: a path, a list of dicts or a data frame. No results are written."""
    config = structs.replace(_settings(flags), traffic="possible")
    found = _run(run, _RUN, config)
    results = load_one(found, config) if isinstance(found, Path) else found
    return _shown(structs.replace(results, run=name or results.run))


@rare_collections()
def score_all(*runs: Place, **flags: Unpack[Flags]) -> list[Results]:
    """Scores every run at these paths, such as a folder that holds several."""
    config = structs.replace(_settings(flags), traffic="possible")
    return list(map(_shown, load_results([Path(run) for run in runs], config)))


@rare_collections()
def gate(
    candidate: Place | Records | Results | None = None,
    baseline: Place | Records | Results | None = None,
    *,
    thresholds: Mapping[str, Any] | None = None,
    unpaired: bool = False,
    **flags: Unpack[Flags],
) -> Decision:
    """Decides whether `candidate` is worse than `baseline`. Omitted runs come from gate.toml.

    `thresholds` are written as under [thresholds], and are laid over those.
    """
    config = structs.replace(_settings(flags), unpaired=unpaired)
    if thresholds is not None:
        written = {"thresholds": plain_values(thresholds)}
        given = settings_from(written, FileSettings).thresholds or {}
        config = structs.replace(config, thresholds=_laid_over(config.thresholds or {}, given))
        read_thresholds(config.thresholds)  # raises before a judge is paid
    after = None if candidate is None else _run(candidate, _CANDIDATE, config)
    before = None if baseline is None else _run(baseline, _BASELINE, config)
    return _ShownDecision(**structs.asdict(run_gate(after, before, config).decision))


@rare_collections()
def rank(
    *runs: Place | Records | Results,
    metric: str | None = None,
    against: Expense | None = None,
    **flags: Unpack[Flags],
) -> Ranking:
    """Ranks runs, best first: which could be the best, and the cheapest of those."""
    config = _settings({**flags, "metrics": [metric]} if metric else flags)
    given = [_run(run, _RUN, config) for run in runs]
    loader = RunLoader(config)
    found = [*loader.read([run for run in given if isinstance(run, Path)])]
    found += [run for run in given if isinstance(run, Results)]
    scored = [loader.scored(run) for run in found]
    names = unique_names([run.run for run in scored])
    named = [structs.replace(run, run=name) for run, name in zip(scored, names, strict=True)]
    failed = failed_runs(run for run in given if isinstance(run, Path))
    return _ShownRanking(**structs.asdict(rank_runs(named, config, metric, against, failed)))


@rare_collections()
def calibrate(
    run: Place | Records | Results | None = None,
    labels: Place | None = None,
    *,
    metric: str | None = None,
    min_kappa: float | None = None,
    scale: str | None = None,
    random: bool = False,
    **flags: Unpack[Flags],
) -> Calibration:
    """Holds a run's scores against labels. Without a run: the one they name, else the baseline."""
    config = _settings(flags)
    return calibrate_run(
        None if run is None else _run(run, _RUN, config),
        _path(labels),
        config,
        metric=metric,
        min_kappa=min_kappa,
        scale=scale,
        random=random,
    )


def _settings(flags: Flags) -> Config:
    """The settings of gate.toml, with the keywords laid over them."""
    if unknown := flags.keys() - Flags.__optional_keys__:
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    gold = flags.get("gold")
    config = load_config(
        _path(flags.get("config")),
        gold=Path(gold) if isinstance(gold, str | PathLike) else None,
        metrics=flags.get("metrics"),
        judge=flags.get("judge"),
        offline=flags.get("offline", False),
        merge=flags.get("merge"),
        sample=flags.get("sample"),
    )
    if columns := flags.get("columns"):
        given = {"columns": to_builtins(config.columns) | dict(columns)}
        config = structs.replace(config, columns=settings_from(given, FileSettings).columns)
    if gold is None or isinstance(gold, str | PathLike):
        return config
    table = Dataset(_GOLD, config.columns, "gold set", content=as_json_lines(gold, _GOLD))
    rows = gold_rows(table, config.queries)
    return structs.replace(config, gold=_GOLD, gold_rows=rows, gold_from="flag")


def _laid_over(
    old: dict[str, ThresholdSetting], new: dict[str, ThresholdSetting]
) -> dict[str, ThresholdSetting]:
    """The new thresholds, and the old ones of other metrics, however each is spelt."""
    replaced = set(map(metric_name, new))
    return {name: each for name, each in old.items() if metric_name(name) not in replaced} | new


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place)


def _run(run: Place | Records | Results, name: Path, config: Config) -> Path | Results:
    """A run as the commands take it. Rows are scored here, as a run called `name`."""
    if isinstance(run, Results):
        return run
    if isinstance(run, str | PathLike):
        return Path(run)
    loader = RunLoader(config)
    return loader.scored(loader.read_rows(name, as_json_lines(run, name)))


def _shown(results: Results) -> Results:
    return _ShownResults(**structs.asdict(results))
