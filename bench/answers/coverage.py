"""How far ordinary changes of retrieval move `question_coverage`, beside two real faults.

It downloads a small embedding model. Each pair goes through the gate with no other metric.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import spanscore
from bench.breakage.generator import sentences
from bench.breakage.trial import read_xquad
from bench.data import write_rows
from bench.experiment.chunking import Passage, fixed_chunks
from bench.experiment.retrieval import bm25, dense, fused, minilm
from bench.markdown import table

SETTINGS = """metrics = ["question_coverage"]
[thresholds]
answer_match = false
answer_grounding = false
broken_answer = false
false_refusal = false
missed_refusal = false
"""


def top(count, retriever):
    return lambda query: retriever(query)[:count]


def changes(corpus):
    """Each change, with the retriever before and after it."""
    whole = [Passage(name, text) for name, text in corpus.items()]
    by_sentence = [Passage(p.doc, sentence) for p in whole for sentence in sentences(p.text)]
    words, meaning = bm25(whole), cache(dense(whole, minilm()))
    sized = {size: top(3, bm25(fixed_chunks(corpus, size))) for size in (1000, 500, 250)}
    usual = top(3, words)
    texts = list(corpus.values())
    del texts[len(texts) // 2]
    shifted = dict(zip(corpus, texts, strict=False))
    return {
        "Top 5 to top 3": (top(5, words), usual),
        "Top 5 to top 1": (top(5, words), top(1, words)),
        "Chunks of 1,000 characters to 500": (sized[1000], sized[500]),
        "Chunks of 500 characters to 250": (sized[500], sized[250]),
        "Paragraphs to sentences": (usual, top(3, bm25(by_sentence))),
        "BM25 to MiniLM embeddings": (usual, top(3, meaning)),
        "BM25 to a fusion of both": (usual, top(3, fused(words, meaning))),
        "Fault: passages cut to 120 characters": (
            usual,
            lambda query: [replace(p, text=p.text[:120]) for p in usual(query)],
        ),
        "Fault: half of the ids fetch their neighbour's text": (
            usual,
            lambda query: [replace(p, text=shifted.get(p.doc, "-")) for p in usual(query)],
        ),
    }


def score(retriever, gold):
    samples = (
        {key: row[key] for key in ("id", "query", "tags")}
        | {"answer": "-", "contexts": [passage.text for passage in retriever(row["query"])]}
        for row in gold
    )
    return spanscore.score(write_rows(Path("samples.jsonl"), samples))


def tables():
    corpus, gold = read_xquad()
    Path("gate.toml").write_text(SETTINGS)
    tags, rows = np.array([row["tags"][0] for row in gold]), []
    scored = cache(lambda retriever: score(retriever, gold))
    for name, retrievers in changes(corpus).items():
        before, after = map(scored, retrievers)
        was, now = (
            np.array([case.scores["question_coverage"] for case in run.cases], float)
            for run in (before, after)
        )
        worst = min(np.nanmean((now - was)[tags == tag]) for tag in set(tags))
        verdict = spanscore.gate(after, before).verdict
        rows.append([name, f"{np.nanmean(now - was):+.2f}", f"{worst:+.2f}", verdict])
    yield table(["Change", "Whole run", "Worst tag", "Verdict"], rows)
