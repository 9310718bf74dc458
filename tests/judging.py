"""A small project with a scripted judge, for the judge's tests. PYTEST_DONT_REWRITE"""

import asyncio
import json
import os
import selectors
import ssl
from contextlib import ExitStack
from pathlib import Path

import pytest
from scripted_server import ScriptedServer, completion, overlap_judge

CACHE = Path("judge-cache.jsonl")
FEE = "The fee is 300 EUR."


def row(id="q", answer=FEE, **fields):
    usual = {"query": f"What is the fee ({id})?", "reference_answer": FEE, "contexts": [FEE]}
    return {"id": id, "answer": answer} | usual | fields


def write_rows(rows, name="run.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def write_settings(url, extra="", model="scripted"):
    address = f'base_url = "{url}"' if url else ""
    Path("gate.toml").write_text(
        f'[judge]\nmodel = "{model}"\n{address}\n{extra}', encoding="utf-8"
    )


def closed_port():
    """The address of a server that has just stopped."""
    with ScriptedServer() as server:
        return server.url


def cached():
    return [json.loads(line) for line in CACHE.read_bytes().splitlines()] if CACHE.exists() else []


@pytest.fixture
def serve(cli, monkeypatch):
    """Starts a scripted judge, and names it in gate.toml."""
    monkeypatch.setattr("spanscore.judge.chat.client.FIRST_WAIT_SECONDS", 0.001)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    load, bundle = ssl.SSLContext.load_verify_locations, ssl.get_default_verify_paths()

    def load_own(context, cafile=None, *others, **named):
        """No test's server is known to the system's authorities, which take 50 ms to load."""
        if cafile != bundle.openssl_cafile:
            load(context, cafile, *others, **named)

    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", load_own)
    with ExitStack() as servers:

        def start(script=overlap_judge, extra="", latency=0.0):
            server = servers.enter_context(ScriptedServer(script, latency))
            write_settings(server.url, extra)
            return server

        yield start


class _SimulatedTime(selectors.DefaultSelector):
    """Where an event loop would wait, this moves its clock on instead."""

    now = 0.0

    def select(self, timeout=None):
        self.now += timeout or 0
        return super().select(None if timeout is None else 0)

    def event_loop(self):
        loop = asyncio.SelectorEventLoop(self)
        loop.time = lambda: self.now
        return loop


@pytest.fixture
def simulate(serve, monkeypatch):
    """A judge that replies once `await wait(body)` ends, in simulated time. Gives its requests."""
    monkeypatch.setattr("asyncio.events.new_event_loop", lambda: _SimulatedTime().event_loop())

    def start(wait, extra=""):
        requests = []

        async def post(_, body):
            requests.append(body)
            await wait(body)
            return completion(overlap_judge(body), model=body["model"]).body

        monkeypatch.setattr("spanscore.judge.chat.connection.Connection.post", post)
        serve(extra=extra)
        return requests

    return start


@pytest.fixture
def score(cli):
    """Scores rows through the command line."""

    def run(rows, metrics, *flags):
        write_rows(rows)
        return cli("score", "run.jsonl", "--json", "--metrics", metrics, *flags)

    return run


def scores(finished, metric):
    assert finished.code == 0, finished.text
    return [case["scores"][metric] for case in finished.json["cases"]]
