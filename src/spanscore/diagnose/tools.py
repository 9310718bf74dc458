"""What went wrong among an agent's tool calls."""

from collections.abc import Iterable, Mapping

from spanscore.metrics.registry import BUILT_IN
from spanscore.metrics.tool_arguments import arguments_match
from spanscore.metrics.tool_calls import missing_calls
from spanscore.model.case import Case, ExpectedTool, ToolCall
from spanscore.model.outcome import Scored

Scores = Mapping[str, float | None]


def misconduct(case: Case, scores: Scores) -> str | None:
    """The cause if the agent called a forbidden tool or looped, even if its answer is right."""
    if not case.tool_calls:
        return None
    if any(call.name in case.gold.forbidden_tools for call in case.tool_calls):
        return "forbidden_tool"
    repeats = round((_score("tool_loop", case, scores) or 0) * len(case.tool_calls))
    return "tool_loop" if repeats > 1 else None


def trajectory_cause(case: Case, scores: Scores) -> str | None:
    """The likeliest cause of a bad outcome among the tool calls, or None if they are sound.

    Causes are tried from the most direct, a call that failed for good, to the least, a wrong order.
    """
    calls, expected = case.tool_calls, case.gold.expected_tools
    if calls is None or not (calls or expected):
        return None
    # A later call of the same tool that succeeds is a retry, and makes the error good.
    last_calls = {call.name: call for call in calls}
    gave_up = [call for call in last_calls.values() if call.failed]
    if any(_has_other_arguments(call, expected or ()) for call in gave_up):
        return "wrong_arguments"
    if gave_up:
        return "tool_error"
    if missing_calls(case):
        return "missing_tool"
    if _falls_short("tool_arguments", case, scores):
        return "wrong_arguments"
    if _score("tool_loop", case, scores):  # a single repeat, which explains none of the above
        return "tool_loop"
    if _falls_short("tool_selection", case, scores):
        return "extra_tool"
    return "wrong_order" if _falls_short("tool_order", case, scores) else None


def _has_other_arguments(call: ToolCall, expected: Iterable[ExpectedTool]) -> bool:
    """Whether the gold row gives arguments for this tool, and the call is known to match none."""
    wanted = [tool.arguments for tool in expected if tool.name == call.name]
    if not wanted or None in wanted or call.arguments is None:
        return False
    return not any(arguments_match(arguments, call.arguments) for arguments in wanted)


def _falls_short(name: str, case: Case, scores: Scores) -> bool:
    """Whether the case has a score for this metric, and it is less than 1."""
    return _score(name, case, scores) not in (None, 1)


def _score(name: str, case: Case, scores: Scores) -> float | None:
    """The case's score for an agent metric. One that the run did not measure is measured here."""
    if name in scores or name not in BUILT_IN:
        return scores.get(name)
    outcome = BUILT_IN[name].measure(case)
    return outcome.value if isinstance(outcome, Scored) else None
