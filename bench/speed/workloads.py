"""Large inputs, made by copying small real runs with new ids, questions, answers and passages."""

import json
import random
import re
from base64 import b64encode
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

RUNS = Path(__file__).parents[2] / "tests/data/runs"
RAG, AGENT = "openinference-langchain-rag", "otelgenai-openai-agent"
CORPUS_VARIANTS = 2_000

# Marks of a fixed width, so that they can be replaced inside protobuf too.
CASE_MARK, PASSAGE_MARK, ID_MARK = "Ref 000000: ", "P0000 ", "c0ffee"


def write_traces(folder: Path, run: str, cases: int) -> None:
    """Writes gold.jsonl, and the same spans as traces.jsonl and traces.pb."""
    template = (RUNS / run / "traces.otlp.jsonl").read_text(encoding="utf-8")
    rows = _rows(RUNS / run / "gold.jsonl")
    expected = json.loads((RUNS / run / "expected.json").read_text(encoding="utf-8"))
    for start in {text[:16] for case in expected for text in case["contexts"] or ()}:
        template = template.replace(start, PASSAGE_MARK + start)
    for start in {
        text[:16] for case in expected for text in (case["query"], case["answer"]) if text
    }:
        template = template.replace(start, CASE_MARK + start)
    template = re.sub(r'(Id": ?")[0-9a-f]{6}(?=[0-9a-f]{10})', rf"\g<1>{ID_MARK}", template)
    text, binary = template.encode(), b"".join(map(as_frame, template.splitlines()))

    with (folder / "traces.jsonl").open("wb") as lines, (folder / "traces.pb").open("wb") as frames:
        for copy in range(-(-cases // len(rows))):
            serial = f"{copy + 1:06x}"
            lines.write(_copied(text, copy).replace(ID_MARK.encode(), serial.encode()))
            frames.write(_copied(binary, copy).replace(*map(bytes.fromhex, (ID_MARK, serial))))
    gold = (
        row | {"id": f"{row['id']}-{copy}", "query": f"Ref {copy:06}: {row['query']}"}
        for copy in count()
        for row in rows
    )
    _write_rows(folder / "gold.jsonl", islice(gold, cases))


def write_eval_set(folder: Path) -> None:
    """The agent's gold set as agentevals takes it, which is with arguments."""
    expected = json.loads((RUNS / AGENT / "expected.json").read_text(encoding="utf-8"))
    uses = [
        [{"name": c["name"], "args": c["arguments"]} for c in e["tool_calls"]] for e in expected
    ]
    cases = [
        {
            "eval_id": row["id"],
            "conversation": [
                {
                    "invocation_id": row["id"],
                    "user_content": {"role": "user", "parts": [{"text": row["query"]}]},
                    "intermediate_data": {"tool_uses": calls},
                }
            ],
        }
        for row, calls in zip(_rows(folder / "gold.jsonl"), cycle(uses))
    ]
    (folder / "evalset.json").write_text(json.dumps({"eval_set_id": "x", "eval_cases": cases}))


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
    _write_rows(folder / "samples.jsonl", rows)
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


def _copied(template: bytes, copy: int) -> bytes:
    renamed = template.replace(CASE_MARK.encode(), b"Ref %06d: " % copy)
    return renamed.replace(PASSAGE_MARK.encode(), b"P%04d " % (copy % CORPUS_VARIANTS))


def _rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _write_rows(path: Path, rows) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
