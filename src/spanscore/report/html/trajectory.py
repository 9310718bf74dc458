"""An agent's tool calls beside the expected ones, with the marks that they were given."""

import json
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from spanscore.metrics.call_marks import mark_calls
from spanscore.metrics.tool_arguments import KeyPath, differing_paths
from spanscore.model.case import ExpectedTool, ToolCall
from spanscore.model.outcome import CallMark, CallProblem
from spanscore.model.results import CaseResult

LONGEST_RESULT = 2000  # characters
_EDGE = "\0"  # JSON escapes it, so that it is in no value


class Badge(NamedTuple):
    tone: str  # sets the colour
    text: str


_PROBLEMS: dict[CallProblem, Badge] = {
    "forbidden": Badge("bad", "forbidden"),
    "extra": Badge("bad", "not expected"),
    "wrong_arguments": Badge("bad", "other arguments"),
    "unknown_arguments": Badge("plain", "arguments not recorded"),
    "out_of_order": Badge("bad", "out of order"),
    "repeat": Badge("bad", "nothing new"),
}


def trajectory(result: CaseResult) -> dict[str, Any] | None:
    """The data that the report shows of a case's tools, or None if it has nothing to do with any.

    In it, None stands for calls that are unknown, or for a gold row without expected tools.
    """
    case = result.evidence
    if case is None or (not case.tool_calls and case.gold.expected_tools is None):
        return None
    calls, tools = case.tool_calls or (), case.gold.expected_tools or ()
    # Older results have no marks, and only their text can supply them.
    marks = result.call_marks or (mark_calls(case) if result.has_text else None)
    is_marked = marks is not None or case.tool_calls == ()

    expected = [_step(tool, [Badge("bad", "not called")] * is_marked) for tool in tools]
    called = []
    batch_sizes = Counter(call.batch for call in calls)
    for call, mark in zip(calls, marks or [CallMark()] * len(calls), strict=True):
        badges = [_PROBLEMS[problem] for problem in mark.problems]
        if call.failed:
            badges.append(Badge("warn", "failed"))
        differences: set[KeyPath] = set()
        if mark.expected is not None:
            tool, is_wrong = tools[mark.expected], "wrong_arguments" in mark.problems
            if is_wrong:
                differences.update(differing_paths(tool.arguments, call.arguments))
            missed = [Badge("bad", "not called like this")] * is_wrong
            expected[mark.expected] = _step(tool, missed, differences)
            badges = badges or [Badge("good", "expected")]
        if batch_sizes[call.batch] > 1:
            badges.append(Badge("plain", "in parallel"))
        called.append(_step(call, badges, differences) | {"result": _cut(call.result)})
    return {
        "expected": None if case.gold.expected_tools is None else expected,
        "calls": None if case.tool_calls is None else called,
        "marked": is_marked,
    }


def _step(
    tool: ExpectedTool | ToolCall, badges: list[Badge], differences: Collection[KeyPath] = ()
) -> dict[str, Any]:
    """One expected or real call. Its arguments are pieces of JSON: every second is wrong."""
    pieces = None
    if tool.arguments is not None:
        pieces = _json(tool.arguments, differences).split(_EDGE)
    return {"name": tool.name, "arguments": pieces, "badges": badges}


def _json(value: Any, differences: Collection[KeyPath], key: str = "") -> str:
    """A value as JSON after its `key`, with an _EDGE on either side of each difference.

    Keys are sorted, so that a call reads like the expected one.
    """
    if not differences or () in differences:
        text = key + json.dumps(value, ensure_ascii=False, sort_keys=True)
        return f"{_EDGE}{text}{_EDGE}" if differences else text

    def below(step: str | int) -> list[KeyPath]:
        return [path[1:] for path in differences if path[0] == step]

    if isinstance(value, list):
        return f"{key}[{', '.join(_json(item, below(at)) for at, item in enumerate(value))}]"
    members = (_json(value[name], below(name), f"{_json(name, ())}: ") for name in sorted(value))
    return f"{key}{{{', '.join(members)}}}"


def _cut(result: str | None) -> str | None:
    if result and len(result) > LONGEST_RESULT:
        return f"{result[:LONGEST_RESULT]}… ({len(result):,} characters in all)"
    return result
