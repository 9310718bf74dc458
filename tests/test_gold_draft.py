import json
from pathlib import Path

import pytest
from helpers import write_rows
from scripted_server import ScriptedServer, error, material


def case(fact, question, answer="So it is."):
    return {"fact": fact, "question": question, "answer": answer}


def reply(*cases):
    return {"cases": dict(enumerate(cases, 1))}


SOUND = case("costs 9 EUR.", "How much is a day ticket?", "9 EUR.")


@pytest.fixture
def draft(cli):
    Path("corpus").mkdir()
    Path("corpus/fares.md").write_text("A day ticket costs 9 EUR a head. Dogs ride free.")
    write_rows("gold.jsonl", [{"query": "Asked before?"}])

    def run(script, *flags):
        with ScriptedServer(script) as server:
            settings = f'gold = "gold.jsonl"\n[judge]\nmodel = "writer"\nbase_url = "{server.url}"'
            Path("gate.toml").write_text(settings)
            done = cli("gold", "draft", "--corpus", "corpus", *flags)
        done.passages = [material(body)["passages"]["1"] for body in server.requests]
        return done

    return run


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (case("Cats ride free", "Do cats pay?"), "missing_fact"),
        (case("Dogs ride free", "Is it true that dogs ride free?"), "given_away"),
        (case("Dogs ride free", "how much is a day ticket"), "duplicate_question"),
        (case("Dogs ride free", "Asked before?"), "duplicate_question"),
        (case("Dogs ride free", " "), "unusable_reply"),
    ],
)
def test_only_rows_that_pass_the_check_are_kept(draft, cli, other, why):
    done = draft(lambda _: reply(SOUND, other), "--json")
    assert (done.code, done.json["kept"], done.json["dropped"]) == (0, 1, {why: 1})
    row = json.loads(Path("gold-draft.jsonl").read_text())
    assert row.pop("id")
    assert row == {
        "query": "How much is a day ticket?",
        "relevant_docs": ["fares"],
        "gold_facts": ["costs 9 EUR"],
        "reference_answer": "9 EUR.",
        "tags": ["model-written"],
        "written_by": "writer",
    }
    assert cli("gold", "check", "gold-draft.jsonl", "--corpus", "corpus").code == 0


def test_an_existing_file_stops_it_before_any_call(draft):
    before = Path("gold.jsonl").read_bytes()
    done = draft(lambda _: reply(SOUND, SOUND), "--out", "gold.jsonl")
    assert (done.code, done.passages) == (2, [])
    assert Path("gold.jsonl").read_bytes() == before


def test_a_rerun_costs_nothing(draft):
    assert "Kept 1 of the 2 cases" in draft(lambda _: reply(SOUND, SOUND)).text
    assert draft(None, "--out", "again.jsonl").passages == []
    assert Path("again.jsonl").read_bytes() == Path("gold-draft.jsonl").read_bytes()


def test_the_count_bounds_the_calls_and_every_document_gets_a_turn(draft):
    lines = (f"Rule {n} says that the door stays shut." for n in range(500))
    Path("corpus/long.txt").write_text("Handbook\n" + "\n".join(lines))
    Path("corpus/unbroken.txt").write_text("門" * 9000, encoding="utf-8")
    passages = draft(lambda _: reply(SOUND, SOUND), "--count", 5).passages
    assert sorted(passage[:4] for passage in passages) == ["A da", "Hand", "門門門門"]
    assert max(map(len, passages)) < 1700


@pytest.mark.parametrize(
    ("script", "flags", "code"),
    [
        (lambda _: reply(*[case("not there", "What?")] * 2), (), 1),
        (lambda _: "I would rather not.", (), 3),
        (lambda _: error(400, "no"), (), 3),
        (None, ("--offline",), 3),
        (None, ("--judge", "local"), 2),
    ],
)
def test_with_nothing_to_keep_it_writes_nothing_and_fails(draft, script, flags, code):
    assert draft(script, *flags).code == code
    assert not Path("gold-draft.jsonl").exists()
