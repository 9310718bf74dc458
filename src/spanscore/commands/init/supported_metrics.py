"""Which metrics a run's traces carry enough for, found by trying each one."""

from dataclasses import dataclass, field

from msgspec import structs

from spanscore.config.settings import Config
from spanscore.metrics.catalogue import built_in
from spanscore.metrics.registry import Metric
from spanscore.metrics.selection import choose_metrics
from spanscore.model.case import Case, ExpectedTool, Run
from spanscore.model.outcome import Failed, Scored

CASES_TRIED = 500


@dataclass(frozen=True)
class Support:
    """The metrics that can be measured now, and those that can once the gold set is filled in."""

    ready: list[str] = field(default_factory=list)
    awaiting_gold: list[str] = field(default_factory=list)


def supported_metrics(run: Run) -> Support:
    """Tries each default metric on a spread of the cases, as they are and with gold filled in."""
    config, support = Config(), Support()
    found = [case for case in run.cases if case.ran_to_its_end]
    cases = found[:: len(found) // CASES_TRIED + 1]
    uses_tools = any(case.tool_calls for case in cases)
    filled = [_with_expectations(case, uses_tools) for case in cases]
    depth = max((len(case.documents or ()) for case in cases), default=0)
    for metric in choose_metrics(run, config):
        if not _is_worth_listing(metric, depth):
            continue
        if _can_measure(metric, cases, config):
            support.ready.append(metric.name)
        elif _can_measure(metric, filled, config):
            support.awaiting_gold.append(metric.name)
    return support


def _is_worth_listing(metric: Metric, depth: int) -> bool:
    """Whether to name this metric to a user whose pipeline retrieves `depth` passages."""
    family = metric.name.partition("@")[0]
    if family == "recall":
        return bool(metric.parameters["k"] <= depth)
    if family in ("precision", "hit"):  # beside recall, they say little that is new
        return False
    return bool(built_in(metric.name)) and not (metric.always or metric.judged)


def _can_measure(metric: Metric, cases: list[Case], config: Config) -> bool:
    """Whether the metric scores some case, and fails on no more of them than the gate allows."""
    outcomes = [metric.measure(case, **metric.parameters) for case in cases]
    scores = [outcome.value for outcome in outcomes if isinstance(outcome, Scored)]
    if metric.name == "citation_coverage" and not any(scores):
        return False  # a pipeline that never cites is not meant to
    failures = sum(isinstance(outcome, Failed) for outcome in outcomes)
    return bool(scores) and failures <= config.gate.max_unscored * len(cases)


def _with_expectations(case: Case, uses_tools: bool) -> Case:
    """The case as if its gold row were filled in. What the values are does not matter."""
    gold = structs.replace(
        case.gold,
        relevant_docs={"any": 1.0},
        gold_facts=("any",),
        reference_answers=("Any answer.",),
        expected_tools=tuple(ExpectedTool(name, {"any": 1}) for name in "ab")
        if uses_tools
        else None,
    )
    return structs.replace(case, gold=gold)
