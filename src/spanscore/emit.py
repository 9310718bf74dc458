"""Write spans from a pipeline that has no instrumentation, following the GenAI conventions."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import jsonlines
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Span, StatusCode

from spanscore._util.otlp import to_otlp_json
from spanscore._util.surrogates import encodable

IfExists = Literal["fail", "replace", "append"]

_RECEIVER = "SPANSCORE_RECEIVER"  # set by `spanscore run` to its receiver's address
_SPAN_FIELDS = (
    *("name", "context", "parent", "kind", "status", "start_time", "end_time"),
    *("attributes", "events", "links", "instrumentation_scope"),
)


@dataclass(frozen=True)
class OpenSpan:
    """An open span. Set attributes of your own on `span`."""

    span: Span

    def score(self, name: str, value: float, explanation: str | None = None) -> None:
        """Record a score that the pipeline computed itself."""
        result = {
            "gen_ai.evaluation.name": name,
            "gen_ai.evaluation.score.value": float(value),
            "gen_ai.evaluation.explanation": explanation,
        }
        self.span.add_event("gen_ai.evaluation.result", _known(result))


class QuestionSpan(OpenSpan):
    """The span around one question."""

    def answer(self, text: str) -> None:
        """Record the final answer, as the user sees it."""
        self.span.set_attribute("gen_ai.output.messages", _reply({"content": text}, "stop"))


class Retrieval(OpenSpan):
    """The span of a search or a reranker."""

    def documents(self, documents: Iterable[Mapping[str, Any] | str]) -> None:
        """Record documents, best first: texts, or mappings of `id`, `text` and `score`."""
        if isinstance(documents, str | Mapping):
            raise TypeError("Pass a list of documents, even when there is only one.")
        self.span.set_attribute("gen_ai.retrieval.documents", _text([*map(_document, documents)]))


class Chat(OpenSpan):
    """The span of a model call."""

    def response(
        self,
        text: str,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        finish_reason: str | None = None,
    ) -> None:
        """Record the reply of any model. `finish_reason` is the provider's, such as "length"."""
        outcome = {
            "gen_ai.output.messages": _reply({"content": text}, finish_reason),
            "gen_ai.usage.input_tokens": input_tokens,
            "gen_ai.usage.output_tokens": output_tokens,
        }
        self.span.set_attributes(_known(outcome))

    def openai_response(self, completion: Any) -> None:
        """Record what `client.chat.completions.create` returned, tool calls included."""
        choice, usage = completion.choices[0], completion.usage
        outcome = {
            "gen_ai.output.messages": _reply(choice.message, choice.finish_reason),
            "gen_ai.response.model": completion.model,
            "gen_ai.usage.input_tokens": usage and usage.prompt_tokens,
            "gen_ai.usage.output_tokens": usage and usage.completion_tokens,
        }
        self.span.set_attributes(_known(outcome))


class Tool(OpenSpan):
    """The span of a tool call."""

    def result(self, value: object) -> None:
        """Record what the tool returned."""
        self.span.set_attribute("gen_ai.tool.call.result", _text(value))


S = TypeVar("S", bound=OpenSpan)


class Recorder:
    """Opens the spans of one run, and writes them to `path` as OTLP JSON lines.

    With no `path`, they are sent by OTLP over HTTP to the endpoint in the environment. With one,
    they are sent nowhere but to `spanscore run`, if that started this program. With a `provider`,
    that provider's exporters send them instead.

    Instrumentation libraries write to the global provider. If the application has set none by the
    first step, their spans go where the recorder's go.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        if_exists: IfExists = "fail",
        version: str | None = None,
        provider: TracerProvider | None = None,
    ) -> None:
        self._file = None if path is None else _SpanFile(Path(path), if_exists)
        self._borrowed = provider is not None
        self._provider = provider or _own_provider(version)
        self._sender = None
        self._outlets: list[SpanProcessor] = []
        if not self._borrowed and (path is None or os.getenv(_RECEIVER)):
            self._sender = _Sender(None if path is None else f"{os.environ[_RECEIVER]}/v1/traces")
            # The default queue drops spans once a fast pipeline is 2,048 ahead of the receiver,
            # and the default batch of long prompts can be larger than the exporter will send.
            self._outlets.append(
                BatchSpanProcessor(self._sender, max_queue_size=2**24, max_export_batch_size=32)
            )
        if self._file:
            self._outlets.append(self._file)
        for outlet in self._outlets:
            self._provider.add_span_processor(outlet)
        self._tracer = self._provider.get_tracer("spanscore.emit")
        self._process = os.getpid()

    def question(
        self, query: str, *, case_id: str | int | None = None, conversation: str | None = None
    ) -> AbstractContextManager[QuestionSpan]:
        """Everything done to answer one question. `case_id` is its id in the gold set."""
        attributes = {
            "spanscore.case_id": None if case_id is None else str(case_id),
            "gen_ai.conversation.id": conversation,
            "gen_ai.input.messages": _text([_message({"role": "user", "content": query})]),
        }
        # Another provider's open span would be a parent that our output never holds.
        context = None if self._borrowed else Context()
        return self._step(QuestionSpan, "invoke_workflow", "question", attributes, context)

    def retrieval(self, query: str) -> AbstractContextManager[Retrieval]:
        """A search for documents."""
        return self._step(Retrieval, "retrieval", "", {"gen_ai.retrieval.query.text": query})

    def rerank(self, query: str) -> AbstractContextManager[Retrieval]:
        """A step that reorders or filters documents. Record those that it keeps."""
        return self._step(Retrieval, "rerank", "", {"gen_ai.retrieval.query.text": query})

    def chat(self, model: str, messages: str | Iterable[Any]) -> AbstractContextManager[Chat]:
        """A model call, given a prompt or messages in the chat completions format."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        attributes = {
            "gen_ai.request.model": model,
            "gen_ai.input.messages": _text([*map(_message, messages)]),
        }
        return self._step(Chat, "chat", model, attributes)

    def tool(
        self, name: str, arguments: Mapping[str, Any] | str, *, call_id: str | None = None
    ) -> AbstractContextManager[Tool]:
        """A tool call, with its arguments as a mapping or as JSON."""
        attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": _text(arguments),
        }
        return self._step(Tool, "execute_tool", name, attributes)

    def close(self) -> None:
        """Send what is pending. A provider that was passed in keeps working.

        Raises ConnectionError if `spanscore run` did not get every span, so that it does not take
        the rest for a whole run.
        """
        if self._borrowed:
            self._provider.force_flush()
            if self._file:
                self._file.shutdown()
            return
        is_recorded = bool(os.getenv(_RECEIVER))
        if is_recorded:
            self._provider.force_flush()  # shutdown alone gives up on a long queue
        self._outlets = []
        self._provider.shutdown()
        if is_recorded and self._sender and self._sender.lost:
            raise ConnectionError(f"{self._sender.lost} spans could not be sent to spanscore run.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _step(
        self,
        kind: type[S],
        operation: str,
        subject: str,
        attributes: Mapping[str, Any],
        context: Context | None = None,
    ) -> Iterator[S]:
        """Opens a span for the block, and marks it as failed if an exception leaves the block."""
        if not self._borrowed:
            _LIBRARY_SPANS.send_to(self)
        try:
            with self._tracer.start_as_current_span(
                f"{operation} {subject}".strip(),
                context,
                attributes=_known({"gen_ai.operation.name": operation, **attributes}),
                record_exception=False,  # Traces get committed, and stack traces hold local paths.
            ) as span:
                try:
                    yield kind(span)
                except BaseException as error:  # A cancelled or interrupted step did not succeed.
                    span.set_attribute("error.type", type(error).__name__)
                    span.set_status(StatusCode.ERROR, f"{type(error).__name__}: {error}")
                    raise
        finally:
            self._flush_if_forked()

    def _adopt(self, span: ReadableSpan) -> None:
        """Records a library's span, under our resource, whose version tells runs apart."""
        fields = {name: getattr(span, name) for name in _SPAN_FIELDS}
        own = ReadableSpan(resource=self._provider.resource, **fields)
        for outlet in self._outlets:
            outlet.on_end(own)
        self._flush_if_forked()

    def _flush_if_forked(self) -> None:
        """A forked worker, as in a process pool, ends without closing the recorder."""
        if os.getpid() != self._process:
            self._provider.force_flush()


class _LibrarySpans(SpanProcessor):
    """Passes the spans of instrumentation libraries to the recorder that is in use.

    A process can set its global provider only once, but may have many recorders. The one in use
    is the last that opened a step: in this thread or task, or else in any.
    """

    def __init__(self) -> None:
        self._here: ContextVar[Recorder] = ContextVar("recorder")
        self._anywhere: Recorder | None = None
        self._lock = threading.Lock()

    def send_to(self, recorder: Recorder) -> None:
        """Called at each step and not sooner, so that the application can still set a provider."""
        self._here.set(recorder)
        self._anywhere = recorder
        if _has_global_provider():
            return
        with self._lock:
            if not _has_global_provider():
                provider = _own_provider(None)
                provider.add_span_processor(self)
                trace.set_tracer_provider(provider)

    def on_end(self, span: ReadableSpan) -> None:
        here = self._here.get(None)
        if recorder := here if here and here._outlets else self._anywhere:
            recorder._adopt(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._anywhere is None or self._anywhere._provider.force_flush(timeout_millis)


_LIBRARY_SPANS = _LibrarySpans()


def _has_global_provider() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def _own_provider(version: str | None) -> TracerProvider:
    """A provider that neither samples nor clips, whatever the environment says."""
    return TracerProvider(
        sampler=ALWAYS_ON,
        resource=Resource.create(_known({"service.version": version})),
        span_limits=SpanLimits(*[SpanLimits.UNSET] * 8),
    )


class _Sender(SpanExporter):
    """Sends spans by OTLP over HTTP, and counts those that did not arrive."""

    def __init__(self, endpoint: str | None) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        self._exporter: SpanExporter = OTLPSpanExporter(endpoint)
        self.lost = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.lost += len(spans)  # until they have arrived, since the exporter may raise
        result = self._exporter.export(spans)
        if result is SpanExportResult.SUCCESS:
            self.lost -= len(spans)
        return result

    def shutdown(self) -> None:
        self._exporter.shutdown()


class _SpanFile(SpanProcessor):
    """Writes each span as it ends, so that a crash loses none and a full disk is an error."""

    def __init__(self, path: Path, if_exists: IfExists) -> None:
        if if_exists not in ("replace", "append") and path.exists() and path.stat().st_size:
            raise FileExistsError(
                f"{path} holds an earlier run. Name another file, or pass if_exists='replace' "
                "to overwrite it or if_exists='append' to continue it."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        self._stream = path.open("wb" if if_exists == "replace" else "ab")
        self._writer = jsonlines.Writer(self._stream, compact=True, flush=True)
        self._lock = threading.Lock()

    def on_end(self, span: ReadableSpan) -> None:
        request = to_otlp_json(encode_spans([span]))
        with self._lock:
            if not self._stream.closed:  # A processor cannot be removed from a provider.
                self._writer.write(request)

    def shutdown(self) -> None:
        with self._lock:
            self._stream.close()


def _document(document: Mapping[str, Any] | str) -> dict[str, Any]:
    """A document in GenAI form. Unknown keys are refused, since a misspelt one would be lost."""
    fields = {"content": document} if isinstance(document, str) else document
    if isinstance(fields, Mapping) and "content" not in fields:  # A sample's passages say "text".
        fields = {"content" if key == "text" else key: value for key, value in fields.items()}
    if not isinstance(fields, Mapping) or fields.keys() - {"id", "content", "score"}:
        raise TypeError(
            "A document is a text, or a mapping of 'id', 'text' (or 'content') and 'score': "
            f"{document!r:.200}"
        )
    casts = {"id": str, "score": float, "content": str}
    return {key: cast(fields[key]) for key, cast in casts.items() if fields.get(key) is not None}


def _reply(message: Any, finish_reason: str | None) -> str:
    """The value of `gen_ai.output.messages` for one reply."""
    return _text([_known({**_message(message), "finish_reason": finish_reason})])


def _message(message: Any) -> dict[str, Any]:
    """A chat completions message, as a mapping or the client's object, in GenAI form."""
    fields = message if isinstance(message, Mapping) else message.model_dump()
    role = fields.get("role", "assistant")
    content = fields.get("refusal") or fields.get("content")
    parts: list[dict[str, Any]]
    if role == "tool":
        parts = [
            {"type": "tool_call_response", "id": fields.get("tool_call_id"), "response": content}
        ]
    elif isinstance(content, str):
        parts = [{"type": "text", "content": content}]
    else:
        parts = [{"type": "text", "content": p["text"]} for p in content or () if "text" in p]
    return {"role": role, "parts": [*parts, *map(_tool_call, fields.get("tool_calls") or ())]}


def _tool_call(call: Any) -> dict[str, Any]:
    """A chat completions tool call as a part of a GenAI message."""
    fields = call if isinstance(call, Mapping) else call.model_dump()
    tool = fields.get("function") or fields["custom"]
    arguments = tool.get("arguments", tool.get("input"))
    with suppress(TypeError, ValueError):  # Models do write broken JSON: keep it as it came.
        arguments = json.loads(arguments)
    return {"type": "tool_call", "id": fields["id"], "name": tool["name"], "arguments": arguments}


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that have a value: OpenTelemetry takes no None."""
    return {key: value for key, value in attributes.items() if value is not None}


def _text(value: object) -> str:
    """An attribute's value: a text as it is, and anything else as JSON."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return encodable(text)
