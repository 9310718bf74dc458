"""Each comparison runs spanscore and its yardstick on the same input, one after the other."""

import json
import shutil
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from bench.speed import peers, workloads
from bench.speed.timing import Timing, python, spanscore, timed

ROOT = Path(__file__).parents[2]

# The work, our timing, the yardstick, and its timing.
Comparison = tuple[str, Timing, str, Timing]

BARE_PASS = """
import json, sys
for line in open(sys.argv[1], encoding="utf-8"):
    json.loads(line)
"""
SCIPY = """
import numpy as np
from scipy.stats import bootstrap
before, after = (np.loadtxt(f, delimiter=",", skiprows=1) for f in ("before.csv", "after.csv"))
for column in (after - before).T[1:]:
    print(bootstrap([column], np.mean, n_resamples=10_000, batch=100, method="percentile"))
"""
RANX = """
from ranx import Qrels, Run, evaluate
qrels, run = Qrels.from_file("qrels", kind="trec"), Run.from_file("run", kind="trec")
print(evaluate(qrels, run, ["recall@10", "mrr", "ndcg@10"]))
"""
PYTREC_EVAL = """
import pytrec_eval as p
measures = {"recall_10", "recip_rank", "ndcg_cut_10"}
evaluator = p.RelevanceEvaluator(p.parse_qrel(open("qrels")), measures)
scores = evaluator.evaluate(p.parse_run(open("run")))
print({name: sum(case[name] for case in scores.values()) / len(scores) for name in measures})
"""


def start_up(folder: Path) -> Iterator[Comparison]:
    _copy_experiment(folder)
    imports = "import numpy, typer, rich.table"
    for command, codes in ((("score", "traces"), (0,)), (("gate",), (0, 1))):
        work = f"`{command[0]}`, the committed experiment"
        yield (
            work,
            spanscore(folder, *command, codes=codes),
            f"`{imports}`",
            python(folder, imports),
        )
    ragas = timed(folder, peers.program("ragas", "ragas"), "--help")
    yield "`--help`", spanscore(folder, "--help"), "`ragas --help`", ragas


def large_cache(folder: Path) -> Iterator[Comparison]:
    _copy_experiment(folder)
    small = spanscore(folder, "score", "traces")
    cache = folder / "judge-cache.jsonl"
    entries = [json.loads(line) for line in cache.read_text(encoding="utf-8").splitlines()]
    for number in range(100_000 - len(entries)):
        key = sha256(b"%d" % number).hexdigest()[: len(entries[number]["key"])]
        entries.append(entries[number] | {"key": key})
    lines = (json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries)
    cache.write_text("".join(sorted(lines)))
    large = spanscore(folder, "score", "traces")
    yield "warm judged `score`, 100,000 cache entries", large, "the committed cache", small


def agents(folder: Path) -> Iterator[Comparison]:
    for cases in (60, 2_000):
        workloads.write_traces(folder, workloads.AGENT, cases)
        workloads.write_eval_set(folder)
        ours = spanscore(folder, "score", "traces.jsonl", "--gold", "gold.jsonl")
        command = (peers.program("agentevals", "agentevals"), "run", "traces.jsonl")
        theirs = timed(folder, *command, "-e", "evalset.json", "-o", "summary", codes=(0, 1))
        yield f"`score`, {cases:,} agent traces", ours, "agentevals-cli", theirs


def reading(folder: Path) -> Iterator[Comparison]:
    for kind, run in (("RAG", workloads.RAG), ("agent", workloads.AGENT)):
        workloads.write_traces(folder, run, 10_000)
        bare = python(folder, BARE_PASS, "traces.jsonl")
        for form, name in (("JSON", "traces.jsonl"), ("protobuf", "traces.pb")):
            ours = spanscore(folder, "score", name, "--gold", "gold.jsonl")
            yield f"`score`, 10,000 {kind} traces, {form}", ours, "a bare `json.loads` pass", bare


def gating(folder: Path) -> Iterator[Comparison]:
    for cases, kind in ((60, "continuous"), (10_000, "discrete"), (10_000, "continuous")):
        workloads.write_score_tables(folder, cases, continuous=kind == "continuous")
        ours = spanscore(folder, "gate", "after.csv", "--baseline", "before.csv", codes=(1,))
        work = f"`gate`, {cases:,} cases, 10 {kind} metrics"
        yield work, ours, "`scipy.stats.bootstrap`", python(folder, SCIPY)


def ranking(folder: Path) -> Iterator[Comparison]:
    for cases in (60, 100_000):
        workloads.write_rankings(folder, cases)
        ours = spanscore(folder, "score", "samples.jsonl", "--metrics", "recall@10,mrr,ndcg@10")
        for name, script in (("ranx", RANX), ("pytrec_eval", PYTREC_EVAL)):
            command = (folder, peers.program("ranx"), "-c", script)
            if cases == 60:
                timed(*command, most=1)  # ranx compiles its metrics on first use
            yield f"ranking metrics, {cases:,} samples", ours, name, timed(*command)


def _copy_experiment(folder: Path) -> None:
    shutil.copytree(ROOT / "traces", folder / "traces")
    for name in ("gate.toml", "gold.jsonl", "labels.csv", "judge-cache.jsonl"):
        shutil.copy(ROOT / name, folder)


COMPARISONS = (start_up, large_cache, agents, reading, gating, ranking)
