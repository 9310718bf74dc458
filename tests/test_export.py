import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import grpc
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from spanscore.commands.run.receiver.server import receiving
from spanscore.commands.run.receiver.store import LOGS, Store
from spanscore.emit import Recorder
from spanscore.traces.reader import read_spans

GOLD = """\
{"id": "q1", "query": "What does a ticket cost?", "relevant_docs": ["fares"]}
{"id": "q2", "query": "Are dogs allowed?", "relevant_docs": ["pets"]}
{"id": "q3", "query": "Is there a cafe on board?", "relevant_docs": ["cafe"]}
{"id": "q4", "query": "Was this one ever asked?", "relevant_docs": ["none"]}
"""
FOUND = {
    "What does a ticket cost?": ["fares"],
    "Are dogs allowed?": ["bikes", "pets"],
    "Is there a cafe on board?": None,
}
KEY = "Authorization=Basic%20a2V5=="
ELSEWHERE = "https://other.invalid"
REJECTION = ExportLogsServiceResponse(
    partial_success={"rejected_log_records": 2, "error_message": "over quota"}
).SerializeToString()


@pytest.fixture
def export(cli):
    Path("gold.jsonl").write_text(GOLD)
    with Recorder("run.jsonl") as record:
        for query, found in FOUND.items():
            with record.question(query) as question:
                with record.retrieval(query) as retrieval:
                    if found:
                        retrieval.documents({"id": id, "content": id} for id in found)
                question.answer("An answer.")
    return lambda *flags, run="run.jsonl": cli(
        "export", run, "--gold", "gold.jsonl", "--metrics", "mrr", *flags
    )


@pytest.fixture
def back_end(tmp_path):
    store = Store((tmp_path / "received").open("xb", buffering=0))
    with receiving(store) as [url]:
        yield url
    store.close()


def received():
    return [
        event
        for event in read_spans(Path("received"))
        if event.attributes["gen_ai.evaluation.name"] == "mrr"
    ]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_each_score_lands_on_its_questions_span(export, back_end, protocol):
    done = export("--endpoint", back_end, "--protocol", protocol)
    assert done.code == 0, done.text
    assert "1 of 4 cases have no span" in done.text
    roots = [(s.trace_id, s.span_id) for s in read_spans(Path("run.jsonl")) if not s.parent_id]
    events = received()
    assert [(event.trace_id, event.span_id) for event in events] == roots
    assert {event.name for event in events} == {"gen_ai.evaluation.result"}
    assert [e.attributes.get("gen_ai.evaluation.score.value") for e in events] == [1.0, 0.5, None]
    assert [e.attributes.get("error.type") for e in events] == [None, None, "not_measured"]
    assert events[2].attributes["gen_ai.evaluation.explanation"]


def test_a_results_file_without_text_to_the_environments_endpoint(
    cli, export, back_end, monkeypatch
):
    cli("score", "run.jsonl", "--gold", "gold.jsonl", "--no-text", "--out", "results.json")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", back_end)
    done = export("--no-text", run="results.json")
    assert done.code == 0, done.text
    assert [e.attributes["spanscore.case_id"] for e in received()] == ["q1", "q2", "q3"]
    assert "explanation" not in Path("received").read_text()


def test_there_is_no_default_endpoint(export):
    for flags in ([], ["--endpoint", "collector"], ["--endpoint", "http://[::"]):
        done = export(*flags)
        assert (done.code, "http://localhost:4318" in done.text) == (2, True)


def test_scores_that_come_from_no_trace(export, back_end):
    Path("scores.csv").write_text("id,mrr\nq1,1\n")
    done = export("--endpoint", back_end, run="scores.csv")
    assert (done.code, "no span" in done.text) == (2, True)


@pytest.mark.parametrize(
    ("status", "kind", "body", "said"),
    [
        (401, "text/plain", b"", "HTTP 401"),
        (302, "text/plain", b"", "HTTP 302"),
        (200, "text/html", b"<html>Sign in</html>", "a web page"),
        (200, "application/x-protobuf", REJECTION, "rejected 2: over quota"),
        (200, "application/json", b'{"partialSuccess": {"rejectedLogRecords": "1"}}', "rejected 1"),
    ],
)
def test_a_failed_delivery_is_an_error(export, status, kind, body, said):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        done = export("--endpoint", f"http://me:secret@127.0.0.1:{server.server_port}?key=secret")
    assert (done.code, said in done.text) == (2, True), done.text
    assert "secret" not in done.text


def test_a_rejection_over_grpc_is_an_error(export):
    methods = {"Export": grpc.unary_unary_rpc_method_handler(lambda *_: REJECTION)}
    handler = grpc.method_handlers_generic_handler(LOGS.service, methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    done = export("--endpoint", f"http://127.0.0.1:{port}", "--protocol", "grpc")
    server.stop(0)
    assert (done.code, "over quota" in done.text) == (2, True)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_an_endpoint_that_is_down(export, monkeypatch, protocol):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.3")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = export("--endpoint", url, "--protocol", protocol)
    assert (done.code, "failed after 0 of" in done.text) == (2, True)


@pytest.fixture
def http_back_end():
    """Answers with each status of `statuses` in turn, then with 200, and keeps the headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.seen.append(self.headers)
            self.send_response_only(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("settings", "is_sent"),
    [
        ({"HEADERS": KEY}, True),
        ({"HEADERS": KEY, "ENDPOINT": "{here}/base"}, True),
        ({"LOGS_HEADERS": KEY, "LOGS_ENDPOINT": "{here}/v1/logs", "ENDPOINT": ELSEWHERE}, True),
        ({"HEADERS": KEY, "ENDPOINT": ELSEWHERE}, False),
        ({"HEADERS": KEY, "TRACES_ENDPOINT": ELSEWHERE}, False),
        ({"HEADERS": KEY, "ENDPOINT": "other.invalid:4317"}, False),
        ({"LOGS_HEADERS": KEY, "ENDPOINT": ELSEWHERE}, False),
        ({"LOGS_HEADERS": KEY, "LOGS_ENDPOINT": ELSEWHERE, "ENDPOINT": "{here}"}, False),
        ({"HEADERS": KEY, "ENDPOINT": ELSEWHERE, "LOGS_ENDPOINT": "{here}"}, False),
    ],
)
def test_a_key_goes_only_to_the_endpoint_that_it_was_set_for(
    export, http_back_end, monkeypatch, settings, is_sent
):
    for name, value in settings.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value.format(here=http_back_end.url))
    assert export("--endpoint", http_back_end.url).code == 0
    assert [h["Authorization"] for h in http_back_end.seen] == ["Basic a2V5==" if is_sent else None]


def test_headers_that_cannot_be_read_are_not_printed(export, http_back_end, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: secret")
    done = export("--endpoint", http_back_end.url)
    assert (done.code, "name=value" in done.text, "secret" in done.text) == (2, True, False)


def test_a_busy_back_end_is_tried_again(export, http_back_end):
    http_back_end.statuses = [503]
    assert (export("--endpoint", http_back_end.url).code, len(http_back_end.seen)) == (0, 2)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_compression(export, back_end, monkeypatch, protocol):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    assert export("--endpoint", back_end, "--protocol", protocol).code == 0
    assert len(received()) == 3


def test_traffic_is_exported_whole_beside_a_gold_set_that_it_does_not_ask(cli, export, back_end):
    Path("gold.jsonl").write_text("\n".join(GOLD.splitlines()[::3]))
    done = cli("export", "run.jsonl", "--endpoint", back_end)
    assert done.code == 0 and "this is traffic" in done.text, done.text
    assert len({event.trace_id for event in read_spans(Path("received"))}) == len(FOUND)
