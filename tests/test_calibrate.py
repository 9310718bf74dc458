"""`spanscore calibrate`, and the kappa beside a judge's name."""

import csv
import random
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from helpers import sample, write_rows
from scipy import stats
from sklearn import metrics

import spanscore
from spanscore.model.case import Case, GoldRow
from spanscore.model.outcome import Scored
from spanscore.model.results import CaseResult, JudgeInfo, Results, Summary
from spanscore.model.results_file import encode_results
from spanscore.scoring.summary import summarise
from spanscore.text.fingerprint import fingerprint

CORRECTNESS = "answer_correctness"
# A judge that is sound, except that it takes most refusals for wrong answers.
LABELS = [5] * 20 + [4] * 6 + [1] * 6 + [2] * 8
JUDGED = [5] * 20 + [4] * 5 + [5] + [1] * 6 + [1] * 7 + [2]
ANSWERS = [f"It costs {n} EUR." for n in range(32)] + ["I don't know."] * 8


def write_csv(name, **columns):
    with Path(name).open("w", newline="", encoding="utf-8") as stream:
        rows = [[f"q{n}", *cells] for n, cells in enumerate(zip(*columns.values(), strict=True))]
        csv.writer(stream).writerows([["id", *columns], *rows])
    return name


def write_results(run="v1", answers=ANSWERS, signature="one", findings=None, others=()):
    cases = [
        CaseResult(
            f"q{n}",
            dict.fromkeys([CORRECTNESS, *others], (level - 1) / 4),
            answer_hash=fingerprint(answer),
            findings={
                CORRECTNESS: Scored(
                    (level - 1) / 4, **(findings or {}).get(n, {"reason": f"[bold]reason {n}"})
                )
            },
            evidence=Case(GoldRow(f"q{n}", f"Question {n}?"), answer=answer),
        )
        for n, (level, answer) in enumerate(zip(JUDGED, answers, strict=True))
    ]
    summary = Summary(None, None, None, 0, 0, 0, signature, "higher", gated=True, judged=True)
    summaries = summarise(cases, dict.fromkeys([CORRECTNESS, *others], summary))
    results = Results(run=run, metrics=summaries, judge=JudgeInfo("arbiter"), cases=cases)
    Path(f"results-{run}.json").write_bytes(b"".join(encode_results([results])))
    return f"results-{run}.json"


def write_labels(labels=LABELS, **columns):
    size = len(labels)
    given = {"run": ["v1"] * size, "answer_hash": list(map(fingerprint, ANSWERS[:size]))}
    return write_csv("labels.csv", label=labels, **given | columns)


def agreement(cli, scores, labels, *flags):
    done = cli(
        "calibrate",
        write_csv("s.csv", m=scores),
        write_csv("l.csv", label=labels),
        "--json",
        *flags,
    )
    assert done.code == 0, done.err
    return done.json["metrics"]["m"]


def test_the_figures_match_scikit_learn_and_scipy(cli):
    found = cli("calibrate", write_results(), write_labels(), "--json").json["metrics"][CORRECTNESS]
    expected = {
        "kappa": metrics.cohen_kappa_score(JUDGED, LABELS),
        "kappa_quadratic": metrics.cohen_kappa_score(
            JUDGED, LABELS, labels=range(1, 6), weights="quadratic"
        ),
        "kendall_tau_b": stats.kendalltau(JUDGED, LABELS).statistic,
        "exact_agreement": 32 / 40,
        "bias": -6 / 40,
    }
    for name, value in expected.items():
        low, high = found["intervals"][name]
        assert found[name] == pytest.approx(value) and low < value < high
    assert (found["n"], found["levels"]) == (40, [1, 2, 4, 5])
    assert found["confusion"] == metrics.confusion_matrix(LABELS, JUDGED).tolist()


def test_the_report_names_habits_reasons_and_fitness(cli):
    write_results()
    done = cli("calibrate", write_labels())  # the labels name the run
    assert done.code == 0 and max(map(len, done.out.splitlines())) <= 80
    for phrase in ("refusals: 7 of 8 judged 1, labelled 2", "[bold]reason 32", "Fit to gate on"):
        assert phrase in done.text


def test_min_kappa_is_a_check(cli):
    run, labels = write_results(), write_labels()
    assert [cli("calibrate", run, labels, "--min-kappa", k).code for k in (0.6, 0.8)] == [0, 1]


@pytest.mark.parametrize("size", [29, 1])
def test_too_few_labels_give_no_figures(cli, size):
    done = cli("calibrate", write_results(), write_labels(LABELS[:size]), "--json")
    assert done.code == 3 and f"Add {30 - size} more" in done.text
    assert done.json["metrics"][CORRECTNESS]["kappa"] is None


def test_constant_labels_are_undefined_and_never_pass_a_check(cli):
    run, labels = write_results(), write_labels([5] * 40)
    done = cli("calibrate", run, labels)
    assert done.code == 0 and "Cohen's kappa undefined: every label is 5" in done.text
    assert cli("calibrate", run, labels, "--min-kappa", 0).code == 3


def test_unusable_labels_are_left_out_with_their_lines(cli):
    labels = Path(write_labels([7, "fine", 0, "", *LABELS[4:]]))
    labels.write_text(labels.read_text() + "stranger,5\n")
    done = cli("calibrate", write_results(answers=[*ANSWERS[:-1], "Another."]), labels, "--json")
    assert done.json["metrics"][CORRECTNESS]["n"] == 35
    for phrase in (
        "line 2 (q0): left out, as '7' is off the scale 1-5",
        "line 3 (q1): left out, as 'fine' is not a number",
        "line 4 (q2): left out, as '0' is off the scale 1-5",
        "1 of 41 rows have no label yet",
        "line 41 (q39): left out, as the answer has changed",
        "line 42 (stranger): left out, as the run has no such case",
    ):
        assert phrase in done.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,verdict\nq1,5\n", "need the columns 'id' and 'label'"),
        ("id,label\nx,5\n", "no id is one of the run's"),
        ("id,label\nq1,5\nq1,4\n", "lines 2 and 3 differ"),
        ("id,label,metric\nq1,1,faithfulness\n", "no scores for faithfulness"),
        ("id,label,sample\nq1,5,disagreement\n", "sheet of disagreements"),
    ],
)
def test_labels_that_cannot_be_used_exit_2(cli, content, message):
    Path("labels.csv").write_text(content)
    done = cli("calibrate", write_results(), "labels.csv")
    assert done.code == 2 and message in done.text


@pytest.mark.parametrize(
    ("score", "label", "scale"),
    [
        (lambda level: level, lambda level: level, [1, 5]),
        (lambda level: (level - 1) / 4, lambda level: level, [1, 5]),
        (lambda level: (level - 1) / 4, lambda level: level - 1, [0, 4]),
        (lambda level: (level - 1) / 4, lambda level: (level - 1) / 4, [0, 1]),
        (lambda level: 1 + (level - 1) * 2.25, lambda level: level, [1, 5]),
        (lambda level: (level - 1) * 25, lambda level: f"{level} - some words", [1, 5]),
    ],
)
def test_scales_are_matched(cli, score, label, scale):
    found = agreement(cli, map(score, JUDGED), map(label, LABELS))
    assert found["scale"] == scale
    assert found["kappa"] == pytest.approx(metrics.cohen_kappa_score(JUDGED, LABELS))
    assert found["bias"] == pytest.approx(-6 / 40 * (scale[1] - scale[0]) / 4)


def test_rounded_thirds_are_levels_and_a_scale_can_be_stated(cli):
    levels = [0, 1, 2, 3] * 10
    found = agreement(cli, [f"{level / 3:.2f}" for level in levels], levels)
    assert (found["kappa"], found["bias"]) == (1, 0)
    assert agreement(cli, [0.5, 0.25] * 20, [5, 3] * 20, "--scale", "1-9")["kappa"] == 1


def test_pass_or_fail_labels(cli):
    judged, passed = [int(level > 4) for level in JUDGED], [int(level > 1) for level in LABELS]
    found = agreement(cli, judged, [("FAIL", "pass")[label] for label in passed])
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(passed, judged)
    )
    assert found["precision"] == pytest.approx(metrics.precision_score(passed, judged))
    assert found["recall"] == pytest.approx(metrics.recall_score(passed, judged))


def test_a_continuous_score_gets_ranks_and_a_cut(cli):
    scores = np.random.default_rng(0).random(60).round(3)
    passed = (scores > 0.7).astype(int)
    found = agreement(cli, scores, passed)
    assert (found["best_cut"], found["kappa"], found["auc"]) == (scores[scores > 0.7].min(), 1, 1)
    assert found["spearman_rho"] == pytest.approx(stats.spearmanr(scores, passed).statistic)
    shares = agreement(cli, scores, scores**2)
    assert shares["kappa"] is None and shares["kendall_tau_b"] == pytest.approx(1)


def test_only_a_random_draw_corrects_the_mean(cli):
    draw = random.Random(0)
    truth = [int(draw.random() < 0.5) for _ in range(600)]
    run = write_csv("run.csv", m=[max(label, int(draw.random() < 0.4)) for label in truth])

    def correction(sample, *flags):
        labels = write_csv("l.csv", label=truth[:100], sample=[sample] * 100)
        return cli("calibrate", run, labels, "--json", *flags).json["metrics"]["m"]["correction"]

    found = correction("random")
    corrected, alone = found["corrected"], found["labels_only"]
    assert corrected["low"] < np.mean(truth) < corrected["high"] < found["judge_only"]["low"]
    assert corrected["high"] - corrected["low"] < alone["high"] - alone["low"]
    assert correction("") is None and correction("", "--random") == found


def test_changed_answers_spoil_a_random_draw(cli):
    run = write_results(answers=[*ANSWERS[:32], *"abcdefgh"])
    done = cli("calibrate", run, write_labels(sample=["random"] * 40))
    assert "No corrected mean: labelled answers have changed" in done.text


def test_the_order_of_rows_changes_nothing(cli):
    run, labels = write_results(), Path(write_labels())
    before = cli("calibrate", run, labels, "--json").out
    header, *rows = labels.read_text().splitlines()
    labels.write_text("\n".join([header, *reversed(rows)]))
    assert cli("calibrate", run, labels, "--json").out == before


def test_a_sheet_is_blind_and_reads_back_from_a_spreadsheet(cli):
    rows = [
        sample(f"{n:03}", answer=f"=SUM({n})\né", reference_answer="Ref", answerable=n > 4)
        for n in range(50)
    ]
    assert cli("calibrate", write_rows("v1.jsonl", rows), "--sample", 40).code == 0
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as stream:
        sheet = list(csv.DictReader(stream))
    ids = [row["id"] for row in sheet]
    assert len(set(ids)) == 40 and min(ids) >= "005" and ids != sorted(ids)
    assert sheet[0]["answer"].startswith("'=") and "2 = an honest refusal" in sheet[0]["rubric"]
    assert not any(row["label"] for row in sheet) and not {"score", CORRECTNESS} & set(sheet[0])

    # Excel in Germany: semicolons, its own code page, and ids turned into numbers.
    with Path("labels.csv").open("w", encoding="cp1252", newline="") as stream:
        writer = csv.DictWriter(stream, sheet[0], delimiter=";")
        writer.writeheader()
        writer.writerows(
            r | {"id": int(r["id"]), "label": f"{int(r['id']) % 5 + 1},0"} for r in sheet
        )
    scored = [
        {"id": row["id"], "query": row["query"], "answer": row["answer"], CORRECTNESS: n % 5 / 4}
        for n, row in enumerate(rows)
    ]
    with Path("v1.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([list(scored[0]), *(row.values() for row in scored)])
    found = cli("calibrate", "v1.csv", "labels.csv", "--json").json["metrics"][CORRECTNESS]
    assert (found["n"], found["kappa"], found["correction"]["unlabelled"]) == (40, 1, 10)


def test_a_sheet_never_overwrites_labels(cli):
    run = write_rows("v1.jsonl", [sample("q1", reference_answer="So.")])
    before = Path(write_labels()).read_bytes()
    assert cli("calibrate", run, "labels.csv", "--sample", 5).code == 2
    assert "labels-2.csv" in cli("calibrate", run, "--sample", 5).out
    assert Path("labels.csv").read_bytes() == before


def test_score_and_gate_quote_the_kappa_of_the_labelled_judge_only(cli):
    v1, v2 = write_results(), write_results("v2", answers=[f"New {n}." for n in range(40)])
    assert "judge arbiter (uncalibrated)" in cli("gate", v2, "--baseline", v1).text
    Path("gate.toml").write_text(f'labels = "{write_labels()}"')
    kappa = metrics.cohen_kappa_score(JUDGED, LABELS)
    line = f"judge arbiter ({CORRECTNESS}: kappa {kappa:.2f} on 40 labels)"
    assert line in cli("gate", v2, "--baseline", v1).text
    assert line in cli("score", v2, "--out", "out.json").text
    other = write_results("v3", answers=[f"New {n}." for n in range(40)], signature="new prompt")
    assert "(uncalibrated)" in cli("score", other, "--out", "out.json").text


def test_a_kappa_never_seems_to_cover_another_judged_metric(cli):
    run = write_results(others=["faithfulness"])
    Path("gate.toml").write_text(f'labels = "{write_labels(metric=["Answer Correctness"] * 40)}"')
    line = rf"\({CORRECTNESS}: kappa [.\d]+ on 40 labels; other metrics uncalibrated\)"
    assert re.search(line, cli("score", run, "--out", "out.json").text)


@pytest.mark.parametrize(
    ("labellers", "words"),
    [
        (["model-labelled (Claude)"] * 40, "40 labels, model-labelled)"),
        (["gpt-4o", "Qwen2.5-72B", "an LLM", "AI"] * 10, "40 labels, model-labelled)"),
        (["gpt4"] * 5 + ["support team"] * 35, "40 labels, 5 of them model-labelled)"),
        (["annotator1", "Gemma", "mail desk", ""] * 10, "40 labels)"),
    ],
)
def test_the_judges_line_says_when_a_model_gave_the_labels(cli, labellers, words):
    Path("gate.toml").write_text(f'labels = "{write_labels(labelled_by=labellers)}"')
    assert words in cli("score", write_results(), "--out", "out.json").text


@pytest.mark.parametrize(
    "finding", [{"by_rule": True}, {"reason": "a refusal"}], ids=["marked", "from 0.1.0"]
)
def test_only_the_corrected_mean_counts_cases_that_a_rule_scored(cli, finding):
    labels = write_labels(sample=["random"] * 40)
    run = write_results(findings=dict.fromkeys(range(8), finding))
    found = cli("calibrate", run, labels, "--json").json["metrics"][CORRECTNESS]
    kappa = metrics.cohen_kappa_score(JUDGED[8:], LABELS[8:])
    assert (found["n"], found["by_rule"], found["kappa"]) == (32, 8, pytest.approx(kappa))
    mean = pytest.approx((np.mean(LABELS) - 1) / 4)
    assert found["correction"]["corrected"]["mean"] == mean

    Path("gate.toml").write_text(f'labels = "{labels}"')
    assert f"kappa {kappa:.2f} on 32 labels" in cli("score", run, "--out", "out.json").text

    done = cli("calibrate", write_results(findings=dict.fromkeys(range(15), finding)), "--json")
    assert done.code == 3 and "a rule, not the judge, scored another 15 cases" in done.text
    assert done.json["metrics"][CORRECTNESS]["correction"]["corrected"]["mean"] == mean


def test_results_without_text_give_the_same_kappa(cli):
    settings = "--config", ROOT / "gate.toml", "--offline"
    cli("score", ROOT / "traces/v1", "--no-text", "--out", "bare.json", *settings)
    bare, whole = (
        cli("calibrate", run, ROOT / "labels.csv", "--json", *settings).json["metrics"][CORRECTNESS]
        for run in ("bare.json", ROOT / "traces/v1")
    )
    assert bare["by_rule"] == whole["by_rule"] > 0 and bare["kappa"] == whole["kappa"]

    # 0.1.0 did not mark the scores that a rule gave.
    Path("old.json").write_bytes(Path("bare.json").read_bytes().replace(b',"by_rule":true', b""))
    assert "by_rule" not in Path("old.json").read_text(encoding="utf-8")
    old = cli("calibrate", "old.json", ROOT / "labels.csv", "--json").json["metrics"][CORRECTNESS]
    assert whole["by_rule"] <= old["by_rule"] <= 15


@pytest.mark.parametrize("flags", [("--metric", "my_judge"), ()])
def test_a_labelled_column_beside_answers_is_read_as_scores(cli, flags):
    run = write_csv("s.csv", answer=ANSWERS, reference=ANSWERS, my_judge=JUDGED)
    labels = write_csv("l.csv", label=LABELS, metric=["My Judge"] * 40)
    kappa = cli("calibrate", run, labels, "--json", *flags).json["metrics"]["my_judge"]["kappa"]
    assert kappa == pytest.approx(metrics.cohen_kappa_score(JUDGED, LABELS))


def test_the_library_gives_rows(cli):
    rows = spanscore.calibrate(write_results(), write_labels()).rows()
    [row] = [row for row in rows if row["statistic"] == "exact_agreement"]
    assert row["low"] < row["value"] == 0.8 < row["high"] and row["metric"] == CORRECTNESS


def test_the_committed_judges_kappa_leaves_out_the_cases_that_a_rule_scored(cli):
    settings = "--config", ROOT / "gate.toml", "--offline"
    said = cli("calibrate", ROOT / "labels.csv", *settings).text
    cases = cli("score", ROOT / "traces/v1", "--metrics", CORRECTNESS, "--json", *settings).json[
        "cases"
    ]
    findings = {case["id"]: case.get("findings", {}).get(CORRECTNESS) for case in cases}
    rows = csv.DictReader((ROOT / "labels.csv").read_text(encoding="utf-8").splitlines())
    pairs = [(findings[row["id"]], int(row["label"])) for row in rows]
    asked = [(round(1 + 4 * f["value"]), label) for f, label in pairs if f["reason"] != "a refusal"]
    kappa = metrics.cohen_kappa_score(*zip(*asked, strict=True))
    assert f"Cohen's kappa {kappa:.3f} [" in said and f"against {len(asked)} labels" in said


@pytest.mark.parametrize("top", [5, 10])
def test_a_level_over_the_highest_level_is_that_level(cli, top):
    levels = [1 + n % top for n in range(40)]
    found = agreement(cli, [level / top for level in levels], levels)
    assert (found["kappa"], found["bias"]) == (1, pytest.approx(0))


def test_fine_steps_in_the_scores_do_not_stretch_the_labels_scale(cli):
    labels = [1 + n % 5 for n in range(40)]
    found = agreement(cli, [[0, 0.3, 0.5, 0.7, 1][label - 1] for label in labels], labels)
    assert (found["scale"], found["kappa"]) == ([1, 5], 1)


def test_a_scale_that_is_only_a_guess_is_said_to_be_one(cli):
    scores = write_csv("s.csv", m=[n / 39 for n in range(40)])
    labels = write_csv("l.csv", label=[1 + n % 3 for n in range(40)])
    assert "pass --scale" in cli("calibrate", scores, labels).text
    assert "pass --scale" not in cli("calibrate", scores, labels, "--scale", "1-3").text


def test_a_word_is_no_level_of_a_rubric(cli):
    found = agreement(cli, JUDGED, ["good", *LABELS[1:]])
    assert (found["n"], [label["line"] for label in found["left_out"]]) == (39, [2])


@pytest.mark.parametrize("column", ["label", "grade"])
def test_a_judges_table_may_look_like_labels(cli, column):
    run, labels = write_csv("s.csv", **{column: JUDGED}), write_csv("l.csv", label=LABELS)
    kappa = cli("calibrate", run, labels, "--json").json["metrics"][column]["kappa"]
    assert kappa == pytest.approx(metrics.cohen_kappa_score(JUDGED, LABELS))


def test_how_cases_were_chosen_may_be_put_in_other_words(cli):
    run = write_csv("s.csv", m=JUDGED * 2)
    write_csv("l.csv", label=LABELS, sample=["Disagreements"] * 40)
    assert cli("calibrate", run, "l.csv").code == 2
    write_csv("l.csv", label=LABELS, sample=["Random draw"] * 40)
    assert cli("calibrate", run, "l.csv", "--json").json["metrics"]["m"]["correction"]


@pytest.mark.parametrize("sweep", ["sweep", ".spanscore/sweep"])
def test_the_run_that_the_labels_name_is_found_in_a_sweep(cli, sweep):
    Path(sweep, "k=3").mkdir(parents=True)
    Path(write_results("k=3")).rename(f"{sweep}/k=3/results.json")
    Path("gate.toml").write_text(f'baseline = "{write_results("old", ANSWERS[::-1])}"')
    labels = write_labels(run=["k=3"] * len(LABELS))
    assert (
        cli("calibrate", labels, "--json").json
        == cli("calibrate", f"{sweep}/k=3", labels, "--json").json
    )
