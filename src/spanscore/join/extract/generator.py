"""Which span's output the user saw, and which model call wrote it."""

import re

from msgspec import Struct

from spanscore.dialects.step import Step, StepKind
from spanscore.dialects.texts import answer_text
from spanscore.dialects.values import as_text
from spanscore.join.data_flow import LOOK_BACK, holds_a_passage
from spanscore.join.extract.authorship import edited_into, only_labels
from spanscore.join.extract.run_facts import RunFacts, prompt_lines
from spanscore.join.grader_replies import (
    fields_of,
    has_a_label,
    is_label,
    opened,
    reply_of,
    structured,
    words_of,
)
from spanscore.join.timeline import TimedCall, Timeline, passage_texts, this_turn

# Frameworks define these tools only so that a model can deliver its answer in a given format.
_ANSWER_TOOL = re.compile(r"final_answer|final_result(_\w+)?|set_model_response|json_tool_call")
_REACT_ANSWER = re.compile(r"\n(?:Final )?Answer: ?")
# A prompt with one of these may ask for a review of the answer. That only ever raises a doubt.
_REVIEWING = re.compile(
    r"\b(grade[rs]?|grading|evaluat\w+|judge|critic\w*|critique|moderat\w+|guardrail|assess\w*|"
    r"verif\w+|review\w*|feedback|hallucinat\w+|fact.check\w*|follow.up questions?|title)\b",
    re.IGNORECASE,
)
SHORT_REPLY = 24  # characters; a shorter reply may be in a prompt's instructions by chance
SHARED_LINE = 40  # characters; a line this long that two prompts share is context
PASSED_ON = "the outer span passes on its reply"


class Generators(Struct):
    """The calls that could be the generator: usually one, and none if no model answered."""

    calls: list[TimedCall]
    how: str


def is_answer_tool(name: str) -> bool:
    return bool(_ANSWER_TOOL.fullmatch(name))


def written_by(call: TimedCall, facts: RunFacts) -> str | None:
    """Return what a call wrote for a reader, or None if it asked for a tool or is not recorded.

    The text may stand after an agent's thoughts, in a field of a JSON reply, or in the arguments of
    a tool that only delivers it.
    """
    reply = call.content.reply
    if reply is None:
        return None
    if requests := [request for request in reply.requests if not request.hosted]:
        name, arguments = requests[-1].name, requests[-1].arguments
        if is_answer_tool(name):
            text = answer_text(arguments)
            return as_text(arguments) if text is None else text
        return (
            None if name in facts.real_tools or type(arguments) is str else answer_text(arguments)
        )
    if reply.text.startswith("Thought:"):
        *thought, answer = _REACT_ANSWER.split(reply.text, 1)
        if thought or "\nAction" in reply.text:
            return answer if thought else None
    return opened(reply.text)


def find_outer_span(timeline: Timeline) -> Step | None:
    """Return the outermost span with an output for the user that holds the whole exchange."""
    calls = [call for call in timeline.calls if not call.is_auxiliary]
    if not calls:
        return _outer_span_without_a_model(timeline)
    first, last = calls[0], calls[-1]
    for step in last.ancestors:
        if step.output is not None and step.kind is StepKind.OTHER:
            holds_all = any(step is ancestor for ancestor in first.ancestors)
            takes_a_question = step.question or step.other_inputs or step.case_id
            has_a_reply = any(c.reply_text and c.reply_text in step.output for c in calls)
            if holds_all and (takes_a_question or has_a_reply):
                return step
    return None


def _outer_span_without_a_model(timeline: Timeline) -> Step | None:
    """Where no model call is traced, only the span that took the question can give its answer."""
    steps = timeline.steps
    first = next((s for s in steps if s.question or s.other_inputs or s.output or s.case_id), None)
    if not first or first.output is None or first.kind is not StepKind.OTHER:
        return None
    if first.output == first.question or any(s.start > first.end and s.question for s in steps):
        return None
    texts = passage_texts(timeline.lists)
    is_the_context = sum(text in first.output for text in texts) > 1
    return None if is_the_context else first


def find_generators(
    timeline: Timeline, outer: Step | None, question: str, facts: RunFacts
) -> Generators:
    """Return the call that wrote the answer, or all that could have.

    It is the one whose reply the outer span passes on. Failing that, it is found from what each
    call read.
    """
    calls = [call for call in timeline.calls if not call.is_auxiliary] or _inside_tools(timeline)
    if not calls:
        return Generators([], "no model call is traced")
    answer = ((outer and outer.output) or "").strip()
    if answer and (writer := _writer_of(answer, calls, facts)):
        return Generators([writer], PASSED_ON)
    if not timeline.tools and not any(call.requests for call in calls[-1:]):
        searches = [s for s in timeline.steps if s.kind is StepKind.RETRIEVAL or s.output_passages]
        first_search = min((step.start for step in searches), default=0)
        calls = [c for c in calls if c.step.end > first_search or c.step.start >= first_search]
        if not calls:
            return Generators([], "its model calls only prepared a search")
    calls = calls[-LOOK_BACK:]
    if answer:
        replies = [(call, written_by(call, facts) or "") for call in calls]
        if writer := edited_into(answer, replies, question):
            return Generators([writer], PASSED_ON)
        calls = [call for call in calls if not only_labels(call, answer, timeline.lists)]
        if not calls:
            return Generators([], "its model calls only gave labels")
    return _by_what_they_read(calls, timeline, question, facts)


def _inside_tools(timeline: Timeline) -> list[TimedCall]:
    """Return the calls of a pipeline that is itself served as a tool."""
    helpers = (StepKind.CHECK, StepKind.RETRIEVAL, StepKind.RERANK)
    calls = (call for call in timeline.calls if timeline.tools)
    return [call for call in calls if all(step.kind not in helpers for step in call.ancestors)]


def _writer_of(output: str, calls: list[TimedCall], facts: RunFacts) -> TimedCall | None:
    """Return the last call whose reply is the output, or else makes up a good part of it."""
    replies = [(call, (written_by(call, facts) or "").strip()) for call in reversed(calls)]
    for call, reply in replies:
        if reply == output:
            return call
    for call, reply in replies:
        shorter, longer = sorted((reply, output), key=len)
        if shorter in longer and 4 * len(shorter) > len(longer) and not is_label(reply):
            return call
    return None


def _by_what_they_read(
    calls: list[TimedCall], timeline: Timeline, question: str, facts: RunFacts
) -> Generators:
    """Decide between the last call and the earlier ones, by their prompts and replies."""
    *earlier, last = calls
    if not earlier:
        return Generators(calls, "it is the only model call that could be")
    if last.content.prompt and last.content.prompt[-1].role == "tool":
        return Generators([last], "it is the last model call, and it read a tool's result")
    queries = {step.question for step in timeline.steps if step.kind is StepKind.RETRIEVAL}
    texts = [(call, (written_by(call, facts) or "").strip()) for call in earlier]
    answers = [(call, text) for call, text in texts if text and text not in queries]
    if _may_have_been_shown_a_reply(last, earlier, facts) and has_a_label(reply_of(last)):
        return Generators([earlier[-1], last], "two model calls could be it")
    if not answers:
        return Generators([last], "it is the last model call, and no earlier one wrote an answer")
    if last.step.error and any(step.error for step in last.ancestors):
        return Generators([last], "it is the last model call, and its failure ended the trial")
    if samples := [call for call, _ in answers if call.content.prompt == last.content.prompt != ()]:
        return Generators([*samples, last], "several calls had the same prompt")
    return _by_what_it_was_shown(calls, answers, timeline, question, facts)


def _by_what_it_was_shown(
    calls: list[TimedCall],
    answers: list[tuple[TimedCall, str]],
    timeline: Timeline,
    question: str,
    facts: RunFacts,
) -> Generators:
    """Decide between the last call and the writers of `answers`, by which it was shown."""
    last = calls[-1]
    drafts = [(call, text) for call, text in answers if was_shown(last, text)]
    others = [call for call, text in answers if not has_a_label(text)]
    if not drafts and not others:
        return Generators([last], "it is the last model call, and the others only gave labels")
    if not drafts:
        if _reads_the_context(last, others, timeline, question, facts):
            return Generators([last], "it is the last model call, and it read the context")
        return Generators([others[-1], last], "two model calls could be it")
    draft = drafts[-1][0]
    if _is_a_verdict(last, drafts, facts):
        found = _by_what_they_read(calls[: calls.index(draft) + 1], timeline, question, facts)
        return Generators(found.calls, "a later call was shown its reply and only gave a label")
    if _builds_on(last, drafts, timeline, question, facts):
        return Generators([last], "it is the last model call, and it builds on earlier replies")
    return Generators([draft, last], "two model calls could be it")


def _may_have_been_shown_a_reply(
    call: TimedCall, earlier: list[TimedCall], facts: RunFacts
) -> bool:
    """Whether a call's prompt or an earlier reply is missing, so that they cannot be compared."""
    lacks_a_reply = any(not other.content.reply and not other.step.error for other in earlier)
    return lacks_a_reply or not facts.is_recorded_whole(call)


def was_shown(call: TimedCall, reply: str) -> bool:
    """Whether a prompt holds an earlier reply. A short one must stand apart from other words."""
    messages = [message.text for message in call.content.prompt if reply in message.text]
    if len(reply) >= SHORT_REPLY or not messages:
        return bool(messages)
    apart = re.compile(rf"(^|[:：>]) *{re.escape(reply)} *($|<)", re.MULTILINE)
    return any(map(apart.search, messages))


def _is_a_verdict(call: TimedCall, drafts: list[tuple[TimedCall, str]], facts: RunFacts) -> bool:
    """Whether a call that was shown earlier replies gave a label, and not a short answer.

    A short answer is drawn from what the call read. A label is not, or is the same for other
    questions.
    """
    reply = reply_of(call)
    if any(
        request.name in facts.real_tools or is_answer_tool(request.name)
        for request in call.requests
    ):
        return False
    if not has_a_label(reply) or facts.ever_ends_in_prose(call) or _is_a_chat_turn(call, drafts):
        return False
    if is_label(reply) and len(drafts) == 1 and facts.is_a_usual_ending(call):
        return True
    texts = [text for _, text in drafts]
    if (fields := structured(reply)) is not None:
        said = " ".join(field for field in fields_of(fields) if type(field) is str)
        return not _is_drawn_from(said, texts)
    words = set(words_of(reply))  # Three words may be a sentence, such as a refusal.
    is_a_sentence = len(reply.split()) > 2
    return not is_a_sentence and words.isdisjoint(word for text in texts for word in words_of(text))


def _is_a_chat_turn(call: TimedCall, drafts: list[tuple[TimedCall, str]]) -> bool:
    """Whether the call has the last draft as its own earlier words, as in a dialogue."""
    text = drafts[-1][1]
    return any(m.role == "assistant" and text in m.text for m in call.content.prompt)


def _builds_on(
    call: TimedCall,
    drafts: list[tuple[TimedCall, str]],
    timeline: Timeline,
    question: str,
    facts: RunFacts,
) -> bool:
    """Whether a call that was shown earlier replies answers from them, rather than review them.

    It does if it has the question, and either combines several replies or has context that the one
    earlier call lacked. With no more than that call had, it may as well be a review or a summary.
    """
    text, draft = written_by(call, facts), drafts[-1][0]
    if text is None or _asks_for_a_review(call, drafts):
        return False
    if _is_a_chat_turn(call, drafts):  # After a cut reply, each call has a part of the answer.
        return draft.content.finish_reason != "length"
    prompt = call.prompt_text
    if question.casefold().rstrip("?.!") not in prompt.casefold():
        return False
    texts = passage_texts(timeline.lists)
    if any(passage in prompt and passage not in draft.prompt_text for passage in texts):
        return True
    if has_a_label(text) and not facts.ever_ends_in_prose(call):
        return False
    has_more_context = not texts and len(prompt) > 2 * len(draft.prompt_text) + len(drafts[-1][1])
    return len(drafts) > 1 or (has_more_context and _has_context(call, question, facts))


def _has_context(call: TimedCall, question: str, facts: RunFacts) -> bool:
    """Whether a prompt has text that varies with the question, or that its reply is drawn from."""
    template = facts.template_lines(call)
    lines = [line for line in prompt_lines(call) if question not in line]
    if template is None:
        has_own_lines = sum(map(len, lines)) > 2 * SHARED_LINE
    else:
        has_own_lines = any(line not in template for line in lines)
    return has_own_lines or _is_drawn_from(call.reply_text, lines)


def _asks_for_a_review(call: TimedCall, drafts: list[tuple[TimedCall, str]]) -> bool:
    """Whether a prompt has words of reviewing that are not in the drafts or their prompts."""
    inherited = " ".join(f"{text} {draft.prompt_text}" for draft, text in drafts)
    own, known = (set(_REVIEWING.findall(t.casefold())) for t in (call.prompt_text, inherited))
    return bool(own - known)


def _is_drawn_from(text: str, sources: list[str]) -> bool:
    """Whether most of a text, by the length of its words, is in the sources."""
    known = {word for source in sources for word in words_of(source)}
    words = words_of(text)
    return 2 * sum(len(word) for word in words if word in known) > sum(map(len, words))


def _reads_the_context(
    call: TimedCall, others: list[TimedCall], timeline: Timeline, question: str, facts: RunFacts
) -> bool:
    """Whether a call that was shown no earlier reply is the one that had the context.

    If it gave only a label, it may be checking the passages that an earlier call answered from.
    """
    if call.step.error and not call.content.prompt:
        return True
    readers = [other for other in others if holds_a_passage(other, timeline.lists)]
    if holds_a_passage(call, timeline.lists):
        return not (readers and has_a_label(reply_of(call)))
    if readers:
        return False
    prompt = call.prompt_text
    if all(len(other.prompt_text) <= len(prompt) for other in others):
        return bool(call.step.error) or _has_context(call, question, facts)
    lines = [line for m in this_turn(call.content.prompt) for line in m.text.splitlines()]
    shared = [line for line in lines if len(line) >= SHARED_LINE and question not in line]
    is_shared = any(line[-SHARED_LINE:] in others[-1].prompt_text for line in shared)
    return is_shared and not has_a_label(reply_of(call))
