"""Peak memory of `score --sample` on an archive, and on one ten times its size."""

from pathlib import Path

from bench.markdown import table
from bench.speed.timing import spanscore
from bench.speed.workloads import write_named

SIZES, SAMPLE = (3_000, 30_000), 200


def cells(cases):
    folder = Path(str(cases))
    folder.mkdir()
    write_named(folder, "rag", cases)
    (folder / "gold.jsonl").unlink()
    yield cases
    yield f"{(folder / 'run.jsonl').stat().st_size / 2**20:,.0f} MB"
    for flags in ["--sample", SAMPLE], []:
        took = spanscore(folder, "score", "run.jsonl", *flags)
        yield from (f"{took.megabytes:,.0f} MB", f"{took.cpu:.0f} s")


def tables():
    memory = [f"Peak memory with `--sample {SAMPLE}`", "CPU", "Peak memory without", "CPU"]
    yield table(["Questions", "Traces", *memory], map(cells, SIZES))
