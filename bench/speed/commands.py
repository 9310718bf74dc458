"""Every command, and the Python API, on a small input and on a large one."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.markdown import table
from bench.speed import jobs
from bench.speed.exchanges import Shape
from bench.speed.timing import Job, scaled, scratch, time_job

SMALL, LARGE = 60, 10_000
ASKED, SENT = 500, 3_000  # large sizes where a case costs more, or a call to a server
BOTH = "before.json after.json"

Maker = Callable[[Path, Shape], Job]


def on_results(command: str, says: str) -> Maker:
    return partial(jobs.on_results, command=command, says=says)


def with_judge(command: str, says: str) -> Maker:
    return partial(jobs.with_judge, command=command, says=says, codes=(0, 1))


def in_python(maker: Maker, call: str, says: str) -> Maker:
    """The same input, given to the API."""

    def job(folder: Path, shape: Shape) -> Job:
        maker(folder, shape)
        return Job(f"import spanscore; print(spanscore.{call})", says)

    return job


def prune(folder: Path, shape: Shape) -> Job:
    return jobs.with_large_cache(folder, shape.cases, "cache prune run.jsonl", "cache")


def judge_on_all(command: str, says: str) -> Maker:
    return with_judge(f"{command} --sample {ASKED}", says)


SCORE, GATE = "score('run.jsonl', gold='gold.jsonl')", "gate('after.json', 'before.json')"
RANK = "rank('before.json', 'after.json')"
CALIBRATE = "calibrate('before.json', 'labels.csv', metric='recall@1')"

ROWS: list[tuple[str, int, Maker]] = [
    ("`score`", LARGE, jobs.score),
    ("`spanscore.score()`", LARGE, in_python(jobs.score, SCORE, "mrr")),
    ("`score`, judged", ASKED, with_judge("score run.jsonl", "faithfulness")),
    ("`inspect --json`", LARGE, jobs.inspect),
    ("`gate`", LARGE, jobs.gate),
    ("`spanscore.gate()`", LARGE, in_python(jobs.gate, GATE, "mrr")),
    ("`gate --unpaired`", LARGE, partial(jobs.gate, flags="--unpaired")),
    ("`gate`, with an anchor", LARGE, jobs.gate_with_anchor),
    ("`accept`", LARGE, jobs.accept),
    ("`compare`", LARGE, on_results(f"compare {BOTH}", "mrr")),
    ("`rank`", LARGE, on_results(f"rank {BOTH}", "before")),
    ("`spanscore.rank()`", LARGE, in_python(jobs.gate, RANK, "before")),
    ("`report`", LARGE, on_results(f"report {BOTH}", "report.html")),
    ("`calibrate`, all labelled", LARGE, jobs.calibrate),
    ("`spanscore.calibrate()`", LARGE, in_python(jobs.calibrate, CALIBRATE, "kappa")),
    ("`judge check`", ASKED, judge_on_all("judge check run.jsonl", "faithfulness")),
    ("`judge compare`", ASKED, judge_on_all("judge compare run.jsonl", "faithfulness")),
    ("`cache prune`, replies dropped", 100_000, prune),
    ("`gold check`", LARGE, jobs.gold_check),
    ("`gold pool`", LARGE, on_results(f"gold pool {BOTH} --gold gold.jsonl", "sheet.csv")),
    ("`gold add`", LARGE, jobs.gold_add),
    ("`gold draft`", ASKED, jobs.gold_draft),
    ("`init`", SENT, jobs.init),
    ("`run --call`", SENT, partial(jobs.run, way="call")),
    ("`run --url`", SENT, partial(jobs.run, way="url")),
    ("`run -- COMMAND`", SENT, partial(jobs.run, way="command")),
    ("`pull phoenix`", SENT, jobs.pull),
    ("`export --to phoenix`", LARGE, partial(jobs.export, flags="--to phoenix --url")),
    ("`export`, as OTLP logs", LARGE, partial(jobs.export, flags="--protocol http --endpoint")),
]


def measured(name: str, cases: int, maker: Maker) -> tuple[object, ...]:
    timings = []
    for size in (SMALL, cases := scaled(cases)):
        with scratch() as folder:
            timings.append(time_job(folder, maker(folder, Shape(size))))
    small, large = timings
    seconds = f"{large.wall:.1f}", f"{large.cpu:.1f}"
    return name, f"{small.wall:.2f}", cases, *seconds, round(large.megabytes)


def tables() -> Iterator[str]:
    header = ("Command", f"{SMALL} cases, s", "Large size", "Wall s", "CPU s", "Peak MB")
    yield table(header, (measured(*row) for row in ROWS))
