"""A folder is dropped from a document's id only where it does not tell documents apart."""

import pytest

import spanscore

CASES = 40


def gold(name):
    return [{"id": n, "query": f"Q{n}?", "relevant_docs": [name.format(n)]} for n in range(CASES)]


def run(first, rest):
    """Every case lists the ids in `rest`, but for the first."""
    return [
        {"id": n, "context_ids": [name.format(n) for name in (rest if n else first).split()]}
        for n in range(CASES)
    ]


@pytest.mark.parametrize(
    ("relevant", "first", "rest", "mrr"),
    [
        ("d{}.md", "archive/d{}.md", "archive/d{0}.md d{0}.md", 39 * 0.5 / 40),
        ("d{}", "archive/d{}.md#1", "archive/d{0}.md#1 d{0}.md#1", 39 * 0.5 / 40),
        ("kb/d{}.md", "archive/kb/d{}.md", "kb/d{}.md", 39 / 40),
        ("kb/d{}.md", "kb/d{}.md", "archive/kb/d{}.md", 1 / 40),
        ("d{}.md", "d{}.md", "guides/d{}.md", 1),
        ("kb/d{}.md", "/srv/kb/d{}.md", "/srv/kb/d{}.md", 1),
        ("kb/d{}.md", "C:\\kb\\d{}.md", "C:\\kb\\d{}.md", 1),
    ],
)
def test_a_copy_in_another_folder_is_another_document(relevant, first, rest, mrr):
    results = spanscore.score(run(first, rest), gold=gold(relevant))
    assert results.metrics["mrr"].mean == pytest.approx(mrr)


def test_the_gate_notes_a_folder_that_only_one_run_has():
    old, new = run("d{}.md", "d{}.md"), run("archive/d{}.md", "archive/d{}.md")
    assert not spanscore.gate(old, old, gold=gold("d{}.md")).notes
    [note] = spanscore.gate(new, old, gold=gold("d{}.md")).notes
    assert "'id', less its folder" in note
