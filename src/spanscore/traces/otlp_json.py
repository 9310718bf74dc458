"""Reading OTLP as JSON, and its near relatives: protobuf's own JSON and Tempo's export."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from spanscore.traces.ids import SPAN_DIGITS, TRACE_DIGITS, optional_id, required_id
from spanscore.traces.json_text import decode
from spanscore.traces.limits import MAX_DEPTH, Time, too_deep
from spanscore.traces.span import Event, Span, log_record

FAILED = (2, "2", "STATUS_CODE_ERROR", "ERROR")


class _Message(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """A message of OTLP, with only the fields that spanscore reads. It is in no reference cycle."""


class _Value(_Message, frozen=True):
    string_value: str | None = None
    int_value: int | float | None = None  # JavaScript takes 1e21 for an integer
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None
    bytes_value: str | None = None


class _Pair(_Message, frozen=True):
    key: str = ""
    value: _Value = _Value()


class _Array(_Message, frozen=True):
    values: tuple[_Value, ...] = ()


class _Pairs(_Message, frozen=True):
    values: tuple[_Pair, ...] = ()


class _Event(_Message, frozen=True):
    time_unix_nano: Time = 0
    name: str = ""
    attributes: tuple[_Pair, ...] = ()


class _Status(_Message, frozen=True):
    code: int | str = 0
    message: str = ""


class _Span(_Message, frozen=True):
    trace_id: str
    span_id: str
    parent_span_id: str = ""
    name: str = ""
    start_time_unix_nano: Time = 0
    end_time_unix_nano: Time = 0
    attributes: tuple[_Pair, ...] = ()
    dropped_attributes_count: int = 0
    events: tuple[_Event, ...] = ()
    status: _Status = _Status()


class _Log(_Message, frozen=True):
    time_unix_nano: Time = 0
    observed_time_unix_nano: Time = 0
    body: _Value = _Value()
    attributes: tuple[_Pair, ...] = ()
    trace_id: str = ""
    span_id: str = ""
    event_name: str = ""


class _Origin(_Message, frozen=True):
    """A resource or an instrumentation scope."""

    name: str = ""
    attributes: tuple[_Pair, ...] = ()


class _ScopeBatch(_Message, frozen=True):
    scope: _Origin = _Origin()
    instrumentation_library: _Origin = _Origin()  # Tempo keeps the name from before OTLP 1.0
    spans: tuple[_Span, ...] = ()
    log_records: tuple[_Log, ...] = ()


class _ResourceBatch(_Message, frozen=True):
    resource: _Origin = _Origin()
    scope_spans: tuple[_ScopeBatch, ...] = ()
    instrumentation_library_spans: tuple[_ScopeBatch, ...] = ()
    scope_logs: tuple[_ScopeBatch, ...] = ()


class _Request(_Message, frozen=True, forbid_unknown_fields=True):
    """One record. An unknown field fails strict decoding, so that `tidy` gets to see it."""

    resource_spans: tuple[_ResourceBatch, ...] = ()
    resource_logs: tuple[_ResourceBatch, ...] = ()
    batches: tuple[_ResourceBatch, ...] = ()
    resource_metrics: Any = None


_DECODER = msgspec.json.Decoder(_Request, strict=False)
_REQUEST_KEYS = frozenset(_Request.__struct_encode_fields__)
_TIME_KEYS = {"startTimeUnixNano", "endTimeUnixNano", "timeUnixNano", "observedTimeUnixNano"}
_UNDERSCORED = re.compile(r"_([a-z])")


def read_otlp_json(record: bytes) -> Iterator[Span | Event]:
    """The spans and log records of one request."""
    request = decode(record, _DECODER, tidy)
    for batch in request.resource_spans + request.batches + request.resource_logs:
        resource = _attributes(batch.resource.attributes)
        for scoped in batch.scope_spans + batch.instrumentation_library_spans + batch.scope_logs:
            scope = scoped.scope.name or scoped.instrumentation_library.name
            for span in scoped.spans:
                yield _span(span, scope, resource)
            yield from map(_log, scoped.log_records)


def tidy(message: dict[str, Any]) -> Any:
    """One JSON object, rewritten as OTLP's own JSON has it.

    Nulls are dropped, keys are put in camel case and times become integers. A request loses its
    unknown fields, and is taken out of the envelope that Tempo's or Jaeger's API puts it in.
    """
    fields = {_camel_case(key): value for key, value in message.items() if value is not None}
    for key in fields.keys() & _TIME_KEYS:
        fields[key] = _whole_time(fields[key])
    if known := fields.keys() & _REQUEST_KEYS:
        return {key: fields[key] for key in known}
    enclosed = fields.get("trace") or fields.get("result")  # by Tempo's API, or by Jaeger's
    return enclosed if isinstance(enclosed, dict) and enclosed.keys() & _REQUEST_KEYS else fields


def _camel_case(key: str) -> str:
    """A key such as trace_id as traceId."""
    return _UNDERSCORED.sub(lambda found: found[1].upper(), key) if "_" in key else key


def _whole_time(time: Any) -> Any:
    """A time that was written as a float, such as 1.7e+18, as an integer. Others stay as they are.

    Tools that hold every number as a double, such as jq and JavaScript, rewrite times in this way.
    """
    if isinstance(time, float) or (isinstance(time, str) and not time.isdecimal()):
        with suppress(ValueError, OverflowError):
            return int(float(time))
    return time


def _span(span: _Span, scope: str, resource: dict[str, Any]) -> Span:
    """An OTLP span as a Span."""
    return Span(
        trace_id=required_id(span.trace_id, TRACE_DIGITS),
        span_id=required_id(span.span_id, SPAN_DIGITS),
        parent_id=optional_id(span.parent_span_id, SPAN_DIGITS) or None,
        name=span.name,
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        attributes=_attributes(span.attributes),
        events=tuple(map(_event, span.events)),
        failed=span.status.code in FAILED,
        status_message=span.status.message,
        dropped_attributes=span.dropped_attributes_count,
        scope=scope,
        resource=resource,
    )


def _log(log: _Log) -> Event:
    """An OTLP log record as an Event."""
    return log_record(
        log.event_name,
        _attributes(log.attributes),
        log.time_unix_nano or log.observed_time_unix_nano,
        _plain(log.body, 0),
        optional_id(log.trace_id, TRACE_DIGITS),
        optional_id(log.span_id, SPAN_DIGITS),
    )


def _event(event: _Event) -> Event:
    """A span's event as an Event."""
    return Event(event.name, _attributes(event.attributes), event.time_unix_nano)


def _attributes(pairs: Sequence[_Pair], depth: int = 0) -> dict[str, Any]:
    """OTLP's list of keys and values as a mapping. `depth` is how deeply it is nested."""
    return {pair.key: pair.value.string_value or _plain(pair.value, depth) for pair in pairs}


def _plain(value: _Value, depth: int) -> Any:
    """One of OTLP's typed values as plain Python data. Bytes stay in base64."""
    if value.string_value is not None:
        return value.string_value
    if value.int_value is not None:
        return value.int_value
    if value.double_value is not None:
        return value.double_value
    if value.bool_value is not None:
        return value.bool_value
    if depth >= MAX_DEPTH:
        raise too_deep()
    if value.array_value is not None:
        return [_plain(item, depth + 1) for item in value.array_value.values]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values, depth + 1)
    return value.bytes_value
