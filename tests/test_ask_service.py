"""`spanscore run --url`, against a server on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import write_rows

from spanscore.commands.run.ask import service
from spanscore.model.results_file import read_results

KEY = "sk-test-0123456789"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers, body))
        status, reply, *headers = self.server.reply(body) or (None, None)
        if status:
            self.send_response(status)
            kind = "text/plain" if isinstance(reply, str) else "application/json"
            for header in {"Content-Type": kind, **dict(headers)}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("BOT_KEY", KEY)
    monkeypatch.setattr(service, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(service, "DOWN_SECONDS", 0.02)
    monkeypatch.setattr(service, "BUSY_SECONDS", 0.02)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(cli, server):
    def run(reply, questions, settings="", *flags, path="/ask"):
        server.reply = reply
        Path("gate.toml").write_text(f"[pipeline]\n{settings}")
        rows = [{"query": row} if isinstance(row, str) else row for row in questions]
        write_rows("gold.jsonl", [{"id": row["query"], **row} for row in rows])
        url = f"http://127.0.0.1:{server.server_port}{path}"
        return cli("run", "--url", url, "--out", "out", *flags)

    return run


def cases():
    return [case.evidence for case in read_results(Path("results-out.json"))[0].cases]


def test_the_request_follows_the_settings_and_the_reply_is_read_from_its_paths(ask, server):
    settings = """
    body = { input = { messages = "{messages}" }, thread = "{conversation}", note = "k={k} {{k}}" }
    headers = { Authorization = "Bearer ${BOT_KEY}" }
    answer = "choices[0].text"
    contexts = "data.hits"
    [columns]
    model = "data.by"
    """
    data = {"hits": [{"id": "d", "text": "Né."}], "by": "m"}
    turns = [
        {"query": q, "conversation": "c", "reference_answer": "Secret."} for q in ('"{k}', "b")
    ]
    flags = ["--param", "k=3", "--param", "deep=true", "--param", "index=a/b"]
    reply = {"choices": [{"text": "Oui."}], "data": data}
    assert ask(lambda _: (200, reply), turns, settings, *flags, path="/{index}").code == 0
    (_, _, first), (path, headers, body) = server.seen
    said = [("user", '"{k}'), ("assistant", "Oui."), ("user", "b")]
    assert body == {
        "input": {"messages": [{"role": role, "content": text} for role, text in said]},
        "thread": first["thread"],
        "note": "k=3 {k}",
        "deep": True,
    }
    case = cases()[1]
    assert (path, headers["Authorization"]) == ("/a%2Fb", f"Bearer {KEY}")
    assert headers["traceparent"] == f"00-{case.trace_id}-{case.span_id}-01"
    assert (case.answer, case.passages, case.model) == ("Oui.", ["Né."], "m")


def test_each_way_of_failing_fails_one_case_and_no_key_is_kept(ask, server):
    released = threading.Event()
    script = {
        "text": ((200, "Né."), "Né."),
        "echo": ((200, {"answer": f"Key {KEY}", "debug": KEY}), "Key ${BOT_KEY}"),
        "denied": ((401, {"detail": f"bad key {KEY}"}), "HTTP 401"),
        "crash": ((500, "boom"), "HTTP 500: boom"),
        "moved": ((307, "", ("Location", "/other")), "HTTP 307"),
        "page": ((200, "<p>Sign in", ("Content-Type", "text/html")), "text/html"),
        "busy": ((429, ""), "stays busy"),
        "dropped": (None, "The request failed"),
        "hang": (None, "no answer within 2 s"),
        "later": ((200, {"answer": "At last."}), "At last."),
    }

    def reply(body):
        question = body["question"]
        if question == "hang":
            released.wait(60)
        is_new = [seen[2] for seen in server.seen].count(body) == 1
        return (429, "") if question == "later" and is_new else script[question][0]

    done = ask(reply, script, 'timeout = 2\nheaders.X-Key = "${BOT_KEY}"', path="/?k=${BOT_KEY}")
    released.set()
    assert done.code == 0, done.text
    for case in cases():
        assert script[case.gold.id][1] in (case.error_message or case.answer)
    once = [seen[2]["question"] for seen in server.seen]
    assert [q for q in script if once.count(q) > 1] == ["busy", "later"]
    assert KEY not in done.text
    assert not any(KEY in path.read_text() for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("settings", "reply", "message", "requests"),
    [
        ('answer = "data.reply"', (200, {"data": {"text": "A."}}), "has text at data.text", 3),
        ('answer = "data"', (200, {"data": {"text": "A."}}), "has text at data.text", 3),
        ("", (200, [{"text": "A."}]), "Set its path under [pipeline]", 3),
        ("", (404, ""), "HTTP 404", 3),
        ('body = { q = "{questoin}" }', None, "Did you mean 'question'?", 0),
        ('body = { q = "fixed" }', None, "must hold the question", 0),
        ('headers.Key = "${ABSENT_KEY}"', None, "ABSENT_KEY, which is not set", 0),
    ],
)
def test_a_fault_in_the_settings_stops_the_run(ask, server, settings, reply, message, requests):
    done = ask(lambda _: reply, "abcdefgh", settings)
    assert (done.code, message in done.text, len(server.seen)) == (2, True, requests), done.text


def test_a_service_that_stops_taking_questions_leaves_a_run_to_resume(ask, server):
    done = ask(lambda body: (200, "A.") if body["question"] == "a" else (429, ""), "abcd")
    assert done.code == 3 and "the same command will ask the rest" in done.text
    server.seen.clear()
    assert ask(lambda _: (200, "B."), "abcd").code == 0
    assert [seen[2]["question"] for seen in server.seen] == ["c", "d"]


def test_a_service_that_is_down_is_named(ask, server):
    server.shutdown(), server.server_close()
    done = ask(None, "ab", path=f"/?key={KEY}")
    assert done.code == 3 and "cannot be reached" in done.text and KEY not in done.text
