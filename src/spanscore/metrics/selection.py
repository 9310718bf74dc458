"""Which metrics a run gets. Scoring and the gate both ask here, so that they cannot disagree."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from spanscore.config.settings import Config
from spanscore.config.thresholds import Threshold, ThresholdError, read_thresholds
from spanscore.errors import InputError
from spanscore.metrics import ranking
from spanscore.metrics.catalogue import FAMILIES, built_in, members, metric_name, spelling_advice
from spanscore.metrics.criteria import criteria_metrics
from spanscore.metrics.recorded import recorded_metrics
from spanscore.metrics.registry import Metric
from spanscore.model.case import EXPECTATIONS, Case, GoldRow, Run
from spanscore.model.gold_edits import ZERO_GRADES
from spanscore.model.outcome import Failed, Outcome, Scored


@dataclass(frozen=True)
class Selection:
    """What the settings say about metrics, with each name in the metric's own spelling."""

    listed: tuple[str, ...]  # by `metrics` or --metrics; empty where the defaults apply
    thresholds: dict[str, Threshold]
    switched_off: frozenset[str]  # set to false under [thresholds]

    def names(self, name: str) -> bool:
        """Whether the user asked for this metric by name."""
        return name in self.listed or name in self.thresholds

    def insists_on(self, name: str) -> bool:
        """Whether it is one of the metrics that are always measured, and is not switched off."""
        metric = built_in(name)
        return bool(metric and metric.always) and name not in self.switched_off

    def includes(self, name: str) -> bool:
        """Whether a run's scores of this name are wanted."""
        return not self.listed or self.names(name) or self.insists_on(name)

    def keeps(self, metric: Metric, outcomes: Iterable[Outcome]) -> bool:
        """Whether a measured metric goes into the results.

        A default metric that has nothing to say about a run is left out, so that a RAG run is
        not listed with the metrics for agents.
        """
        if self.names(metric.name) or metric.always:
            return True
        return any(
            isinstance(outcome, Scored)
            or (isinstance(outcome, Failed) and (outcome.by_judge or not metric.optional))
            for outcome in outcomes
        )


def read_selection(config: Config, others: Collection[str]) -> Selection:
    """The selection in `config`. `others` are the names in use that are not built in."""
    thresholds: dict[str, Threshold | None] = {}
    for written, threshold in read_thresholds(config.thresholds).items():
        name = metric_name(written, others)
        if name in thresholds:
            raise ThresholdError(written, f"names {name} a second time. Keep one of the lines.")
        thresholds[name] = threshold
    return Selection(
        listed=tuple(metric_name(name, others) for name in config.metrics or ()),
        thresholds={name: threshold for name, threshold in thresholds.items() if threshold},
        switched_off=frozenset(name for name, threshold in thresholds.items() if not threshold),
    )


def choose_metrics(run: Run, config: Config) -> list[Metric]:
    """The metrics that `config` names, or else all that could apply to `run`."""
    own = {metric.name: metric for metric in [*recorded_metrics(run), *criteria_metrics(config)]}
    selection = read_selection(config, own)
    built_ins = [metric for family in FAMILIES for metric in members(family)]

    names = list(selection.listed) or [*_defaults(built_ins, run, config), *own]
    if not config.only_named:
        # A threshold on any other name may be for a column of another tool's score table.
        names += [name for name in selection.thresholds if name in own or built_in(name)]
    names += [metric.name for metric in built_ins if selection.insists_on(metric.name)]
    idle = {name for name in idle_metrics(run.cases) if not selection.names(name)}

    chosen = []
    for name in dict.fromkeys(name for name in names if name not in idle):
        metric = own.get(name) or built_in(name)
        if metric is None:
            raise InputError(f"unknown metric '{name}'. {spelling_advice(name, own)}")
        settings = {key: getattr(config, key) for key in metric.settings}
        chosen.append(replace(metric, parameters=metric.parameters | settings))
    return chosen


def idle_metrics(cases: Iterable[Case]) -> set[str]:
    """The metrics of answers that are otherwise always measured, if these rows only retrieve.

    Those that the gold set asks about stay, and fail. So do all of them for traces and chat logs,
    whose answers may be there without having been found.
    """
    idle = {"answer_match", "answer_grounding", "broken_answer", "false_refusal", "missed_refusal"}
    for case in cases:
        is_traced = case.trace_id or "answer" in case.unknown or case.model_calls is not None
        may_answer = is_traced or case.answer is not None or case.finish_reason
        if may_answer and not case.never_answers:
            return set()
        if case.gold.reference_answers or case.gold.gold_facts:
            idle.discard("answer_match")
        if case.gold.answerable is False:
            idle.discard("missed_refusal")
    return idle


def gold_fields(name: str, row: GoldRow | None = None) -> frozenset[str]:
    """The fields of a gold row that a metric's scores depend on: all, unless it says otherwise.

    On a `row` that lists relevant documents, the ranking metrics do not read the facts.
    """
    metric = built_in(name)
    fields = frozenset(("query", *(metric.reads if metric else (*EXPECTATIONS, ZERO_GRADES))))
    return fields - {"gold_facts"} if row and row.relevant and compares_ids(name) else fields


def compares_ids(name: str) -> bool:
    """Whether a metric matches the ids of retrieved documents against those of the gold row."""
    metric = built_in(name)
    return bool(
        metric and metric.measure.__module__ == ranking.__name__ and "relevant_docs" in metric.reads
    )


def _defaults(built_ins: list[Metric], run: Run, config: Config) -> Iterator[str]:
    for metric in built_ins:
        if not metric.by_default(run, config):
            continue
        if metric.cutoffs:
            yield from (metric.name.replace("@k", f"@{k}") for k in metric.cutoffs)
        else:
            yield metric.name
