"""Sending a run's scores as OTLP log events on the spans that they judge."""

import os
import time
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.sdk.resources import Resource

from spanscore._util.progress import progress
from spanscore._util.surrogates import encodable
from spanscore.commands.export.scores import SpanScore, span_scores
from spanscore.commands.export.target import Target
from spanscore.commands.export.transport import DeliveryError, connected
from spanscore.errors import InputError
from spanscore.model.results import Results

EVENT_NAME = "gen_ai.evaluation.result"
BATCH_SIZE = 512
_SAMPLED = 1  # the trace flag


def export_to_otlp(results: Results, target: Target, *, explanations: bool = True) -> int:
    """Sends an event for each score and each failure to score, and returns how many."""
    records = _log_records(results, explanations)
    sent = 0
    with connected(target) as send, progress("Sending", len(records)) as advance:
        while batch := records[sent : sent + BATCH_SIZE]:
            try:
                send(_request(batch))
            except DeliveryError as error:
                raise InputError(
                    f"delivery to {target.name} failed after {sent:,} of {len(records):,} scores "
                    f"({error}). {_advice(target)}"
                ) from error
            sent += len(batch)
            advance(len(batch))
    return sent


def _advice(target: Target) -> str:
    transport = "gRPC" if target.is_grpc else "HTTP"
    advice = (
        f"Check that it takes OTLP logs over {transport}. "
        "Phoenix, MLflow, Langfuse and LangSmith do not: name them with --to."
    )
    if target.has_withheld_headers:
        return (
            f"{advice} The headers in the environment are for another endpoint, so they were not "
            "sent. Set OTEL_EXPORTER_OTLP_LOGS_ENDPOINT and OTEL_EXPORTER_OTLP_LOGS_HEADERS."
        )
    return f"{advice} A key goes in OTEL_EXPORTER_OTLP_HEADERS."


def _log_records(results: Results, explanations: bool) -> list[LogRecord]:
    """An event for each score of each case's first trial, and for each failure to score."""
    now = time.time_ns()
    return [
        LogRecord(
            time_unix_nano=now,
            observed_time_unix_nano=now,
            trace_id=_id_bytes(score.trace_id, 16),
            span_id=_id_bytes(score.span_id, 8),
            flags=_SAMPLED,
            event_name=EVENT_NAME,
            attributes=_key_values(_attributes(score)),
        )
        for score in span_scores(results, reasons=explanations, every_trial=False)
    ]


def _request(records: list[LogRecord]) -> ExportLogsServiceRequest:
    resource = Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME") or "spanscore"})
    request = ExportLogsServiceRequest()
    batch = request.resource_logs.add()
    batch.resource.attributes.extend(_key_values(resource.attributes))
    scope = InstrumentationScope(name="spanscore", version=version("spanscore"))
    batch.scope_logs.add(scope=scope, log_records=records)
    return request


def _key_values(attributes: Mapping[str, object]) -> list[KeyValue]:
    """Attributes in protobuf's form. A score is a number, and all else is text."""
    pairs = []
    for key, value in attributes.items():
        if isinstance(value, float):
            encoded = AnyValue(double_value=value)
        else:
            encoded = AnyValue(string_value=encodable(str(value)))
        pairs.append(KeyValue(key=key, value=encoded))
    return pairs


def _id_bytes(text: str, size: int) -> bytes:
    """An id in hex as OTLP has it. Raises for one that only its own back end knows."""
    try:
        return int(text, 16).to_bytes(size)
    except (ValueError, OverflowError) as error:
        raise InputError(
            "the run's ids are not OpenTelemetry's. If it is from Langfuse or LangSmith, "
            "send its scores there with --to."
        ) from error


def _attributes(score: SpanScore) -> dict[str, Any]:
    attributes = {
        "gen_ai.evaluation.name": score.metric,
        "gen_ai.evaluation.score.value": score.value,
        "gen_ai.evaluation.explanation": score.reason,
        "error.type": "not_measured" if score.value is None else None,
        **{f"spanscore.{key}": value for key, value in score.origin.items()},
    }
    return {key: value for key, value in attributes.items() if value is not None}
