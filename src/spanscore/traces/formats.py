"""Telling containers apart by their first bytes."""

import re
from enum import Enum, auto
from typing import NamedTuple

from spanscore.traces.streams import GZIP_MAGIC, ZSTD_MAGIC


class Container(Enum):
    OTLP_LINES = auto()
    OTLP_DOCUMENTS = auto()
    PROTOBUF = auto()
    FRAMED = auto()
    CONSOLE = auto()
    JAEGER = auto()


class Foreign(NamedTuple):
    """A format that is known by sight, but not read."""

    name: str
    advice: str = ""


HOW_TO_EXPORT = (
    "spanscore reads OTLP: record it with `spanscore run -- COMMAND`, "
    "or with the OpenTelemetry Collector's file exporter."
)

# A quote inside a JSON string is escaped, so none of these can match users' text.
_JSON_MARKS: dict[bytes, Container | Foreign] = {
    rb'resource(?:Spans|Logs|Metrics|_spans|_logs)"\s*:': Container.OTLP_DOCUMENTS,
    rb'batches"\s*:\s*\[\s*\{\s*"(?:resource|scopeSpans|instrumentationL)': (
        Container.OTLP_DOCUMENTS
    ),
    rb'context"\s*:\s*\{\s*"(?:trace|span)_id"\s*:\s*"(?:0x)?[0-9a-fA-F]{16}': Container.CONSOLE,
    rb'severity_number"\s*:': Container.CONSOLE,
    rb'spanID"\s*:\s*"\w+"\s*,[^{}]{0,200}"(?:operationName|startTime)"': Container.JAEGER,
    rb'trace"\s*:\s*\{\s*"id"\s*:[^{}]{0,200}"projectId"|observations"\s*:\s*\[\s*\{[^{}]{0,400}'
    rb'"traceId"': Foreign("a Langfuse export", "Langfuse's SDK writes OpenTelemetry spans."),
    rb'context\.span_id"\s*:': Foreign(
        "a Phoenix dataframe export", "OpenInference writes OpenTelemetry spans."
    ),
    rb'(?:parent|context)"\s*:\s*\{\s*"trace_id"\s*:\s*\d': Foreign("an any-agent trace dump"),
    rb'eval_set_id"\s*:': Foreign("a Google ADK eval set", "It holds expectations, not spans."),
    rb'localEndpoint"\s*:': Foreign("a Zipkin export"),
    rb'dotted_order"\s*:': Foreign("a LangSmith export", "Set LANGSMITH_OTEL_ENABLED=true."),
    rb'info"\s*:\s*\{\s*"(?:trace_id|request_id)"\s*:\s*"tr-': Foreign(
        "an MLflow trace export", "MLflow sends OTLP when it is given an endpoint."
    ),
    rb'SpanContext"\s*:\s*\{\s*"TraceID"': Foreign("the Go SDK's stdouttrace output"),
}
_JSON_MARK = re.compile(b'"(?:' + b"|".join(b"(" + mark + b")" for mark in _JSON_MARKS) + b")")

_OPENINGS = {
    rb"\A(?:\xff\xfe|\xfe\xff)": Foreign("UTF-16 text", "If it holds spans, save it as UTF-8."),
    rb"\APAR1": Foreign("a Parquet file"),
    rb"\A(?:PK\x03\x04|(?s:.{257})ustar)": Foreign("an archive", "Unpack it first."),
    rb"\A" + GZIP_MAGIC: Foreign("compressed twice", "Decompress it first."),
}
_PRINTOUTS = {
    rb"\n  traceId: '[0-9a-f]{32}'": Foreign("the Node.js SDK's console output"),
    rb"ResourceSpans #0": Foreign("the Collector's debug output"),
}

# A list of resources, then a resource or (where that is left out) a list of scopes.
_REQUEST = rb"\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]"
_PROTOBUF = re.compile(_REQUEST)
_PAYLOAD = b"|".join((_REQUEST, re.escape(ZSTD_MAGIC), rb'\{"'))
_FRAMED = re.compile(rb"(?s)(?:\0{4}){0,64}[\0-\x08].{3}(?:" + _PAYLOAD + b")")
_BINARY = re.compile(rb"[\x00-\x08\x10-\x1a]")
_ONE_LINE_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{[^\n]*(?:\}[ \t\r]*\n|\Z)")


def identify(head: bytes) -> Container | Foreign | None:
    """What a file that starts with `head` is, or None if it has nothing to do with traces."""
    if _FRAMED.match(head):
        return Container.FRAMED
    if _PROTOBUF.match(head) and _BINARY.search(head, 0, 4096):
        return Container.PROTOBUF
    if foreign := _first_match(_OPENINGS, head):
        return foreign
    if mark := _JSON_MARK.search(head):
        found = list(_JSON_MARKS.values())[(mark.lastindex or 1) - 1]
        by_line = found is Container.OTLP_DOCUMENTS and _ONE_LINE_OBJECT.match(head)
        return Container.OTLP_LINES if by_line else found
    return _first_match(_PRINTOUTS, head)


def _first_match(marks: dict[bytes, Foreign], head: bytes) -> Foreign | None:
    return next((known for mark, known in marks.items() if re.search(mark, head)), None)


def refusal(found: Foreign | None) -> str:
    if found is None:
        return f"is not a trace file. {HOW_TO_EXPORT}"
    return " ".join(filter(None, (f"is {found.name}.", found.advice, HOW_TO_EXPORT)))
