"""Replays what a real model said. Any change to a request shows here as a miss."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
RECORDED = ROOT / "tests/data/judge"


def test_the_committed_cache_covers_the_committed_runs(cli):
    finished = cli("score", "--config", ROOT / "gate.toml", "--dry-run", "--json")
    assert finished.json["calls"] == 0 < finished.json["cached"]


@pytest.fixture
def replayed(cli):
    settings = ("--config", RECORDED / "gate.toml", "--offline", "--json")
    finished = cli("score", RECORDED / "samples.jsonl", *settings)
    assert finished.code == 0, finished.text
    return finished.json


def test_context_metrics_follow_the_gold_facts(replayed):
    rows = map(json.loads, (RECORDED / "samples.jsonl").read_text(encoding="utf-8").splitlines())
    recall_errors, useful_errors = [], 0
    for row, case in zip(rows, replayed["cases"], strict=True):
        holds = [[fact in c["text"] for fact in row["gold_facts"]] for c in row["contexts"]]
        if case["scores"]["context_recall"] != all(map(any, zip(*holds, strict=True))):
            recall_errors.append(row["id"])
        verdicts = case["findings"]["context_precision"]["verdicts"]
        useful_errors += sum(v["holds"] != any(h) for v, h in zip(verdicts, holds, strict=True))
    # The model is small. These are its own mistakes, of 12 cases and 36 passages.
    assert (recall_errors, useful_errors) == (["q05", "q49"], 7)


def test_g_eval_is_weighted_and_tells_figures_from_refusals(replayed):
    scores = {case["id"]: case["scores"]["specific"] for case in replayed["cases"]}
    assert all(scores[id] < 0.01 for id in ("q09", "q12", "q31", "q40"))
    assert all(0.9 < scores[id] < 1 for id in ("q01", "q05", "q10", "q15", "q49"))
    assert replayed["metrics"]["specific"]["signature"].endswith(":weighted")
