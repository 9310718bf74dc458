"""Loading whatever the user names as a run: traces, samples, a score table or stored results."""

import logging
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path

from msgspec import structs

from spanscore._util.recording import failed_recording
from spanscore.config.settings import Config
from spanscore.errors import InputError
from spanscore.metrics.catalogue import built_in
from spanscore.model.case import GoldRow, Run, TrafficTest
from spanscore.model.requests import expects_nothing
from spanscore.model.results import CaseResult, Results, is_within_0_and_1
from spanscore.model.results_file import read_results
from spanscore.scoring.file_kind import FileKind, file_kind, open_run, table_kind
from spanscore.scoring.rescore import is_scored_against, rescore, with_gold_set
from spanscore.scoring.run_names import named_after_folders
from spanscore.scoring.score import score_run
from spanscore.scoring.spelling import with_document_ids
from spanscore.scoring.summary import UNCOUNTED, with_cases
from spanscore.scoring.survey import survey
from spanscore.scoring.traffic import is_traffic, may_be_traffic
from spanscore.tables.dataset import Dataset
from spanscore.tables.gold import gold_rows, require_questions
from spanscore.tables.unplaced import unplaced
from spanscore.text.fingerprint import sample_ids
from spanscore.text.names import unique_names
from spanscore.traces.files import is_trace_file

log = logging.getLogger(__name__)

NO_GOLD_SET = (
    "No gold set, so only metrics that need no reference apply."
    " Name one with --gold, or start one from these traces with `spanscore init PATH`."
)


def load_results(
    paths: Sequence[Path], config: Config, *, ask_judge: bool = False
) -> list[Results]:
    """Every run at `paths`, scored, each under a name of its own."""
    loader = RunLoader(config, ask_judge=ask_judge)
    return [loader.scored(run) for run in loader.read(paths)]


def load_one(path: Path, config: Config, names: Container[str | None] = ()) -> Results:
    """The one run at `path`, scored. Of several, it is the one that has any of these `names`."""
    loader = RunLoader(config)
    runs = loader.read([path])
    return loader.scored(_only([run for run in runs if _name_of(run) in names] or runs, path))


def load_runs(paths: Sequence[Path], config: Config) -> list[Run]:
    """The unscored cases of every run at `paths`."""
    runs = [
        run if isinstance(run, Run) else _cases_of(run) for run in RunLoader(config).read(paths)
    ]
    return [_sampled(run, config.sample) for run in runs]


def configured_runs(config: Config) -> list[Path]:
    """The baseline and the candidate of gate.toml, for a command that was given no run."""
    paths = [path for path in (config.baseline, config.candidate) if path]
    if not paths:
        raise InputError("name a run, or set baseline and candidate in gate.toml.")
    return paths


class RunLoader:
    """Reads and scores runs under one set of settings, and reads the gold set at most once."""

    def __init__(self, config: Config, *, ask_judge: bool = False):
        """With `ask_judge`, the judge is called for stored results too, and not only for cases."""
        self.config = config
        self._ask_judge = ask_judge
        self._unfinished: dict[str, str] = {}  # why a run's latest recording failed, by its name

    @cached_property
    def gold(self) -> list[GoldRow] | None:
        """The rows that runs are scored against: all of the gold set, unless they were replaced."""
        return self._gold_set

    @cached_property
    def _gold_set(self) -> list[GoldRow] | None:
        """The gold set. Qrels may lack their questions, which a run that has ids does not need."""
        config = self.config
        if config.gold_rows is not None or config.gold is None:
            return config.gold_rows
        return gold_rows(Dataset(config.gold, config.columns, "gold set"), config.queries)

    @property
    def _traffic_test(self) -> TrafficTest | None:
        """What tells a reader to leave the gold set aside, or None where it never is."""
        may_be = self.gold and may_be_traffic(self._gold_set or (), self.config)
        return self._is_traffic if may_be else None

    def _is_traffic(self, asked: Iterable[GoldRow]) -> bool:
        found = is_traffic(asked, self._gold_set or (), self.config)
        if found and self.config.unpaired:  # so that the run it is compared with is scored alike
            self.gold = None
        return found

    def gold_rows_of(self, results: Results) -> dict[str, GoldRow]:
        """The gold set by id, or nothing if `results` is no run of that set."""
        rows = {row.id: row for row in self.gold or ()}
        return rows if is_scored_against(results, rows) else {}

    def read(self, paths: Sequence[Path]) -> list[Run | Results]:
        """Every run at `paths`: as cases, or as results where the file holds scores."""
        if self.config.unpaired:
            # Other questions do not make them parts of one run. The candidate is read first.
            each = [list(self._read_all([path])) for path in reversed(paths)]
            runs = list(chain.from_iterable(reversed(each)))
        else:
            runs = list(self._read_all(paths))
        own = list(map(_name_of, runs))
        names = unique_names(list(map(_as_text, named_after_folders(own, paths))))
        self._unfinished |= {
            name: self._unfinished[old]
            for old, name in zip(own, names, strict=True)
            if old in self._unfinished
        }
        return [
            survey(structs.replace(run, name=name))
            if isinstance(run, Run)
            else structs.replace(run, run=name)
            for run, name in zip(runs, names, strict=True)
        ]

    def read_one(self, path: Path) -> Run | Results:
        """The run at `path`. Raises if there are several."""
        return _only(self.read([path]), path)

    def read_rows(self, name: Path, content: bytes) -> Run | Results:
        """The run in JSON lines that are in no file. Raises if there are several."""
        kind = table_kind(open_run(name, self.config, content=content, peek=True), self.config)
        run = _only(self._read_table(open_run(name, self.config, content=content), kind), name)
        return survey(run) if isinstance(run, Run) else run

    def scored(self, run: Run | Results, like: Results | None = None) -> Results:
        """The run's results, up to date and cut to --sample.

        `like` is a run that it is to be compared with. Its metrics are measured too and, where no
        gold set is named, its gold rows are taken to be the current ones.
        """
        size = self.config.sample
        if isinstance(run, Run):
            part = _sampled(run, size)
            results = score_run(part, self.config)
            results.unfinished = self._unfinished.get(run.name)
            results.sample = size if len(part.cases) < len(run.cases) else None
            return self._up_to_date(results, like) if like else results
        results = self._up_to_date(run, like)
        if size and size < len(results.cases):
            chosen = sample_ids((case.id for case in results.cases), size)
            results = with_cases(results, [case for case in results.cases if case.id in chosen])
            results.sample = size
        return results

    def _up_to_date(self, results: Results, like: Results | None) -> Results:
        gold_set = self.gold_rows_of(results)
        if gold_set and self._traffic_test and all(map(expects_nothing, results.cases)):
            asked = (case.evidence.gold for case in results.cases if case.evidence)
            gold_set = {} if self._is_traffic(asked) else gold_set
        rows = gold_set or {
            case.id: case.evidence.gold
            for case in (like.cases if like else ())
            if case.evidence and case.has_text
        }
        results = rescore(results, rows, self.config, like, ask_judge=self._ask_judge)
        return with_gold_set(results, gold_set) if gold_set else results

    def _read_all(self, paths: Sequence[Path]) -> Iterator[Run | Results]:
        paths = [file for path in paths for file in _run_files_in(path, self.config) or [path]]
        files = [(path, self._read_file(path)) for path in paths]
        # Trace paths that stand together are read together: they may be parts of one run.
        for are_traces, group in groupby(files, key=lambda file: not file[1]):
            if are_traces:
                yield from self._read_traces([path for path, _ in group])
            else:
                yield from chain.from_iterable(runs for _, runs in group)

    def _read_traces(self, paths: list[Path]) -> list[Run]:
        from spanscore.join.load import traced_runs

        runs = traced_runs(paths, self.gold, self.config, self._traffic_test)
        if self._gold_set is None:
            log.info(NO_GOLD_SET)
        for run in runs:
            if why := next(filter(None, map(failed_recording, _places_of(run, paths))), None):
                self._unfinished[run.name] = why
                log.warning("%s: its latest recording failed: %s.", run.name, why)
        return runs

    def _read_file(self, path: Path) -> Sequence[Run | Results]:
        """The runs in a file of results, samples or scores, and none for traces."""
        kind = file_kind(path, self.config)
        if kind == "results":
            return [_with_built_in_traits(results) for results in read_results(path) or ()]
        if path.suffix == ".gz" and path.is_file() and not is_trace_file(path):
            raise InputError("holds no spans. If it is a table or a TREC run, unpack it.", path)
        return [] if kind == "traces" else self._read_table(open_run(path, self.config), kind)

    def _read_table(self, table: Dataset, kind: FileKind) -> Sequence[Run | Results]:
        """The runs in a table of this kind. Raises if it holds none."""
        if kind == "samples":
            from spanscore.tables.samples import load_samples

            run = load_samples(table, self.gold, self._traffic_test)
            return [with_document_ids(run, self.config.attributes.document_id)]
        if kind == "chat log":
            from spanscore.scoring.chat_log import load_chat_log

            require_questions(self.gold or (), self.config.gold)
            run = load_chat_log(table, self.gold, self.config, self._traffic_test)
            return [with_document_ids(run, self.config.attributes.document_id)]
        if kind == "scores":
            from spanscore.scoring.score_table import load_score_tables

            return [_from_scores(name, cases) for name, cases in load_score_tables(table).items()]
        raise _no_run(table, kind)


def _name_of(run: Run | Results) -> str:
    return run.name if isinstance(run, Run) else run.run


def _only(runs: Sequence[Run | Results], path: Path) -> Run | Results:
    if len(runs) > 1:
        names = ", ".join(map(_name_of, runs))
        advice = "Name one of them, or pass --merge if they are repeats of one run."
        raise InputError(f"holds {len(runs)} runs ({names}), and one is needed. {advice}", path)
    return runs[0]


def _no_run(table: Dataset, kind: FileKind) -> InputError:
    """The error for a table that was given as a run, and has neither outputs nor scores."""
    if kind == "labels":
        return InputError("holds labels, not a run. Pass it to `spanscore calibrate`.", table.path)
    if kind == "traces":  # rows in memory, since a file of spans is not read as a table
        return InputError("holds spans. Save them as a file, and name that.", table.path)
    _, first = next(iter(table))
    if "role" in first and "content" in first:
        advice = 'Give each conversation one row, as {"messages": [...]}.'
        return InputError(f"has a row for each chat message. {advice}", table.path)
    if table.layout:
        return InputError(f"is {table.layout}, not a run. Pass it as --gold.", table.path)
    if kind == "gold":
        fault = "is a gold set, to pass as --gold, or a run whose answers have another name."
        return unplaced(table, fault)
    return unplaced(
        table,
        "holds neither spans, nor samples (a question and its answer), nor a score table (an id "
        "and scores).",
    )


def _run_files_in(path: Path, config: Config) -> list[Path]:
    """The files of a folder, if every one holds results, samples or scores."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else []
    kinds = (file_kind(file, config) for file in files)
    return (
        files if all(kind in ("results", "samples", "chat log", "scores") for kind in kinds) else []
    )


def _places_of(run: Run, paths: list[Path]) -> list[Path]:
    """The paths, or the entries of a folder, that a run is named after. All, if there are none."""
    places = [*paths, *(entry for path in paths if path.is_dir() for entry in path.iterdir())]
    return [place for place in places if run.name in (place.name, place.stem)] or paths


def _as_text(name: str) -> str:
    """A file's name with any bytes replaced that the locale cannot decode, nor JSON carry."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def _from_scores(name: str, cases: list[CaseResult]) -> Results:
    """Results for the cases of a score table."""
    metrics = {metric: UNCOUNTED for case in cases for metric in case.scores}
    results = _with_built_in_traits(Results(run=name, metrics=metrics, cases=cases))
    return with_cases(results, cases)


def _with_built_in_traits(results: Results) -> Results:
    """The run with the range, direction and gating of each metric that has no signature.

    Those are another tool's scores. One with a built-in name is read as that metric is.
    """
    metrics = dict(results.metrics)
    for name, summary in results.metrics.items():
        if summary.signature is None:
            bounded = is_within_0_and_1(results.cases, name)
            if metric := built_in(name):
                summary = structs.replace(summary, better=metric.better, gated=metric.gated)
                bounded = bounded and metric.bounded
            metrics[name] = structs.replace(summary, bounded=bounded)
    return structs.replace(results, metrics=metrics)


def _cases_of(results: Results) -> Run:
    """The run whose cases are the evidence of stored results."""
    if not all(case.has_text for case in results.cases):
        advice = "Name its traces or samples, or results written without --no-text."
        raise InputError(f"run '{results.run}' holds scores but no text. {advice}")
    cases = [trial for case in results.cases for trial in case.trial_cases]
    return survey(Run(results.run, cases, results.context_source, results.id_rule))


def _sampled(run: Run, size: int | None) -> Run:
    """The run with a random `size` of its questions, or all of them."""
    ids = {case.gold.id for case in run.cases}
    if size is None or size >= len(ids):
        return run
    total = f"{len(ids)} " if run.is_whole else ""
    log.info("%s: scoring a random %d of its %scases.", run.name, size, total)
    chosen = sample_ids(ids, size)
    return structs.replace(run, cases=[case for case in run.cases if case.gold.id in chosen])
