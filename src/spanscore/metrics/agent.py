"""What an agent did with its tools, measured without a judge."""

from spanscore.config.settings import Config
from spanscore.metrics.registry import metric
from spanscore.metrics.tool_arguments import match_arguments
from spanscore.metrics.tool_calls import (
    brought_nothing_new,
    calls_in_order,
    missing_calls,
    surplus_calls,
)
from spanscore.model.case import Case, Run
from spanscore.model.outcome import Failed, Outcome, Scored, Skipped

NO_EXPECTATION = Skipped("the gold row lists no expected tools")
NO_CALLS = Skipped("no tool was called")


@metric(reads=("expected_tools", "forbidden_tools"))
def tool_selection(case: Case) -> Outcome:
    """F1 of the calls made against `expected_tools`, matched by name as a multiset.

    A failed call that was retried counts once, and so does polling whose result changes. Where the
    row gives a tool's name only, calling it again is no error. Any call of one of the row's
    `forbidden_tools` scores 0. With `expected_tools = []`, making no call scores 1.
    """
    gold, calls = case.gold, case.tool_calls
    if gold.expected_tools is None and not gold.forbidden_tools:
        return NO_EXPECTATION
    if calls is None:
        return Failed(case.why_unknown("tool_calls"))
    if any(call.name in gold.forbidden_tools for call in calls):
        return Scored(0.0)
    if not gold.expected_tools:
        made_unwanted_calls = gold.expected_tools is not None and bool(calls)
        return Scored(0.0 if case.error or made_unwanted_calls else 1.0)

    extra = surplus_calls(case).total()
    matched = len(gold.expected_tools) - missing_calls(case).total()
    return Scored(2 * matched / (matched + extra + len(gold.expected_tools)))


@metric(reads=("expected_tools",))
def tool_arguments(case: Case) -> Outcome:
    """Expected calls whose arguments some call matches ÷ expected calls that give arguments.

    Arguments compare as JSON values: key order is free, 3 equals 3.0, lists keep their order, and
    only the expected keys are required. Each call can match one expected call.
    """
    expected = [tool for tool in case.gold.expected_tools or () if tool.arguments is not None]
    if not expected:
        return Skipped("the gold row gives no tool arguments")
    if case.tool_calls is None:
        return Failed(case.why_unknown("tool_calls"))
    matches = match_arguments(expected, case.tool_calls)
    unrecorded = {call.name for call in case.tool_calls if call.arguments is None}
    if len(matches) < len(expected) and any(tool.name in unrecorded for tool in expected):
        return Failed(case.why_unknown("tool_arguments"))
    return Scored(len(matches) / len(expected))


@metric(reads=("expected_tools",))
def tool_order(case: Case) -> Outcome:
    """The longest common subsequence of expected and called names ÷ expected calls.

    Calls made in parallel have no order among themselves: they count in the order that fits best.
    """
    expected = case.gold.expected_tools
    if not expected:
        return NO_EXPECTATION
    if case.tool_calls is None:
        return Failed(case.why_unknown("tool_calls"))
    return Scored(len(calls_in_order(case)) / len(expected))


@metric(better="lower", optional=True, reads=())
def tool_loop(case: Case) -> Outcome:
    """Calls that brought nothing new ÷ calls.

    A call brings nothing new when an earlier one had the same name, arguments and result, which
    catches cycles as well as plain repeats. Polling is no loop up to the last change in its result,
    nor are two retries after an error. Fails if a call is repeated and its result is not recorded.
    """
    calls = case.tool_calls
    if calls is None:
        return Failed(case.why_unknown("tool_calls"))
    if not calls:
        return NO_CALLS
    repeats = brought_nothing_new(case)
    unknown = [call for call, repeat in zip(calls, repeats, strict=True) if repeat is None]
    if any(call.arguments is None for call in unknown):
        return Failed(case.why_unknown("tool_arguments"))
    if unknown:
        return Failed(case.why_unknown("tool_results"))
    return Scored(repeats.count(True) / len(calls))


@metric(better="lower", optional=True, reads=())
def tool_errors(case: Case) -> Outcome:
    """Calls that failed ÷ calls. Skipped when no tool was called."""
    calls = case.tool_calls
    if calls is None:
        return Failed(case.why_unknown("tool_calls"))
    if not calls:
        return NO_CALLS
    return Scored(sum(call.failed for call in calls) / len(calls))


def _uses_tools(run: Run, config: Config) -> bool:
    """Whether any case of the run calls a tool or is expected to."""
    return any(case.tool_calls or case.gold.expected_tools for case in run.cases)


@metric(better="lower", bounded=False, gated=False, optional=True, by_default=_uses_tools, reads=())
def steps(case: Case) -> Outcome:
    """Model calls plus tool calls. Skips crashes. Measured by default in runs that call tools."""
    if case.error:
        return Skipped("the pipeline crashed")
    if case.tool_calls is None:
        return Failed(case.why_unknown("tool_calls"))
    if case.model_calls is None:
        return Failed(case.why_unknown("model_calls"))
    return Scored(float(case.model_calls + len(case.tool_calls)))
