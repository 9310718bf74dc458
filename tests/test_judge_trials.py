"""`spanscore judge compare` and `judge check`, on scripted judges with known faults."""

import csv
import re
from pathlib import Path

import pytest
from helpers import write_rows
from scripted_server import ScriptedServer, material, overlap_judge

from spanscore.commands.judge.controls import fact_removed, number_swapped, other_context
from spanscore.model.case import Case, Document, GoldRow

THINGS = "bike boat kayak tent canoe trailer scooter sledge stove lantern".split()  # noqa: SIM905
FAITHFULNESS = ("--metrics", "faithfulness")


def rows(invented=()):
    """Answers of two sentences; in the cases `invented`, the context lacks the second."""
    for n, thing in enumerate(THINGS):
        fact, more = f"A {thing} costs {100 + n} EUR.", f"Each {thing} is cleaned."
        yield {
            "id": thing,
            "query": f"What is the price of a {thing}?",
            "gold_facts": [f"{100 + n} EUR"],
            "reference_answer": fact,
            "contexts": [{"id": thing, "text": f"{fact} {more}"}],
            "answer": f"{fact} " + ("Delivery is free." if n in invented else more),
        }


def script(body):
    """The model "sound" goes by overlap; "yes" and "no" never vary; any other says the reverse."""
    reply, model = overlap_judge(body), body["model"]
    for finding in reply.get("sentences", {}).values():
        supported = {"sound": bool(finding["passages"]), "yes": True, "no": False}
        holds = supported.get(model, not finding["passages"])
        finding.update(verdict="supported" if holds else "unsupported", passages=[1] * holds)
    for use in reply.get("passages", {}).values():
        use["useful"] = reply["sentences"]["1"]["verdict"] == "supported"
    if "response" in reply and "I will pass" in str(material(body)):
        reply["response"] = "declined"
    return reply


@pytest.fixture
def server(cli):
    with ScriptedServer(script) as server:
        Path("gate.toml").write_text(f'[judge]\nmodel = "sound"\nbase_url = "{server.url}"\n')
        write_rows("v1.jsonl", rows(invented=range(4))), write_rows("v2.jsonl", rows())
        yield server


def test_two_judges_are_compared_sentence_by_sentence(cli, server):
    found = cli("judge", "compare", "v1.jsonl", "--judge", "yes", *FAITHFULNESS, "--json").json
    metric = found["metrics"]["faithfulness"]
    assert (metric["n"], metric["agreement"]["mean"], metric["kappa"]["mean"]) == (20, 0.8, 0)
    assert metric["shifts"]["v1"]["means"] == pytest.approx([0.8, 1])
    assert [d["id"] for d in found["disagreements"]] == THINGS[:4]
    first = found["disagreements"][0]
    assert (first["text"], first["values"]) == ("Delivery is free.", [0, 1])
    assert all(first["reasons"]) and first["passage"].startswith("A bike costs")


@pytest.mark.parametrize(
    ("other", "phrase"), [("contrary", "reverses"), ("yes", "does not reverse")]
)
def test_it_says_whether_the_order_of_the_runs_depends_on_the_judge(cli, server, other, phrase):
    done = cli("judge", "compare", "v1.jsonl", "v2.jsonl", "--judge", other)
    assert done.code == 0 and f"The choice of judge {phrase} the order" in done.text
    assert max(map(len, done.out.splitlines())) <= 80


def test_one_judge_twice_goes_past_the_cache_and_leaves_it_alone(cli, server):
    cli("score", "v1.jsonl", *FAITHFULNESS)
    cache, server.script = (
        Path("judge-cache.jsonl").read_bytes(),
        lambda b: script(b | {"model": "yes"}),
    )
    found = cli("judge", "compare", "v1.jsonl", *FAITHFULNESS, "--json").json
    assert found["same_judge"] and len(found["disagreements"]) == 4
    assert len(server.requests) == 20 and Path("judge-cache.jsonl").read_bytes() == cache


def test_a_labelled_sheet_says_who_was_right_without_a_judge(cli, server):
    command = "judge", "compare", "v1.jsonl", "--judge", "yes", *FAITHFULNESS, "--sheet", "d.csv"
    assert cli(*command).code == 0
    text = Path("d.csv").read_text(encoding="utf-8-sig")
    assert not re.search("sound|yes|overlap", text)
    assert cli("judge", "compare", "--labels", "d.csv").code == 3
    sheet = list(csv.DictReader(text.splitlines()))
    with Path("d.csv").open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, sheet[0])
        writer.writeheader()
        labels = "0", "unsupported", "1", "No claim"
        writer.writerows(row | {"label": label} for row, label in zip(sheet, labels, strict=True))
    server.requests.clear()
    tally = cli("judge", "compare", "--labels", "d.csv", "--json").json["metrics"]["faithfulness"]
    assert (tally["right"], tally["neither"], server.requests) == ([2, 1], 1, [])
    assert cli(*command).code == cli("calibrate", "v1.jsonl", "d.csv").code == 2


def test_a_judge_out_of_reach_gives_no_verdict(cli, server):
    assert cli("judge", "compare", "v1.jsonl", "--judge", "yes", "--offline").code == 3
    assert cli("judge", "check", "v1.jsonl", "--offline").code == 3
    assert not server.requests


def test_a_sound_judge_notices_every_control(cli, server):
    done = cli("judge", "check", "v2.jsonl", "--json")
    fell = {(c["control"], c["metric"]): c["fell"] for c in done.json["checks"]}
    assert done.code == 0
    for key in (
        ("other context", "faithfulness"),
        ("fact removed", "faithfulness"),
        ("fact removed", "context_recall"),
        ("number swapped", "faithfulness"),
        ("number swapped", "answer_correctness"),
        ("refusal", "answer_relevancy"),
    ):
        assert fell[key] == 10, key


@pytest.mark.parametrize("model", ["yes", "no"])
def test_a_judge_that_always_says_the_same_fails(cli, server, model):
    done = cli("judge", "check", "v2.jsonl", "--judge", model, *FAITHFULNESS)
    assert done.code == 1 and "number swapped faithfulness 0/10" in done.text


def case(answer, passage, id="a", facts=("1,500 EUR",)):
    gold = GoldRow(id, "What does plan 2 cost?", gold_facts=facts)
    return Case(gold, answer=answer, documents=(Document(id, passage),))


def test_a_swap_spares_citations_and_the_question_and_takes_a_figure_from_nowhere():
    original = case("1. Plan 2 is 1,500 EUR [1].", "Plan 2: 1,500 EUR. Plan 1: 4,500 EUR.")
    damaged, lowered = number_swapped(original, [])
    assert (damaged.answer, lowered) == ("1. Plan 2 is 5,500 EUR [1].", ("faithfulness",))
    assert number_swapped(case("It is 99 EUR [1].", "1 plan: 1,500 EUR."), []) is None


def test_a_control_is_built_only_where_the_score_must_fall():
    passage = "It is 1,500 EUR. Pay online."
    assert fact_removed(case("Pay online.", passage), [])[1] == ()
    assert fact_removed(case("1,500 EUR.", passage), [])[0].passages == ["Pay online."]
    assert other_context(case("1,500 EUR.", passage), [case("", "Also 1,500 EUR.", "b")]) is None


def test_a_control_that_was_not_run_is_named_with_the_reason(cli, server):
    shared = {"id": "rules", "text": "Pay at the desk."}
    write_rows("v3.jsonl", [row | {"contexts": [*row["contexts"], shared]} for row in rows()])
    found = cli("judge", "check", "v3.jsonl", *FAITHFULNESS, "--json").json
    assert [check["control"] for check in found["checks"]] == ["fact removed", "number swapped"]
    assert [*found["not_run"]] == ["other context", "refusal"]
    assert "none of the metrics" in found["not_run"]["refusal"]
    shown = cli("judge", "check", "v3.jsonl", *FAITHFULNESS).text
    assert "Not run: other context, because it needs two cases whose contexts share no" in shown
