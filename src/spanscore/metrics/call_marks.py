"""What the agent metrics find in each call, as marks that results keep without any text."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from spanscore.metrics.tool_arguments import match_arguments, match_nearest
from spanscore.metrics.tool_calls import (
    brought_nothing_new,
    calls_in_order,
    counted_calls,
    surplus_calls,
)
from spanscore.model.case import Case, ExpectedTool, ToolCall
from spanscore.model.outcome import CallMark, CallProblem


def mark_calls(case: Case) -> tuple[CallMark, ...] | None:
    """A mark for each call of a case, or None if it made none.

    `tool_selection` and `tool_order` go by names, so they say how many calls of a tool are extra or
    out of place. The arguments then tell which.
    """
    calls, gold = case.tool_calls, case.gold
    if not calls:
        return None
    expected = gold.expected_tools or ()
    in_order, counted = calls_in_order(case), counted_calls(case)
    pairs, fitting = _pair(expected, calls, in_order, set(counted))

    unpaired = [position for position in range(len(calls)) if position not in pairs]
    if expected:
        spare = [position for position in counted if position not in pairs]
        extra = _last_of_each(surplus_calls(case), spare, calls)
    else:
        extra = set() if gold.expected_tools is None else set(unpaired)
    out_of_order = set()
    if unordered := sorted(pairs.keys() - in_order):
        paired, ordered = (Counter(calls[at].name for at in each) for each in (pairs, in_order))
        out_of_order = _last_of_each(paired - ordered, unordered, calls)

    marks = []
    for position, (call, repeats) in enumerate(zip(calls, brought_nothing_new(case), strict=True)):
        is_forbidden = call.name in gold.forbidden_tools
        misfits = position in pairs and position not in fitting
        problems: dict[CallProblem, object] = {
            "forbidden": is_forbidden,
            "extra": position in extra and not is_forbidden,
            "wrong_arguments": misfits and call.arguments is not None,
            "unknown_arguments": misfits and call.arguments is None,
            "out_of_order": position in out_of_order,
            "repeat": repeats,
        }
        marks.append(CallMark(pairs.get(position), tuple(filter(problems.get, problems))))
    return tuple(marks)


def _pair(
    expected: Sequence[ExpectedTool],
    calls: Sequence[ToolCall],
    in_order: set[int],
    counted: set[int],
) -> tuple[dict[int, int], set[int]]:
    """The expected call that each call stands for, and the calls whose arguments fit theirs.

    Calls with the right arguments are paired first, then those with the fewest wrong ones, and
    last those that are expected by name alone.
    """
    # Of calls that would do equally, one that worked is preferred, then the last of some polls.
    preferred = sorted(
        range(len(calls)), key=lambda at: (calls[at].failed, at not in counted, at not in in_order)
    )
    matches = match_arguments(expected, [calls[at] for at in preferred])
    pairs = {preferred[rank]: place for rank, place in matches.items()}
    fitting, taken = set(pairs), set(pairs.values())

    misfits = {
        place: tool
        for place, tool in enumerate(expected)
        if place not in taken and tool.arguments is not None
    }
    if misfits:
        rest = [at for at in preferred if at not in pairs]
        nearest = match_nearest(misfits, [calls[at] for at in rest])
        pairs |= {rest[rank]: place for rank, place in nearest.items()}

    free: defaultdict[str, deque[int]] = defaultdict(deque)
    for position in preferred:
        if position not in pairs:
            free[calls[position].name].append(position)
    for place, tool in enumerate(expected):
        if tool.arguments is None and free[tool.name]:
            position = free[tool.name].popleft()
            pairs[position] = place
            fitting.add(position)
    return pairs, fitting


def _last_of_each(
    amounts: Counter[str], positions: Sequence[int], calls: Sequence[ToolCall]
) -> set[int]:
    """The last few of these calls of each tool, as many as `amounts` has for it."""
    chosen, left = set(), dict(amounts)
    for position in reversed(positions):
        if left.get(calls[position].name):
            left[calls[position].name] -= 1
            chosen.add(position)
    return chosen
