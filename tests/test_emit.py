import asyncio
import json
import os
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from spanscore.emit import Recorder


@pytest.fixture(autouse=True)
def no_otel_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "traces" / "spans.jsonl"


@pytest.fixture
def received(monkeypatch):
    """The names of the spans that reach a receiver, which the environment points to."""
    names = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                names.extend(span.name for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield names
        server.shutdown()


def spans(path):
    requests = map(json.loads, path.read_text().splitlines())
    return [request["resourceSpans"][0]["scopeSpans"][0]["spans"][0] for request in requests]


def attributes(holder):
    return {item["key"]: next(iter(item["value"].values())) for item in holder["attributes"]}


def decoded(span, key):
    return json.loads(attributes(span)[key])


def ask(record, query="Fare?"):
    with record.question(query) as question:
        question.answer("3 EUR.")


def test_a_question_is_one_tree_in_the_genai_conventions(path):
    with (
        Recorder(path, version="v7") as record,
        record.question("運賃は?", case_id=0, conversation="c1") as question,
    ):
        with record.retrieval("fare") as retrieval:
            retrieval.documents([{"id": 0, "content": "3 €", "score": np.float32(0.5)}, "Bare."])
        with record.rerank("fare") as rerank:
            rerank.documents([])
        with record.tool("convert", {"amount": 3}, call_id="t1") as tool:
            tool.result({"yen": 480})
        with record.chat("small", "3 €. 運賃は?") as chat:
            chat.response("480円", input_tokens=9, output_tokens=0)
        question.answer("480円")
        question.score("polite", True)

    *steps, root = retrieval, rerank, tool, chat, _ = spans(path)
    operations = [attributes(span)["gen_ai.operation.name"] for span in [*steps, root]]
    assert operations == ["retrieval", "rerank", "execute_tool", "chat", "invoke_workflow"]
    assert re.fullmatch("[0-9a-f]{32} [0-9a-f]{16}", f"{root['traceId']} {root['spanId']}")
    assert {(s["traceId"], s["parentSpanId"]) for s in steps} == {(root["traceId"], root["spanId"])}
    assert "parentSpanId" not in root
    assert attributes(root)["spanscore.case_id"] == "0"
    assert attributes(root)["gen_ai.conversation.id"] == "c1"
    assert decoded(root, "gen_ai.input.messages") == [
        {"role": "user", "parts": [{"type": "text", "content": "運賃は?"}]}
    ]
    assert decoded(root, "gen_ai.output.messages")[0]["parts"][0]["content"] == "480円"
    assert decoded(retrieval, "gen_ai.retrieval.documents") == [
        {"id": "0", "score": 0.5, "content": "3 €"},
        {"content": "Bare."},
    ]
    assert decoded(rerank, "gen_ai.retrieval.documents") == []
    assert decoded(tool, "gen_ai.tool.call.arguments") == {"amount": 3}
    assert decoded(tool, "gen_ai.tool.call.result") == {"yen": 480}
    assert attributes(chat)["gen_ai.usage.output_tokens"] == "0"
    assert root["events"][0]["name"] == "gen_ai.evaluation.result"
    assert attributes(root["events"][0]) == {
        "gen_ai.evaluation.name": "polite",
        "gen_ai.evaluation.score.value": 1.0,
    }
    resource = json.loads(path.read_text().splitlines()[0])["resourceSpans"][0]["resource"]
    assert attributes(resource)["service.version"] == "v7"


def test_an_openai_response_keeps_its_tool_calls_and_can_be_replayed(path):
    from openai.types.chat import ChatCompletion

    calls = [
        {"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}},
        {"id": "b", "type": "function", "function": {"name": "f", "arguments": '{"x'}},
    ]
    message = {"role": "assistant", "tool_calls": calls}
    choice = {"index": 0, "finish_reason": "tool_calls", "message": message}
    completion = ChatCompletion(
        id="1", created=0, model="small-1", object="chat.completion", choices=[choice]
    )
    history = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]},
        completion.choices[0].message,
        {"role": "tool", "tool_call_id": "a", "content": "2"},
    ]
    with Recorder(path) as record, record.chat("small", history) as chat:
        chat.openai_response(completion)

    [span] = spans(path)
    requested = [
        {"type": "tool_call", "id": "a", "name": "f", "arguments": {"x": 1}},
        {"type": "tool_call", "id": "b", "name": "f", "arguments": '{"x'},
    ]
    assert decoded(span, "gen_ai.output.messages") == [
        {"role": "assistant", "parts": requested, "finish_reason": "tool_calls"}
    ]
    assert [message["parts"] for message in decoded(span, "gen_ai.input.messages")] == [
        [{"type": "text", "content": "Hi"}],
        requested,
        [{"type": "tool_call_response", "id": "a", "response": "2"}],
    ]
    assert "gen_ai.usage.input_tokens" not in attributes(span)


@pytest.mark.parametrize("error", [TimeoutError, KeyboardInterrupt, asyncio.CancelledError])
def test_an_exception_fails_its_spans_and_propagates(path, error):
    with pytest.raises(error), Recorder(path) as record, record.question("Q"), record.chat("m", ""):
        raise error("too slow")
    status = {"code": 2, "message": f"{error.__name__}: too slow"}
    assert [span["status"] for span in spans(path)] == [status, status]
    assert __file__ not in path.read_text()


@pytest.mark.parametrize("documents", ["text", {"id": "a"}, [{"id": "a", "txt": "b"}], [("a",)]])
def test_documents_in_another_shape_are_refused(path, documents):
    with (
        Recorder(path) as record,
        record.retrieval("Q") as retrieval,
        pytest.raises(TypeError, match="document"),
    ):
        retrieval.documents(documents)


def test_the_passages_of_a_sample_are_documents_too(path):
    with Recorder(path) as record, record.retrieval("Q") as retrieval:
        retrieval.documents([{"id": "a", "text": "A."}])
    assert decoded(spans(path)[0], "gen_ai.retrieval.documents") == [{"id": "a", "content": "A."}]


def test_an_earlier_run_is_neither_mixed_in_nor_lost_unless_asked(path):
    for if_exists, count in [("fail", 1), ("append", 2), ("replace", 1)]:
        with Recorder(path, if_exists=if_exists) as record:
            ask(record)
        with pytest.raises(FileExistsError, match="if_exists='replace'"):
            Recorder(path)
        assert len(spans(path)) == count


def test_the_environment_cannot_clip_or_sample(path, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "10")
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "1")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    with Recorder(path) as record, record.retrieval("Q") as retrieval:
        retrieval.documents(["word " * 100] * 200)
    assert (
        decoded(spans(path)[0], "gen_ai.retrieval.documents") == [{"content": "word " * 100}] * 200
    )


def test_half_a_surrogate_pair_does_not_lose_the_answer(path):
    with Recorder(path) as record, record.question("Q") as question:
        question.answer("cut \ud83d")
    assert decoded(spans(path)[0], "gen_ai.output.messages")[0]["parts"][0]["content"] == "cut ?"


def test_concurrent_questions_keep_their_own_steps(path):
    async def answer(record, query):
        with record.question(query, case_id=query):
            await asyncio.sleep(0)
            with record.retrieval(query):
                await asyncio.sleep(0)

    async def both(record):
        await asyncio.gather(answer(record, "a"), answer(record, "b"))

    with Recorder(path) as record:
        asyncio.run(both(record))
    case_of = {span["spanId"]: attributes(span).get("spanscore.case_id") for span in spans(path)}
    assert [
        (case_of[span["parentSpanId"]], attributes(span)["gen_ai.retrieval.query.text"])
        for span in spans(path)
        if span["name"] == "retrieval"
    ] == [("a", "a"), ("b", "b")]


def test_without_a_file_spans_are_sent(received):
    with Recorder() as record:
        ask(record)
    assert received == ["invoke_workflow question"]


def test_with_a_file_nothing_goes_to_the_environments_endpoint(path, received):
    with Recorder(path) as record:
        ask(record)
    assert (received, len(spans(path))) == ([], 1)


def test_spans_that_the_receiver_did_not_get_are_an_error(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("SPANSCORE_RECEIVER", "OTEL_EXPORTER_OTLP_ENDPOINT"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ConnectionError, match="1 spans"), Recorder() as record:
            ask(record)


def test_the_receiver_gets_the_spans_as_well_as_the_file(path, received, monkeypatch):
    monkeypatch.setenv("SPANSCORE_RECEIVER", os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"])
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    with Recorder(path) as record:
        ask(record)
    assert received == [span["name"] for span in spans(path)] == ["invoke_workflow question"]


def test_the_applications_provider_is_shared_and_left_running(path):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("application")
    with Recorder(path, provider=provider) as record, record.question("Q"):
        tracer.start_span("inside").end()
    tracer.start_span("after").end()

    inside, root = spans(path)
    assert inside["parentSpanId"] == root["spanId"]
    assert [s.name for s in exporter.get_finished_spans()] == ["inside", root["name"], "after"]


def test_a_span_of_another_provider_is_not_a_parent(path):
    with Recorder(path) as record, TracerProvider().get_tracer("web").start_as_current_span("GET"):
        ask(record)
    assert "parentSpanId" not in spans(path)[0]


@pytest.mark.parametrize("reason", ["length", None])
def test_a_finish_reason_is_recorded_only_if_given(path, reason):
    with Recorder(path) as record, record.chat("m", "Q") as chat:
        chat.response("It is cut", finish_reason=reason)
    [reply] = decoded(spans(path)[0], "gen_ai.output.messages")
    assert reply.get("finish_reason") == reason
