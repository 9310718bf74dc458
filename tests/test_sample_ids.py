"""A passage's id is matched to the gold set in one way, whatever brings it."""

import sys
from pathlib import Path
from uuid import UUID

import pytest
from helpers import write_rows
from join_spans import chain, chat, encode, search, write

import spanscore
from spanscore.model.case import Document

NAMES = ["alder", "birch", "cedar"]
GOLD = [{"id": n, "query": f"Who keeps {n}?", "relevant_docs": [n]} for n in NAMES]
SPELLINGS = {
    "extension": lambda name: {"id": f"{name}.md"},
    "folder": lambda name: {"id": f"docs/{name}"},
    "chunk": lambda name: {"id": f"{name}_chunk_2"},
    "all": lambda name: {"id": f"corpus/{name}.md#2"},
    "beside": lambda name: {"id": f"row-{ord(name[0])}", "file": f"{name}.txt"},
    "metadata": lambda name: {"id": str(UUID(int=ord(name[0]))), "metadata": {"source": name}},
}


def text(name):
    return f"The hut of {name} is kept by its warden."


def hits(name, spelling):
    return [SPELLINGS[spelling](each) | {"text": text(each)} for each in ("other", name)]


def check(results):
    assert results.metrics["mrr"].mean == 0.5
    assert [case.evidence.documents for case in results.cases] == [
        (Document("other", text("other")), Document(name, text(name))) for name in NAMES
    ]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    "form", ["spans", "samples", "reply", "reply and prompt", "reply and both"]
)
def test_ids_are_matched_alike(form, spelling):
    rows = [{"id": n, "answer": "Ann.", "contexts": hits(n, spelling)} for n in NAMES]
    trees = []
    for gold, row in zip(GOLD, rows, strict=True):
        query, found = gold["query"], row["contexts"]
        call = chat("\n".join([*(hit["text"] for hit in found), query]), "Ann.")
        steps = {
            "spans": [search(query, *found), call],
            "reply and prompt": [call],
            "reply and both": [search(query, *hits(row["id"], "folder")), call],
        }
        asked = (
            {"spanscore__case_id": row["id"], "spanscore__sample": row} if form != "spans" else {}
        )
        trees.append(chain("ask", query, "Ann.", *steps.get(form, ()), **asked))
    run = rows if form == "samples" else write(Path("run.jsonl"), encode(*trees))
    check(spanscore.score(run, gold=GOLD))


def test_a_function_may_return_such_ids(cli):
    replies = {f"Who keeps {n}?": {"answer": "Ann.", "contexts": hits(n, "all")} for n in NAMES}
    Path("app.py").write_text(f"answer = {replies}.get")
    write_rows("gold.jsonl", GOLD)
    assert cli("run", "--python", sys.executable, "--call", "app.py:answer", "--out", "a").code == 0
    check(spanscore.score("a"))


def test_ids_stay_whole_where_the_gold_set_names_chunks_or_nothing():
    rows = [{"query": "Who?", "answer": "Ann.", "contexts": [{"id": "a#1"}, {"id": "a#2"}]}]
    for gold in [{"relevant_docs": ["a#2"]}, {}]:
        [case] = spanscore.score([rows[0] | gold]).cases
        assert case.evidence.documents == (Document("a#1"), Document("a#2"))
