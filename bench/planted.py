"""The experiment's pipeline with one fault planted in it, traced as a user's would be.

The benchmark counts the cases to which `score` gives the planted cause.
"""

import math
import random
import re
from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

import spanscore
from bench.data import ROOT, read_rows
from bench.experiment.chunking import Passage, load_corpus, section_chunks
from bench.experiment.pipeline import prompt
from bench.markdown import table
from spanscore.emit import Recorder

GOLD = ROOT / "gold.jsonl"
ROWS = read_rows(GOLD)
SECTIONS = section_chunks(load_corpus())
REFUSAL = "I don't know. The passages do not say."
FETCHED, KEPT = 10, 3


@cache
def words(text):
    return frozenset(word[:5] for word in re.findall(r"\w+", text.lower()))


SPREAD = Counter(word for passage in SECTIONS for word in words(passage.text))


def search(row, index=SECTIONS):
    """Rare shared words first. It needs none of the experiment's downloads."""

    def score(passage):
        shared = sorted(words(row["query"]) & words(passage.text))
        return sum(math.log(len(SECTIONS) / (1 + SPREAD[word])) for word in shared)

    return sorted(index, key=score, reverse=True)


def facts_in(row, passage):
    return [fact for fact in row.get("gold_facts", ()) if fact.lower() in passage.text.lower()]


def reader(row, passages):
    found = {fact for passage in passages for fact in facts_in(row, passage)}
    return row["reference_answer"] if found and found == set(row["gold_facts"]) else REFUSAL


def unindexed(row):
    return search(row, [p for p in SECTIONS if p.doc not in row["relevant_docs"]])


def demoted(row):
    needed = [p for p in search(row) if p.doc in row["relevant_docs"] and facts_in(row, p)]
    others = [p for p in unindexed(row) if not facts_in(row, p)]
    return [*others[:KEPT], *needed, *others[KEPT:]]


def bad_reranker(row, passages):
    return [p for p in passages if p.doc not in row["relevant_docs"]]


def flooded(row):
    """Overlapping windows of the best wrong passage come first."""
    rival = unindexed(row)[0]
    return [*(Passage(rival.doc, rival.text[start:]) for start in (0, 8, 16)), *search(row)]


def other_sections(row):
    rest = search(row, [p for p in SECTIONS if not facts_in(row, p)])
    return [next(p for p in rest if p.doc == doc) for doc in row["relevant_docs"]] + rest


def cut_in_two(row):
    """Each fact is cut at a random place, and the halves stand where the passage did."""
    chance = random.Random(row["id"])
    ranked = []
    for passage in search(row):
        facts = facts_in(row, passage)
        cuts = [passage.text.lower().index(f.lower()) + chance.randrange(1, len(f)) for f in facts]
        ends = [0, *cuts[:1], len(passage.text)]
        ranked += [Passage(passage.doc, passage.text[a:b]) for a, b in pairwise(ends)]
    return ranked


def headings_first(row):
    return [Passage(p.doc, p.text.split(" > ")[1].split(". ")[0]) for p in search(row)]


def crash(row, passages):
    raise TimeoutError("the model did not answer")


def other_figures(row, passages):
    return re.sub(r"\d+", lambda number: str(int(number[0]) + 7), row["reference_answer"])


def has_figures(row):
    return all(re.search(r"\d", fact) for fact in row["gold_facts"])


def states_facts(row, passages):
    return f"The policy says: {'; '.join(row['gold_facts'])}."


HEALTHY = [r for r in ROWS if r["answerable"] and reader(r, search(r)[:KEPT]) != REFUSAL]
UNANSWERABLE = [row for row in ROWS if not row["answerable"]]

# By name: the cause that should be found, the rows, and the parts that replace the sound ones.
FAULTS = {
    "None": (None, HEALTHY + UNANSWERABLE, {}),
    "The generator raises": ("crashed", HEALTHY, {"generate": crash}),
    "The document is not indexed": ("never_retrieved", HEALTHY, {"retrieve": unindexed}),
    "A reranker removes it": ("dropped", HEALTHY, {"rerank": bad_reranker}),
    "It ranks just under the cut-off": ("dropped", HEALTHY, {"retrieve": demoted}),
    "Windows of another document rank first": ("crowded_out", HEALTHY, {"retrieve": flooded}),
    "Only its other sections are indexed": (
        "chunk_lacks_fact",
        HEALTHY,
        {"retrieve": other_sections},
    ),
    "The fact is split at random": ("fact_cut", HEALTHY, {"retrieve": cut_in_two}),
    "Headings come in place of sections": ("fragments", HEALTHY, {"retrieve": headings_first}),
    "The generator always declines": ("refused", HEALTHY, {"generate": lambda *_: REFUSAL}),
    "It changes every figure": (
        "wrong_answer",
        [*filter(has_figures, HEALTHY)],
        {"generate": other_figures},
    ),
    "It answers from memory": (
        "right_without_support",
        HEALTHY,
        {"retrieve": unindexed, "generate": states_facts},
    ),
    "It answers the unanswerable": (
        "answered_unanswerable",
        UNANSWERABLE,
        {"generate": lambda *_: "Yes, for 40 EUR."},
    ),
}


def trace(path, rows, retrieve=search, rerank=None, generate=reader):
    with Recorder(path) as record:
        for row in rows:
            query = row["query"]
            with suppress(TimeoutError), record.question(query) as question:
                with record.retrieval(query) as step:
                    passages = retrieve(row)[:FETCHED]
                    step.documents({"id": p.doc, "content": p.text} for p in passages)
                if rerank:
                    with record.rerank(query) as step:
                        passages = rerank(row, passages)[:KEPT]
                        step.documents({"id": p.doc, "content": p.text} for p in passages)
                with record.chat("scripted", prompt(query, passages[:KEPT])) as chat:
                    answer = generate(row, passages[:KEPT])
                    chat.response(answer)
                question.answer(answer)


def given_their_cause():
    """For each fault, whether each of its cases gets the cause that it should."""
    right = {}
    for number, (name, (cause, rows, parts)) in enumerate(FAULTS.items()):
        path = Path(f"fault-{number}.jsonl")
        trace(path, rows, **parts)
        cases = spanscore.score(path, gold=GOLD, metrics=["mrr"]).cases
        found = {case.id: case.cause for case in cases}
        right[name] = [found[row["id"]] == cause for row in rows]
    return right


def tables():
    rows = []
    for name, right in given_their_cause().items():
        cause = FAULTS[name][0]
        rows.append([name, f"`{cause}`" if cause else "none", f"{sum(right)} of {len(right)}"])
    yield table(["Planted fault", "Expected cause", "Given it"], rows)
