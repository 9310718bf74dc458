"""Files as people, Windows and macOS save them give what the clean file gives."""

import sys
from pathlib import Path
from unicodedata import normalize

import pytest
from helpers import sample, scores, write_rows

from spanscore.judge.prompt_files import load_prompts

FORMS = pytest.mark.parametrize(("one", "other"), [("NFC", "NFD"), ("NFD", "NFC")])


@FORMS
@pytest.mark.parametrize("name", ["café.md", "docs/café.md", "été/café.md#2", "café.md.txt"])
def test_a_document_is_found_in_either_unicode_form(cli, one, other, name):
    row = sample("q", ["a", normalize(one, name)], [normalize(other, "café.md")])
    assert scores(cli, [sample("plain"), row])["q"]["mrr"] == 0.5


def test_tags_that_look_alike_are_one_or_are_named(cli):
    tags = "café", normalize("NFD", "café"), "Billing", "billing.", "C", "C++"
    rows = [sample(f"q{n}", tags=[tag]) for n, tag in enumerate(tags)]
    done = cli("score", write_rows("run.jsonl", rows), "--json")
    assert [case["tags"] for case in done.json["cases"]][:2] == [["café"]] * 2
    assert "different tags: 'Billing' and 'billing.'. Spell" in done.text


@FORMS
@pytest.mark.parametrize("named", [{}, {"id": "q"}])
def test_a_question_in_another_spelling_is_no_part_of_the_context(cli, one, other, named):
    question = "When does the café open?"
    write_rows("gold.jsonl", [{"id": "q", "query": normalize(one, question)}])
    turns = {" system ": "It opens at 9.", "user": normalize(other, question), "assistant": "At 9."}
    log = [{"messages": [{"role": role, "content": text} for role, text in turns.items()]} | named]
    [case] = cli("score", write_rows("log.jsonl", log), "--json").json["cases"]
    assert case["evidence"]["context"] == "It opens at 9."


def test_a_list_from_a_web_page_may_have_no_break_spaces(cli):
    Path("run.csv").write_bytes("query,answer,contexts\nQ?,A,\"['5\xa0kg',\xa0'b']\"\n".encode())
    passages = cli("score", "run.csv", "--json").json["passages"]
    assert sorted(passages.values()) == ["5\xa0kg", "b"]


def test_a_first_row_without_its_question_is_named(cli):
    write_rows("gold.jsonl", [{"id": "a"}, {"id": "b", "query": "Why?"}])
    assert (
        "line 1: 'query' is empty or absent"
        in cli("score", write_rows("r.jsonl", [sample("b")])).text
    )


def test_a_prompt_from_windows_is_the_same_prompt():
    Path("correctness.TXT").write_bytes("Judge the café.\r\nBe brief.\r\n".encode("utf-16"))
    assert load_prompts(Path())["correctness"] == "Judge the café.\nBe brief."


def test_a_corpus_file_from_windows_is_searched(cli):
    Path("corpus").mkdir()
    Path("corpus/fees.txt").write_bytes("The café costs\r\n5 EUR.".encode("utf-16"))
    row = {"query": "Fee?", "relevant_docs": ["fees"], "gold_facts": ["café costs 5 EUR"]}
    assert cli("gold", "check", write_rows("gold.jsonl", [row]), "--corpus", "corpus").code == 0


def test_an_opt_out_that_powershell_saved_stands(cli):
    Path(".env").write_bytes("TRACELOOP_TRACE_CONTENT=false\r\n".encode("utf-16"))
    done = cli("run", "--out", "traces", "--", sys.executable, "-c", "")
    assert done.code == 2 and "TRACELOOP_TRACE_CONTENT=false (in .env)" in done.text
