"""Trace files and a gold set, to runs of cases: the five steps in turn."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spanscore.config.settings import Config
from spanscore.dialects.advice import RAISE_COUNT_LIMIT, RAISE_LENGTH_LIMIT
from spanscore.dialects.read_files import read_steps
from spanscore.dialects.step import Step, StepKind
from spanscore.errors import InputError, quoted
from spanscore.join.cut import cut
from spanscore.join.discover import discover_questions, questions_asked
from spanscore.join.extract.cases import JoinedCase, extract_cases
from spanscore.join.extract.gold_ids import IdRule
from spanscore.join.fragment import Trial
from spanscore.join.group import CutTrace, RunTraces, group_runs
from spanscore.join.label import label_spans
from spanscore.join.origin import with_origin
from spanscore.join.questions import QuestionIndex
from spanscore.join.rows import assign_rows
from spanscore.join.sources import find_sources, traces_of
from spanscore.join.stitch import stitch
from spanscore.join.trees import SpanKey, Trace
from spanscore.model.case import Case, GoldRow, Run, TrafficTest
from spanscore.tables.gold import require_questions
from spanscore.text.wording import some
from spanscore.traces.files import trace_files

log = logging.getLogger(__name__)

EXAMPLES = 3
SHARED_QUESTION = (
    "several gold rows have this question, and the trace does not say which was meant. "
    "Set spanscore.case_id on its span."
)


@dataclass
class JoinedRun:
    """A run, with how it was arrived at."""

    name: str
    traces: list[Trace]
    gold: list[GoldRow]
    cases: list[JoinedCase]  # in gold order: one for each trial, and one for each row without any
    id_rule: IdRule | None
    unclear: set[str]  # the rows that share a question and could not be told apart
    is_whole: bool = True

    def run(self) -> Run:
        cases = [joined.case for joined in self.cases]
        id_rule = str(self.id_rule) if self.id_rule else None
        run = Run(self.name, cases, _context_source(cases), id_rule, self.is_whole)
        return with_origin(run, self.traces)


def traced_runs(
    paths: Sequence[Path],
    gold: list[GoldRow] | None,
    config: Config,
    is_traffic: TrafficTest | None = None,
) -> list[Run]:
    """Return the runs at `paths`. Without a gold set, or in traffic, the traces give the questions.

    With `config.sample`, a run may lack cases that lie outside its sample.
    """
    found = join_traces(paths, gold, config, config.sample, is_traffic)
    for joined in found:
        check_matches(joined)
    return [joined.run() for joined in found]


def join_traces(
    paths: Sequence[Path],
    gold: list[GoldRow] | None,
    config: Config,
    sample: int | None = None,
    is_traffic: TrafficTest | None = None,
) -> list[JoinedRun]:
    """Read the traces at `paths`, or those that a sample of so many cases needs, and join them."""
    named = {path: trace_files(path) for path in paths}
    files = list(dict.fromkeys(file for files in named.values() for file in files))
    if sample:
        from spanscore.join.sample import read_sample

        drawn = read_sample(named, gold, config, sample, is_traffic)
        gold = None if drawn.is_traffic else gold
        runs = join_steps(named, drawn.steps, gold, config, drawn.in_doubt)
        for run in runs:
            run.is_whole = drawn.is_whole
    else:
        steps = read_steps(files, config.attributes)
        runs = join_steps(named, steps, gold, config, is_traffic=is_traffic)
    if len(runs) > len(named):
        log.info("Found %d runs: %s.", len(runs), some([run.name for run in runs], 4))
    elif len(files) > len(runs):
        log.info("Read %d files as %s.", len(files), " and ".join(f"run '{r.name}'" for r in runs))
    return runs


def join_steps(
    named: dict[Path, list[Path]],
    steps: dict[Path, list[Step]],
    gold: list[GoldRow] | None,
    config: Config,
    in_doubt: frozenset[SpanKey] = frozenset(),
    is_traffic: TrafficTest | None = None,
) -> list[JoinedRun]:
    """Join the steps of some files. `named` has the files at each path that the user gave.

    `in_doubt` are the first spans of trials that steps outside a sample showed to be incomplete.
    """
    require_questions(gold or (), config.gold)
    sources = find_sources(named, steps, config.merge)
    traces = {leaf: traces_of(leaf) for source in sources for leaf in source.leaves()}
    every_trace = [trace for own in traces.values() for trace in own]
    if gold is not None:
        rows, index = gold, QuestionIndex(gold)
        labels = label_spans(every_trace, index)
        if is_traffic and is_traffic(questions_asked([(every_trace, labels)], index)):
            gold = None
    if gold is None:
        rows = discover_questions(every_trace)
        index = QuestionIndex(rows)
        labels = label_spans(every_trace, index)
    fragments = {leaf: [CutTrace(t, cut(t, labels)) for t in own] for leaf, own in traces.items()}
    runs = group_runs(sources, fragments, merge=config.merge, has_gold=gold is not None)
    return [
        _join_run(run, rows, index, config, in_doubt, has_gold=gold is not None) for run in runs
    ]


def _join_run(
    run: RunTraces,
    rows: list[GoldRow],
    index: QuestionIndex,
    config: Config,
    in_doubt: frozenset[SpanKey],
    *,
    has_gold: bool,
) -> JoinedRun:
    """Stitch one run's fragments, give the trials their rows, and extract the cases."""
    traces = [cut_trace.trace for cut_trace in run.traces]
    stitched = stitch([fragment for trace in run.traces for fragment in trace.fragments])
    trials = [trial for trial in stitched if not (_only_embeds(trial) or trial.is_stray)]
    for trial in trials if in_doubt else ():
        top = trial.fragments[0].top
        trial.may_lack_a_call |= (top.trace_id, top.span_id) in in_doubt
    by_row, unclear = assign_rows(trials, rows, index)
    gold = rows if has_gold else [row for row in rows if row.id in by_row]
    extracted, id_rule = extract_cases(gold, by_row, trials, traces, config.attributes)
    cases = []
    for row in gold:
        why = {"found": SHARED_QUESTION} if row.id in unclear else {}
        cases += extracted.get(row.id) or [JoinedCase(Case(row, found=False, unknown=why))]
    _warn_of_limits(run.name, traces)
    if id_rule and id_rule != IdRule():
        log.info("%s: document ids are read from %s.", run.name, id_rule)
    return JoinedRun(run.name, traces, gold, cases, id_rule, unclear)


def _only_embeds(trial: Trial) -> bool:
    """Whether a question was only embedded, as when a list of frequent questions is indexed."""
    if trial.case_id:
        return False
    for fragment in trial.fragments:
        timeline = fragment.timeline
        if timeline.calls or timeline.lists or timeline.tools:
            return False
        steps = (step for step in timeline.steps if step.kind is not StepKind.EMBEDDING)
        if any(step.question or step.other_inputs for step in steps):
            return False
    return True


def _warn_of_limits(name: str, traces: list[Trace]) -> None:
    steps = [s for trace in traces for s in trace.steps if s.overflowed or s.truncated_at]
    if overflowed := sum(step.overflowed for step in steps):
        log.warning("%s: %d spans lost attributes. %s", name, overflowed, RAISE_COUNT_LIMIT)
    if length := max((step.truncated_at for step in steps), default=0):
        log.warning("%s: values are cut at %d characters. %s", name, length, RAISE_LENGTH_LIMIT)


def _context_source(cases: list[Case]) -> str | None:
    """Say how most cases' context was obtained, since scores of the two kinds do not compare."""
    unsplit = sum(case.context is not None for case in cases)
    split = sum(bool(case.documents) and case.context is None for case in cases)
    if not split and not unsplit:
        return None
    return "retrieved passages" if split >= unsplit else "the unsplit prompt"


def check_matches(joined: JoinedRun) -> None:
    """Refuse a run that answers no gold row, and warn of rows that could not be told apart."""
    if not any(found.case.found for found in joined.cases):
        raise InputError(f"run '{joined.name}': {_why_nothing_matches(joined)}")
    if joined.unclear:
        rows = ", ".join(sorted(joined.unclear)[:EXAMPLES])
        count = len(joined.unclear)
        log.warning(f"{joined.name}: {count} rows were not joined ({rows}): {SHARED_QUESTION}")


def traced_questions(joined: JoinedRun) -> list[str]:
    """Return what a run's traces seem to ask, whatever its gold set does."""
    return [row.query for row in discover_questions(joined.traces)]


def _why_nothing_matches(joined: JoinedRun) -> str:
    """Return the likeliest reason why a run answers no gold row, with its cure."""
    if not joined.traces:
        return "there are no spans. Name the trace files, with any log records beside them."
    if joined.unclear:
        return SHARED_QUESTION
    asked = traced_questions(joined)
    if not asked:
        spans = sum(len(trace.steps) for trace in joined.traces)
        if any(root.step.question for trace in joined.traces for root in trace.roots):
            return (
                "its spans have inputs, but none is answered, searched for or put to a model. "
                "Record the answer, or set spanscore.case_id on a span of each question."
            )
        return (
            f"none of its {spans} spans holds a question. Switch content capture on (for the "
            "OpenTelemetry GenAI libraries, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="
            "SPAN_ONLY), set spanscore.case_id on a span of each question, or name the attribute "
            "as query under [attributes] in gate.toml."
        )
    return (
        f"no trace matches a question of the gold set.\nThe gold set asks:\n"
        f"{_examples([row.query for row in joined.gold])}\nThe traces ask:\n{_examples(asked)}\n"
        "Check that this is the gold set that the pipeline ran on, or set spanscore.case_id on a "
        "span of each question."
    )


def _examples(questions: list[str]) -> str:
    return "\n".join(f"  {quoted(question)}" for question in questions[:EXAMPLES])
