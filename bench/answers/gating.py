"""The judge-free answer metrics as a gate, on every ordered pair of real systems."""

import hashlib
from collections import Counter
from itertools import permutations
from statistics import fmean

import spanscore
from bench.answers.sets import by_system, is_good, score
from bench.data import TITLES, labelled
from bench.markdown import table

SETS = ("financebench", "evouna/nq", "evouna/tq", "ragtruth_qa")
DROPS = ("No drop", "Under 10 points", "10 to 20", "20 or more")


def gated_pairs(name):
    """Each pair's drop as people saw it, and the metrics on which the gate blocks it."""
    runs, labels = {}, {}
    for system, rows in by_system(labelled(name)).items():
        labels[system] = {row["query"]: is_good(row) for row in rows}
        ids = [hashlib.sha256(row["query"].encode()).hexdigest() for row in rows]
        runs[system] = score(rows, ids)
    for before, after in permutations(runs, 2):
        shared = labels[before].keys() & labels[after].keys()
        drop = fmean(labels[before][query] - labels[after][query] for query in shared)
        metrics = spanscore.gate(runs[after], runs[before]).metrics
        blocking = [metric for metric, row in metrics.items() if row.verdict == "block"]
        yield DROPS[(drop > 0) + (drop >= 0.1) + (drop >= 0.2)], blocking


def tables():
    rows, needless = [], Counter()
    for name in SETS:
        pairs, blocked = Counter(), Counter()
        for drop, blocking in gated_pairs(name):
            pairs[drop] += 1
            blocked[drop] += bool(blocking)
            if drop == "No drop":
                needless.update(blocking)
        cells = (f"{blocked[drop]} of {pairs[drop]}" if pairs[drop] else "" for drop in DROPS)
        rows.append([TITLES[name], *cells])
    yield table(["Pairs blocked", *DROPS], rows)
    if needless:
        causes = ", ".join(f"{count} on `{metric}`" for metric, count in needless.items())
        yield f"Blocks without a drop: {causes}."
