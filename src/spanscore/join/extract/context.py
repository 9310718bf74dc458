"""What a trial retrieved, and what its generator read: as passages, or else as unsplit text."""

from msgspec import Struct, structs

from spanscore.dialects.advice import CAPTURE, RAISE_LENGTH_LIMIT, RECORD_THE_LIST
from spanscore.dialects.messages import last_user_text
from spanscore.dialects.passages import EMPTY_LIST, NONE_LISTED
from spanscore.dialects.redaction import holds_redaction
from spanscore.dialects.step import Passage, PassageList, StepKind
from spanscore.dialects.values import as_text, decode
from spanscore.join.data_flow import holds_a_passage
from spanscore.join.extract.candidates import (
    NO_RETRIEVAL,
    PassageDetails,
    distinct,
    find_candidates,
    whole_lists,
)
from spanscore.join.extract.document_ids import as_passage
from spanscore.join.extract.evidence import TrialEvidence
from spanscore.join.extract.generator import PASSED_ON
from spanscore.join.extract.in_prompt import REMARK_LENGTH, PromptReader, as_read
from spanscore.join.extract.known import Finding, Known, agreed
from spanscore.join.extract.locate import locate
from spanscore.join.extract.outcome import TWO_GENERATORS
from spanscore.join.extract.tools import ToolRun
from spanscore.join.questions import unescaped
from spanscore.join.timeline import TimedCall, TimedList, this_turn, unnumbered
from spanscore.model.unknown import Unknown
from spanscore.text.match import normalise

_PLAIN_RESULTS = Unknown(
    "no passages were recognised in the tools' results. Have a search return ids and texts as "
    "JSON, and name keys of your own as document_id and document_text under [attributes]."
)
_ANOTHER_CALL = Unknown(
    "no traced model call read the returned contexts or wrote the answer. Trace the one that does."
)


class RetrievalFindings(Struct):
    documents: Finding  # the passages that reached the generator
    candidates: Finding
    are_candidates_ranked: bool
    context: Known | None  # the unsplit text, where the passages' own texts are not known


def find_retrieval(evidence: TrialEvidence, search_tools: set[str]) -> RetrievalFindings:
    """Return a trial's passages. `search_tools` are those that return some anywhere in the run."""
    lists = _all_lists(evidence)
    returned = _returned_list(evidence)
    reader = PromptReader(evidence, PassageDetails(lists + returned, evidence.facts.length_limits))
    if any(listed.passages == NONE_LISTED for listed in lists):
        lists = [_settled(listed, reader) for listed in lists]
    candidates, are_ranked = find_candidates(lists or returned, reader.details)
    generators: list[TimedCall | None] = [*evidence.generators.calls] or [None]
    is_agent, calls = _is_agent(evidence), evidence.timeline.calls
    if is_agent:
        readings = [_gathered(call, lists, reader, search_tools) for call in generators]
        if returned and not all(isinstance(found, Known) and found.value for found in readings):
            readings = [reader.read_by(call, returned, calls) for call in generators]
    elif lists or returned:
        readings = [reader.read_by(call, lists + returned, calls) for call in generators]
    elif search_tools and _surely_called_no_tool(evidence):
        candidates = Known([], "the agent did not search")
        readings = [candidates]
    elif _skipped_the_search(reader):
        candidates = Known([], "other questions have a search, and this one has none")
        readings = [candidates]
    else:
        readings = [NO_RETRIEVAL]
    documents = agreed(readings, TWO_GENERATORS)
    if returned and not lists and _may_be_another_call(documents, returned[0], evidence):
        return RetrievalFindings(_ANOTHER_CALL, candidates, are_ranked, None)
    context = None
    if isinstance(documents, Unknown) or any(passage.text is None for passage in documents.value):
        only_tools = is_agent and not evidence.timeline.lists
        if only_tools:
            context = _tool_results(evidence)
        elif not (lists and isinstance(documents, Unknown) and _has_unrecorded_input(reader)):
            context = _unsplit_prompt(reader)
    return RetrievalFindings(documents, candidates, are_ranked, context)


def searches(tool: ToolRun) -> bool:
    """Whether a tool call returned passages, or a retriever ran inside it."""
    return bool(tool.lists or (tool.returned and (tool.returned.items or tool.returned.incomplete)))


def _surely_called_no_tool(evidence: TrialEvidence) -> bool:
    """Whether the generator is recorded well enough to show that the trial used no tool."""
    for call in evidence.generators.calls:
        has_results = any(message.role == "tool" for message in this_turn(call.content.prompt))
        failed_at_once = call.step.error and evidence.facts.is_recorded_whole(call)
        if not has_results and (call.content.reply or failed_at_once):
            return True
    return False


def _skipped_the_search(reader: PromptReader) -> bool:
    """Whether a trial without a list of passages surely had none, as when a router declines.

    The run must trace its searches, and no model call may have had passages from elsewhere.
    """
    evidence = reader.evidence
    calls, facts = evidence.timeline.calls, evidence.facts
    if not (evidence.outer and calls and facts.listing_spans):
        return False
    return all(
        facts.is_recorded_whole(call)
        and not reader.has_room_for_passages(call)
        and not reader.may_have_unrecorded_input(call)
        for call in calls
    )


def _has_unrecorded_input(reader: PromptReader) -> bool:
    """Whether the generator's prompt has no text for a context, which may have gone beside it."""
    return any(
        reader.may_have_unrecorded_input(call)
        and not reader.has_room_for_passages(call)
        and not holds_a_passage(call, reader.evidence.timeline.lists)
        for call in reader.evidence.generators.calls
    )


def _all_lists(evidence: TrialEvidence) -> list[TimedList]:
    """Return every list of passages in the trial, with those inside tools and in their results."""
    lists = list(evidence.timeline.lists)
    for tool in evidence.tools:
        lists += tool.lists
        holder = tool.span or tool.asker
        if holder and tool.returned and (tool.returned.items or tool.returned.incomplete):
            step = holder.step if tool.span else structs.replace(holder.step, tool=tool.use)
            lists.append(TimedList(step.end, tool.returned, step))
    return sorted(lists, key=lambda listed: listed.time) if evidence.tools else lists


def _returned_list(evidence: TrialEvidence) -> list[TimedList]:
    """Return the reply's contexts, if there is a prompt to hold them against, as the last list."""
    documents = evidence.reply.documents if evidence.reply else None
    if documents is None or not evidence.has_a_generator:
        return []
    passages = PassageList(tuple(map(as_passage, documents)))
    just_before = evidence.generators.calls[0].step.start - 1
    asking = next(node.step for node in evidence.trial.nodes if node.step.sample)
    return [TimedList(just_before, passages, asking)]


def _may_be_another_call(documents: Finding, returned: TimedList, evidence: TrialEvidence) -> bool:
    """Whether the traced call has no part in the reply, as when it only rewrites the question."""
    has_read_some = isinstance(documents, Known) and documents.value
    calls = evidence.generators.calls
    if has_read_some or not returned.passages.items or evidence.generators.how == PASSED_ON:
        return False
    return not any(holds_a_passage(call, [returned]) for call in calls)


def _settled(listed: TimedList, reader: PromptReader) -> TimedList:
    """Decide whether a span that lists no passages found none, or does not record them.

    It found none if spans of its name do list theirs, and the prompt has no room for any.
    """
    evidence = reader.evidence
    if (
        listed.passages != NONE_LISTED
        or unnumbered(listed.step.name) not in evidence.facts.listing_spans
    ):
        return listed
    if any(map(reader.has_room_for_passages, evidence.generators.calls)):
        return listed
    return structs.replace(listed, passages=EMPTY_LIST)


def _is_agent(evidence: TrialEvidence) -> bool:
    """Whether a model chose the tools. A fixed pipeline may merely call its retriever a tool."""
    if not evidence.tools:
        return False
    first, timeline = evidence.tools[0], evidence.timeline
    if first.asker or first.use.id or not (evidence.generators.calls or timeline.lists):
        return True
    return any(not call.is_auxiliary and call.step.start <= first.start for call in timeline.calls)


def _gathered(
    generator: TimedCall | None,
    lists: list[TimedList],
    reader: PromptReader,
    search_tools: set[str],
) -> Finding:
    """Return an agent's passages: those that it was given, then those of each search in turn."""
    evidence = reader.evidence
    tools = evidence.tools
    in_tools = {id(listed.step) for tool in tools for listed in tool.lists}
    given = [
        listed
        for listed in lists
        if id(listed.step) not in in_tools and not listed.step.tool and _was_given(listed, tools[0])
    ]
    own_searches = [tool for tool in tools if tool.use.name in search_tools]
    if not own_searches and not given:
        if any(len(tool.use.result or "") > REMARK_LENGTH for tool in tools):
            return _PLAIN_RESULTS
        if not search_tools:
            return NO_RETRIEVAL
    parts = [reader.read_by(generator, given, evidence.timeline.calls)] if given else []
    parts += [_returned_by(tool, reader) for tool in own_searches]
    passages: list[Passage] = []
    for part in parts:
        if isinstance(part, Unknown):
            return part
        passages += part.value
    return Known(distinct(passages), "what the agent's searches returned, in order of arrival")


def _was_given(listed: TimedList, first_tool: ToolRun) -> bool:
    """Whether a list outside an agent's tools is new, and not its state repeating their results."""
    if listed.step.kind is StepKind.RETRIEVAL:
        return True
    return listed.time <= first_tool.start and bool(listed.passages.items) and not listed.is_input


def _returned_by(tool: ToolRun, reader: PromptReader) -> Finding:
    """Return the passages that one search gave the agent."""
    result, how = tool.use.result, "a tool's result"
    if tool.returned and not tool.returned.incomplete:
        if len(result or "") in reader.evidence.facts.length_limits:
            return Unknown(f"a search tool's result was cut short. {RAISE_LENGTH_LIMIT}")
        return Known(reader.details.completed(tool.returned.items), how)
    if tool.use.failed:
        return Known([], how)
    if tool.lists:
        return _in_text_result(tool, reader)
    if tool.returned:
        return Unknown(tool.returned.incomplete or "")
    if result is None or holds_redaction(result):
        return Unknown(f"a search tool's result is not recorded. {CAPTURE}")
    return _PLAIN_RESULTS if len(result) > REMARK_LENGTH else Known([], how)


def _in_text_result(tool: ToolRun, reader: PromptReader) -> Finding:
    """Return the passages, of a retriever inside a tool, that the tool's text passes on."""
    lists = [_settled_in_tool(listed, tool, reader) for listed in tool.lists]
    lists.sort(key=lambda listed: listed.time)
    calls = tool.span.calls if tool.span else []
    if calls and calls[-1].step.start >= lists[0].time:  # The tool answers from them itself.
        return reader.read_by(calls[-1], lists, calls)
    whole, result = whole_lists(lists), tool.use.result
    if isinstance(whole, Unknown):
        return whole
    last = reader.details.completed(whole[-1].passages.items)
    is_cut = not result or tool.returned or len(result) in reader.evidence.facts.length_limits
    if is_cut or any(passage.text is None for passage in last):
        return reader.last_list(whole, "a retriever inside a tool")
    found = locate(reader.passages_to_locate(whole[-1], lists), result or "")
    if last and not found and len(result or "") > REMARK_LENGTH:
        return Unknown(f"no retrieved passage is in the tool's result. {RECORD_THE_LIST}")
    return Known(as_read(found, result or ""), "found in a tool's result")


def _settled_in_tool(listed: TimedList, tool: ToolRun, reader: PromptReader) -> TimedList:
    """As `_settled`, where it is the tool's result that has no room for a passage."""
    is_a_remark = tool.use.result is not None and len(tool.use.result) <= REMARK_LENGTH
    lists_its_own = unnumbered(listed.step.name) in reader.evidence.facts.listing_spans
    found_none = listed.passages == NONE_LISTED and is_a_remark and lists_its_own
    return structs.replace(listed, passages=EMPTY_LIST) if found_none else listed


def _tool_results(evidence: TrialEvidence) -> Known | None:
    """Return the results of an agent's tools as one text, if they are all recorded whole."""
    texts: list[str] = []
    for tool in evidence.tools:
        result = tool.use.result
        if tool.use.failed:
            continue
        if result is None or len(result) in evidence.facts.length_limits or holds_redaction(result):
            return None
        value = decode(result)  # JSON's escapes would hide facts.
        if type(value) is list and all(type(item) is str for item in value):
            texts += value
        elif type(value) in (list, dict) and "\\" in result:
            texts.append(unescaped(as_text(value)))
        else:
            texts.append(result)
    text = "\n\n".join(dict.fromkeys(filter(None, texts)))
    return Known(text, "the tools' results") if text else None


def _unsplit_prompt(reader: PromptReader) -> Known | None:
    """Return this turn's prompt without the question, if there is one generator and it is whole."""
    evidence = reader.evidence
    if len(evidence.generators.calls) != 1:
        return None
    [generator] = evidence.generators.calls
    # Where passages were digested in several calls, the generator's prompt has only the last.
    drafts = reader.drafts(generator, evidence.timeline.calls)
    texts = []
    for call in (*(d for d in drafts if holds_a_passage(d, evidence.timeline.lists)), generator):
        prompt = call.prompt_text
        if not evidence.facts.is_recorded_whole(call) or holds_redaction(prompt):
            return None
        before, _, after = prompt.rpartition(_as_asked(call, evidence) or "\0")
        texts.append((before + after).strip())
    text = "\n\n".join(texts)
    return Known(text, "the generator's prompt without the question") if text else None


def _as_asked(call: TimedCall, evidence: TrialEvidence) -> str:
    """Return the question as a call's prompt spells it, which the gold set may not."""
    query = evidence.row.query
    if query in call.prompt_text:
        return query
    asked = evidence.outer.question if evidence.outer else None
    said = last_user_text(call.content.prompt)
    spellings = (text for text in (asked, said) if text and text in call.prompt_text)
    return next((text for text in spellings if normalise(text) == normalise(query)), query)
