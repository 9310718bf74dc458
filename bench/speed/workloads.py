"""python -m bench.speed.workloads LAYOUT FOLDER CASES

Writes a run in one of the layouts below, with its gold.jsonl, and its right scores in right.json.
"""

import json
import random
import sys
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from bench.speed import spans
from bench.speed.exchanges import Exchange, Shape, exchanges, right_scores

SPANS_A_LINE = 64
SECOND = 1000 * spans.MILLISECOND

# A layout writes the exchanges at a path.
Layout = Callable[[Path, list[Exchange]], None]


def write(folder: Path, layout: Layout, shape: Shape, name="run.jsonl", version=0) -> None:
    run = exchanges(shape, version)
    layout(folder / name, run)
    write_rows(folder / "gold.jsonl", (exchange.gold for exchange in run))
    (folder / "right.json").write_text(json.dumps(right_scores(run)))


def check(folder: Path, results: str = "results.json") -> None:
    """Stops unless the results file has the right scores: speed without the work is no speed."""
    measured = json.loads((folder / results).read_bytes())["metrics"]
    for name, right in json.loads((folder / "right.json").read_bytes()).items():
        if measured[name]["failed"] or abs(measured[name]["mean"] - right) > 1e-9:
            sys.exit(f"{folder / results}: {name} should be {right}, and is {measured[name]}")


def traced(tracer=spans.rag, alter=lambda trace: trace, seconds_apart=1) -> Layout:
    """One file of traces, each changed by `alter`, in batches as an exporter sends them."""

    def layout(path: Path, run: list[Exchange]) -> None:
        remaining = chain.from_iterable(map(alter, _traces(run, tracer, seconds_apart)))
        with path.open("w", encoding="utf-8") as file:
            while batch := list(islice(remaining, SPANS_A_LINE)):
                file.write(spans.as_line(batch))

    return layout


def file_per_trace(path: Path, run: list[Exchange]) -> None:
    path.mkdir()
    for trace in _traces(run, spans.rag):
        (path / f"{trace[0]['traceId']}.json").write_text(spans.as_line(trace), encoding="utf-8")


def samples(path: Path, run: list[Exchange]) -> None:
    rows = (
        {"id": exchange.gold["id"], "query": exchange.question, "answer": exchange.answer}
        | {"contexts": [{"id": name, "text": text} for name, text in exchange.passages.items()]}
        for exchange in run
    )
    write_rows(path, rows)


def without_root(trace: list[dict]) -> list[dict]:
    """As when the outer span belongs to a service that exports elsewhere."""
    return trace[:-1]


def in_fragments(trace: list[dict]) -> list[dict]:
    """As when only the clients are instrumented: the search and the model call are two traces."""
    return [
        span | {"traceId": span["spanId"] * 2, "parentSpanId": ""}
        for span in trace
        if span["attributes"]["openinference.span.kind"] in ("RETRIEVER", "LLM")
    ]


def question_in_prompt(trace: list[dict]) -> list[dict]:
    """No value is the question: it is only a part of the one message that the model is sent."""
    search, model = (dict(span["attributes"]) for span in in_fragments(trace))
    question = search.pop("input.value")
    prompt = f"{model['llm.input_messages.0.message.content']}\n\nQuestion: {question}\nAnswer:"
    model = {key: value for key, value in model.items() if "input" not in key}
    model["llm.input_messages.0.message.role"] = "user"
    model["llm.input_messages.0.message.content"] = prompt
    root = trace[-1] | {"attributes": {}}
    place = {"traceId": root["traceId"], "parentSpanId": root["spanId"]}
    inner = zip(in_fragments(trace), (search, model), strict=True)
    return [*(span | place | {"attributes": attributes} for span, attributes in inner), root]


def _traces(run: list[Exchange], tracer, seconds_apart=1) -> Iterator[list[dict]]:
    rng = random.Random(run[0].answer)
    for number, exchange in enumerate(run):
        yield tracer(exchange, spans.START + number * seconds_apart * SECOND, rng)


def write_rankings(folder: Path, cases: int) -> None:
    """Ten documents a query, as samples.jsonl and as the TREC files qrels and run."""
    rng = random.Random(0)
    rows, qrels, run = [], [], []
    for case in range(cases):
        names = [f"d{number}" for number in rng.sample(range(1_000_000), 14)]
        relevant, ranking = rng.sample(names, 3), names[:10]
        contexts = [{"id": name} for name in ranking]
        rows.append({"id": f"q{case}", "query": f"Question {case}?"})
        rows[-1] |= {"relevant_docs": relevant, "contexts": contexts}
        qrels += (f"q{case} 0 {name} 1\n" for name in relevant)
        run += (f"q{case} Q0 {name} {at} {20 - at} x\n" for at, name in enumerate(ranking, 1))
    write_rows(folder / "samples.jsonl", rows)
    (folder / "qrels").write_text("".join(qrels))
    (folder / "run").write_text("".join(run))


def write_score_tables(folder: Path, cases: int, *, continuous: bool) -> None:
    """before.csv, and an after.csv that is worse, so that the gate runs its family-wise test."""
    metrics = [f"recall@{k}" for k in range(1, 11)]
    rng = np.random.default_rng(0)
    before = rng.beta(5, 2, (cases, len(metrics)))
    after = (before + rng.normal(-0.05, 0.2, before.shape)).clip(0, 1)
    for name, scores in (("before", before), ("after", after)):
        np.savetxt(
            folder / f"{name}.csv",
            np.column_stack([np.arange(cases), scores if continuous else (scores * 2).round() / 2]),
            fmt=["%d"] + ["%.6g"] * len(metrics),
            delimiter=",",
            header=",".join(["id", *metrics]),
            comments="",
        )


def as_frame(line: str | bytes) -> bytes:
    """A line of OTLP JSON as the Collector writes it in protobuf."""
    message = ParseDict(json.loads(line, object_hook=_with_base64_ids), TracesData())
    return message.ByteSize().to_bytes(4) + message.SerializeToString()


def _with_base64_ids(fields: dict) -> dict:
    ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
    return fields | {key: b64encode(bytes.fromhex(fields[key])).decode() for key in ids}


def write_rows(path: Path, rows: Iterable[dict]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


# The layout, the name of the run, and what is particular to its shape.
LAYOUTS = {
    "rag": (traced(), "run.jsonl", {}),
    "long": (traced(), "run.jsonl", {"passages": 5, "passage_length": 9, "answer_length": 12}),
    "agent": (traced(spans.agent), "run.jsonl", {"passages": 3, "calls": 2}),
    "rootless": (traced(alter=without_root), "run.jsonl", {}),
    "fragments": (traced(alter=in_fragments), "run.jsonl", {}),
    "prompts": (traced(alter=question_in_prompt), "run.jsonl", {}),
    "files": (file_per_trace, "run", {}),
    "samples": (samples, "run.jsonl", {}),
}


def write_named(folder: Path, name: str, cases: int) -> None:
    layout, run, sizes = LAYOUTS[name]
    write(folder, layout, replace(Shape(cases), **sizes), run)


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    write_named(Path(sys.argv[2]), sys.argv[1], int(sys.argv[3]))
