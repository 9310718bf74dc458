"""spanscore beside the tools that users would pick instead, doing the same work."""

import json
import random
import sys
from collections.abc import Iterator
from math import isclose
from pathlib import Path

from bench.data import read_rows, write_rows
from bench.markdown import table
from bench.speed import peers, workloads
from bench.speed.timing import SIDE_BY_SIDE, scaled, scratch, side_by_side, spanscore, timed

TOOL_METRICS = ("tool_selection", "tool_arguments", "tool_order")
ANSWER_METRICS = ("answer_match", "answer_grounding", "broken_answer", "false_refusal")
RANKING_METRICS = ("recall@10", "mrr", "ndcg@10")

# Each prints its results as JSON on its last line.
SCIPY = """
import json, numpy as np
from scipy.stats import bootstrap
before, after = (np.loadtxt(f, delimiter=",", skiprows=1) for f in ("0.csv", "1.csv"))
options = {"n_resamples": 10_000, "batch": 100, "method": "percentile"}
found = (bootstrap([column], np.mean, **options) for column in (after - before).T[1:])
print(json.dumps([tuple(each.confidence_interval) for each in found]))
"""
RANX = """
import json
from ranx import Qrels, Run, evaluate
qrels, run = Qrels.from_file("qrels", kind="trec"), Run.from_file("run", kind="trec")
print(json.dumps([*evaluate(qrels, run, ["recall@10", "mrr", "ndcg@10"]).values()]))
"""
PYTREC_EVAL = """
import json, pytrec_eval as p
names = ["recall_10", "recip_rank", "ndcg_cut_10"]
scores = p.RelevanceEvaluator(p.parse_qrel(open("qrels")), names).evaluate(p.parse_run(open("run")))
print(json.dumps([sum(case[name] for case in scores.values()) / len(scores) for name in names]))
"""

Rows = Iterator[tuple[object, ...]]


def tool_calls(folder: Path, cases: int) -> Rows:
    """agentevals scores 1 where the calls are just those expected, as all three of ours then do."""
    workloads.write_named(folder, "agent", cases)
    _write_eval_set(folder)
    _ask_only_for_tools(folder)
    flags = "--gold", "gold.jsonl", "--metrics", ",".join(TOOL_METRICS), "--out", "results.json"
    ours = spanscore(folder, "score", "run.jsonl", *flags)
    command = peers.program("agentevals", "agentevals"), "run", "run.jsonl", "-e", "evalset.json"
    theirs = timed(folder, *command, "-o", "json", codes=(0, 1))  # 1: some case failed

    mine = {
        case["evidence"]["trace_id"]: all(case["scores"][name] == 1 for name in TOOL_METRICS)
        for case in json.loads((folder / "results.json").read_bytes())["cases"]
    }
    report, _ = json.JSONDecoder().raw_decode(theirs.output, theirs.output.index('{\n  "traces"'))
    assert mine == {trace["trace_id"]: trace["metrics"][0]["score"] for trace in report["traces"]}
    yield f"Tool calls of {cases:,} traces", *side_by_side(ours, "agentevals-cli", theirs)


def intervals(folder: Path, cases: int, *, continuous: bool) -> Rows:
    """The ends may differ by a twentieth of the interval, since each side draws for itself."""
    workloads.write_score_tables(folder, cases, continuous=continuous)
    ours = spanscore(folder, "gate", "1.csv", "--baseline", "0.csv", "--json", codes=(1,))
    theirs = timed(folder, sys.executable, "-c", SCIPY)

    rows = json.JSONDecoder().raw_decode(ours.output, ours.output.index("{"))[0]["metrics"]
    for row, (low, high) in zip(rows.values(), _last_line(theirs.output), strict=True):
        assert max(abs(row["low"] - low), abs(row["high"] - high)) < (high - low) / 20, row
    work = f"`gate`, {cases:,} cases, 10 {'continuous' if continuous else 'discrete'} metrics"
    yield work, *side_by_side(ours, "`scipy.stats.bootstrap`", theirs)


def rankings(folder: Path, cases: int) -> Rows:
    python = peers.program("ranx")
    _write_trec_files(folder, 60)
    timed(folder, python, "-c", RANX, most=1)  # It compiles its metrics on first use.
    _write_trec_files(folder, cases)
    flags = "--gold", "qrels", "--metrics", ",".join(RANKING_METRICS), "--out", "results.json"
    ours = spanscore(folder, "score", "run", *flags)
    means = json.loads((folder / "results.json").read_bytes())["metrics"]
    for name, script in (("ranx", RANX), ("pytrec_eval", PYTREC_EVAL)):
        theirs = timed(folder, python, "-c", script)
        for metric, mean in zip(RANKING_METRICS, _last_line(theirs.output), strict=True):
            assert isclose(means[metric]["mean"], mean), (name, metric)
        yield f"Recall, MRR and nDCG of {cases:,} queries", *side_by_side(ours, name, theirs)


def rows() -> Rows:
    with scratch() as folder:
        for cases in (60, scaled(2_000)):
            yield from tool_calls(folder, cases)
        for cases, continuous in ((60, True), (scaled(10_000), True), (scaled(10_000), False)):
            yield from intervals(folder, cases, continuous=continuous)
    with scratch() as folder:
        yield from rankings(folder, scaled(100_000))


def tables() -> Iterator[str]:
    yield table(("Work", *SIDE_BY_SIDE), rows())


def _last_line(output: str) -> list:
    return json.loads(output.splitlines()[-1])


def _ask_only_for_tools(folder: Path) -> None:
    """Leaves the gold set with what the eval set has, and switches off the metrics of answers."""
    rows = read_rows(folder / "gold.jsonl")
    kept = ({key: row[key] for key in ("id", "query", "expected_tools")} for row in rows)
    write_rows(folder / "gold.jsonl", kept)
    switches = "".join(f"{name} = false\n" for name in ANSWER_METRICS)
    (folder / "gate.toml").write_text(f"[thresholds]\n{switches}")


def _write_eval_set(folder: Path) -> None:
    """The gold set as agentevals takes it."""
    cases = []
    for row in read_rows(folder / "gold.jsonl"):
        calls = [
            {"name": call["name"], "args": call["arguments"]} for call in row["expected_tools"]
        ]
        turn = {
            "invocation_id": row["id"],
            "user_content": {"role": "user", "parts": [{"text": row["query"]}]},
            "intermediate_data": {"tool_uses": calls},
        }
        cases.append({"eval_id": row["id"], "conversation": [turn]})
    (folder / "evalset.json").write_text(json.dumps({"eval_set_id": "x", "eval_cases": cases}))


def _write_trec_files(folder: Path, cases: int) -> None:
    """Ten documents a query in `run`, and three relevant ones in `qrels`."""
    rng = random.Random(0)
    qrels, run = [], []
    for case in range(cases):
        names = [f"d{number}" for number in rng.sample(range(1_000_000), 14)]
        qrels += (f"q{case} 0 {name} 1\n" for name in rng.sample(names, 3))
        run += (f"q{case} Q0 {name} {at} {20 - at} x\n" for at, name in enumerate(names[:10], 1))
    (folder / "qrels").write_text("".join(qrels))
    (folder / "run").write_text("".join(run))
