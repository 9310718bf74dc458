"""One span to one step, with a small module for each producer.

A producer's module has a NAME, the attribute keys that MARK its spans, and `read(draft)`.
"""

from spanscore.config.attributes import AttributeNames
from spanscore.dialects import (
    adk,
    events,
    genai,
    in_house,
    langfuse,
    mlflow,
    monocle,
    openinference,
    openlit,
    pydantic_ai,
    traceloop,
    vercel,
)
from spanscore.dialects.draft import Draft
from spanscore.dialects.hits import HitFinder
from spanscore.dialects.step import Step
from spanscore.dialects.values import as_name, first
from spanscore.traces import Event, Span

# Many producers add to the GenAI conventions, so the most particular come first.
PRODUCERS = (
    *(mlflow, langfuse, monocle, vercel, traceloop, openinference),
    *(adk, pydantic_ai, openlit, genai),
)
_MARKS = [(mark, producer) for producer in PRODUCERS for mark in producer.MARKS]
_CONVERSATION_KEYS = (
    *("gen_ai.conversation.id", "session.id", "langfuse.session.id", "mlflow.trace.session"),
    *("traceloop.association.properties.session_id", "traceloop.association.properties.thread_id"),
    *("ai.telemetry.metadata.sessionId", "conversation.id", "session_id", "conversation_id"),
)
_CASE_KEYS = (
    *("spanscore.case_id", "traceloop.association.properties.spanscore.case_id"),
    "ai.telemetry.metadata.spanscore.case_id",
)
_IDENTITY_KEYS = frozenset(_CONVERSATION_KEYS + _CASE_KEYS)
LONGEST_ERROR = 300


class StepReader:
    def __init__(self, names: AttributeNames):
        self._names = names if names != AttributeNames() else None
        self._finder = HitFinder(names)

    def read(self, item: Span | Event) -> Step | None:
        """The step of a span, or the note of a log record that says something of use."""
        if isinstance(item, Event):
            nothing = Span("", "", None, "", 0, 0, {})
            return events.read_note(item, Draft(nothing, _bare(nothing), self._finder))
        step, attributes = _bare(item), item.attributes
        draft = Draft(item, step, self._finder)
        for mark, producer in _MARKS:
            if mark in attributes:
                step.convention = producer.NAME
                producer.read(draft)
                break
        else:
            in_house.guess(draft)
        if item.events:
            events.read_span_events(draft)
        if self._names:
            in_house.read(draft, self._names)
        if not _IDENTITY_KEYS.isdisjoint(attributes):
            step.case_id = as_name(first(attributes, _CASE_KEYS))
            step.conversation = as_name(first(attributes, _CONVERSATION_KEYS))
        return step


def _bare(span: Span) -> Step:
    step = Step(span.trace_id, span.span_id, span.parent_id, span.name, span.start, span.end)
    if span.failed:
        step.error = _error(span)
    if "service.version" in span.resource:
        step.release = str(span.resource.get("service.name")), str(span.resource["service.version"])
    return step


def _error(span: Span) -> str:
    """One line on why a span failed. Status messages can hold whole stack traces."""
    raised = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    kind = raised.get("exception.type") or span.attributes.get("error.type")
    message = str(raised.get("exception.message") or span.status_message).strip()
    lines = message.splitlines() or [""]
    line = lines[-1] if message.startswith("Traceback") else lines[0]
    short_kind = str(kind or "").rpartition(".")[2]
    if short_kind and short_kind not in line:
        line = f"{short_kind}: {line}" if line else short_kind
    return line[:LONGEST_ERROR] or "failed"
