import json
import random
from pathlib import Path

import pytest
from score_tables import SKIPPED, gate, ones, results, write_table, zeros

import spanscore
from spanscore.model.results import JudgeInfo

GOOD = {"recall@1": ones(), "recall@3": ones(), "context_sufficiency": ones()}
BAD = {
    "recall@1": [0, 0.5, *ones(cases=58)],
    "recall@3": ones(4),
    "context_sufficiency": [*[0] * 9, 0.5, *ones(cases=50)],
}
FINE = {"mrr": ones()}


def verdicts(done):
    return {name: row["verdict"] for name, row in done.json["metrics"].items()}


def limits(text):
    return f"[thresholds]\n{text}"


@pytest.mark.parametrize("form", [dict, results])
def test_the_worked_example(cli, form):
    config = limits('"recall@1" = 0.03\n"recall@3" = 0.03\ncontext_sufficiency = 0.03')
    done = gate(cli, form(GOOD), form(BAD), config, "--json")
    assert (done.code, done.json["verdict"]) == (1, "block")
    assert verdicts(done) == {
        "recall@1": "pass",
        "recall@3": "block",
        "context_sufficiency": "block",
    }
    rows = {
        name: [round(row[key], 3) for key in ("delta", "low", "high", "pairs")]
        for name, row in done.json["metrics"].items()
    }
    assert rows["recall@3"] == [-0.067, -0.133, -0.017, 60]
    assert rows["recall@1"] == [-0.025, -0.067, 0, 60]
    assert rows["context_sufficiency"][0] == -0.158
    assert gate(cli, form(BAD), form(GOOD), config).code == 0


def test_a_block_shows_why_what_fell_and_what_could_be_missed(cli):
    done = gate(cli, GOOD, BAD)
    assert "block recall@3 -0.067 [-0.133, -0.017] 60 large, significant" in done.text
    assert "Cases that fell most q0 recall@3 1.000 → 0.000" in done.text
    assert "could be missed" in done.text and "recall@1 -0.025" not in done.text
    assert max(map(len, done.out.splitlines())) <= 80
    assert done.out.startswith("BLOCK")
    verbose = gate(cli, GOOD, BAD, "", "--verbose")
    assert "pass recall@1 -0.025" in verbose.text and "could miss" in verbose.text


def test_identical_runs_pass_without_claiming_to_see_everything(cli):
    done = gate(cli, FINE, FINE, "", "--json")
    row = done.json["metrics"]["mrr"]
    assert (done.code, done.json["verdict"]) == (0, "pass")
    assert (row["delta"], row["low"], row["high"]) == (0, 0, 0)
    assert 5 / 60 < row["detectable"] < 0.15
    assert 200 < row["cases_needed"] < 300


@pytest.mark.parametrize(
    ("after", "config", "verdict", "reason"),
    [
        (ones(3), "", "warn", "large, but unproven"),
        ([0.99] * 60, "", "warn", "real, but small"),
        (ones(4), "", "warn", "too few cases changed (4)"),
        (ones(4), "[gate]\nfamilywise = false", "block", "large, significant"),
        (ones(4), "[gate]\nalpha = 0.0625", "block", "large, significant"),
        (ones(5), "", "block", "large, significant"),
        (ones(5), "[gate]\nalpha = 0.01", "warn", "p = 0.031"),
        ([0.97] * 60, "", "warn", "real, but small"),  # 1 - 0.97 > 0.03 in floating point
        ([0.9699] * 60, "", "block", "large, significant"),
        (ones(6), limits("mrr = 0.1"), "warn", "real, but small"),
        (ones(6), limits('mrr = "10%"'), "warn", "real, but small"),
        (ones(7), limits('mrr = " 10 %"'), "block", "large, significant"),
        ([1 - 1e-15] * 60, limits("mrr = 0"), "pass", "no change"),
        (ones(1), limits("mrr = { max_new_failures = 1 }"), "pass", "1 new failure, 1 allowed"),
        (ones(2), limits("mrr = { drop = 0.5, max_new_failures = 1 }"), "block", "2 new failures"),
    ],
)
def test_the_rule(cli, after, config, verdict, reason):
    done = gate(cli, FINE, {"mrr": after}, config, "--json")
    assert (done.json["verdict"], done.code) == (verdict, int(verdict == "block"))
    assert reason in done.json["metrics"]["mrr"]["reason"]


def test_a_lone_drop_among_noisy_metrics_could_be_luck(cli):
    names = ["recall@1", "recall@3", "recall@5", "hit@3", "ndcg@10", "faithfulness"]
    rng = random.Random(1)
    before = FINE | {name: ones(30) for name in names}
    after = {"mrr": ones(5)} | {name: rng.sample(ones(30), 60) for name in names}
    assert verdicts(gate(cli, before, after, "", "--json"))["mrr"] == "warn"
    assert verdicts(gate(cli, before, after, 'metrics = ["mrr"]', "--json"))["mrr"] == "block"


def test_a_large_drop_on_too_few_pairs_or_groups_has_no_verdict(cli):
    done = gate(cli, {"mrr": [1] * 4}, {"mrr": [0] * 4})
    assert done.code == 3 and "too few cases to block" in done.text
    assert gate(cli, {"mrr": [1] * 4}, {"mrr": [1] * 4}).code == 0
    group = {"group": [f"g{at // 20}" for at in range(60)]}
    done = gate(cli, FINE | group, {"mrr": zeros()} | group)
    assert done.code == 3 and "too few groups" in done.text
    group = {"group": [f"g{at // 20}" for at in range(200)]}
    done = gate(cli, {"mrr": ones(0, 200)} | group, {"mrr": ones(80, 200)} | group)
    assert done.code == 3 and "(4 groups changed)" in done.text


def test_unequal_numbers_of_trials_are_no_regression(cli):
    """One failure in six trials, on nine cases, most often falls among the candidate's five."""
    ids = [f"q{at}" for at in range(30)]
    once = {"id": ids, "hit@3": ones(0, 30)}
    assert gate(cli, once, {"id": ids * 5, "hit@3": ones(9, 150)}).code == 0
    assert gate(cli, once, {"id": ids * 5, "hit@3": ones(9, 30) * 5}).code == 1
    assert (
        gate(cli, {"id": ids * 5, "hit@3": ones(0, 150)}, once | {"hit@3": ones(9, 30)}).code == 1
    )


def test_the_order_of_rows_changes_nothing(cli):
    rng = random.Random(2)
    before = {"id": [f"c{at}" for at in range(50)], "group": [f"g{at % 31}" for at in range(50)]}
    before["mrr"] = [rng.random() for _ in range(50)]
    after = before | {"mrr": [value * rng.random() for value in before["mrr"]]}
    first = gate(cli, before, after, "", "--json")
    backwards = [{name: column[::-1] for name, column in run.items()} for run in (before, after)]
    assert first.code == 1
    assert gate(cli, *backwards, "", "--json").out == first.out
    assert gate(cli, before, backwards[1], "", "--json").out == first.out


def test_some_metrics_are_only_reported_until_they_get_a_threshold(cli):
    before = FINE | {"latency": [2] * 60, "precision@3": ones(), "toxicity": zeros()}
    after = FINE | {"latency": [2.5] * 60, "precision@3": zeros(), "toxicity": ones()}
    done = gate(cli, before, after, "", "--json")
    assert done.code == 0
    assert set(verdicts(done).values()) == {"pass", "reported"}
    config = limits('latency = "20%"\ntoxicity = { drop = 0.02, better = "lower" }')
    done = gate(cli, before, after, config, "--json")
    assert verdicts(done)["latency"] == verdicts(done)["toxicity"] == "block"
    assert done.json["metrics"]["latency"]["threshold"] == pytest.approx(0.4)
    assert gate(cli, after, before, config).code == 0
    assert gate(cli, before, after, limits('latency = "25%"')).code == 0


@pytest.mark.parametrize("line", ['"recall@1" = 0.03', '"recall@3" = { floor = 0.1 }'])
def test_thresholds_add_to_the_defaults(cli, line):
    assert verdicts(gate(cli, GOOD, BAD, limits(line), "--json"))["recall@3"] == "block"


def test_a_metric_that_is_switched_off_is_named_as_unchecked(cli):
    done = gate(cli, GOOD, BAD, limits('"Recall@3" = false\ncontext_sufficiency = false'))
    assert done.code == 0
    assert "Not checked: recall@3, context_sufficiency (switched off)" in done.text


def test_the_metrics_flag_narrows_stored_runs(cli):
    assert verdicts(gate(cli, GOOD, BAD, "", "--metrics", "recall@1", "--json")) == {
        "recall@1": "pass"
    }
    assert gate(cli, GOOD, BAD, "", "--metrics", "recal@1").code == 2


@pytest.mark.parametrize("name", ["error_rate", "false_refusal", "missed_refusal"])
def test_refusing_or_crashing_blocks_unless_switched_off(cli, name):
    before = results({"faithfulness": ones(20), name: zeros()})
    after = results({"faithfulness": [SKIPPED] * 20 + [1] * 40, name: zeros(20)})
    assert gate(cli, before, after, limits("faithfulness = 0.03")).code == 1
    assert gate(cli, before, after, "", "--metrics", "faithfulness").code == 1
    assert gate(cli, before, after, limits(f"{name} = {{ ceiling = 0.9 }}")).code == 1
    assert gate(cli, before, after, limits(f"faithfulness = 0.03\n{name} = false")).code == 0


@pytest.mark.parametrize(
    ("metric", "values", "limit", "verdict"),
    [
        ("mrr", ones(3), "floor = 0.85", "pass"),
        ("mrr", [0.85] * 60, "floor = 0.85", "pass"),
        ("mrr", ones(10), "floor = 0.85", "warn"),
        ("mrr", ones(20), "floor = 0.85, drop = 0.03", "block"),
        ("error_rate", zeros(7), "ceiling = 0.1", "warn"),
        ("latency", [3, 4] * 30, "ceiling = 3", "block"),
        ("mrr", [1] * 50 + [None] * 10, "floor = 0.85", "inconclusive"),
        ("mrr", [SKIPPED] * 60, "floor = 0.85", "inconclusive"),
    ],
)
def test_floors_need_no_baseline(cli, metric, values, limit, verdict):
    config = limits(f"{metric} = {{ {limit} }}")
    assert gate(cli, None, results({metric: values}), config, "--json").json["verdict"] == verdict
    assert verdict.upper() in gate(cli, None, results({metric: values}), config).out


@pytest.mark.parametrize("floor", ["85%", "0.85"])
def test_a_floor_in_quotes_is_told_its_number(cli, floor):
    done = gate(cli, {"mrr": ones()}, {"mrr": ones()}, limits(f'mrr = {{ floor = "{floor}" }}'))
    assert done.code == 2 and "without quotes, such as 0.85." in done.text


def test_a_floor_blocks_when_both_runs_are_under_it(cli):
    done = gate(cli, {"mrr": ones(30)}, {"mrr": ones(30)}, limits("mrr = { floor = 0.85 }"))
    assert done.code == 1


def test_a_drop_without_a_baseline_is_not_a_quiet_pass(cli):
    done = gate(
        cli, None, GOOD, limits('"recall@1" = 0.03\n"recall@3" = { floor = 0.5 }'), "--json"
    )
    assert verdicts(done) == {"recall@1": "warn", "recall@3": "pass"}


@pytest.mark.parametrize("form", [dict, results])
@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ([1] * 59 + [None], "pass"),
        ([1] * 57 + [None] * 3, "pass"),
        ([1] * 56 + [None] * 4, "inconclusive"),
        ([1] * 56, "inconclusive"),
        ([0] * 20 + [1] * 30, "block"),
    ],
)
def test_lost_cases(cli, form, after, verdict):
    done = gate(cli, form(FINE), form({"mrr": after}), "", "--json")
    assert done.json["verdict"] == verdict
    assert done.code == {"pass": 0, "block": 1, "inconclusive": 3}[verdict]


def test_a_few_lost_cases_warn_if_they_could_hide_a_block(cli):
    done = gate(cli, {"mrr": [1] * 120}, {"mrr": [1] * 114}, "", "--json")
    assert done.json["verdict"] == "warn"
    assert done.json["metrics"]["mrr"]["reason"] == "6 unscored could hide a block"
    assert done.json["missing"] == [f"q{at}" for at in range(114, 120)]
    assert gate(cli, {"mrr": [1] * 120}, {"mrr": [1] * 114}, "[gate]\nmax_unscored = 0").code == 3


def test_blanks_in_both_tables_are_not_lost_but_failures_in_both_runs_are(cli):
    half = {"mrr": [1] * 30 + [None] * 30, "error_rate": zeros()}
    assert gate(cli, half, half).code == 0
    assert gate(cli, results(half), results(half)).code == 3


def test_added_and_edited_gold_rows_are_named_and_left_out(cli):
    before = results({"mrr": [1] * 60 + [None]})  # old traces, and a gold set that has grown
    after = results({"mrr": [0] * 2 + [1] * 66})
    for case in after.cases[:2]:
        case.gold_hash = "edited"
    done = gate(cli, before, after, "", "--json").json
    assert (done["verdict"], done["metrics"]["mrr"]["pairs"]) == ("pass", 58)
    assert (done["edited"], done["unrecorded"]) == (["q0", "q1"], ["q60"])
    assert done["added"] == [f"q{at}" for at in range(61, 68)]
    assert "edited since the baseline: q0, q1" in gate(cli, before, after).text


@pytest.mark.parametrize(
    ("before", "after", "config", "phrase"),
    [
        (FINE, FINE | {"id": [f"x{at}" for at in range(60)]}, "", "no case in common"),
        (FINE, FINE, limits("mrr = 0.03\nfaithfulness = 0.03"), "not measured"),
        (FINE | GOOD, FINE, "", "not measured in the candidate"),
        (FINE, FINE | GOOD, limits('"recall@1" = 0.03'), "not measured in the baseline"),
        (results(FINE), results(FINE, signature="v2"), "", "signatures differ"),
        (results(FINE), results({"mrr": [SKIPPED] * 60}), "", "No gated metric"),
        (results(FINE), results(FINE, judge=JudgeInfo("j", missing_calls=1)), "", "cache lacks 1"),
        ({"style": ones()}, {"style": zeros()}, "", "No metric is gated"),
    ],
)
def test_what_was_not_measured_gives_no_verdict(cli, before, after, config, phrase):
    done = gate(cli, before, after, config)
    assert done.code == 3 and phrase in done.text and "INCONCLUSIVE" in done.out


def test_a_block_outranks_no_verdict(cli):
    after = results(BAD)
    after.metrics["recall@1"].signature = "v2"
    done = gate(cli, results(GOOD), after, "", "--json")
    assert done.code == 1
    assert verdicts(done)["recall@1"] == "inconclusive"
    assert done.json["metrics"]["recall@1"]["delta"] is None


def test_what_the_gold_set_asks_about_and_nothing_records_is_no_plain_pass(cli):
    run = results(FINE | {"context_sufficiency": [None] * 60})
    done = gate(cli, run, run, "", "--json").json
    assert done["verdict"] == "warn"
    assert done["unchecked"] == ["context_sufficiency (could not be measured)"]
    assert gate(cli, run, run, limits("context_sufficiency = 0.03")).code == 3
    assert gate(cli, run, run, "", "--metrics", "mrr,context_sufficiency").code == 3
    assert gate(cli, run, run, limits("context_sufficiency = false")).out.startswith("PASS")


@pytest.mark.parametrize("name", ["mrr", "faithfulness", "latency"])
def test_a_listed_metric_that_is_not_measured_leaves_no_verdict(cli, name):
    run = results({"mrr": [SKIPPED] * 60, "error_rate": zeros()})
    done = gate(cli, run, run, f'metrics = ["{name}"]', "--json")
    assert (done.code, verdicts(done)[name]) == (3, "inconclusive")


def test_a_candidate_cannot_escape_a_metric_by_having_it_skipped(cli):
    before = results({"faithfulness": ones(), "error_rate": zeros()})
    after = results({"faithfulness": [SKIPPED] * 40 + [1] * 20, "error_rate": zeros()})
    done = gate(cli, before, after)
    assert done.code == 3 and "40 of 60" in done.text


def test_runs_judged_by_different_models_behind_one_name_have_no_verdict(cli):
    def judged(scores, served_by):
        run = results({"faithfulness": scores} | FINE, judge=JudgeInfo("j", served_by))
        run.metrics["faithfulness"].judged = True
        return run

    assert gate(cli, judged(ones(), ("j-1",)), judged(ones(20), ("j-1",))).code == 1
    done = gate(cli, judged(ones(), ("j-1",)), judged(ones(20), ("j-1", "j-2")))
    assert done.code == 3 and "Different models answered as the judge" in done.text


def test_a_judge_that_failed_on_every_case_gives_no_verdict(cli):
    run = results(FINE | {"faithfulness": [None] * 60}, judge=JudgeInfo("j"))
    run.metrics["faithfulness"].judged = True
    done = gate(cli, run, run)
    assert done.code == 3 and "The judge scored no case" in done.text


@pytest.mark.parametrize("form", [dict, results])
@pytest.mark.parametrize(
    ("gaps", "after", "verdict"),
    [
        (3, ones(3), "pass"),
        (20, ones(), "warn"),
        (20, ones(20), "inconclusive"),
        (30, ones(), "inconclusive"),
    ],
)
def test_gaps_in_the_baseline(cli, form, gaps, after, verdict):
    before = form({"mrr": [None] * gaps + [1] * (60 - gaps), "error_rate": zeros()})
    done = gate(cli, before, form({"mrr": after, "error_rate": zeros()}), "", "--json")
    assert verdicts(done) == {"mrr": verdict, "error_rate": "pass"}


def test_a_table_that_lost_rows_is_not_taken_for_a_grown_gold_set(cli):
    assert gate(cli, {"mrr": ones(0, 35)}, {"mrr": ones(25, start=35)}).code == 3
    assert gate(cli, {"mrr": ones(0, 35)}, FINE).code == 0


@pytest.mark.parametrize(("matches", "verdict"), [(ones(20), "warn"), (ones(22), "block")])
def test_refusing_in_place_of_wrong_answers_only_warns(cli, matches, verdict):
    before = results({"answer_match": ones(20), "false_refusal": zeros()})
    after = results({"answer_match": matches, "false_refusal": zeros(20)})
    assert verdicts(gate(cli, before, after, "", "--json"))["false_refusal"] == verdict
    assert gate(cli, before, after, limits("false_refusal = 0.03")).code == 1


@pytest.mark.parametrize(
    ("was", "matches", "verdict"),
    [(ones(20, 200, start=12), ones(12, 200), "block"), (ones(12, 200), ones(40, 200), "warn")],
)
def test_a_tags_refusals_are_excused_only_by_its_own_cases(cli, was, matches, verdict):
    """The whole run's answers say the opposite of the tag's."""
    before = results({"answer_match": was, "false_refusal": zeros(0, 200)})
    after = results({"answer_match": matches, "false_refusal": zeros(12, 200)})
    for case in after.cases[:12]:
        case.tags = ("de",)
    tags = gate(cli, before, after, "", "--json").json["tags"]
    assert [each["verdict"] for each in tags if each["metric"] == "false_refusal"] == [verdict]


def test_different_context_sources_are_pointed_out(cli):
    runs = results(FINE, context_source="documents"), results(FINE, context_source="prompt")
    assert "record their context differently" in gate(cli, *runs).text


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("mrr = nan", "finite"),
        ("mrr = { floor = inf }", "finite"),
        ("mrr = -0.03", "negative"),
        ("mrr = 3", "write 0.03"),
        ("mrr = { floor = 85 }", "lies in 0-1"),
        ("mrr = true", "Write a drop"),
        ('mrr = "0.03"', "without quotes"),
        ('mrr = "-5%"', "percentage"),
        ('mrr = "nan%"', "percentage"),
        ("mrr = 0.01\nMRR = false", "a second time"),
        ("mrr = {}", "sets no limit"),
        ("mrr = { ceiling = 0.5 }", "takes a floor"),
        ("mrr = { floor = 0.1, ceiling = 0.5 }", "a floor and a ceiling"),
        ("mrr = { max_new_failures = -1 }", "negative"),
        ('mrr = { drop = 0.1, better = "lower" }', "better when higher"),
        ("mrr = { dorp = 0.1 }", "'drop'"),
        ("mmr = 0.03", "'mrr'"),
        ("recall3 = 0.03", "'recall@3'"),
        ("eror_rate = false", "'error_rate'"),
        ("style = 0.03", "which way is better"),
        ("mrr = 0.03\n[gate]\nalpha = nan", "alpha"),
        ("mrr = 0.03\n[gate]\nmax_unscored = 5", "max_unscored"),
    ],
)
def test_a_bad_threshold_is_explained(cli, line, phrase):
    run = FINE | {"style": ones()}
    done = gate(cli, run, run, limits(line))
    assert (done.code, done.out) == (2, "") and phrase in done.text


def test_omitted_runs_come_from_the_settings(cli):
    write_table("old.csv", GOOD), write_table("new.csv", BAD)
    for arguments in (["new.csv"], ["new.csv", "--baseline"], ["--baseline", "old.csv"]):
        assert cli("gate", *arguments).code == 2
    Path("gate.toml").write_text('baseline = "old.csv"\ncandidate = "new.csv"\n')
    for arguments in ([], ["--baseline"], ["new.csv"], ["--baseline", "--json"]):
        assert cli("gate", *arguments).code == 1
    same = cli("gate", Path("old.csv").resolve())
    assert same.code == 2 and "both the candidate and the baseline" in same.text
    with Path("gate.toml").open("a") as settings:
        settings.write(limits('"recall@3" = { floor = 0.5, drop = 0.03 }'))
    assert cli("gate", "--no-baseline").code == 0


def test_samples_are_scored_and_gated(cli):
    for name, lost in (("old", 0), ("new", 10)):
        rows = (
            {"id": f"q{at}", "query": f"Question {at}?", "relevant_docs": ["a"], "answer": "Yes."}
            | {"contexts": [{"id": "b" if at < lost else "a", "text": "Some text."}]}
            for at in range(30)
        )
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = cli("gate", "new.jsonl", "--baseline", "old.jsonl", "--html", "gate.html")
    assert done.code == 1
    assert "Question 0?" in done.out and "Causes that grew" in done.out
    assert "block" in Path("gate.html").read_text(encoding="utf-8").lower()
    assert cli("gate", "old.jsonl", "--baseline", "new.jsonl").code == 0


def test_a_decision_makes_a_test_and_a_data_frame():
    spanscore.gate(results(GOOD), results(BAD)).check()
    decision = spanscore.gate(results(BAD), results(GOOD))
    assert not decision
    with pytest.raises(AssertionError, match=r"recall@3 .* -0.067 \[-0.133, -0.017\]"):
        decision.check()
    assert [row["metric"] for row in decision.rows()] == list(GOOD)
    assert not any(isinstance(v, list | dict) for row in decision.rows() for v in row.values())


@pytest.mark.parametrize("lines", ["", "missed_refusal = false", "faithfulness = false"])
def test_switching_a_metric_off_leaves_the_defaults_on(cli, lines):
    before, after = ({"mrr": ones(lost), "error_rate": zeros()} for lost in (0, 10))
    assert gate(cli, before, after, limits(lines)).code == 1


@pytest.mark.parametrize(
    "config", ["", limits("MRR = 0.03"), limits('"m r r" = 0.03'), 'metrics = ["Mrr"]']
)
def test_letter_case_does_not_hide_a_metric(cli, config):
    done = gate(cli, {"MRR": ones()}, {"mrr": ones(10)}, config, "--json")
    assert verdicts(done) == {"mrr": "block"}


def test_a_table_in_percent_is_not_an_improvement(cli):
    done = gate(cli, {"mrr": [0.9] * 60}, {"mrr": [50] * 60})
    assert done.code == 3 and "outside 0-1 in the candidate only" in done.text
    assert gate(cli, {"faithfulness": [5] * 60}, {"faithfulness": [4] * 60}).code == 1


@pytest.mark.parametrize(("lost", "code"), [(0, 3), (10, 1)])
def test_another_tools_metric_that_is_absent_was_not_measured(cli, lost, code):
    config = limits('mrr = 0.03\ntoxicity = { drop = 0.02, better = "lower" }')
    done = gate(cli, FINE, {"mrr": ones(lost)}, config, "--json")
    assert (done.code, verdicts(done)["toxicity"]) == (code, "inconclusive")


def test_gaps_in_both_tables_are_counted_in_a_note(cli):
    table = {"mrr": ["timeout"] * 20 + ones(cases=40)}
    assert "no score in either run, so left out: mrr (20)." in gate(cli, table, table).text
