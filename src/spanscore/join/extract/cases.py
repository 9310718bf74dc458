"""A run's trials to cases. Each is built once, from what the extractors found."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from spanscore._util.progress import progress
from spanscore.config.attributes import AttributeNames
from spanscore.dialects.passages import PassageReader
from spanscore.dialects.step import Passage, Step, StepKind
from spanscore.join.extract import outcome
from spanscore.join.extract.candidates import NO_RETRIEVAL
from spanscore.join.extract.context import find_retrieval, searches
from spanscore.join.extract.document_ids import (
    as_passage,
    choose_field,
    field_for_samples,
    id_in,
    with_field,
)
from spanscore.join.extract.evidence import TrialEvidence
from spanscore.join.extract.generator import PASSED_ON, find_generators, find_outer_span
from spanscore.join.extract.gold_ids import IdRule, with_gold_ids
from spanscore.join.extract.in_prompt import ASSUMED
from spanscore.join.extract.known import Finding, Known
from spanscore.join.extract.replies import read_replies, with_reply
from spanscore.join.extract.run_facts import SAMPLE, RunFacts
from spanscore.join.extract.tools import find_tool_runs
from spanscore.join.fragment import Trial
from spanscore.join.timeline import Timeline, passage_texts
from spanscore.join.trees import Trace, walk
from spanscore.model.case import Case, Document, GoldRow, Writer
from spanscore.model.history import AnsweredTurn, histories
from spanscore.model.unknown import Unknown

_UNTIED_CALL = Unknown(
    "a model call for this question may be missing, or was not tied to it. Put one span around "
    "each question, and check that prompts are recorded whole."
)
_LOST_PARENT = Unknown(
    "a span around this question's steps was not exported, so the trace may be incomplete. Flush "
    "the exporter before the process ends, and export the spans of every library."
)
_LOST_CHILDREN = Unknown(
    "spans inside this question's trace were left out of the export. Export whole traces, without "
    "a filter on spans, or fetch them with `spanscore pull`."
)
_SHARED_SPAN = Unknown(
    "LiteLLM wrote a model call onto a span of the application's, where one call can hide another. "
    "Set USE_OTEL_LITELLM_REQUEST_SPAN=true."
)
_NO_IDS = (
    "the documents carry no id of the corpus, at most a generated one. Give each an id, or a "
    "'source' in its metadata, or name the field as document_id under [attributes]."
)
_NO_TEXTS = (
    "the spans do not hold each passage's text as the generator saw it. Record it with the "
    "documents, for instance with spanscore.emit."
)
_NOTHING = Document()


class JoinedCase(Struct):
    """A case, with what `spanscore inspect` shows of how it came about."""

    case: Case
    trial: Trial | None = None
    generator: Step | None = None
    established: dict[str, str] = {}  # how each known value was found, by field


class _Findings(Struct):
    """What the extractors found for one trial. Its passages do not have their document ids yet."""

    fields: dict[str, Finding]
    are_candidates_ranked: bool
    is_complete: bool


def extract_cases(
    gold: list[GoldRow],
    by_row: dict[str, list[Trial]],
    trials: list[Trial],
    traces: list[Trace],
    names: AttributeNames,
) -> tuple[dict[str, list[JoinedCase]], IdRule | None]:
    """Return each row's cases, and the rule that gave the documents their ids.

    `trials` are all the run's: those that ask no gold question still show its habits.
    """
    timelines = {trial: trial.timeline() for trial in trials}
    facts, reader = RunFacts(timelines, traces, gold), PassageReader(names)
    replies = read_replies(trials)
    evidence = [
        _gather(row, trial, timelines[trial], facts, reader, replies.get(trial))
        for row in gold
        for trial in by_row.get(row.id, ())
    ]
    unlisted = [trial for trial in trials if not trial.question][:SAMPLE]
    others = [
        _gather(GoldRow("", ""), trial, timelines[trial], facts, reader) for trial in unlisted
    ]
    search_tools = {
        tool.use.name for one in evidence + others for tool in one.tools if searches(tool)
    }
    findings = []
    with progress("Joining spans to cases", len(evidence)) as advance:
        for one in evidence:
            findings.append(_extract(one, search_tools))
            advance(1)
    pairs = list(zip(evidence, findings, strict=True))
    retrieved = [(one.row, _retrieved(one, found)) for one, found in pairs]
    field = choose_field(retrieved, names.document_id)
    documents = _Documents(field)
    # A reply may have its ids in another field than the spans do.
    returned = [(one.row, one.reply) for one in evidence if one.reply]
    reply_field = field_for_samples(returned, names.document_id)
    traced_tools = {tool.use.name for one in evidence for tool in one.tools}
    built = [_build(one, found, documents, reply_field, traced_tools) for one, found in pairs]
    turns = [
        AnsweredTurn(one.row, joined.case.answer, one.row.conversation and one.trial.conversation)
        for one, joined in zip(evidence, built, strict=True)
    ]
    if any(document.id for _, reply in returned for document in reply.documents or ()):
        field = reply_field
    respelt, rule = with_gold_ids([joined.case for joined in built], field or reply_field)
    cases = defaultdict(list)
    for joined, case, history in zip(built, respelt, histories(gold, turns), strict=True):
        joined.case, case.history = case, history
        cases[case.gold.id].append(joined)
    return cases, rule if field else None


def _gather(
    row: GoldRow,
    trial: Trial,
    timeline: Timeline,
    facts: RunFacts,
    reader: PassageReader,
    reply: Case | None = None,
) -> TrialEvidence:
    """Work out what several extractors need: the outer span, the generator and the tools."""
    outer = find_outer_span(timeline)
    generators = find_generators(timeline, outer, row.query, facts)
    tools = find_tool_runs(timeline, outer, generators, facts, reader)
    return TrialEvidence(row, trial, timeline, outer, generators, tools, facts, reply)


def _extract(evidence: TrialEvidence, search_tools: set[str]) -> _Findings:
    """Run every extractor. If spans may be missing, all but a failure that was seen is unknown."""
    error = outcome.find_error(evidence)
    has_failed = isinstance(error, Known) and error.value is not None
    retrieval = find_retrieval(evidence, search_tools)
    fields = {
        "error": error,
        "documents": retrieval.documents,
        "candidates": retrieval.candidates,
        "tool_calls": outcome.find_tool_calls(evidence),
        "usage": outcome.find_usage(evidence),
        "latency": outcome.find_latency(evidence),
    }
    if not has_failed:
        fields["answer"] = outcome.find_answer(evidence)
    elif retrieval.documents is NO_RETRIEVAL and not (evidence.generators.calls or evidence.tools):
        fields["documents"] = Known(None, "it crashed before it retrieved anything")
    gap = _gap_in(evidence, has_failed)
    if gap:
        kept = ["error"] if has_failed else []
        if gap is not _LOST_CHILDREN:
            kept.append("candidates")
        elif len(nodes := evidence.trial.nodes) == 1 and evidence.outer is nodes[0].step:
            kept += ["answer", "latency"]  # The outermost span has these by itself.
        fields = {name: found if name in kept else gap for name, found in fields.items()}
    elif retrieval.context:
        fields["context"] = retrieval.context
    return _Findings(fields, retrieval.are_candidates_ranked, gap is None)


def _gap_in(evidence: TrialEvidence, has_failed: bool) -> Unknown | None:
    """Return why the trial's spans may not be all that happened, or None if they seem to be."""
    trial, timeline, facts = evidence.trial, evidence.timeline, evidence.facts
    if facts.lists_descendants and any(
        0 < node.step.descendants > len(walk(node.children)) for node in walk(trial.nodes)
    ):
        return _LOST_CHILDREN
    if trial.may_lack_a_call:
        return _UNTIED_CALL
    if facts.has_overflows and any(s.overflowed and not s.convention for s in timeline.steps):
        return _UNTIED_CALL  # A span lost the attribute that says what it is.
    if any(call.content.on_shared_span for call in timeline.calls):
        return _SHARED_SPAN
    if has_failed:  # An error explains why spans stop, and why those around it never ended.
        return None
    if facts.has_lost_parent(trial):
        return _LOST_PARENT
    nodes = trial.nodes
    has_a_span_around_it = len(nodes) == 1 and nodes[0].step.kind is StepKind.OTHER
    has_no_end = not evidence.generators.calls and not evidence.outer
    return _UNTIED_CALL if has_no_end and not has_a_span_around_it and facts.generates else None


def _value(found: _Findings, field: str) -> Any:
    """Return a field's value, or None if it is unknown."""
    finding = found.fields.get(field)
    return finding.value if isinstance(finding, Known) else None


def _retrieved(evidence: TrialEvidence, found: _Findings) -> list[Passage]:
    """Return the passages from which to learn which field holds the documents' ids."""
    returned = evidence.reply.documents if evidence.reply else None
    if any(document.id for document in returned or ()):  # The field must be one of the spans'.
        return _value(found, "candidates") or []
    return _value(found, "documents") or _value(found, "candidates") or []


def _ids_only_returned(
    reply: Case | None, field: str, candidates: list[Passage]
) -> dict[str | None, str | None]:
    """Return the ids that are in a reply and in no span, each with what `field` holds."""
    if not (reply and reply.documents):
        return {}
    traced = {None, *(passage.id for passage in candidates)}
    return {d.id: id_in(field, as_passage(d)) for d in reply.documents if d.id not in traced}


class _Documents:
    """Turns passages into documents whose ids are in one field, and makes each only once."""

    def __init__(self, field: str | None):
        self._field = field
        self._made: dict[Passage, Document] = {}

    def of(
        self, passages: list[Passage] | None, returned: Mapping[str | None, str | None] = {}
    ) -> tuple[Document, ...] | None:
        """Return their documents, or None if not one has an id or a text.

        `returned` has the documents' ids for the passages that only a reply lists.
        """
        if passages is None:
            return None
        documents = tuple(
            [
                Document(returned[p.id], p.text)
                if p.id in returned
                else self._made.get(p) or self._make(p)
                for p in passages
            ]
        )
        is_blank = documents and documents[0] == _NOTHING and set(documents) == {_NOTHING}
        return None if is_blank else documents

    def _make(self, passage: Passage) -> Document:
        name = id_in(self._field, passage) if self._field else None
        return self._made.setdefault(passage, Document(name, passage.text))


def _writer(evidence: TrialEvidence) -> Writer | None:
    """Return what the spans show of where the outer span's answer came from, if it has one."""
    answer = evidence.outer and evidence.outer.output
    if not answer or (evidence.reply and evidence.reply.never_answers):
        return None
    if evidence.generators.calls:
        return "proven" if evidence.generators.how == PASSED_ON else "guessed"
    return "passage" if answer in passage_texts(evidence.timeline.lists) else "untraced"


def _build(
    evidence: TrialEvidence,
    found: _Findings,
    namer: _Documents,
    reply_field: str,
    traced_tools: set[str],
) -> JoinedCase:
    """Build the case, with a reason beside each value that is unknown."""
    trial, generators = evidence.trial, evidence.generators.calls
    generator = generators[0] if len(generators) == 1 and found.is_complete else None
    values, established, unknown = {}, {}, {}
    for name, finding in found.fields.items():
        if isinstance(finding, Known):
            values[name], established[name] = finding.value, finding.how
        else:
            unknown[name] = finding.reason
    returned = _ids_only_returned(evidence.reply, reply_field, values.get("candidates", []))
    documents = namer.of(values.get("documents"), returned)
    is_the_same_list = values.get("candidates") == values.get("documents")
    candidates = documents if is_the_same_list else namer.of(values.get("candidates"))
    if values.get("documents") and documents is None:
        unknown["documents"] = _NO_IDS
        del established["documents"]
    for document in documents or ():
        if document.id is None:
            unknown["document_ids"] = _NO_IDS
        if document.text is None:
            unknown["document_texts"] = _NO_TEXTS
    counts_calls = found.is_complete and evidence.facts.traces_models
    counts_calls &= not any(call.is_a_tool_loop for call in evidence.timeline.calls)
    top = trial.fragments[0].top
    case = Case(
        evidence.row,
        answer=values.get("answer"),
        documents=documents,
        candidates=candidates,
        candidates_ranked=found.are_candidates_ranked and candidates is not None,
        documents_assumed=established.get("documents") == ASSUMED,
        writer=_writer(evidence) if candidates and found.is_complete else None,
        context=values.get("context"),
        tool_calls=values.get("tool_calls"),
        usage=values.get("usage"),
        model_calls=len(evidence.timeline.calls) if counts_calls else None,
        model=generator.content.model if generator else None,
        finish_reason=generator.content.finish_reason if generator else None,
        started=trial.start // 10**9 or None,
        latency=values.get("latency"),
        error=values["error"] is not None if "error" in values else None,
        error_message=values.get("error"),
        recorded_scores=outcome.recorded_scores(evidence),
        unknown=unknown,
        trace_id=top.trace_id,
        span_id=top.span_id,
    )
    if evidence.reply:
        is_instrumented = evidence.facts.is_instrumented
        has_a_generator = evidence.has_a_generator and found.is_complete
        case, given = with_reply(
            case,
            with_field(evidence.reply, reply_field),
            traced_tools,
            is_instrumented=is_instrumented,
            has_a_generator=has_a_generator,
        )
        established.pop("answer", None)
        kept = established if is_instrumented else {"latency": established.get("latency", "")}
        established = kept | dict.fromkeys(given, "what the pipeline returned")
    established["found"] = trial.label.how if trial.label else ""
    if generator:
        established["generator"] = evidence.generators.how
    return JoinedCase(case, trial, generator.step if generator else None, established)
