"""A results file as the baseline, while the gold set and spanscore itself change under it."""

import json
import re
import sys
from pathlib import Path

import pytest
from helpers import write_rows

from spanscore.emit import Recorder

pytest_plugins = ["judging"]

TEXT_OR_NOT = pytest.mark.parametrize("flags", [[], ["--no-text"]], ids=["text", "no-text"])


def gold(size=40, edited=(), **edit):
    rows = [
        {
            "id": f"q{n}",
            "query": f"What does plan {n} cost?",
            "relevant_docs": [f"d{n}"],
            "reference_answer": f"{100 + n} EUR",
        }
        | (edit if n in edited else {})
        for n in range(size)
    ]
    write_rows("gold.jsonl", rows)


def answered(n, *, finds=True):
    passage = {"id": f"d{n}" if finds else "other", "text": f"Plan {n} costs {100 + n} EUR."}
    return {"id": f"q{n}", "answer": f"It costs {100 + n} EUR.", "contexts": [passage]}


def store_baseline(cli, flags=(), rows=None):
    gold()
    write_rows("old.jsonl", rows or map(answered, range(40)))
    assert cli("score", "old.jsonl", "--out", "baseline.json", *flags).code == 0


def gate(cli, rows, *flags):
    write_rows("new.jsonl", rows)
    return cli("gate", "new.jsonl", "--baseline", "baseline.json", "--json", *flags).json


def test_a_healthy_pass_is_short_and_has_no_warning(cli):
    store_baseline(cli)
    done = cli("gate", "old.jsonl", "--baseline", "baseline.json")
    assert done.out.startswith("PASS") and len(done.out.splitlines()) <= 15
    assert "(no judge)" in done.text and done.err == ""


@TEXT_OR_NOT
def test_an_edited_reference_hides_no_drop_in_retrieval(cli, flags):
    store_baseline(cli, flags)
    gold(edited=range(15), reference_answer="A little over 100 EUR")
    decision = gate(cli, [answered(n, finds=n >= 15) for n in range(40)])
    assert (decision["metrics"]["mrr"]["verdict"], decision["metrics"]["mrr"]["pairs"]) == (
        "block",
        40,
    )
    assert decision["metrics"]["answer_match"]["pairs"] == (25 if flags else 40)


def test_edited_rows_are_scored_afresh_from_the_evidence(cli):
    store_baseline(cli)
    gold(edited=range(30), relevant_docs=["elsewhere"])
    decision = gate(cli, map(answered, range(40)))
    row = decision["metrics"]["mrr"]
    assert (decision["verdict"], decision["edited"]) == ("pass", [])
    assert (row["baseline"], row["candidate"], row["pairs"]) == (0.25, 0.25, 40)


def test_every_trial_is_scored_afresh(cli):
    store_baseline(
        cli, rows=[answered(n, finds=trial < 3) for trial in range(4) for n in range(40)]
    )
    gold(edited=range(40), relevant_docs=["other"])
    assert cli("score", "baseline.json", "--json").json["metrics"]["mrr"]["mean"] == 0.25


@TEXT_OR_NOT
def test_an_edited_question_is_left_out_of_every_metric(cli, flags):
    store_baseline(cli, flags)
    gold(edited=[0], query="What was the price once?")
    decision = gate(cli, map(answered, range(40)))
    assert (decision["edited"], decision["metrics"]["mrr"]["pairs"]) == (["q0"], 39)


@TEXT_OR_NOT
def test_new_facts_and_a_respelt_question_cost_no_ranking_metric(cli, flags):
    store_baseline(cli, flags)
    gold(edited=[0], query="what does  plan 0 cost?", gold_facts=["100 EUR"])
    assert gate(cli, map(answered, range(40)))["metrics"]["mrr"]["pairs"] == 40


def test_rows_outside_a_sampled_baseline_cannot_fall_unnoticed(cli):
    store_baseline(cli, ["--sample", "25"])
    kept = {case["id"] for case in json.loads(Path("baseline.json").read_text())["cases"]}
    assert gate(cli, map(answered, range(40)))["verdict"] == "pass"
    assert (
        gate(cli, [answered(n, finds=f"q{n}" in kept) for n in range(40)])["verdict"]
        == "inconclusive"
    )


def test_a_failed_recording_has_no_verdict_by_any_route(cli):
    write_rows("gold.jsonl", [{"id": "q", "query": "Why?"}])
    for name in "old", "new":
        with Recorder(f"{name}/spans.jsonl") as record, record.question("Why?") as question:
            question.answer("Because it is so.")
    assert cli("gate", "new", "--baseline", "old").code == 0
    assert cli("run", "--out", "new", "--replace", "--", sys.executable, "-c", "exit(1)").code == 3
    assert cli("score", "old", "new").code == 0
    for candidate in "new", "results-new.json":
        done = cli("gate", candidate, "--baseline", "old")
        assert done.code == 3 and "latest recording failed" in done.text
    assert cli("gate", "results-old.json", "--baseline", "results-new.json").code == 0
    cli("report", "old", "new")
    assert "latest recording failed" in Path("report.html").read_text(encoding="utf-8")


@TEXT_OR_NOT
def test_deleted_rows_and_a_sample_cost_nothing(cli, flags):
    store_baseline(cli, flags)
    assert gate(cli, map(answered, range(40)), "--sample", "10")["verdict"] == "pass"
    gold(30)
    assert gate(cli, map(answered, range(30)))["verdict"] == "pass"
    gold(44)
    assert gate(cli, map(answered, range(44)), "--sample", "20")["verdict"] == "pass"


def test_a_sample_hides_no_lost_cases(cli):
    Path("a.csv").write_text("id,mrr\n" + "".join(f"q{n},1\n" for n in range(60)))
    Path("b.csv").write_text("id,mrr\n" + "".join(f"q{n},1\n" for n in range(30)))
    assert cli("gate", "b.csv", "--baseline", "a.csv", "--sample", "20").code == 3


@pytest.mark.parametrize(("crashes", "verdict"), [(0, "pass"), (1, "warn"), (10, "block")])
def test_new_rows_are_held_to_the_error_rate(cli, crashes, verdict):
    store_baseline(cli)
    gold(50)
    rows = [answered(n, finds=n < 40) for n in range(50 - crashes)]
    rows += [{"id": f"q{n}", "error": "boom"} for n in range(50 - crashes, 50)]
    decision = gate(cli, rows)
    assert (decision["verdict"], decision["causes"]) == (verdict, [])


def test_a_baseline_that_lost_cases_is_not_a_grown_gold_set(cli):
    store_baseline(cli, rows=[answered(n) for n in range(22)])
    decision = gate(cli, [answered(n, finds=n < 22) for n in range(40)])
    assert decision["verdict"] == "inconclusive"
    assert (decision["added"], len(decision["unrecorded"])) == ([], 18)


@TEXT_OR_NOT
def test_scores_of_an_old_version_are_measured_again_or_not_compared(cli, flags):
    store_baseline(cli, flags)
    path = Path("baseline.json")
    path.write_text(re.sub(r'("mrr": .*"signature":")v\d+', r"\1v0", path.read_text()))
    verdicts = {
        n: row["verdict"] for n, row in gate(cli, map(answered, range(40)))["metrics"].items()
    }
    assert (verdicts["mrr"], verdicts["recall@1"]) == ("inconclusive" if flags else "pass", "pass")


def test_a_metric_that_the_baseline_lacks_is_measured_from_its_evidence(cli):
    Path("narrow.toml").write_text('metrics = ["mrr"]\n[thresholds]\nanswer_match = false\n')
    store_baseline(cli, ["--config", "narrow.toml"])
    assert "answer_match" not in json.loads(Path("baseline.json").read_text())["metrics"]
    decision = gate(cli, [answered(n) | {"answer": "Bananas are yellow."} for n in range(40)])
    assert decision["metrics"]["answer_match"]["verdict"] == "block"
    assert decision["metrics"]["recall@1"]["pairs"] == 40


@pytest.mark.parametrize("change", [{"size": 50}, {"edited": range(9), "relevant_docs": ["x"]}])
def test_a_stored_candidate_that_no_longer_answers_the_gold_set_has_no_verdict(cli, change):
    store_baseline(cli, ["--no-text"])
    Path("candidate.json").write_bytes(Path("baseline.json").read_bytes())
    gold(**change)
    done = cli("gate", "candidate.json", "--baseline", "baseline.json")
    assert done.code == 3 and "since the candidate was scored" in done.text


def test_judged_metrics_come_from_the_cache_until_score_asks_the_judge(cli, serve):
    server = serve()
    store_baseline(cli, ["--metrics", "answer_correctness"])
    gold(edited=[0, 1], reference_answer="About 100 EUR")
    rows = [answered(n) | {"answer": f"The price is {100 + n} EUR."} for n in range(40)]
    write_rows("new.jsonl", rows)
    assert cli("score", "new.jsonl", "--metrics", "answer_correctness").code == 0

    def pairs_and_calls():
        before = len(server.requests)
        decision = gate(cli, rows, "--metrics", "answer_correctness")
        return decision["metrics"]["answer_correctness"]["pairs"], len(server.requests) - before

    assert pairs_and_calls() == (38, 0)
    assert cli("score", "baseline.json", "--metrics", "answer_correctness").code == 0
    assert pairs_and_calls() == (40, 0)


def test_a_baseline_with_the_candidates_name_is_called_by_its_file(cli):
    store_baseline(cli)
    assert (
        "old against baseline.json" in cli("gate", "old.jsonl", "--baseline", "baseline.json").text
    )
