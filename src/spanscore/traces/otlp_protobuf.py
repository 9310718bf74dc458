"""OTLP as protobuf. Nothing in a message says whether it holds spans, logs or metrics."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from spanscore.traces.ids import SPAN_DIGITS, TRACE_DIGITS, optional_id, required_id
from spanscore.traces.json_text import damaged
from spanscore.traces.limits import MAX_DEPTH, too_deep
from spanscore.traces.span import Event, Span, log_record

_METRIC_NAME = re.compile(r"[A-Za-z][ -~]*")


def read_otlp_protobuf(record: bytes) -> Iterator[Span | Event]:
    with suppress(DecodeError):
        return iter(list(_spans(TracesData.FromString(record))))
    with suppress(DecodeError):
        logs = list(_logs(LogsData.FromString(record)))
        if any(log.time for log in logs):
            return iter(logs)
    with suppress(DecodeError):
        batches = MetricsData.FromString(record).resource_metrics
        metrics = [m for batch in batches for s in batch.scope_metrics for m in s.metrics]
        if all(_METRIC_NAME.fullmatch(m.name) and m.WhichOneof("data") for m in metrics):
            return iter(())
    raise damaged(f"is not valid OTLP protobuf, or is nested more than {MAX_DEPTH} levels deep")


def _spans(traces: TracesData) -> Iterator[Span]:
    for batch in traces.resource_spans:
        resource = _resource(batch.resource.SerializeToString())
        for scoped in batch.scope_spans:
            scope = scoped.scope.name
            for span in scoped.spans:
                trace_id, span_id, status = span.trace_id, span.span_id, span.status
                if len(trace_id) != 16 or len(span_id) != 8:
                    raise DecodeError
                yield Span(
                    required_id(trace_id.hex(), TRACE_DIGITS),
                    required_id(span_id.hex(), SPAN_DIGITS),
                    optional_id(span.parent_span_id.hex(), SPAN_DIGITS) or None,
                    span.name,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    _attributes(span.attributes),
                    tuple(map(_event, events)) if (events := span.events) else (),
                    status.code == Status.STATUS_CODE_ERROR,
                    status.message,
                    span.dropped_attributes_count,
                    scope,
                    resource,
                )


def _logs(logs: LogsData) -> Iterator[Event]:
    for batch in logs.resource_logs:
        for scoped in batch.scope_logs:
            for log in scoped.log_records:
                yield log_record(
                    log.event_name,
                    _attributes(log.attributes),
                    log.time_unix_nano or log.observed_time_unix_nano,
                    _plain(log.body, 0),
                    optional_id(log.trace_id.hex(), TRACE_DIGITS),
                    optional_id(log.span_id.hex(), SPAN_DIGITS),
                )


@lru_cache(maxsize=16)
def _resource(encoded: bytes) -> dict[str, Any]:
    """Every request repeats it, and a request may hold just one span."""
    return _attributes(Resource.FromString(encoded).attributes)


def _event(event: Any) -> Event:
    return Event(event.name, _attributes(event.attributes), event.time_unix_nano)


def _attributes(pairs: Iterable[KeyValue], depth: int = 0) -> dict[str, Any]:
    # Asking which field is set costs more than reading the likely ones.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _plain(value, depth)
        for pair in pairs
    }


def _plain(value: AnyValue, depth: int) -> Any:
    kind = value.WhichOneof("value")
    if kind in ("int_value", "double_value", "string_value", "bool_value"):
        return getattr(value, kind)
    if depth >= MAX_DEPTH:
        raise too_deep()
    if kind == "array_value":
        return [item.string_value or _plain(item, depth + 1) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values, depth + 1)
    return b64encode(value.bytes_value).decode() if kind == "bytes_value" else None
