"""Every command, and the Python API, on real-shaped traces of three sizes."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from bench.speed import workloads
from bench.speed.timing import Timing, python, spanscore

SIZES = (60, 10_000, 100_000)

API = "import spanscore; spanscore.score('traces.jsonl', gold='gold.jsonl').rows()"
COMMANDS = {
    "`score`, JSON": "score traces.jsonl --gold gold.jsonl --out before.json",
    "`score`, protobuf": "score traces.pb --gold gold.jsonl --out after.json",
    "`score`, no gold set": "score traces.jsonl --out found.json",
    "`inspect --json`": "inspect traces.jsonl --gold gold.jsonl --json",
    "`gate`": "gate after.json --baseline before.json",
    "`compare`": "compare before.json after.json",
    "`report`": "report before.json after.json --out report.html",
    "`calibrate`, every case labelled": "calibrate before.json labels.csv --metric recall@1",
    "`gold check`": "gold check --gold gold.jsonl --corpus corpus",
}


def time_commands(folder: Path, cases: int) -> Iterator[tuple[str, Timing]]:
    workloads.write_traces(folder, workloads.RAG, cases)
    _write_labels_and_corpus(folder)
    for name, command in COMMANDS.items():
        yield name, spanscore(folder, *command.split(), codes=(0, 1))
    yield "`spanscore.score(...)`", python(folder, API)


def _write_labels_and_corpus(folder: Path) -> None:
    rng = random.Random(0)
    rows = [json.loads(line) for line in (folder / "gold.jsonl").read_text().splitlines()]
    labels = "".join(f"{row['id']},{rng.randrange(2)}\n" for row in rows if row["answerable"])
    (folder / "labels.csv").write_text("id,label\n" + labels)
    (folder / "corpus").mkdir()
    for case in json.loads((workloads.RUNS / workloads.RAG / "expected.json").read_bytes()):
        for name, text in zip(case["doc_ids"], case["contexts"], strict=True):
            (folder / "corpus" / f"{name}.txt").write_text(text, encoding="utf-8")
