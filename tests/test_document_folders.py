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
        ("d{}.md", "kb/d{}.md", "kb/old/d{0}.md kb/d{0}.md", (1 + 39 * 0.5) / 40),
        ("hr/d{}.md", "/kb/hr/d{}.md", "/kb/old/hr/d{}.md", 1 / 40),
        ("Node{}", "Node{}", "Node{0}.js Node{0}", (1 + 39 * 0.5) / 40),
        ("d{}.md", "d{}.md", "guides/d{}.md", 1),
        ("kb/d{}.md", "kb/d{}.md", "/srv/kb/d{0}.md ./kb/d{0}.md", 1),
        ("d {}.pdf", "d%20{}.pdf#1", "https://example.com/d%20{}.pdf", 1),
        ("kb/d{}.md", "/srv/kb/d{}.md", "/srv/kb/d{}.md", 1),
        ("kb/d{}.md", "C:\\kb\\d{}.md", "C:\\kb\\d{}.md", 1),
    ],
)
def test_a_copy_in_another_folder_is_another_document(relevant, first, rest, mrr):
    results = spanscore.score(run(first, rest), gold=gold(relevant))
    assert results.metrics["mrr"].mean == pytest.approx(mrr)


def test_a_gold_set_may_name_each_document_in_its_own_way():
    rows = [gold(name)[n] for n, name in enumerate(["d{}", "d{}.md", "hr/d{}.md", "hr/d{}.md#2"])]
    found = run("/kb/hr/d{}.md#2", "/kb/hr/d{}.md#2")[:4]
    assert spanscore.score(found, gold=rows).metrics["mrr"].mean == 1


def test_the_last_case_of_a_long_run_counts_like_the_first():
    rows = [{"id": n, "query": f"Q{n}?", "relevant_docs": [f"d{n}.md"]} for n in range(500)]
    found = [{"id": n, "context_ids": [f"d{n}.md"]} for n in range(498)]
    found += [
        {"id": 498, "context_ids": ["d498.md#2"]},
        {"id": 499, "context_ids": ["old/d499.md", "d499.md"]},
    ]
    assert [case.scores["mrr"] for case in spanscore.score(found, gold=rows).cases[-2:]] == [1, 0.5]


@pytest.mark.parametrize("other", ["de", "fr"])
def test_a_name_that_two_folders_have_is_not_guessed(other):
    old, new = run("en/d{}.md", "en/d{}.md"), run("en/d{}.md", other + "/d{0}.md en/d{0}.md")
    case = spanscore.score(new, gold=gold("d{}.md")).cases[1]
    assert case.scores["mrr"] is None
    assert "'d1.md' could be in" in case.failed["mrr"] and f"'{other}/'" in case.failed["mrr"]
    assert spanscore.gate(new, old, gold=gold("d{}.md")).verdict == "inconclusive"
    assert spanscore.score(new, gold=gold("en/d{}.md")).cases[1].scores["mrr"] == 0.5


def test_a_run_with_only_such_names_says_so():
    found = run("en/d{0}.md de/d{0}.md other.md", "en/d{0}.md de/d{0}.md")
    with pytest.raises(spanscore.InputError, match="Write its folder in the gold set"):
        spanscore.score(found, gold=gold("d{}.md"))


def test_the_gate_notes_a_folder_that_only_one_run_has():
    old, new = run("d{}.md", "d{}.md"), run("archive/d{}.md", "archive/d{}.md")
    assert not spanscore.gate(old, old, gold=gold("d{}.md")).notes
    [note] = spanscore.gate(new, old, gold=gold("d{}.md")).notes
    assert "'id', less its folder" in note


def test_the_chunks_of_one_namesake_do_not_make_its_folder_an_archive():
    listed = {
        "index.md": ["index.md#1", "guides/index.md#1", "guides/index.md#2"],
        "setup.md": ["guides/setup.md#1"],
    }
    rows = [
        {"query": name, "relevant_docs": [name], "context_ids": ids} for name, ids in listed.items()
    ]
    assert [case.scores["mrr"] for case in spanscore.score(rows).cases] == [1, 1]
