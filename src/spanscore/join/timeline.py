"""What happened in some span trees: each model call, tool call and list of passages, once."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct, structs

from spanscore.dialects.passages import UNRECORDED
from spanscore.dialects.step import (
    Message,
    ModelCall,
    PassageList,
    Step,
    StepKind,
    ToolRequest,
    ToolUse,
)
from spanscore.join.trees import Node

CLOCK_SLACK = 2_000_000  # nanoseconds; some SDKs round a span's start to the millisecond
MOST_AT_ONCE = 32  # calls or trials that may overlap in time and still be compared
_NUMBERS = re.compile(r"[0-9a-f-]{8,}|\d+")
_AUXILIARY_KINDS = (StepKind.TOOL, StepKind.RETRIEVAL, StepKind.RERANK, StepKind.CHECK)


class TimedCall(Struct, eq=False):
    """A model call, with its place in the trace."""

    step: Step
    content: ModelCall
    ancestors: tuple[Step, ...]  # outermost first
    is_auxiliary: bool  # made inside a tool, a retriever or a check, and so not for the user
    is_a_tool_loop: bool = False  # the client library ran tools and called again, under one span

    @property
    def reply_text(self) -> str:
        return self.content.reply.text.strip() if self.content.reply else ""

    @property
    def requests(self) -> tuple[ToolRequest, ...]:
        return self.content.reply.requests if self.content.reply else ()

    @property
    def prompt_text(self) -> str:
        """What the model was given to read in this turn: no history, and none of its own words."""
        messages = this_turn(self.content.prompt)
        return "\n\n".join([message.text for message in messages if message.role != "assistant"])


class TimedList(Struct, eq=False):
    """A list of passages that a step received or returned."""

    time: int
    passages: PassageList
    step: Step
    ancestors: tuple[Step, ...] = ()
    is_input: bool = False


class ToolSpan(Struct, eq=False):
    """A tool's span, with what happened inside it."""

    step: Step
    use: ToolUse
    lists: list[TimedList]
    calls: list[TimedCall]


class Timeline(Struct, eq=False):
    """Calls, tools and lists are each in order of time. A list inside a tool is that tool's."""

    steps: list[Step] = []  # parents first
    calls: list[TimedCall] = []
    tools: list[ToolSpan] = []
    lists: list[TimedList] = []


def build_timeline(nodes: Sequence[Node]) -> Timeline:
    """Collect the model calls, tool spans and passage lists of these trees, each in order of time.

    A model call that was recorded twice is kept once.
    """
    timeline = Timeline()
    for node in nodes:
        _visit(timeline, node, (), None, False)
    if len(timeline.calls) > 1:
        timeline.calls = _without_duplicates(sorted(timeline.calls, key=lambda c: c.step.start))
    timeline.tools.sort(key=lambda tool: tool.step.start)
    timeline.lists.sort(key=lambda listed: listed.time)
    return timeline


def this_turn(prompt: Sequence[Message]) -> Sequence[Message]:
    """Return a prompt without the earlier turns of the conversation that it replays."""
    if len(prompt) < 3:
        return prompt
    start = len(prompt) - 1
    while start and prompt[start].role != "user":
        start -= 1
    while start and prompt[start - 1].role == "user":
        start -= 1
    return [*(message for message in prompt[:start] if message.role == "system"), *prompt[start:]]


def passage_texts(lists: Sequence[TimedList]) -> set[str]:
    """Return the text of each passage in these lists that has one."""
    return {passage.text for listed in lists for passage in listed.passages.items if passage.text}


@lru_cache(maxsize=1024)
def unnumbered(name: str) -> str:
    """Return a span's name without the numbers and ids that tell one question's from another's."""
    return _NUMBERS.sub("", name)


def encloses(outer: Step, inner: Step) -> bool:
    """Whether one step ran wholly within the time of another."""
    return outer.start - CLOCK_SLACK <= inner.start and inner.end <= outer.end + CLOCK_SLACK


def are_one_call(first: TimedCall, second: TimedCall) -> bool:
    """Whether two instrumentors recorded one call: at one time, and with nothing at odds."""
    a, b = first.step, second.step
    if not (encloses(a, b) or encloses(b, a)) or _disagree(first.content, second.content):
        return False
    if bool(a.error) != bool(b.error) or (a.question and b.question and a.question != b.question):
        return False
    if not (a.question and b.question):  # Then only its response can tell it from another call.
        responses = {first.content.response_id, second.content.response_id} - {None}
        sent = {getattr(call.content.usage, "input_tokens", None) for call in (first, second)}
        if len(responses) > 1 and (len(sent) > 1 or None in sent):
            return False
    if (a.name, a.convention) != (b.name, b.convention):
        return True
    # Spans that look alike are two calls, unless one lies within the other and has its response.
    response = first.content.response_id
    is_within = a.start < b.start <= b.end < a.end
    return is_within and bool(response) and response == second.content.response_id


def _visit(
    timeline: Timeline,
    node: Node,
    ancestors: tuple[Step, ...],
    tool: ToolSpan | None,
    is_auxiliary: bool,
) -> None:
    """Add a step and its descendants. `tool` is the innermost tool span around it."""
    step = node.step
    timeline.steps.append(step)
    # Two layers of instrumentation may each put a span around one tool call.
    if step.tool and not (tool and tool.use.name == step.tool.name and not tool.calls):
        tool = ToolSpan(step, step.tool, [], [])
        timeline.tools.append(tool)
    lists = tool.lists if tool else timeline.lists
    if step.input_passages:
        lists.append(TimedList(step.start, step.input_passages, step, ancestors, is_input=True))
    calls_before, tools_before = len(timeline.calls), len(timeline.tools)
    if node.children:
        inside = (*ancestors, step)
        holds_auxiliaries = is_auxiliary or step.kind in _AUXILIARY_KINDS
        for child in node.children:
            _visit(timeline, child, inside, tool, holds_auxiliaries)
    if step.output_passages and not step.tool:
        lists.append(TimedList(step.end, step.output_passages, step, ancestors))
    elif step.kind is StepKind.RETRIEVAL and not step.error:
        lists.append(TimedList(step.end, UNRECORDED, step, ancestors))
    if step.call:
        inner = [c for c in timeline.calls[calls_before:] if c.is_auxiliary == is_auxiliary]
        if call := _own_call(TimedCall(step, step.call, ancestors, is_auxiliary), inner):
            # A tool that the recorded reply does not ask for was asked for by an unrecorded one.
            call.is_a_tool_loop = len(timeline.tools) > tools_before and not call.requests
            timeline.calls.append(call)
            if tool:
                tool.calls.append(call)


def _own_call(outer: TimedCall, inner: list[TimedCall]) -> TimedCall | None:
    """Return the call that a model span stands for, or None if it only wraps the `inner` calls.

    A wrapper fills in what the call that it repeats does not record.
    """
    if not inner:
        return outer
    step, content = outer.step, outer.content
    if step.overflowed and not content.prompt and not outer.ancestors:
        content = structs.replace(content, on_shared_span=True)  # Nothing is left to deny it.
        outer = structs.replace(outer, content=content)
    repeated = [call for call in inner if _request_of(call) == _request_of(outer)]
    if content.on_shared_span and (step.overflowed or not repeated):
        if not step.error:
            return outer  # It may stand for a call that left no other record.
        # It failed last, and left its prompt beside the reply and tokens of an earlier call.
        start = max(call.step.end for call in inner)
        failed = ModelCall(content.prompt, model=content.model, incomplete=content.incomplete)
        return structs.replace(outer, step=structs.replace(step, start=start), content=failed)
    are_other_calls = all(c.step.name == step.name and c.content.prompt for c in inner)
    is_new = content.prompt and all(call.content.prompt != content.prompt for call in inner)
    if is_new and content.usage and are_other_calls:
        return outer  # Calls made at once by one instrumentor can nest in each other.
    if len(repeated) == 1 or len(inner) == 1:
        call = (repeated or inner)[0]
        call.content = _filled_in(call.content, content)
    return None


def _request_of(call: TimedCall) -> tuple[str | None, int]:
    """Return what two records of one request share, in whichever vendor's format they are."""
    return call.step.question, sum(message.role != "system" for message in call.content.prompt)


def _without_duplicates(calls: list[TimedCall]) -> list[TimedCall]:
    """Merge the records of one call. `calls` is in order of start."""
    kept: list[TimedCall] = []
    for call in calls:
        running = [c for c in kept[-MOST_AT_ONCE:] if c.step.end + CLOCK_SLACK >= call.step.start]
        same = next((other for other in running if are_one_call(other, call)), None)
        if same is None:
            kept.append(call)
            continue
        same.content = _filled_in(same.content, call.content)
        if len(call.ancestors) > len(same.ancestors):
            same.ancestors, same.is_auxiliary = call.ancestors, call.is_auxiliary
    return kept


def _disagree(a: ModelCall, b: ModelCall) -> bool:
    """Whether two records of a call differ in something that both give."""
    if a.prompt and b.prompt and len(a.prompt) != len(b.prompt):
        return not (a.incomplete or b.incomplete)
    if a.model and b.model and a.model not in b.model and b.model not in a.model:
        return True
    written = [getattr(call.usage, "output_tokens", None) for call in (a, b)]
    if all(written) and written[0] != written[1]:
        return True
    return bool(a.reply and b.reply and a.reply.text.strip() != b.reply.text.strip())


def _filled_in(call: ModelCall, other: ModelCall) -> ModelCall:
    """Return one record of a call, with what it lacks taken from another."""
    has_the_prompt = call.prompt and not (call.incomplete and other.prompt)
    prompted = call if has_the_prompt else other
    return ModelCall(
        prompted.prompt,
        call.reply or other.reply,
        call.model or other.model,
        call.usage or other.usage,
        call.finish_reason or other.finish_reason,
        call.response_id or other.response_id,
        prompted.incomplete,
        call.on_shared_span,
    )
