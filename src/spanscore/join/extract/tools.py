"""A trial's tool calls: what its models asked for, matched with the spans that did it."""

from bisect import bisect_left
from collections import defaultdict
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec import Struct

from spanscore.dialects.passages import PassageReader
from spanscore.dialects.step import PassageList, Step, ToolRequest, ToolUse
from spanscore.join.data_flow import LOOK_BACK
from spanscore.join.extract.generator import Generators, is_answer_tool, written_by
from spanscore.join.extract.run_facts import RunFacts
from spanscore.join.grader_replies import fields_of
from spanscore.join.timeline import TimedCall, TimedList, Timeline, ToolSpan
from spanscore.text.tool_results import reports_error

MOST_UNSERVED = 200  # requests that a tool span is compared with


class ToolRun(Struct, eq=False):
    """One tool call, from its span, its request or both."""

    use: ToolUse
    start: int
    span: ToolSpan | None
    asker: TimedCall | None
    returned: PassageList | None  # the passages in its result
    batch: int = 0  # calls that share one were made in parallel
    is_hosted: bool = False  # The provider ran it, and runs a reply's tools one after another.

    @property
    def lists(self) -> list[TimedList]:
        """The lists of passages of the steps inside it."""
        return self.span.lists if self.span else []


class _Asked(Struct, eq=False):
    """A request, with the call that made it and the span that served it."""

    request: ToolRequest
    asker: TimedCall
    position: int  # among the requests of that call's reply
    later_calls: list[TimedCall]
    span: ToolSpan | None = None


def find_tool_runs(
    timeline: Timeline,
    outer: Step | None,
    generators: Generators,
    facts: RunFacts,
    reader: PassageReader,
) -> list[ToolRun]:
    """Return the tool calls in the order asked for, but not those that only deliver a reply."""
    calls = timeline.calls
    asked = [
        _Asked(request, call, position, calls[place + 1 : place + 1 + LOOK_BACK])
        for place, call in enumerate(calls)
        for position, request in enumerate(call.requests)
    ]
    if not asked and not timeline.tools:
        return []
    runs = [_unrequested(span) for span in _match(_without_duplicates(timeline.tools), asked)]
    for one in asked:
        run = _requested(one, reader)
        was_run = one.span or one.request.hosted or run.use.result is not None
        if _delivers_the_answer(one, outer, facts):
            continue
        if was_run or (not timeline.tools and not _is_a_reply_format(one, generators, facts)):
            runs.append(run)
    runs = [run for run in runs if not is_answer_tool(run.use.name)]
    runs.sort(key=lambda run: run.asker.step.start if run.asker else run.start)
    _number_batches(runs)
    return runs


def _without_duplicates(spans: list[ToolSpan]) -> list[ToolSpan]:
    """Drop the second record where two instrumentors each have a span for one call id."""
    kept: list[ToolSpan] = []
    for span in spans:
        last = kept[-1] if kept else None
        has_its_id = (
            last and span.use.id and (last.use.id, last.use.name) == (span.use.id, span.use.name)
        )
        is_within = last and span.step.end <= last.step.end and span.step.name != last.step.name
        if not (has_its_id and is_within):
            kept.append(span)
    return kept


def _match(spans: list[ToolSpan], asked: list[_Asked]) -> list[ToolSpan]:
    """Give each request the span that served it, and return the spans that no request has."""
    span_names = {span.use.name for span in spans}
    waiting = [one for one in reversed(asked) if not one.request.hosted]
    unserved: dict[_Asked, None] = {}  # an ordered set
    by_id: defaultdict[str | None, list[_Asked]] = defaultdict(list)
    unrequested = []
    for span in spans:
        while waiting and waiting[-1].asker.step.start <= span.step.start:
            one = waiting.pop()
            unserved[one] = None
            by_id[one.request.id].append(one)
        with_its_id = by_id[span.use.id][-MOST_UNSERVED:] if span.use.id else []
        fitting = [one for one in with_its_id if one in unserved]
        if not fitting:
            latest = reversed(list(islice(reversed(unserved), MOST_UNSERVED)))
            fitting = [one for one in latest if _may_serve(span, one, span_names)]
        if fitting:
            best = max(fitting, key=lambda one: _likeness(span.use, one))
            best.span = span
            del unserved[best]
        else:
            unrequested.append(span)
    return unrequested


def _may_serve(span: ToolSpan, asked: _Asked, span_names: set[str]) -> bool:
    """Whether a span could be what a request asked for.

    A span may be named after a class, a function or a hand-off. It then serves a request that has
    its id, or that no span is named after and whose result the next model call was given.
    """
    use, request = span.use, asked.request
    if use.name == request.name or (use.id and use.id == request.id):
        return True
    if request.name in span_names or is_answer_tool(use.name):
        return False
    next_calls = [call for call in asked.later_calls if not call.is_auxiliary][:1]
    if any(call.step.end <= span.step.start for call in next_calls):
        return False
    return bool(use.arguments and _has_its_arguments(use, request)) or _result_of(asked) is not None


def _likeness(use: ToolUse, asked: _Asked) -> tuple[bool, bool, bool, int]:
    """Return a key by which the request that a span most likely served sorts last."""
    request = asked.request
    has_its_id = bool(use.id) and use.id == request.id
    has_its_arguments = _has_its_arguments(use, request)
    return has_its_id, use.name == request.name, has_its_arguments, asked.asker.step.start


def _has_its_arguments(use: ToolUse, request: ToolRequest) -> bool:
    """Whether a span has a request's arguments. Some record a single one without its name."""
    values = request.arguments.values() if type(request.arguments) is dict else ()
    return use.arguments == request.arguments or use.arguments in list(values)


def _unrequested(span: ToolSpan) -> ToolRun:
    """Return the call of a span that no recorded reply asks for."""
    use = span.use
    arguments = use.arguments if type(use.arguments) is dict else None  # Else its name is unknown.
    failed = use.failed or reports_error(use.result)
    use = ToolUse(use.name, arguments, use.result, use.id, failed)
    return ToolRun(use, span.step.start, span, None, span.step.output_passages)


def _requested(asked: _Asked, reader: PassageReader) -> ToolRun:
    """Return a call under the name that the model used, with its result from wherever that is."""
    request, span = asked.request, asked.span
    recorded = span.use if span else ToolUse(request.name)
    result, returned = recorded.result, span.step.output_passages if span else None
    if result is None and not recorded.failed:
        result = request.result if request.hosted else _result_of(asked)
        returned = reader.in_result(result or "") or returned
    arguments = _arguments(recorded.arguments, request.arguments)
    failed = recorded.failed or reports_error(result)
    use = ToolUse(request.name, arguments, result, request.id or recorded.id, failed)
    start = (span or asked.asker).step.start
    return ToolRun(use, start, span, asked.asker, returned, is_hosted=request.hosted)


def _arguments(recorded: Any, asked: Any) -> Any:
    """Return what the model asked for, unless the span disagrees. Spans add defaults."""
    if type(recorded) is not dict:
        return asked
    if type(asked) is not dict or not asked:
        return recorded
    disagrees = any(recorded.get(key, value) != value for key, value in asked.items())
    return recorded if disagrees else asked


def _result_of(asked: _Asked) -> str | None:
    """Return a request's result as a later prompt carries it back to the model."""
    request = asked.request
    for call in asked.later_calls:
        replay = _replay_in(call)
        place = replay.place_of(request, asked.position)
        if by_id := [text for at, text in replay.by_id.get(request.id, ()) if at >= (place or 0)]:
            return by_id[-1 if place is None else 0]
        if place is not None and (not request.id or replay.last_id < place):
            first = bisect_left(replay.results, (place, ""))
            if len(replay.results) - first >= len(asked.asker.requests):
                return replay.results[first + asked.position][1]
    return None


class _Replay:
    """The requests and results in a prompt, each with the place of its message."""

    def __init__(self, call: TimedCall):
        self._prompt = call.content.prompt
        self._asking: defaultdict[str | None, dict[int, None]] = defaultdict(dict)  # by call id
        self.results: list[tuple[int, str]] = []
        self.by_id: dict[str | None, list[tuple[int, str]]] = {}
        self.last_id = -1  # the place of the last result that has an id
        for place, message in enumerate(self._prompt):
            for request in message.requests:
                self._asking[request.id][place] = None
            if message.role == "tool":
                self.results.append((place, message.text))
                if message.call_id:
                    self.by_id.setdefault(message.call_id, []).append((place, message.text))
                    self.last_id = place

    def place_of(self, request: ToolRequest, position: int) -> int | None:
        """Return the last message that repeats a request, as a rule at the same position."""
        for place in reversed(self._asking[request.id]):
            requests = self._prompt[place].requests
            if request in requests[position : position + 1] or request in requests:
                return place
        return None


_replay_in = lru_cache(maxsize=LOOK_BACK)(_Replay)  # Parallel calls come back in one prompt.


def _delivers_the_answer(asked: _Asked, outer: Step | None, facts: RunFacts) -> bool:
    """Whether the last model call gave a tool the very text that the user then saw."""
    if asked.later_calls or not outer or not outer.output or asked.request.hosted:
        return False
    is_the_output = outer.output in fields_of(asked.request.arguments)
    return is_the_output and asked.request.name not in facts.gold_tools


def _is_a_reply_format(asked: _Asked, generators: Generators, facts: RunFacts) -> bool:
    """Whether a request that nothing served is only a way to get a structured reply.

    It is if the pipeline went on without it, if it is a grader's verdict, or if it holds an answer.
    """
    if asked.request.name in facts.real_tools:
        return False
    if asked.later_calls:
        later = asked.later_calls[0].content
        return bool(later.prompt) and not later.incomplete
    return asked.asker not in generators.calls or written_by(asked.asker, facts) is not None


def _number_batches(runs: list[ToolRun]) -> None:
    """Number the calls so that those of one reply, or that overlap in time, share a number."""
    batch, asker, busy_until = -1, None, 0
    for run in runs:
        end = run.span.step.end if run.span else run.start
        if run.asker or asker:
            is_parallel = run.asker is asker and not run.is_hosted
        else:
            is_parallel = run.start < busy_until
        batch += not is_parallel
        run.batch, asker = batch, run.asker
        busy_until = min(busy_until, end) if is_parallel else end
        if run.span and run.span.calls:
            busy_until = 0  # What a sub-agent does comes after the call that started it.
