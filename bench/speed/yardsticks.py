"""spanscore beside the least that its work could cost: its imports, and parsing JSON."""

import shutil
from collections.abc import Iterator

from bench.data import ROOT
from bench.markdown import table
from bench.speed import workloads
from bench.speed.timing import SIDE_BY_SIDE, Job, scaled, scratch, side_by_side, time_job

IMPORTS = "import numpy, typer, rich.table"
BARE_PASS = Job("import json\nfor line in open('run.jsonl', encoding='utf-8'): json.loads(line)")
WORKLOADS = [
    ("rag", "RAG traces", 10_000),
    ("agent", "agent traces", 10_000),
    ("long", "long RAG traces", 4_000),
]


def start_up() -> Iterator[tuple[object, ...]]:
    with scratch() as folder:
        shutil.copytree(ROOT / "traces", folder / "traces")
        for name in ("gate.toml", "gold.jsonl", "labels.csv", "judge-cache.jsonl"):
            shutil.copy(ROOT / name, folder)
        for job in (Job("score traces", "faithfulness"), Job("gate", "faithfulness", (0, 1))):
            ours, imports = time_job(folder, job), time_job(folder, Job(IMPORTS))
            yield f"`{job.command}`, on the demo", *side_by_side(ours, f"`{IMPORTS}`", imports)


def scoring(name: str, traces: str, cases: int) -> Iterator[tuple[object, ...]]:
    """Memory per case is the difference in peak memory between two sizes."""
    few, cases = scaled(1_000), scaled(cases, least=600)
    files = ["run.jsonl", "run.pb"] if name == "rag" else ["run.jsonl"]
    timings = {}
    for size in (few, cases):
        with scratch() as folder:
            workloads.write_named(folder, name, size)
            if "run.pb" in files:
                workloads.write_frames(folder / "run.jsonl", folder / "run.pb")
            for file in files:
                command = f"score {file} --gold gold.jsonl --out results.json"
                timings[file, size] = time_job(folder, Job(command, check=workloads.check))
            bare = time_job(folder, BARE_PASS)
            kilobytes = (folder / "run.jsonl").stat().st_size // 1000 // size
    for file in files:
        ours = timings[file, cases]
        held = (ours.megabytes - timings[file, few].megabytes) * 1024 / (cases - few)
        form = "as protobuf" if file == "run.pb" else f"of {kilobytes} kB"
        compared = side_by_side(ours, "`json.loads` of each line", bare)
        yield f"`score`, {cases:,} {traces} {form}", *compared, f"{held:.1f} kB"


def tables() -> Iterator[str]:
    rows = (row for workload in WORKLOADS for row in scoring(*workload))
    yield table(("Work", *SIDE_BY_SIDE, "Memory a case"), rows)
    yield table(("Work", *SIDE_BY_SIDE), start_up())
