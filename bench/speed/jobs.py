"""Each function writes a command's input into an empty folder, and returns the job to time."""

import csv
import json
import random
import re
import shlex
import shutil
import sys
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.data import read_rows, write_rows
from bench.speed import spans, workloads
from bench.speed.exchanges import Shape, corpus, exchanges
from bench.speed.stand_in import PROJECT, stand_in
from bench.speed.timing import Job, prepare
from bench.speed.workloads import Layout, check

PIPELINE = Path(__file__).with_name("pipeline.py")
RAG = workloads.traced()
JUDGED = "faithfulness,answer_correctness"


def score(folder: Path, shape: Shape, layout: Layout = RAG, flags="--gold gold.jsonl") -> Job:
    run = workloads.write(folder, layout, shape).name
    return Job(f"score {run} {flags} --out results.json", check=check)


def score_without_gold(folder: Path, shape: Shape) -> Job:
    def has_every_case(folder: Path) -> None:
        assert len(json.loads((folder / "results.json").read_bytes())["cases"]) == shape.cases

    job = score(folder, shape, flags="")
    (folder / "gold.jsonl").unlink()
    return Job(job.command, check=has_every_case)


def inspect(folder: Path, shape: Shape) -> Job:
    workloads.write(folder, RAG, shape)
    return Job("inspect run.jsonl --gold gold.jsonl --json", says=f'"q{shape.cases - 1}"')


def gate(folder: Path, shape: Shape, flags="") -> Job:
    _copy_scored(folder, shape)
    return Job(f"gate after.json --baseline before.json {flags}", says="mrr", codes=(0, 1))


def gate_with_anchor(folder: Path, shape: Shape) -> Job:
    _copy_scored(folder, shape)
    prepare(folder, "accept before.json --baseline baseline.json")
    return Job("gate after.json --baseline baseline.json", says="anchor", codes=(0, 1))


def accept(folder: Path, shape: Shape) -> Job:
    gate_with_anchor(folder, shape)
    return Job("accept after.json --baseline baseline.json", says="baseline.json")


def on_results(folder: Path, shape: Shape, command: str, says: str, codes=(0,)) -> Job:
    """Any command that reads before.json, after.json and gold.jsonl."""
    _copy_scored(folder, shape)
    return Job(command, says=says, codes=codes)


def calibrate(folder: Path, shape: Shape) -> Job:
    """Nine labels in ten agree with the score."""
    _copy_scored(folder, shape)
    rng = random.Random(0)
    with (folder / "labels.csv").open("w", encoding="utf-8") as file:
        print("id,label", file=file)
        for case in json.loads((folder / "before.json").read_bytes())["cases"]:
            if (value := case["scores"]["recall@1"]) is not None:
                print(
                    case["id"], int(value if rng.random() < 0.9 else 1 - value), sep=",", file=file
                )
    return Job("calibrate before.json labels.csv --metric recall@1", says="kappa")


def gold_check(folder: Path, shape: Shape) -> Job:
    write_rows(folder / "gold.jsonl", (exchange.gold for exchange in exchanges(shape)))
    _write_corpus(folder, shape)
    return Job("gold check gold.jsonl --corpus corpus.jsonl", says=f"{shape.cases:,}")


def gold_draft(folder: Path, shape: Shape) -> Job:
    _write_corpus(folder, shape)
    _set_judge(folder)
    return Job(f"gold draft --corpus corpus.jsonl --count {shape.cases}", says="gold-draft.jsonl")


def gold_add(folder: Path, shape: Shape) -> Job:
    """A sheet with a grade for every passage that the run retrieved."""
    run = exchanges(shape)
    write_rows(folder / "gold.jsonl", (exchange.gold for exchange in run))
    with (folder / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["id", "query", "document", "text", "grade"])
        for each in run:
            for name, text in each.passages.items():
                grade = int(name in each.gold.get("relevant_docs", ()))
                sheet.writerow([each.gold["id"], each.question, name, text, grade])
    return Job("gold add sheet.csv --gold gold.jsonl", says="gold.jsonl")


def init(folder: Path, shape: Shape) -> Job:
    workloads.write(folder, RAG, shape)
    (folder / "gold.jsonl").unlink()
    return Job("init run.jsonl", says="gate.toml")


def with_judge(folder: Path, shape: Shape, command: str, says: str, codes=(0,)) -> Job:
    """Any command on the samples in run.jsonl, with a judge whose cache is empty."""
    workloads.write(folder, workloads.samples, shape)
    _set_judge(folder, f'gold = "gold.jsonl"\nmetrics = {json.dumps(JUDGED.split(","))}')
    return Job(command, says=says, codes=codes)


def with_large_cache(folder: Path, replies: int, command: str, says: str) -> Job:
    """Any command on 60 judged samples, with so many other replies in the cache."""
    job = with_judge(folder, Shape(60), command, says)
    prepare(folder, "score run.jsonl")
    path = folder / "judge-cache.jsonl"
    entries = read_rows(path)
    for number in range(replies):
        key = sha256(b"%d" % number).hexdigest()[: len(entries[number]["key"])]
        entries.append(entries[number] | {"key": key})
    lines = (json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries)
    path.write_text("".join(sorted(lines)), encoding="utf-8")
    return job


def run(folder: Path, shape: Shape, way: str) -> Job:
    """Recording alone, of a pipeline that answers at once."""
    workloads.write(folder, workloads.samples, shape)
    shutil.copy(PIPELINE, folder)
    rows = read_rows(folder / "run.jsonl")
    stand_in().replies = {r["query"]: {key: r[key] for key in ("answer", "contexts")} for r in rows}
    python = shlex.quote(sys.executable)
    pipeline = {
        "call": f"--call pipeline.py:answer --python {python}",
        "url": f"--url {stand_in().url}/ask",
        "command": f"-- {python} pipeline.py",
    }[way]

    def has_every_case(folder: Path) -> None:
        recorded = (folder / "spans.jsonl").read_text(encoding="utf-8")
        assert len(set(re.findall(r'"q\d+"', recorded))) == shape.cases

    flags = "--gold gold.jsonl --no-score --out spans.jsonl"
    return Job(f"run {flags} {pipeline}", check=has_every_case)


def pull(folder: Path, shape: Shape) -> Job:
    stand_in().traces = {
        trace[0]["traceId"]: list(map(spans.as_phoenix_row, trace))
        for trace in workloads.traces(exchanges(shape), spans.rag)
    }
    flags = f"--url {stand_in().url} --project {PROJECT} --out pulled.jsonl"
    return Job(f"pull phoenix {flags}", says=f"{shape.cases:,} traces")


def export(folder: Path, shape: Shape, flags: str) -> Job:
    return on_results(folder, shape, f"export before.json {flags} {stand_in().url}", "Sent")


def on_score_tables(folder: Path, command: str, says: str, **sizes: int) -> Job:
    """Any command on the score tables runs/0.csv, runs/1.csv and so on, which `{runs}` lists."""
    tables = workloads.write_score_tables(folder / "runs", **sizes)
    runs = " ".join(str(path.relative_to(folder)) for path in tables)
    return Job(command.format(runs=runs), says=says, codes=(0, 1))


def _copy_scored(folder: Path, shape: Shape) -> None:
    for name in ("before.json", "after.json", "gold.jsonl"):
        shutil.copy(Path(_scored(shape).name, name), folder)


@cache
def _scored(shape: Shape) -> TemporaryDirectory:
    """The results of two versions of the RAG pipeline, the second a little worse."""
    folder = Path((kept := TemporaryDirectory()).name)
    for version, name in enumerate(("before", "after")):
        layout = workloads.traced(alter=workloads.only_clients)
        traces = workloads.write(folder, layout, shape, name, version)
        prepare(folder, f"score {traces.name} --gold gold.jsonl --out {name}.json")
        check(folder, f"{name}.json")
        traces.unlink()
    return kept


def _write_corpus(folder: Path, shape: Shape) -> None:
    documents = corpus(shape).items()
    write_rows(folder / "corpus.jsonl", ({"id": id, "text": " ".join(s)} for id, s in documents))


def _set_judge(folder: Path, settings: str = "") -> None:
    judge = f'model = "scripted"\nbase_url = "{stand_in().url}/v1"\ncache = "judge-cache.jsonl"'
    (folder / "gate.toml").write_text(f"{settings}\n[judge]\n{judge}\n", encoding="utf-8")
