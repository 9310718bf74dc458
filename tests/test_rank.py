"""`spanscore rank`, through the command line and the API."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import write_rows
from msgspec import structs
from score_tables import SKIPPED, ones, results, save, write_table

import spanscore
from bench.sweeps import simulation


def tables(**runs):
    return [write_table(f"{name}.csv", columns) for name, columns in runs.items()]


def order(done, key="run"):
    return [run[key] for run in done.json["runs"]]


def samples(name, misses=0, tokens=100, crashes=0, model="small", cases=40):
    """Answers with their own gold rows. The first cases miss, and the last crash."""
    rows = []
    for at in range(cases):
        row = {"id": f"q{at}", "query": f"Question {at}?", "relevant_docs": ["d"]}
        if at >= cases - crashes:
            row["error"] = "boom"
        else:
            row |= {"contexts": [{"id": "x" if at < misses else "d"}], "model": model}
            row |= {"input_tokens": tokens, "output_tokens": 0} if tokens else {}
        rows.append(json.dumps(row) + "\n")
    Path(f"{name}.jsonl").write_text("".join(rows))
    return f"{name}.jsonl"


def test_the_cheapest_of_those_that_could_be_best_is_named(cli):
    runs = [
        samples("dear", 0, 900),
        samples("thrifty", 2, 300),
        samples("wasteful", 3, 600),
        samples("poor", 20, 100),
    ]
    done = cli("rank", *runs, "--json")
    assert (done.code, done.json["metric"], done.json["against"]) == (0, "mrr", "tokens")
    assert order(done) == ["dear", "thrifty", "wasteful", "poor"]
    assert order(done, "mean") == pytest.approx([1, 0.95, 0.925, 0.5])
    assert order(done, "could_be_best") == [True, True, True, False]
    assert order(done, "on_frontier") == [True, True, False, True]
    assert done.json["cheapest"] == "thrifty" == spanscore.rank(*runs).cheapest
    for command in ("rank", "score"):
        shown = cli(command, *runs)
        assert "3 of 4 runs could be best. Cheapest of those, by tokens: thrifty." in shown.text
        assert shown.out.count("\n") < 15


def test_the_report_shows_the_ranking_and_overwrites_no_run(cli):
    runs = [samples("a", 20), samples("b")]
    assert cli("rank", *runs, "--html", "r.html").code == 0
    assert "Best: b." in Path("r.html").read_text(encoding="utf-8")
    assert cli("rank", *runs, "--html", runs[0]).code == 2


def test_the_api_ranks_paths_results_and_rows():
    rows = [{"id": f"q{at}", "mrr": 0.25} for at in range(40)]
    ranking = spanscore.rank(rows, samples("a", 20), spanscore.score(samples("b")), rows)
    assert [row["run"] for row in ranking.rows()] == ["b", "a", "rows", "rows-2"]
    assert "Best: b." in repr(ranking)


def test_a_metric_outside_the_defaults_is_measured_and_keeps_its_expense(cli):
    done = cli("rank", samples("a", 4), samples("b"), "--metric", "Recall@7", "--json")
    assert (done.json["metric"], order(done)) == ("recall@7", ["b", "a"])
    assert order(done, "expense") == [100, 100]


def test_stored_results_are_costed_at_todays_prices(cli):
    cli("score", samples("a", model="large"), samples("b", tokens=500), "--no-text", "--out", "out")
    assert "[prices]" in cli("rank", "out", "--against", "cost").err
    Path("gate.toml").write_text(
        "[prices]\nlarge = { input = 10, output = 0 }\nsmall = { input = 1, output = 0 }"
    )
    done = cli("rank", "out", "--json")
    assert (done.json["against"], order(done)) == ("cost", ["b", "a"])
    assert order(done, "expense") == pytest.approx([0.0005, 0.001])


def test_unknown_expense_and_crashes_are_never_cheap(cli):
    runs = [samples("known"), samples("silent", tokens=None), samples("flaky", 0, 1, crashes=4)]
    done = cli("rank", *runs, "--json")
    assert done.json["cheapest"] == "known"
    assert order(done, "expense") == [100, None, None]
    assert order(done, "on_frontier") == [True, False, False]


@pytest.mark.parametrize("gap", [SKIPPED, None, "absent"])
@pytest.mark.parametrize("metric", ["faithfulness", "broken_answer"])
def test_leaving_out_the_hard_cases_buys_nothing(cli, gap, metric):
    good, bad = (1.0, 0.0) if metric == "faithfulness" else (0.0, 1.0)
    honest = results({metric: [good] * 50 + [bad] * 10}, "honest")
    evasive = results({metric: [good] * 30 + [gap] * 30 * (gap != "absent")}, "evasive")
    done = cli("rank", save("a", evasive), save("b", honest), "--metric", metric, "--json")
    assert order(done) == ["honest", "evasive"]
    assert (order(done, "mean")[1], order(done, "unscored")) == (0.5, [0, 30])
    # Rows that its gold set lacks do not show that it is worse, either.
    assert order(done, "could_be_best") == [True, gap == "absent"]


def test_refusing_does_not_make_a_run_the_cheapest(cli):
    runs = tables(
        shy={"mrr": ones(), "false_refusal": ones(30), "tokens": [50] * 60},
        plain={"mrr": ones(1), "false_refusal": ones(60), "tokens": [90] * 60},
    )
    done = cli("rank", *runs, "--json")
    assert (order(done, "could_be_best"), done.json["cheapest"]) == ([True, True], "plain")
    assert "shy (its false_refusal is 0.50)" in done.json["notes"][0]


def answering(name, answer, tokens=100):
    row = {"relevant_docs": ["d"], "contexts": [{"id": "d"}], "reference_answer": "Paris"}
    row |= {"answer": answer, "input_tokens": tokens, "output_tokens": 0}
    return write_rows(f"{name}.jsonl", [{"query": f"Where is {n}?", **row} for n in range(20)])


@pytest.mark.parametrize("nothing", [None, ""])
def test_a_run_that_answered_nothing_is_never_chosen(cli, nothing):
    runs = [answering("a", nothing, 0), answering("b", nothing, 0), answering("ok", "Paris")]
    assert cli("rank", *runs).code == 3
    runs.append(answering("wrong", "Rome", 200))
    done = cli("rank", *runs, "--json")
    assert (done.code, done.json["metric"], order(done)) == (3, "answer_match", ["ok", "wrong"])
    assert cli("rank", *runs, "--metric", "mrr", "--json").json["cheapest"] == "ok"


def test_a_run_whose_latest_recording_failed_is_left_out():
    a, b, stale = (results({"mrr": ones(n)}, name) for n, name in enumerate(["a", "b", "stale"]))
    stale.unfinished = "every question failed"
    ranking = spanscore.rank(a, b, stale)
    assert [run.run for run in ranking.runs] == ["a", "b"] and [*ranking.unranked] == ["stale"]


def test_other_commits_and_a_metric_that_gave_way_are_named():
    a, b = (results({"answer_match": ones(), "mrr": ones(n)}, name) for n, name in enumerate("ab"))
    a.commit, b.commit = "1" * 40, "2" * 40
    assert spanscore.rank(a, b).notes == [
        "Not ranked by answer_match: the runs are equal on it.",
        "The runs differ in commit: 11111111 (a), 22222222 (b).",
    ]


def test_a_repeat_without_a_score_counts_as_the_worst(cli):
    steady, flaky = (results({"faithfulness": ones(n)}, name) for n, name in ((6, "s"), (0, "f")))
    for case in flaky.cases:
        case.trials = {"faithfulness": [1.0, None]}
    done = cli("rank", save("f", flaky), save("s", steady), "--json")
    assert order(done, "mean") == [0.9, 0.5]


def test_lower_is_better_where_the_metric_or_the_settings_say_so(cli):
    runs = tables(
        slow={"latency": [9.0] * 9, "wer": [0.4] * 9}, fast={"latency": [2.0] * 9, "wer": [0.1] * 9}
    )
    assert order(cli("rank", *runs, "--metric", "latency", "--json")) == ["fast", "slow"]
    assert "Higher is taken to be better" in cli("rank", *runs).text
    Path("gate.toml").write_text('[thresholds]\nwer = { drop = 0.03, better = "lower" }')
    assert "Best: fast." in cli("rank", *runs).text


def test_unlike_measurements_are_not_ranked(cli):
    alike = [save(name, results({"faithfulness": ones(5)}, name, "v1 a")) for name in "ab"]
    other = save("c", results({"faithfulness": ones()}, "c", "v1 another judge"))
    done = cli("rank", other, *alike, "--json")
    assert (done.code, order(done), list(done.json["unranked"])) == (3, ["a", "b"], ["c"])
    assert cli("rank", other, alike[0]).code == 3
    strangers = tables(x={"mrr": ones()}, y={"id": [f"z{n}" for n in range(60)], "mrr": ones()})
    assert "most of its cases" in cli("rank", *strangers).text


def test_an_edited_row_is_left_out_for_all(cli):
    old, new = results({"mrr": ones(10)}, "old"), results({"mrr": ones()}, "new")
    for case in new.cases[:10]:
        case.gold_hash = "easier"
    done = cli("rank", save("old", old), save("new", new), "--json")
    assert (done.json["cases"], order(done, "mean")) == (50, [1, 1])


def test_a_group_counts_once(cli):
    runs = [results({"mrr": ones(lost)}, f"lost{lost}") for lost in (0, 20)]
    apart = cli("rank", *(save(run.run, run) for run in runs), "--json")
    for run in runs:
        run.cases = [structs.replace(c, group=f"g{at // 10}") for at, c in enumerate(run.cases)]
    grouped = cli("rank", *(save(run.run, run) for run in runs), "--json")
    assert order(apart, "could_be_best") == [True, False]
    assert order(grouped, "could_be_best") == [True, True]


def test_ties_share_a_place_and_the_order_of_runs_does_not_matter(cli):
    runs = tables(b={"mrr": ones(3)}, a={"mrr": ones(3, start=9)}, c={"mrr": ones(30)})
    shown = cli("rank", *runs).out
    assert [line.split()[:2] for line in shown.splitlines()[2:5]] == [
        ["1", "a"],
        ["1", "b"],
        ["3", "c"],
    ]
    assert cli("rank", *reversed(runs)).out == shown


def test_many_runs_fit_one_screen(cli):
    runs = tables(**{f"r{n}": {"mrr": ones(n, cases=30)} for n in range(30)})
    shown = cli("rank", *runs).out
    assert shown.count("\n") <= 26 and "10 more runs not shown" in shown


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [([], "only 1 run"), (["b.csv", "--metric", "mmr"], "Did you mean 'mrr'")],
)
def test_bad_usage(cli, flags, phrase):
    tables(a={"mrr": ones()}, b={"mrr": ones()})
    done = cli("rank", "a.csv", *flags)
    assert done.code == 2 and phrase in done.text


def test_equal_runs_are_seldom_ruled_out():
    rate, error, _ = simulation.simulate(simulation.equal(50, 12, 0.6), trials=15)
    assert 0 < rate <= 0.05 + 2 * error


def test_having_none_of_some_rare_successes_is_no_proof():
    scores = 1.0 * (np.random.default_rng(2).random((50, 40)) < 0.04)
    scores[:, 0], scores[:, 1] = 0, np.arange(50) < 6
    assert not simulation.standing(scores[:, :2])[0]
    assert simulation.standing(scores)[0]


def test_five_of_financebench_could_be_best(shared):
    assert simulation.standing(simulation.financebench()).sum() == 5
