"""python -m bench.speed.workloads LAYOUT FOLDER CASES

Writes a run in one of the layouts below, with its gold.jsonl, and its right scores in right.json.
"""

import json
import random
import sys
from base64 import b64encode
from collections.abc import Callable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from bench.data import write_rows
from bench.speed import spans
from bench.speed.exchanges import Exchange, Shape, exchanges, right_scores

SPANS_A_LINE = 64
SECOND = 1000 * spans.MILLISECOND

# A layout writes the exchanges at a path.
Layout = Callable[[Path, list[Exchange]], None]


def write(folder: Path, layout: Layout, shape: Shape, name="run", version=0) -> Path:
    """Returns the run's file or folder."""
    run = exchanges(shape, version)
    path = folder / (name if layout is file_per_trace else f"{name}.jsonl")
    layout(path, run)
    write_rows(folder / "gold.jsonl", (exchange.gold for exchange in run[: shape.cases]))
    (folder / "right.json").write_text(json.dumps(right_scores(run)))
    return path


def check(folder: Path, results: str = "results.json") -> None:
    """Stops unless the results file has the right scores: speed without the work is no speed."""
    measured = json.loads((folder / results).read_bytes())["metrics"]
    for name, right in json.loads((folder / "right.json").read_bytes()).items():
        if measured[name]["failed"] or abs(measured[name]["mean"] - right) > 1e-9:
            sys.exit(f"{folder / results}: {name} should be {right}, and is {measured[name]}")


def traced(tracer=spans.rag, alter=lambda trace: trace) -> Layout:
    """One file of traces, each changed by `alter`, in batches as an exporter sends them."""

    def layout(path: Path, run: list[Exchange]) -> None:
        remaining = chain.from_iterable(map(alter, traces(run, tracer)))
        with path.open("w", encoding="utf-8") as file:
            while batch := list(islice(remaining, SPANS_A_LINE)):
                file.write(spans.as_line(batch))

    return layout


def file_per_trace(path: Path, run: list[Exchange]) -> None:
    path.mkdir()
    for trace in traces(run, spans.rag):
        (path / f"{trace[0]['traceId']}.json").write_text(spans.as_line(trace), encoding="utf-8")


def samples(path: Path, run: list[Exchange]) -> None:
    rows = (
        {"id": exchange.gold["id"], "query": exchange.question, "answer": exchange.answer}
        | {"contexts": [{"id": name, "text": text} for name, text in exchange.passages.items()]}
        for exchange in run
    )
    write_rows(path, rows)


def chat_log(path: Path, run: list[Exchange]) -> None:
    """A row of messages for each conversation. The passages come as a tool's result."""

    def messages(exchange: Exchange) -> Iterator[dict]:
        id, arguments = f"call-{exchange.gold['id']}", json.dumps({"query": exchange.question})
        call = {"id": id, "function": {"name": "search_docs", "arguments": arguments}}
        hits = [{"id": name, "text": text} for name, text in exchange.passages.items()]
        yield {"role": "user", "content": exchange.question}
        yield {"role": "assistant", "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": id, "content": json.dumps(hits)}
        yield {"role": "assistant", "content": exchange.answer}

    chats = groupby(run, lambda each: each.gold.get("conversation", each.question))
    write_rows(path, ({"messages": [*chain(*map(messages, turns))]} for _, turns in chats))


def without_root(trace: list[dict]) -> list[dict]:
    """As when the outer span belongs to a service that exports elsewhere."""
    return trace[:-1]


def only_clients(trace: list[dict]) -> list[dict]:
    """The search and the model call, right under the root."""
    kinds = ("RETRIEVER", "LLM")
    clients = [span for span in trace if span["attributes"]["openinference.span.kind"] in kinds]
    return [*(span | {"parentSpanId": trace[-1]["spanId"]} for span in clients), trace[-1]]


def in_fragments(trace: list[dict]) -> list[dict]:
    """As when only the clients are instrumented: the search and the model call are two traces."""
    clients = without_root(only_clients(trace))
    return [span | {"traceId": span["spanId"] * 2, "parentSpanId": ""} for span in clients]


def question_in_prompt(trace: list[dict]) -> list[dict]:
    """No value is the question: it is only a part of the one message that the model is sent."""
    search, model, root = only_clients(trace)
    question = search["attributes"].pop("input.value")
    instructions = model["attributes"]["llm.input_messages.0.message.content"]
    model["attributes"] = {k: v for k, v in model["attributes"].items() if "input" not in k} | {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": f"{instructions}\n\nQuestion: {question}\nAnswer:",
    }
    return [search, model, root | {"attributes": {}}]


def in_one_trace(trace: list[dict]) -> list[dict]:
    """As when a whole batch runs under one span, which is not exported."""
    trace[-1]["parentSpanId"] = "1" * 16
    return [span | {"traceId": "1" * 32} for span in trace]


def with_more_spans(count: int, trace: list[dict], *, nested: bool) -> list[dict]:
    """More steps that hand on the question and the answer: side by side, or one in the other."""
    *inner, root = trace
    ids = [f"{number + 1:016x}" for number in range(count)]
    parents = [*ids[1:], root["spanId"]] if nested else [root["spanId"]] * count
    for span in inner:
        if nested and span["parentSpanId"] == root["spanId"]:
            span["parentSpanId"] = ids[0]
    step = root if nested else inner[0]
    more = (step | {"spanId": a, "parentSpanId": b} for a, b in zip(ids, parents, strict=True))
    return [*inner, *more, root]


def traces(run: list[Exchange], tracer) -> Iterator[list[dict]]:
    rng = random.Random(run[0].answer)
    for number, exchange in enumerate(run):
        yield tracer(exchange, spans.START + number * SECOND, rng)


def write_score_tables(
    folder: Path, cases: int, metrics: int = 10, runs: int = 2, *, continuous: bool = True
) -> list[Path]:
    """0.csv, 1.csv and so on. The last is clearly worse, so that the gate runs all its tests."""
    names = [f"recall@{k}" for k in range(1, metrics + 1)]
    rng = np.random.default_rng(0)
    first = rng.beta(5, 2, (cases, metrics))
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}.csv" for number in range(runs)]
    for path, drop in zip(paths, np.linspace(0, 0.08, runs), strict=True):
        scores = (first + rng.normal(-drop, 0.15, first.shape)).clip(0, 1)
        np.savetxt(
            path,
            np.column_stack([np.arange(cases), scores if continuous else (scores * 2).round() / 2]),
            fmt=["%d"] + ["%.6g"] * metrics,
            delimiter=",",
            header=",".join(["id", *names]),
            comments="",
        )
    return paths


def write_frames(source: Path, target: Path) -> None:
    with source.open("rb") as lines, target.open("wb") as frames:
        frames.writelines(map(as_frame, lines))


def as_frame(line: str | bytes) -> bytes:
    """A line of OTLP JSON as the Collector writes it in protobuf."""
    message = ParseDict(json.loads(line, object_hook=_with_base64_ids), TracesData())
    return message.ByteSize().to_bytes(4) + message.SerializeToString()


def _with_base64_ids(fields: dict) -> dict:
    ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
    return fields | {key: b64encode(bytes.fromhex(fields[key])).decode() for key in ids}


# The layout, and what is particular to its shape.
LAYOUTS = {
    "rag": (traced(), {}),
    "long": (traced(), {"passages": 5, "passage_length": 9, "answer_length": 12}),
    "agent": (traced(spans.agent), {"passages": 3, "calls": 2}),
    "rootless": (traced(alter=without_root), {}),
    "fragments": (traced(alter=in_fragments), {}),
    "prompts": (traced(alter=question_in_prompt), {}),
    "files": (file_per_trace, {}),
    "samples": (samples, {}),
}


def write_named(folder: Path, name: str, cases: int) -> None:
    layout, sizes = LAYOUTS[name]
    write(folder, layout, Shape(cases, **sizes))


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    write_named(Path(sys.argv[2]), sys.argv[1], int(sys.argv[3]))
