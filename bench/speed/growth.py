"""How CPU time grows when one dimension of the input is made ten times as large.

python -m bench.speed.growth WORD... tries only the rows whose names have one of the words.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from math import isqrt
from pathlib import Path
from typing import NamedTuple

from bench.markdown import table
from bench.speed import jobs, spans
from bench.speed import workloads as w
from bench.speed.exchanges import Shape
from bench.speed.timing import Job, scaled, scratch, time_job

HEADER = ("Command", "Grows in", "Size", "CPU s", "Ten times the size", "Ratio")

Maker = Callable[[Path, int], Job]


class Row(NamedTuple):
    command: str
    dimension: str
    size: int
    maker: Maker
    least: int = 2  # the size whose time is taken off, as start-up and the work that does not grow


def by(field: str, job, *arguments, **sizes: int) -> Maker:
    """A job on workloads that differ in one field of their shape."""
    return lambda folder, size: job(folder, Shape(**sizes | {field: size}), *arguments)


def by_cases(job, *arguments, **sizes: int) -> Maker:
    return by("cases", job, *arguments, **sizes)


def in_one_conversation(layout: w.Layout) -> Maker:
    return lambda folder, size: jobs.score(folder, Shape(size, turns=size), layout)


def by_spans(cases: int, *, nested: bool) -> Maker:
    def job(folder: Path, size: int) -> Job:
        alter = partial(w.with_more_spans, size, nested=nested)
        return jobs.score(folder, Shape(cases), w.traced(alter=alter))

    return job


def by_facts(folder: Path, size: int) -> Job:
    return jobs.score(folder, Shape(10, facts=size, passage_length=size), w.samples)


def by_history(folder: Path, size: int) -> Job:
    """Each call is sent all the earlier ones, so a trace's size goes by the square of its calls."""
    return jobs.score(folder, Shape(6, calls=isqrt(size)), AGENT)


def by_tags(job, *arguments) -> Maker:
    return lambda folder, size: job(folder, Shape(20 * size, tags=size), *arguments)


def on_tables(field: str, command: str, says: str, **sizes: int) -> Maker:
    return lambda folder, size: jobs.on_score_tables(folder, command, says, **sizes | {field: size})


def altered(alter) -> Maker:
    return by_cases(jobs.score, w.traced(alter=alter))


def on_results(command: str, says: str) -> Maker:
    return by_cases(jobs.on_results, command, says)


def on_stored(command: str, dimension: str, maker: Maker) -> Row:
    """A command that reads results. Its cost of resampling hardly grows past 250 cases."""
    return Row(command, dimension, 1000, maker, least=250)


AGENT, ALL_AT_ONCE = w.traced(spans.agent), w.traced(partial(spans.agent, at_once=10**6))
GATE, BOTH = "gate runs/1.csv --baseline runs/0.csv", "before.json after.json"
BY_TAG = "score after.json --by tag"
PRUNE = partial(jobs.with_large_cache, command="cache prune run.jsonl", says="cache")

ROWS = [
    Row("score", "RAG traces", 150, by_cases(jobs.score)),
    Row("score", "agent traces", 150, by_cases(jobs.score, AGENT, calls=2)),
    Row("score", "samples", 150, by_cases(jobs.score, w.samples)),
    Row("score", "traces, with no gold set", 150, by_cases(jobs.score_without_gold)),
    Row("score", "files of a trace each", 150, by_cases(jobs.score, w.file_per_trace, turns=3)),
    Row("score", "traces without a root", 150, altered(w.without_root)),
    Row("score", "cases split over two traces", 150, altered(w.in_fragments)),
    Row("score", "questions that are only inside prompts", 150, altered(w.question_in_prompt)),
    Row("score", "cases in one trace", 150, altered(w.in_one_trace)),
    Row("score", "spans in a trace", 1000, by_spans(10, nested=False)),
    Row("score", "depth of a trace", 19, by_spans(400, nested=True)),
    Row("score", "passages in a prompt", 100, by("passages", jobs.score, cases=10)),
    Row("score", "passage length", 200, by("passage_length", jobs.score, cases=10)),
    Row("score", "answer length", 60, by("answer_length", jobs.score, cases=15)),
    Row("score", "gold facts, and the passages that hold them", 50, by_facts),
    Row("score", "reference answers", 200, by("references", jobs.score, w.samples, cases=10)),
    Row("score", "parallel tool calls", 50, by("calls", jobs.score, ALL_AT_ONCE, cases=10)),
    Row("score", "messages sent again to an agent", 1600, by_history),
    Row("score", "turns of a traced conversation", 150, in_one_conversation(jobs.RAG)),
    Row("score", "turns of a chat log", 100, in_one_conversation(w.chat_log)),
    Row("score", "repeats", 15, by("repeats", jobs.score, cases=10)),
    Row("score --by tag", "tags, of 20 cases each", 15, by_tags(jobs.on_results, BY_TAG, "topic")),
    Row("score", "cases for a judge", 50, by_cases(jobs.with_judge, "score run.jsonl", "faith")),
    Row("inspect", "traces", 150, by_cases(jobs.inspect)),
    on_stored("gate", "cases", by_cases(jobs.gate)),
    Row("gate", "cases, with `--unpaired`", 2000, by_cases(jobs.gate, "--unpaired")),
    on_stored("gate", "cases, with an anchor", by_cases(jobs.gate_with_anchor)),
    Row("gate", "tags, of 20 cases each", 15, by_tags(jobs.gate)),
    Row("gate", "metrics", 30, on_tables("metrics", GATE, "recall@1", cases=100)),
    on_stored("accept", "cases", by_cases(jobs.accept)),
    on_stored("compare", "cases", on_results(f"compare {BOTH}", "mrr")),
    on_stored("rank", "cases", on_results(f"rank {BOTH}", "before")),
    Row("rank", "runs", 10, on_tables("runs", "rank {runs}", "recall@1", cases=300, metrics=1)),
    on_stored("report", "cases", on_results(f"report {BOTH}", "report.html")),
    Row("report", "runs", 10, on_tables("runs", "report {runs}", "report.html", cases=100)),
    on_stored("calibrate", "labelled cases", by_cases(jobs.calibrate)),
    Row("gold check", "rows and documents", 300, by_cases(jobs.gold_check)),
    Row("gold check", "document length", 100, by("passage_length", jobs.gold_check, cases=20)),
    on_stored("gold pool", "cases", on_results(f"gold pool {BOTH} --gold gold.jsonl", "sheet.csv")),
    Row("gold add", "cases", 500, by_cases(jobs.gold_add)),
    Row("gold draft", "rows and documents", 100, by_cases(jobs.gold_draft)),
    Row("cache prune", "replies", 20_000, PRUNE),
    Row("init", "traces", 150, by_cases(jobs.init)),
    Row("run", "questions for a function", 150, by_cases(jobs.run, "call")),
    Row("pull", "traces", 150, by_cases(jobs.pull)),
    on_stored("export", "cases", by_cases(jobs.export, "--to phoenix --url")),
]


def cpu_seconds(row: Row, size: int) -> float:
    with scratch() as folder:
        job = row.maker(folder, size)
        if size == row.least:  # perhaps too few cases for a verdict
            job = Job(job.command, codes=(0, 1, 3))
        return time_job(folder, job, warm=True).cpu


def measured(row: Row) -> tuple[object, ...]:
    size = scaled(row.size, least=min(row.size, row.least + 30))
    least, once, tenfold = (cpu_seconds(row, each) for each in (row.least, size, 10 * size))
    once, tenfold = once - least, tenfold - least
    linear = (10 * size - row.least) / (size - row.least)  # over 10, with the least taken off
    ratio = f"{10 * tenfold / once / linear:.0f}" if once > 0.02 else "–"
    return f"`{row.command}`", row.dimension, size, f"{once:.2f}", f"{tenfold:.2f}", ratio


def tables() -> Iterator[str]:
    yield table(HEADER, map(measured, ROWS))


if __name__ == "__main__":
    for row in ROWS:
        if any(word in f"{row.command} {row.dimension}" for word in sys.argv[1:] or [""]):
            print(*measured(row), sep=" | ", flush=True)
