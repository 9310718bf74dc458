"""`gold pool`: which passages reach the sheet, and whether it is safe to open."""

import csv
import json
from pathlib import Path

import pytest
from helpers import sample, write_rows
from scripted_server import ScriptedServer, error, material

from bench.retrieval.pooling import measure
from spanscore.emit import Recorder

SHEET = Path("sheet.csv")


def sheet_rows(path=SHEET):
    with Path(path).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def pairs():
    return sorted((row["id"], row["document"]) for row in sheet_rows())


def write_run(name, **rankings):
    return write_rows(f"{name}.jsonl", [sample(id, ranking) for id, ranking in rankings.items()])


def gold(id, relevant_docs, **fields):
    return {"id": id, "query": sample(id)["query"], "relevant_docs": relevant_docs} | fields


@pytest.fixture
def pool(cli):
    write_rows("gold.jsonl", [gold("q1", {"a": 3, "b": 0}), gold("q2", {"c": 1})])
    write_run("keyword", q1="abc", q2="ca")
    write_run("dense", q1="dca", q2="cbd")

    def run(*flags, runs=("keyword.jsonl", "dense.jsonl")):
        return cli("gold", "pool", *runs, "--out", SHEET, *flags)

    return run


@pytest.fixture
def judged(pool):
    def run(script, *flags):
        with ScriptedServer(script) as server:
            Path("gate.toml").write_text(f'[judge]\nmodel = "grader"\nbase_url = "{server.url}"')
            done = pool(*flags)
        done.requests = server.requests
        return done

    return run


def by_text(body):
    answers = {"Text of c.": "fully", "Text of d.": "partly"}
    return {"quote": "so", "answers": answers.get(material(body)["passages"]["1"], "no")}


def test_the_sheet_has_each_unjudged_document_once_and_names_no_run(pool):
    done = pool()
    assert done.code == 0 and "5 unjudged documents for 2 questions" in done.text
    assert pairs() == [("q1", "c"), ("q1", "d"), ("q2", "a"), ("q2", "b"), ("q2", "d")]
    row = next(row for row in sheet_rows() if row["document"] == "c")
    assert list(row.items()) == [
        ("id", "q1"),
        ("query", "What is known about q1?"),
        ("document", "c"),
        ("text", "Text of c."),
        ("grade", ""),
    ]
    assert b"keyword" not in SHEET.read_bytes() and b"dense" not in SHEET.read_bytes()


def test_the_depth_bounds_each_ranking(pool):
    assert "1 unjudged document, which --depth 3 includes" in pool("--depth", 2).text
    assert pairs() == [("q1", "c"), ("q1", "d"), ("q2", "a"), ("q2", "b")]


def test_the_order_is_the_same_whichever_run_ranked_what(pool):
    first, second = "efghijklmn", "opqrstuvwx"
    sheets = []
    for one, other in [(first, second), (second[::-1], first[::-1])]:
        write_run("keyword", q1=one, q2=other)
        write_run("dense", q1=other, q2=one)
        assert pool().code == 0
        sheets.append(SHEET.read_bytes())
    assert sheets[0] == sheets[1]
    order = [row["document"] for row in sheet_rows()[:20]]
    assert order != sorted(order) and set(order[:10]) not in (set(first), set(second))


def test_a_document_shows_every_passage_that_was_retrieved_from_it(pool):
    for name, texts in {"keyword": ["Two.", "One."], "dense": ["One.", "Three."]}.items():
        contexts = [{"id": "x", "text": text} for text in texts]
        write_rows(f"{name}.jsonl", [sample("q1", contexts=contexts)])
    pool()
    assert [row["text"] for row in sheet_rows()] == ["One.\n[...]\nThree.\n[...]\nTwo."]


def test_stored_results_are_pooled_against_todays_grades(pool, cli):
    assert cli("score", "keyword.jsonl", "dense.jsonl", "--out", "stored").code == 0
    write_rows("gold.jsonl", [gold("q1", {"a": 3, "b": 0, "c": 0})])
    assert pool(runs=sorted(Path("stored").glob("*.json"))).code == 0
    assert pairs() == [("q1", "d")]


def test_an_unanswerable_question_has_nothing_to_grade(pool):
    write_rows("gold.jsonl", [gold("q1", ["a", "b"]), gold("q2", [], answerable=False)])
    pool()
    assert pairs() == [("q1", "c"), ("q1", "d")]


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t=", "\r=", " =", "\x01="])
def test_no_cell_is_a_formula(pool, start):
    text = f"{start}cmd|' /C calc'!A0;{start}1+1\n{start}2+2"
    write_rows("gold.jsonl", [{"id": f"{start}A1", "query": text}])
    row = {"query": text, "contexts": [{"id": f"{start}B1", "text": text}]}
    write_rows("keyword.jsonl", [row])
    write_rows("dense.jsonl", [row])
    assert pool().code == 0
    for delimiter in ",;\t":
        with SHEET.open(encoding="utf-8-sig", newline="") as stream:
            cells = [cell for row in csv.reader(stream, delimiter=delimiter) for cell in row]
        assert len(cells) > 1 and not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_a_blank_sheet_is_replaced_but_not_one_with_anything_written_in_it(pool):
    assert pool().code == pool().code == 0
    blank = SHEET.read_bytes()
    for content in [
        blank.removesuffix(b"\r\n") + b"0\r\n",
        blank.removesuffix(b"\r\n") + b",a note\r\n",
        blank.replace(b",", b";").removesuffix(b"\r\n") + b"2\r\n",
        blank.replace(b"grade", b"grade,notes"),
        b"Shopping list",
        b"PK\3\4\0\xff",
    ]:
        SHEET.write_bytes(content)
        done = pool()
        assert (done.code, SHEET.read_bytes()) == (2, content)
        assert "overwritten" in done.text


def test_with_everything_graded_the_sheet_is_empty_and_adds_nothing(pool, cli):
    pool()
    write_rows("gold.jsonl", [gold("q1", list("abcd")), gold("q2", list("abcd"))])
    assert "lacks a grade" in pool().text and sheet_rows() == []
    assert cli("gold", "add", SHEET).code == 0


def test_one_run_or_a_run_without_ids_is_refused(pool):
    assert "two or more" in pool(runs=["dense.jsonl"]).text
    write_rows("dense.jsonl", [sample("q1", contexts=["Bare text."])])
    done = pool()
    assert done.code == 2 and "'dense' has no document ids" in done.text
    assert not SHEET.exists()


def test_a_case_without_ids_is_mentioned(pool):
    write_rows("dense.jsonl", [sample("q1", contexts=["Bare text."]), sample("q2", "d")])
    assert "dense: not all of 1 case could be pooled" in pool().text


def test_a_judges_grades_use_the_gold_sets_scale_and_stay_marked(judged, cli):
    assert judged(by_text).code == 0
    grades = {(row["id"], row["document"]): row["grade"] for row in sheet_rows()}
    assert [grades["q1", "c"], grades["q1", "d"], grades["q2", "a"]] == ["3", "1", "0"]
    assert {row["labelled_by"] for row in sheet_rows()} == {"model-labelled (grader)"}

    assert cli("gold", "add", SHEET, "--json").json["model_labelled"] == 5
    first = json.loads(Path("gold.jsonl").read_text().splitlines()[0])
    assert first["relevant_docs"] == {"a": 3, "b": 0, "c": 3, "d": 1}
    assert first["graded_by"] == dict.fromkeys("cd", "model-labelled (grader)")
    assert "graded_by" not in cli("score", "dense.jsonl", "--metrics", "mrr", "--offline").err


def test_the_judge_is_paid_once_and_never_for_a_sheet_that_cannot_be_written(judged):
    assert len(judged(by_text).requests) == 5
    first = SHEET.read_bytes()
    refused = judged(by_text, "--judge", "another")
    assert (refused.code, refused.requests) == (2, [])
    SHEET.unlink()
    assert judged(None).requests == [] and SHEET.read_bytes() == first


def test_a_failed_call_leaves_its_grade_empty(judged):
    def script(body):
        return error(400, "no") if "Text of c." in str(body) else by_text(body)

    done = judged(script)
    assert [(r["document"], r["labelled_by"]) for r in sheet_rows() if not r["grade"]] == [
        ("c", "")
    ]
    assert "no grade for 1 row" in done.text


@pytest.mark.parametrize(
    ("flags", "code"), [(["--no-judge"], 0), (["--judge", "local"], 0), (["--offline"], 3)]
)
def test_without_a_chat_model_in_reach_the_grades_stay_empty(judged, flags, code):
    done = judged(None, *flags)
    assert (done.code, done.requests) == (code, [])
    assert [row["grade"] for row in sheet_rows()] == [""] * 5


def test_the_judge_sees_the_earlier_questions_of_a_conversation(judged):
    write_rows("gold.jsonl", [gold(id, ["a"], conversation="chat") for id in ("q1", "q2")])
    shown = [material(body) for body in judged(by_text).requests]
    turns = {case["question"][-3:]: case.get("earlier_turns") for case in shown}
    assert turns == {"q1?": None, "q2?": [{"user": "What is known about q1?"}]}


def test_the_retrievers_own_list_is_pooled_on_request(pool):
    hits = [{"id": name, "content": f"The whole text of document {name}."} for name in "aexy"]
    for name in ("keyword", "dense"):
        with Recorder(f"{name}-spans.jsonl") as record:
            query = sample("q1")["query"]
            with record.question(query, case_id="q1") as question:
                with record.retrieval(query) as search:
                    search.documents(hits)
                prompt = f"{hits[0]['content']}\n\n{hits[1]['content']}\n\nQuestion: {query}"
                with record.chat("model", [{"role": "user", "content": prompt}]) as chat:
                    chat.response("It is so.")
                question.answer("It is so.")
    runs = ("keyword-spans.jsonl", "dense-spans.jsonl")
    pool(runs=runs)
    assert pairs() == [("q1", "e")]
    pool("--candidates", "--depth", 3, runs=runs)
    assert pairs() == [("q1", "e"), ("q1", "x")]


@pytest.mark.parametrize(("grade", "code"), [(1, 0), (0, 1)])
def test_grading_the_pool_settles_a_gate_that_had_no_verdict(pool, cli, grade, code):
    ids = [f"q{number}" for number in range(30)]
    write_rows("gold.jsonl", [gold(id, {"a": 1, "b": 0}) for id in ids])
    for name, ranking in {"keyword": "ba", "dense": "cb"}.items():
        write_run(name, **dict.fromkeys(ids, ranking))
    gate = ("gate", "dense.jsonl", "--baseline", "keyword.jsonl", "--metrics", "mrr")
    assert cli(*gate).code == 3
    pool()
    SHEET.write_bytes(SHEET.read_bytes().replace(b",\r\n", b",%d\r\n" % grade))
    assert cli("gold", "add", SHEET).code == 0
    assert cli(*gate).code == code


def test_on_trec_pooling_gives_the_verdicts_of_the_full_grades(shared):
    better, worse = measure([("mono_h3", "p_bm25")])
    assert (better.is_better, worse.is_better) == (True, False)
    assert (better.before, better.after, better.truth) == ("inconclusive", "pass", "pass")
    assert (worse.before, worse.after, worse.truth) == ("inconclusive", "block", "block")
