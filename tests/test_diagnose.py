import json
from pathlib import Path
from statistics import fmean

import pytest
from msgspec import structs

from bench.planted import GOLD, REFUSAL, given_their_cause
from spanscore.diagnose.causes import CAUSES
from spanscore.diagnose.diagnose import diagnose
from spanscore.model.case import Case, Document, ExpectedTool, GoldRow, ToolCall

ROOT = Path(__file__).parent.parent


def causes_of(cli, *arguments):
    done = cli("score", *arguments, "--json")
    assert done.code == 0, done.text
    return {case["id"]: case.get("cause") for case in done.json["cases"]}


def test_planted_faults_get_their_cause():
    right = given_their_cause()
    sound = right.pop("None")
    faulty = [outcome for outcomes in right.values() for outcome in outcomes]
    assert all(sound)
    assert fmean(faulty) >= 0.95
    assert min(map(fmean, right.values())) >= 0.85


def test_the_cause_does_not_depend_on_which_metrics_are_on(cli):
    Path("gate.toml").write_text("[thresholds]\nfalse_refusal = false\nmissed_refusal = false")
    few = causes_of(cli, ROOT / "traces/v1", "--gold", GOLD, "--metrics", "latency")
    Path("gate.toml").unlink()
    assert few == causes_of(cli, ROOT / "traces/v1", "--gold", GOLD)
    assert len(set(few.values())) > 3


ROW = GoldRow("q", "What does a day pass cost?", {"fares": 1}, ("costs 1,500 EUR",))
FARE = Document("fares", "A day pass costs 1,500 EUR and is valid until midnight.")
PETS = Document("pets", "Dogs and cats travel free of charge on every line.")
BIKES = Document("bikes", "Bicycles may be taken on board outside the rush hours.")


def case(answer, *documents, gold=ROW, **fields):
    fields = {"documents": documents, "candidates": documents} | fields
    return Case(gold, answer=answer, **fields)


@pytest.mark.parametrize(
    "answer",
    [
        "It is 1500 EUR [1].",
        "€1 500.00",
        "Fifteen hundred euros [2].",
        "Fifteen hundred euros, valid for 24 hours.",
        "It was 900 EUR and is now 1.500 EUR.",
    ],
)
def test_a_paraphrase_is_never_called_wrong(answer):
    assert diagnose(case(answer, FARE), {}) is None


NO_FACTS = structs.replace(ROW, gold_facts=())
UNNAMED = Document(None, PETS.text)
MANY = structs.replace(NO_FACTS, relevant_docs=dict.fromkeys(["fares", "a", "b", "c"], 1))


@pytest.mark.parametrize(
    ("attempt", "scores", "cause"),
    [
        (Case(ROW, found=False), {}, "not_traced"),
        (Case(ROW), {}, None),
        (case(REFUSAL), {}, "never_retrieved"),
        (case(REFUSAL, candidates=(FARE,)), {}, "dropped"),
        (case(REFUSAL, PETS, candidates=None), {}, "not_in_context"),
        (case(REFUSAL, UNNAMED), {}, "not_in_context"),
        (Case(ROW, answer=REFUSAL, context=PETS.text), {}, "not_in_context"),
        (Case(ROW, answer=REFUSAL, context=FARE.text), {}, "refused"),
        (Case(ROW, answer=REFUSAL), {}, "refused_stage_unknown"),
        (case(REFUSAL, Document("fares")), {}, "refused_stage_unknown"),
        (case(REFUSAL, FARE, gold=NO_FACTS), {}, "refused_stage_unknown"),
        (case(REFUSAL, FARE, gold=NO_FACTS), {"context_recall": 1}, "refused"),
        (case(REFUSAL, FARE, gold=NO_FACTS), {"context_recall": 0}, "chunk_lacks_fact"),
        (case(REFUSAL, gold=GoldRow("q", "Why?", answerable=None)), {}, None),
        (case("Yes.", FARE, PETS, gold=MANY), {}, None),
        (case("Yes.", PETS, BIKES, gold=MANY), {}, "never_retrieved"),
        (case("Yes.", Document("shoe", "Red running shoe"), gold=NO_FACTS), {}, "never_retrieved"),
        (case("Keine Ahnung.", FARE), {"false_refusal": 1}, "refused"),
        (case("Keine Ahnung.", FARE), {"false_refusal": None}, None),
        (case("It is 900 EUR.", FARE), {}, "wrong_answer"),
        (case("It is free.", FARE), {"answer_correctness": 0}, "wrong_answer"),
        (case("It is dear.", FARE), {"answer_correctness": 0.5}, "wrong_answer"),
        (case("1,500 EUR, until midnight.", FARE), {"answer_correctness": 0.5}, None),
        (case("Not 1,500 EUR.", FARE), {"answer_correctness": 0}, "wrong_answer"),
        (Case(ROW, answer="It is free."), {"answer_correctness": 0}, "wrong_stage_unknown"),
        (case("1,500 EUR, with lunch.", FARE), {"faithfulness": 0.5}, "unsupported_claim"),
        (case("1,500 EUR.", PETS), {}, "right_without_support"),
        (case("1,500 EUR.", Document("fares", "Pay 1,500 EUR for a day.")), {}, "chunk_lacks_fact"),
        (case("It is", FARE), {"broken_answer": 1, "answer_match": 0}, "broken_answer"),
        (case("Bananas.", FARE), {"answer_match": 0, "answer_grounding": 0}, "wrong_answer"),
        (
            case("At midnight.", FARE),
            {"answer_match": 0, "answer_grounding": 1},
            "unlike_reference",
        ),
        (case("Bananas.", FARE, gold=NO_FACTS), {"answer_grounding": 0}, "unsupported_claim"),
        (
            case(REFUSAL, FARE, gold=GoldRow("q", "Why?", answerable=None)),
            {"false_refusal": None, "refusal_rate": 1, "answer_relevancy": 0},
            None,
        ),
        (case("As before.", FARE), {"consistency": 0}, "inconsistent"),
        (case("Done.", FARE), {"goal_completion": 0}, "goal_not_met"),
        (case(REFUSAL, Document("fares", "## Day passes\n"), PETS), {}, "fragments"),
        (case(REFUSAL, Document("fares", "For adults, a day pass costs 1,")), {}, "fact_cut"),
        (
            case(REFUSAL, Document("fares", "EUR is the only currency taken.")),
            {},
            "chunk_lacks_fact",
        ),
    ],
)
def test_a_cause_goes_no_further_than_the_evidence(attempt, scores, cause):
    assert diagnose(attempt, scores) == cause


def test_a_fact_that_a_tool_returned_was_there():
    gold = structs.replace(ROW, relevant_docs={})
    calls = (ToolCall("price", {}, FARE.text),)
    assert diagnose(case("1,500 EUR.", PETS, gold=gold, tool_calls=calls), {}) is None


def test_a_cut_is_found_in_any_script():
    gold = GoldRow("q", "一日券はいくらですか", {"fares": 1}, ("料金は八百円です",))
    half = Document("fares", "一日券は終電まで何度でも使えて、大人の料金は八")
    assert diagnose(case("", half, gold=gold), {}) == "fact_cut"


TASK = GoldRow(
    "t",
    "Cancel booking 7.",
    expected_tools=(ExpectedTool("find", {"id": 7}), ExpectedTool("cancel", {"id": 7})),
    forbidden_tools=("delete",),
)
FIND, CANCEL = ToolCall("find", {"id": 7.0}, "open"), ToolCall("cancel", {"id": 7}, "done")
BROKEN = ToolCall("find", {"id": 7}, failed=True)


@pytest.mark.parametrize(
    ("calls", "crashed", "cause"),
    [
        ([FIND, CANCEL], False, None),
        ([BROKEN, FIND, CANCEL], False, None),
        ([ToolCall("find", {"id": 7}, "pending"), FIND, CANCEL], False, None),
        ([FIND] * 9, True, "tool_loop"),
        ([FIND, FIND, CANCEL], False, "tool_loop"),
        ([FIND, FIND], False, "missing_tool"),
        ([FIND], True, "crashed"),
        ([FIND, CANCEL, ToolCall("delete", {}, "ok")], False, "forbidden_tool"),
        ([FIND], False, "missing_tool"),
        ([], False, "missing_tool"),
        ([BROKEN], False, "tool_error"),
        ([FIND, ToolCall("cancel", {"id": 8}, failed=True)], False, "wrong_arguments"),
        ([ToolCall("find", {"id": 8}, failed=True)], False, "wrong_arguments"),
        ([FIND, ToolCall("weather", {}, "sun"), CANCEL], False, "extra_tool"),
        ([CANCEL, FIND], False, "wrong_order"),
    ],
)
def test_an_agents_fault_is_named_with_no_metric_on(calls, crashed, cause):
    ordered = tuple(structs.replace(call, batch=at) for at, call in enumerate(calls))
    assert diagnose(Case(TASK, answer="Done.", tool_calls=ordered, error=crashed), {}) == cause


def write_samples(name, answers):
    shared = {"gold_facts": ["5 EUR"], "contexts": ["A ticket costs 5 EUR at the machine."]}
    rows = [{"id": f"q{n}", "query": f"Fare {n}?", "answer": a} for n, a in enumerate(answers)]
    Path(name).write_text("\n".join(json.dumps(row | shared) for row in rows))


def test_score_ends_with_each_cause_and_its_cure(cli):
    write_samples("run.jsonl", ["5 EUR.", REFUSAL, REFUSAL, "9 EUR."])
    text = cli("score", "run.jsonl").text
    assert f"2 {CAUSES['refused'].label} (refused) {CAUSES['refused'].cure}" in text
    assert f"1 {CAUSES['wrong_answer'].label}" in text


def test_gate_shows_only_the_causes_that_grew(cli):
    write_samples("old.jsonl", ["9 EUR.", "9 EUR.", "5 EUR.", REFUSAL])
    write_samples("new.jsonl", ["9 EUR.", REFUSAL, REFUSAL, REFUSAL])
    text = cli("gate", "new.jsonl", "--baseline", "old.jsonl").text
    assert f"1 3 {CAUSES['refused'].label} (refused) New: q1, q2" in text
    assert CAUSES["wrong_answer"].label not in text


def test_every_cause_is_in_the_manual():
    manual = (ROOT / "docs/guides/find-out-why.md").read_text(encoding="utf-8")
    assert [key for key in CAUSES if f"`{key}`" not in manual] == []
