"""The evidence metrics against an independent count by character offsets, over chunk sizes.

The gold facts of `chunking_wiki` are verbatim excerpts. They are scored as they are, and widened
to their paragraphs. The corpus is cut every so many characters, whatever stands there, and BM25
picks the chunks. The independent count knows each chunk's offsets and matches no text; spanscore
sees only the chunks' texts.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import log
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import spanscore
from bench.data import DATA, read_corpus, read_rows, write_rows
from bench.markdown import table

SIZES = (200, 500, 1500)  # characters
OVERLAPS = (0.0, 0.2)
TOP = 5
METRICS = ["evidence_recall", "evidence_precision", "context_sufficiency"]

Row = dict[str, Any]


class Stretch(NamedTuple):
    """A part of a document, by character offsets."""

    document: str
    start: int
    end: int


def cut(stretch: Stretch, size: int, overlap: float) -> list[Stretch]:
    """A stretch as chunks of `size` characters, each sharing `overlap` of itself with the last."""
    step = round(size * (1 - overlap))
    return [
        Stretch(stretch.document, start, min(start + size, stretch.end))
        for start in range(stretch.start, stretch.end, step)
    ]


def search(corpus: dict[str, str], rows: Sequence[Row], size: int) -> list[list[Stretch]]:
    """For each question, the best chunks by BM25."""
    chunks = [
        chunk
        for name, text in corpus.items()
        for chunk in cut(Stretch(name, 0, len(text)), size, 0)
    ]
    counts = [Counter(_words(corpus[name][start:end])) for name, start, end in chunks]
    holders = Counter(word for count in counts for word in count)
    mean_length = fmean(count.total() for count in counts)

    def bm25(words: list[str], count: Counter[str]) -> float:
        damping = 1.2 * (0.25 + 0.75 * count.total() / mean_length)
        return sum(
            log((len(chunks) + 1) / (holders[word] + 0.5)) * count[word] / (count[word] + damping)
            for word in words
            if word in count
        )

    results = []
    for row in rows:
        words = _words(row["query"])
        scores = [bm25(words, count) for count in counts]
        best = sorted(range(len(chunks)), key=scores.__getitem__, reverse=True)[:TOP]
        results.append([chunks[number] for number in best])
    return results


def count_by_offsets(
    corpus: dict[str, str], row: Row, context: Sequence[Stretch]
) -> tuple[float, float]:
    """Recall and precision, from the positions of the excerpts and of the chunks alone."""
    gold = _positions(_excerpt(corpus, row, fact.strip()) for fact in row["gold_facts"])
    shared = len(gold & _positions(context))
    return shared / len(gold), shared / sum(chunk.end - chunk.start for chunk in context)


def score(
    corpus: dict[str, str], rows: Sequence[Row], contexts: Sequence[Sequence[Stretch]]
) -> list[dict[str, Any]]:
    """What spanscore gives each question, seeing only the texts."""
    samples = [
        {
            "id": f"q{number}",
            "query": row["query"],
            "gold_facts": row["gold_facts"],
            "contexts": [corpus[name][start:end] for name, start, end in context],
        }
        for number, (row, context) in enumerate(zip(rows, contexts, strict=True))
    ]
    path = write_rows(Path("samples.jsonl"), samples)
    return [case.scores for case in spanscore.score(path, metrics=METRICS).cases]


def with_paragraphs(corpus: dict[str, str], row: Row) -> Row:
    """A gold row whose facts are the whole paragraphs in which its excerpts stand."""
    paragraphs = []
    for fact in row["gold_facts"]:
        name, start, end = _excerpt(corpus, row, fact.strip())
        text = f"{corpus[name]}\n"
        paragraphs.append(text[text.rfind("\n", 0, start) + 1 : text.index("\n", end)])
    return row | {"gold_facts": list(dict.fromkeys(paragraphs))}


def _excerpt(corpus: dict[str, str], row: Row, fact: str) -> Stretch:
    name = next(name for name in row["relevant_docs"] if fact in corpus[name])
    start = corpus[name].index(fact)
    return Stretch(name, start, start + len(fact))


def _positions(stretches: Iterable[Stretch]) -> set[tuple[str, int]]:
    return {(name, at) for name, start, end in stretches for at in range(start, end)}


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def beside_offsets(corpus: dict[str, str], rows: Sequence[Row], size: int) -> list[str]:
    contexts = search(corpus, rows, size)
    scores = score(corpus, rows, contexts)
    recall, precision, sufficiency = ([case[metric] for case in scores] for metric in METRICS)
    counts = (count_by_offsets(corpus, *pair) for pair in zip(rows, contexts, strict=True))
    true_recall, true_precision = zip(*counts, strict=True)
    figures = [fmean(true_recall), fmean(recall), _largest_gap(true_recall, recall)]
    figures += map(fmean, (true_precision, precision, sufficiency))
    return [f"{figure:.3f}" for figure in figures]


def cut_again(corpus: dict[str, str], rows: Sequence[Row]) -> Iterator[tuple[float, float]]:
    """How far mean recall, and one question's, move when the same text comes in smaller chunks."""
    contexts = search(corpus, rows, SIZES[-1])
    before = [case["evidence_recall"] for case in score(corpus, rows, contexts)]
    for size, overlap in product(SIZES[:-1], OVERLAPS):
        smaller = [[c for chunk in top for c in cut(chunk, size, overlap)] for top in contexts]
        after = [case["evidence_recall"] for case in score(corpus, rows, smaller)]
        yield abs(fmean(after) - fmean(before)), _largest_gap(before, after)


def _largest_gap(some: Sequence[float], others: Sequence[float]) -> float:
    return max(abs(one - other) for one, other in zip(some, others, strict=True))


def tables() -> Iterator[str]:
    corpus = read_corpus(DATA / "chunking_wiki/corpus")
    excerpts = read_rows(DATA / "chunking_wiki/gold.jsonl")
    golds = {"Excerpts": excerpts, "Paragraphs": [with_paragraphs(corpus, r) for r in excerpts]}
    recall = ["Recall by offsets", "`evidence_recall`", "Largest gap in one question"]
    others = ["Precision by offsets", "`evidence_precision`", "`context_sufficiency`"]
    yield table(
        ["Gold", "Chunk size", *recall, *others],
        ([name, n, *beside_offsets(corpus, golds[name], n)] for name, n in product(golds, SIZES)),
    )
    moves = [move for rows in golds.values() for move in cut_again(corpus, rows)]
    mean, single = map(max, zip(*moves, strict=True))
    yield (
        "When the largest chunks are cut again into smaller ones, with or without overlap, mean\n"
        f"`evidence_recall` moves by at most {mean:.4f}, and one question's by {single:.3f}."
    )
