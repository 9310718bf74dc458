"""What happened in some span trees: each model call, tool call and list of passages, once."""

from msgspec import Struct, structs

from spanscore.cases.trees import Node
from spanscore.dialects.cures import CAPTURE
from spanscore.dialects.step import CHECK, MODEL, RERANK, RETRIEVAL, Hits, ModelCall, Step, ToolUse

CLOCK_SLACK = 2_000_000  # nanoseconds; some SDKs round a span's start to the millisecond
UNRECORDED = Hits((), "a retrieval span does not list its documents. " + CAPTURE)


class Call(Struct, gc=False):
    step: Step
    content: ModelCall
    above: tuple[Step, ...]  # its ancestors, outermost first
    aside: bool  # made by a tool, a retriever or a check, and so not for the user


class Listing(Struct, gc=False):
    time: int
    hits: Hits
    step: Step
    is_input: bool = False


class ToolRun(Struct, gc=False):
    step: Step
    use: ToolUse
    listings: list[Listing]
    calls: list[Call]
    hits: Hits | None = None  # the passages in its result


class Outline:
    """Everything is in order of time. Listings inside a tool belong to that tool's run."""

    __slots__ = ("calls", "listings", "steps", "tools")

    def __init__(self, tops: list[Node]):
        self.steps: list[Step] = []
        self.calls: list[Call] = []
        self.tools: list[ToolRun] = []
        self.listings: list[Listing] = []
        for top in tops:
            self._visit(top, (), None, False)
        if len(self.calls) > 1:
            self.calls = _without_twins(sorted(self.calls, key=lambda call: call.step.start))
        self.listings.sort(key=_time)
        self.tools.sort(key=lambda tool: tool.step.start)

    def _visit(
        self, node: Node, above: tuple[Step, ...], tool: ToolRun | None, aside: bool
    ) -> None:
        step = node.step
        kind = step.kind
        self.steps.append(step)
        if step.tool:
            tool, aside = self._enter_tool(step, step.tool, tool), True
        listings = tool.listings if tool else self.listings
        if step.taken:
            listings.append(Listing(step.start, step.taken, step, True))
        known = len(self.calls)
        if node.children:
            inside = (*above, step)
            within = aside or kind is CHECK or kind is RETRIEVAL or kind is RERANK
            for child in node.children:
                self._visit(child, inside, tool, within)
        if step.given and not step.tool:
            listings.append(Listing(step.end, step.given, step))
        elif kind is RETRIEVAL and not step.error:
            listings.append(Listing(step.end, UNRECORDED, step))
        if kind is MODEL and step.call:
            inner = [call for call in self.calls[known:] if call.aside == aside]
            if len(inner) == 1:
                inner[0].content = _completed(inner[0].content, step.call)
            elif not inner:
                self.calls.append(Call(step, step.call, above, aside))
                if tool:
                    tool.calls.append(self.calls[-1])

    def _enter_tool(self, step: Step, use: ToolUse, outer: ToolRun | None) -> ToolRun:
        if outer and outer.use.name == use.name and not outer.calls:
            return outer  # Two layers of instrumentation recorded one call.
        self.tools.append(ToolRun(step, use, [], [], step.given))
        return self.tools[-1]


def encloses(outer: Step, inner: Step) -> bool:
    return outer.start - CLOCK_SLACK <= inner.start and inner.end <= outer.end + CLOCK_SLACK


def are_twins(outer: Call, inner: Call) -> bool:
    """Whether two instrumentors recorded the same call."""
    a, b = outer.step, inner.step
    if not encloses(a, b) or a.asked != b.asked:
        return False
    if (a.name, a.convention) != (b.name, b.convention):
        return len(outer.content.prompt) == len(inner.content.prompt) or not outer.content.prompt
    response = outer.content.response_id
    return (
        bool(response)
        and response == inner.content.response_id
        and a.start < b.start <= b.end < a.end
    )


def _time(listing: Listing) -> int:
    return listing.time


def _without_twins(calls: list[Call]) -> list[Call]:
    kept: list[Call] = []
    for call in calls:
        if twin := next((other for other in kept[:-33:-1] if are_twins(other, call)), None):
            twin.content = _completed(twin.content, call.content)
        else:
            kept.append(call)
    return kept


def _completed(call: ModelCall, other: ModelCall) -> ModelCall:
    """One record of a call, filled in from another."""
    counted = call if call.input_tokens is not None else other
    prompted = call if call.prompt and not (call.clipped and other.prompt) else other
    return structs.replace(
        counted,
        prompt=prompted.prompt,
        clipped=prompted.clipped,
        reply=call.reply or other.reply,
        model=call.model or other.model,
    )
