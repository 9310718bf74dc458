"""Which of an agent's calls have the arguments that were expected.

Calls and expected calls are known by their positions.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from heapq import heapify, heappop, heappush
from itertools import islice
from typing import Any

from spanscore.model.case import ExpectedTool, ToolCall

KeyPath = tuple[str | int, ...]  # the keys and indexes that lead to a value inside JSON

_FEW_CALLS = 8  # comparing with so many is quicker than making an index
_MOST_COMPARED = 100  # of a tool's unpaired calls, in the search for the nearest one


def arguments_match(expected: Any, actual: Any) -> bool:
    """Whether JSON values are equal but for extra keys in `actual`. 3 is 3.0; true is not 1."""
    return next(differing_paths(expected, actual), None) is None


def differing_paths(expected: Any, actual: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Each place at which `actual` lacks the expected value."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from differing_paths(value, actual[key], (*path, key))
            else:
                yield (*path, key)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, (value, other) in enumerate(zip(expected, actual, strict=True)):
            yield from differing_paths(value, other, (*path, index))
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield path


def match_arguments(expected: Sequence[ExpectedTool], calls: Sequence[ToolCall]) -> dict[int, int]:
    """Gives as many as possible of the expected calls with arguments a call that has those.

    The result has the expected call by the call. Of calls that fit alike, the first is taken.
    """
    matching = _Matching(_CallIndex(calls))
    for place, tool in enumerate(expected):
        if tool.arguments is not None:
            matching.add(place, tool)
    return matching.places


def match_nearest(wanted: dict[int, ExpectedTool], calls: Sequence[ToolCall]) -> dict[int, int]:
    """Pairs expected calls that no call fits with calls of their tools, fewest differences first.

    `wanted` has the expected calls by their positions, and the result has those by the call.
    """
    index = _CallIndex(calls)
    free = {name: dict.fromkeys(positions) for name, positions in index.by_name.items()}
    # Each waits under the fewest differences that it may have, so that a scan can stop at those.
    waiting = [(max(index.unmet_keys(tool), 1), place) for place, tool in wanted.items()]
    heapify(waiting)
    places = {}
    while waiting:
        fewest, place = heappop(waiting)
        tool, counts = wanted[place], []
        for position in islice(free.get(tool.name, ()), _MOST_COMPARED):
            counts.append(len(list(differing_paths(tool.arguments, calls[position].arguments))))
            if counts[-1] <= fewest:
                places[position] = place
                del free[tool.name][position]
                break
        else:
            if counts:
                heappush(waiting, (min(counts), place))
    return places


class _CallIndex:
    """Calls by their tool and their values, so that few need comparing with an expected call."""

    def __init__(self, calls: Sequence[ToolCall]):
        self._calls = calls
        self.by_name: defaultdict[str, list[int]] = defaultdict(list)
        for position, call in enumerate(calls):
            self.by_name[call.name].append(position)
        # Arguments that are no object differ in one place, however many were expected.
        self._without_keys = {call.name for call in calls if not isinstance(call.arguments, dict)}

    def fitting(self, tool: ExpectedTool) -> list[int]:
        """The calls that have an expected call's name and arguments, in order."""
        positions = self.by_name[tool.name]
        if len(positions) > _FEW_CALLS:
            holders = (self._by_value[each] for each in _values(tool.arguments, (tool.name,)))
            positions = min(holders, key=len, default=positions)
        return [
            at for at in positions if arguments_match(tool.arguments, self._calls[at].arguments)
        ]

    def unmet_keys(self, tool: ExpectedTool) -> int:
        """How many of an expected call's arguments are sure to differ in every call of its tool."""
        if tool.name in self._without_keys:
            return 0
        values = _values(tool.arguments, (tool.name,))
        return len({path[1] for path, value in values if not self._by_value[path, value]})

    @cached_property
    def _by_value(self) -> defaultdict[tuple[KeyPath, object], list[int]]:
        positions = defaultdict(list)
        for position, call in enumerate(self._calls):
            for value in _values(call.arguments, (call.name,)):
                positions[value].append(position)
        return positions


def _values(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, object]]:
    """Each string, number and truth value inside a JSON value, after its path."""
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(member, (*path, key))
    elif isinstance(value, str | int | float):
        yield path, value


class _Matching:
    """Expected calls, each with a call of its own that fits it."""

    def __init__(self, index: _CallIndex):
        self.places: dict[int, int] = {}  # the expected call, by the call
        self._index = index
        # Expected calls that are written alike are of one kind, and share their work.
        self._kinds: dict[int, str] = {}
        self._fitting: dict[str, list[int]] = {}
        self._untried: dict[str, Iterator[int]] = {}  # a call that is taken never comes free

    def add(self, place: int, tool: ExpectedTool) -> None:
        """Gives an expected call a call that fits it, if possible.

        Those that hold such a call are moved to others that fit them (an augmenting path, found
        breadth first). So a loose expectation never keeps the call that a strict one needs.
        """
        kind = self._kinds[place] = repr(tool)
        if kind not in self._fitting:
            self._fitting[kind] = self._index.fitting(tool)
            self._untried[kind] = iter(self._fitting[kind])
        wanted_by: dict[int, tuple[int, int | None]] = {}  # who would take a call, and free which
        queue: list[tuple[int, int | None]] = [(place, None)]
        searched = set()
        for seeker, held in queue:
            kind = self._kinds[seeker]
            if kind in searched:
                continue
            searched.add(kind)
            free = next((at for at in self._untried[kind] if at not in self.places), None)
            if free is not None:
                wanted_by[free] = seeker, held
                while free is not None:
                    self.places[free], free = wanted_by[free]
                return
            for position in self._fitting[kind]:
                if position not in wanted_by:
                    wanted_by[position] = seeker, held
                    queue.append((self.places[position], position))
        for kind in searched:  # no later search can find a free call by way of these
            self._fitting[kind] = []
