"""One loopback server that answers at once as a judge, a pipeline and Phoenix.

Its CPU time is the benchmark's own, and so is not counted.
"""

import json
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from bench.speed.prose import content_words
from tests.scripted_server import completion, material, overlap_judge

PROJECT = "helpdesk"


class StandIn(ThreadingHTTPServer):
    request_queue_size = 128  # A connection past the default of 5 is tried again a second later.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies: dict[str, dict] = {}  # the pipeline's, by question
        self.traces: dict[str, list[dict]] = {}  # Phoenix's rows, by trace

    def answer(self, route: str, query: dict, body) -> object:
        match route:
            case "completions":
                return completion(_judged(body), model=body["model"], prompt_tokens=10**4).body
            case "ask":
                return self.replies[body["question"]]
            case "projects":
                return {"data": [{"name": PROJECT}]}
            case "traces":
                start, ids = int(query.get("cursor", [0])[0]), list(self.traces)
                end = start + int(query["limit"][0])
                page = [{"trace_id": id} for id in ids[start:end]]
                return {"data": page, "next_cursor": str(end) if end < len(ids) else None}
            case "otlpv1":
                return {"data": [row for id in query["trace_id"] for row in self.traces[id]]}
        return {}  # to scores that are exported


@cache
def stand_in() -> StandIn:
    server = StandIn()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def _judged(body: dict) -> dict:
    if not body["messages"][0]["content"].startswith("You write test questions"):
        return overlap_judge(body)
    [passage] = material(body)["passages"].values()
    cases = {}
    for number, sentence in zip("12", passage.split(". "), strict=False):
        question = f"Who decides on {' or '.join(content_words(sentence)[::-1])}?"
        fact = " ".join(sentence.split()[1:9])
        cases[number] = {"fact": fact, "question": question, "answer": sentence}
    return {"cases": cases}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        route = url.path.rpartition("/")[2]
        if route == "logs":  # OTLP, to which an empty reply means that all was taken
            kind, data = "application/x-protobuf", b""
        else:
            reply = self.server.answer(route, parse_qs(url.query), json.loads(sent or "null"))
            kind, data = "application/json", json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
