"""Which of an agent's calls are expected, extra, out of order or repeated.

The agent metrics count what these functions find, and results keep it as a mark on each call.
Calls and expected calls are known by their positions.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct

from spanscore.metrics.per_case import once_per_case
from spanscore.model.case import Case, ToolCall

# A failed call may be tried this many times in all before trying again counts as a loop.
FAIR_ATTEMPTS = 3


@once_per_case
def counted_calls(case: Case) -> list[int]:
    """The calls that can be one too many.

    Polls cannot, nor failures after which the tool was called again, nor calls of a tool that is
    expected by its name alone.
    """
    expected, calls = case.gold.expected_tools or (), case.tool_calls or ()
    repeatable = {tool.name for tool in expected if tool.arguments is None}
    last = {call.name: position for position, call in enumerate(calls)}
    return [
        position
        for position, (call, is_poll) in enumerate(zip(calls, _polls(case), strict=True))
        if call.name not in repeatable
        and not is_poll
        and (not call.failed or position == last[call.name])
    ]


@once_per_case
def surplus_calls(case: Case) -> Counter[str]:
    """By tool, how many more calls count than were expected."""
    expected, calls = case.gold.expected_tools or (), case.tool_calls or ()
    counted = Counter([calls[position].name for position in counted_calls(case)])
    return counted - Counter([tool.name for tool in expected])


@once_per_case
def missing_calls(case: Case) -> Counter[str]:
    """By tool, how many more calls were expected than were made."""
    expected = Counter([tool.name for tool in case.gold.expected_tools or ()])
    return expected - Counter([call.name for call in case.tool_calls or ()])


class _Chain(Struct, frozen=True):
    """Calls that are in the expected order: how many, the last, and those before it."""

    length: int = 0
    call: int = -1
    earlier: "_Chain | None" = None


@once_per_case
def calls_in_order(case: Case) -> set[int]:
    """The longest common subsequence of the names, with parallel calls in their best order.

    As in a diff, a partial match is described by how many expected names it has skipped and how
    many it has matched. Only the best for each number of skips is extended, so the work is about
    linear where the calls follow `expected`, and at worst quadratic.
    """
    places = defaultdict(list)
    for place, tool in enumerate(case.gold.expected_tools or ()):
        places[tool.name].append(place)

    best = {0: _Chain()}  # the longest, by the number skipped
    for batch in _batches(case.tool_calls or ()):
        for skipped, chain in list(best.items()):
            reachable: list[tuple[int, int]] = []  # each call, after the next place with its name
            for name, positions in batch.items():
                first = bisect_left(places[name], skipped + chain.length)
                ahead = places[name][first : first + len(positions)]
                reachable += zip(ahead, positions, strict=False)
            for place, position in sorted(reachable):
                chain = _Chain(chain.length + 1, position, chain)
                skips = place + 1 - chain.length
                if skips not in best or chain.length > best[skips].length:
                    best[skips] = chain
        best = _undominated(best)

    in_order, chain = set(), best[max(best)]
    while chain.earlier is not None:
        in_order.add(chain.call)
        chain = chain.earlier
    return in_order


@once_per_case
def brought_nothing_new(case: Case) -> list[bool | None]:
    """For each call, whether it is part of a loop, as `tool_loop` defines one.

    None where that depends on arguments or a result that the trace does not record.
    """
    calls = case.tool_calls or ()
    uses = Counter([call.name for call in calls])
    seen: defaultdict[tuple[object, ...], int] = defaultdict(int)
    repeats: list[bool | None] = []
    for call, request, is_poll in zip(calls, _requests(case), _polls(case), strict=True):
        if call.arguments is None and uses[call.name] > 1:
            repeats.append(None)
        elif is_poll:
            repeats.append(False)
        else:
            exchange = (request, call.result, call.failed)
            seen[exchange] += 1
            is_repeat = seen[exchange] > (FAIR_ATTEMPTS if call.failed else 1)
            lacks_result = call.result is None and not call.failed
            repeats.append(None if is_repeat and lacks_result else is_repeat)
    return repeats


@once_per_case
def _polls(case: Case) -> list[bool]:
    """For each call, whether it succeeded and the same request later got a result that was new."""
    calls, requests = case.tool_calls or (), _requests(case)
    results = set()
    last_change = {}  # by request, the position of the last call that got a new result
    for position, (request, call) in enumerate(zip(requests, calls, strict=True)):
        if not call.failed and (request, call.result) not in results:
            results.add((request, call.result))
            last_change[request] = position
    return [
        not call.failed and position < last_change[requests[position]]
        for position, call in enumerate(calls)
    ]


@once_per_case
def _requests(case: Case) -> list[tuple[str, str]]:
    """For each call, a key that is the same for calls of one tool with equal arguments."""
    return [(call.name, repr(_canonical(call.arguments))) for call in case.tool_calls or ()]


def _canonical(value: Any) -> Any:
    """A JSON value with its keys sorted, and with 3.0 as 3."""
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _batches(calls: Sequence[ToolCall]) -> Iterator[dict[str, list[int]]]:
    """Each set of calls that were made in parallel, by tool."""
    for _, positions in groupby(range(len(calls)), key=lambda position: calls[position].batch):
        batch = defaultdict(list)
        for position in positions:
            batch[calls[position].name].append(position)
        yield batch


def _undominated(best: dict[int, _Chain]) -> dict[int, _Chain]:
    """The partial matches that have matched more than every one with fewer skips."""
    kept, most = {}, -1
    for skipped in sorted(best):
        if best[skipped].length > most:
            kept[skipped], most = best[skipped], best[skipped].length
    return kept
