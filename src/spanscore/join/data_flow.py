"""Whether a fragment works on what a trial has produced so far: one text found in another."""

from enum import IntEnum
from functools import lru_cache

from spanscore.dialects.step import ToolRequest, ToolUse
from spanscore.dialects.values import as_text
from spanscore.join.fragment import Fragment, Stage, Trial
from spanscore.join.grader_replies import opened
from spanscore.join.timeline import (
    MOST_AT_ONCE,
    TimedCall,
    TimedList,
    ToolSpan,
    are_one_call,
    this_turn,
)
from spanscore.text.match import normalise

SHORTEST_QUOTE = 8  # bytes, since one Chinese character says more than one letter
LOOK_BACK = 16  # of a trial's model calls or lists, which a new fragment is compared with

# Each fragment's input is compared with the replies of many recent trials.
_normalised = lru_cache(maxsize=8 * MOST_AT_ONCE)(normalise)


class Link(IntEnum):
    """How surely a fragment belongs to a trial."""

    NONE = 0
    SOME_PASSAGES = 1  # Its prompt holds passages that the trial found, as another's might.
    ALL_PASSAGES = 2
    WORDS = 3  # It takes up the trial's query, or what the trial's model or tool wrote.
    CERTAIN = 4  # It has the trial's request, or both its query and its passages.


class OpenTrial:
    """A trial that is being stitched, with what it has produced so far."""

    def __init__(self, fragment: Fragment):
        self.trial = Trial(fragment.label)
        self.opening = fragment
        self.end = fragment.end
        self.calls: list[TimedCall] = []
        self.lists: list[TimedList] = []
        self.tools: list[ToolSpan] = []
        self.unserved: list[ToolRequest] = []  # what its model asked for, and no span has done yet
        self._stages: set[tuple[Stage, int]] = set()
        self._staged = 0  # fragments whose stages are in that set
        self.add(fragment)

    def add(self, fragment: Fragment) -> None:
        """Add a fragment. The trial keeps its first label, but for a case id that comes later."""
        trial, timeline = self.trial, fragment.timeline
        if fragment.label and fragment.label.case_id and not trial.case_id:
            trial.label = fragment.label
        trial.fragments.append(fragment)
        self.end = max(self.end, fragment.end)
        self.calls += timeline.calls
        self.lists += timeline.lists
        self.tools += timeline.tools
        for call in timeline.calls:
            self.unserved += call.requests
        for tool in timeline.tools:
            if request := self.request_for(tool.use):
                self.unserved.remove(request)
        del self.unserved[:-MOST_AT_ONCE]

    def admits(self, fragment: Fragment) -> bool:
        """Whether a fragment can be part of it, as far as the span that spanscore made can tell.

        That ended with the reply. A span with a parent in another trace is another asking's.
        """
        outer, top = self.opening.top, fragment.top
        is_anothers = top.parent_id and top.trace_id != outer.trace_id
        return not outer.sample or (fragment.start <= outer.end and not is_anothers)

    def request_for(self, use: ToolUse) -> ToolRequest | None:
        """Return the unserved request that a tool call could be serving."""
        for request in self.unserved:
            if request.id == use.id if request.id and use.id else request.name == use.name:
                return request
        return None

    def has_done(self, fragment: Fragment) -> bool:
        """Whether the trial has been through this fragment's stage, at the same point of a chat."""
        self._stages.update(map(_point_of, self.trial.fragments[self._staged :]))
        self._staged = len(self.trial.fragments)
        return _point_of(fragment) in self._stages

    def opens_with(self, fragment: Fragment) -> bool:
        """Whether this fragment is the trial's opening stage over again."""
        return _point_of(fragment) == _point_of(self.opening)

    @property
    def is_waiting_for_a_reader(self) -> bool:
        """Whether it has found passages and called no model since."""
        if not self.lists:
            return False
        return not self.calls or self.calls[-1].step.start <= self.lists[-1].step.start


def link(trial: OpenTrial, fragment: Fragment) -> Link:
    """Return the strongest sign that `fragment` carries on from `trial`."""
    timeline = fragment.timeline
    call = timeline.calls[0] if timeline.calls else None
    tool = timeline.tools[0] if timeline.tools else None
    if tool and (not call or tool.step.start <= call.step.start):
        return _link_of_tool(trial, tool.use)
    if call and (records_again(trial, fragment) or replays_request(trial, call)):
        return Link.CERTAIN
    if call and extends_chat(trial, call) and trial.calls[-1].content.finish_reason == "length":
        return Link.CERTAIN  # It asks for the rest of a reply that was cut off.
    passages = _link_by_passages(trial, fragment)
    if passages and call and _holds_query(call, trial):
        return Link.CERTAIN
    if was_asked_for(trial, fragment) or _objects_to_reply(trial, fragment):
        return Link.WORDS
    if fragment.label and not fragment.question:  # It asks a question of its own.
        return Link.NONE
    if quotes_reply(trial, fragment) or _takes_up_input(trial, fragment):
        return Link.WORDS
    return Link.WORDS if call and _holds_result(call, trial) else passages


def records_again(trial: OpenTrial, fragment: Fragment) -> bool:
    """Whether a fragment is a second instrumentor's record of one of the trial's model calls."""
    calls = fragment.timeline.calls
    recent = trial.calls[-MOST_AT_ONCE:]
    return bool(calls) and any(are_one_call(known, calls[0]) for known in recent)


def replays_request(trial: OpenTrial, call: TimedCall) -> bool:
    """Whether a call is the next round of the trial's agent: it repeats the latest tool request."""
    own = [known for known in trial.calls[-LOOK_BACK:] if known.step.question == call.step.question]
    asker = next((known for known in reversed(own) if known.content.reply), None)
    if not asker or not asker.requests or len(call.content.prompt) <= len(asker.content.prompt):
        return False
    return any(asker.requests[0] in message.requests for message in this_turn(call.content.prompt))


def extends_chat(trial: OpenTrial, call: TimedCall) -> bool:
    """Whether a call's messages are those of the trial's last call, and then more."""
    earlier, prompt = trial.calls[-1].content.prompt if trial.calls else (), call.content.prompt
    return 0 < len(earlier) < len(prompt) and prompt[: len(earlier)] == earlier


def was_asked_for(trial: OpenTrial, fragment: Fragment) -> bool:
    """Whether a fragment's input was written by the trial's model: a query or a sub-question.

    An answer can suggest the user's next question, but that starts the pipeline from the top.
    """
    text = fragment.question.wording if fragment.question else _normalised(fragment.input or "")
    if not text or not trial.calls or fragment.stage.is_like(trial.opening.stage):
        is_a_second_search = bool(text and trial.calls) and not fragment.timeline.calls
        return is_a_second_search and _normalised(trial.calls[-1].reply_text).strip("\"'") == text
    for call in (trial.calls[0], *trial.calls[-LOOK_BACK:]):
        written = [call.reply_text, *(as_text(request.arguments) for request in call.requests)]
        if any(text in _normalised(part) for part in written):
            return True
    return False


def quotes_reply(trial: OpenTrial, fragment: Fragment) -> bool:
    """Whether a fragment's prompt builds on the trial's last reply, as a grader or a reviser does.

    It does not if it has the reply from the passages or instructions that the trial's prompt had,
    or as history, in which case it repeats the question too.
    """
    if not trial.calls or not fragment.timeline.calls:
        return False
    last = trial.calls[-1]
    reply = opened(last.reply_text).strip()
    if len(reply.encode()) < SHORTEST_QUOTE:
        return False
    for call in fragment.timeline.calls[:LOOK_BACK]:
        if reply in call.prompt_text:
            break
    else:
        return False
    is_the_pipeline_again = fragment.stage.is_like(trial.opening.stage)
    if is_the_pipeline_again and fragment.timeline.lists:
        return False
    if reply in last.prompt_text and (is_the_pipeline_again or trial.has_done(fragment)):
        return False
    if fragment.question:
        wording = fragment.question.wording
        return normalise(call.prompt_text).count(wording) <= max(
            1, normalise(last.prompt_text).count(wording)
        )
    return not (is_the_pipeline_again and fragment.is_pipeline)


def _objects_to_reply(trial: OpenTrial, fragment: Fragment) -> bool:
    """Whether a fragment is a guardrail that turned down the trial's last reply."""
    check = fragment.top
    inputs = (check.question, *check.other_inputs)
    return check.objected and any(call.reply_text in inputs for call in trial.calls[-1:])


def holds_a_passage(call: TimedCall, lists: list[TimedList]) -> bool:
    """Whether a call's prompt has the text of any passage in these lists."""
    prompt = call.prompt_text
    return any(p.text and p.text in prompt for listed in lists for p in listed.passages.items)


def _link_by_passages(trial: OpenTrial, fragment: Fragment) -> Link:
    """Say whether a fragment's first call reads what the trial found and nothing has read yet."""
    calls, lists = fragment.timeline.calls, fragment.timeline.lists
    searches_by_itself = lists and not lists[0].is_input
    if not calls or searches_by_itself or not trial.is_waiting_for_a_reader:
        return Link.NONE
    prompt = calls[0].prompt_text
    are_there = [bool(p.text and p.text in prompt) for p in trial.lists[-1].passages.items]
    if not any(are_there):
        return Link.NONE
    return Link.ALL_PASSAGES if all(are_there) else Link.SOME_PASSAGES


def _takes_up_input(trial: OpenTrial, fragment: Fragment) -> bool:
    """Whether a stage that the trial has not had yet is given the text that opened the trial."""
    text, later = trial.opening.input or "", fragment.input or ""
    if len(text.encode()) < SHORTEST_QUOTE or text not in later:
        return False
    return not fragment.stage.is_like(trial.opening.stage) and not trial.has_done(fragment)


def _link_of_tool(trial: OpenTrial, use: ToolUse) -> Link:
    """Say whether a tool call is one that the trial's model asked for."""
    if request := trial.request_for(use):
        arguments = request.arguments
        values = list(arguments.values()) if type(arguments) is dict else []
        is_certain = (use.id and request.id) or use.arguments in (arguments, *values)
        return Link.CERTAIN if is_certain else Link.WORDS
    is_asked_for_in_text = trial.calls and use.name in trial.calls[-1].reply_text
    return Link.WORDS if is_asked_for_in_text else Link.NONE


def _holds_query(call: TimedCall, trial: OpenTrial) -> bool:
    """Whether a prompt has the query of the trial's last search."""
    query = trial.lists[-1].step.question
    return bool(query and query in call.prompt_text)


def _holds_result(call: TimedCall, trial: OpenTrial) -> bool:
    """Whether a prompt has the result of the tool that the trial ran last, and nothing has read."""
    tool = trial.tools[-1] if trial.tools else None
    if not tool or (trial.calls and trial.calls[-1].step.start > tool.step.end):
        return False
    return bool(tool.use.result and tool.use.result in call.prompt_text)


def _point_of(fragment: Fragment) -> tuple[Stage, int]:
    """Return a fragment's stage, and how many rounds of tool calls came before it."""
    calls = fragment.timeline.calls
    messages = this_turn(calls[0].content.prompt) if calls else ()
    return fragment.stage, sum(message.role == "assistant" for message in messages)
