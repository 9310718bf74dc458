"""Coverage of corrected means, and the labels that they save, on public human labels.

Each draw labels a random part of a set, and the true mean is that of all its labels.
"""

import csv
from collections import defaultdict

import numpy as np

from bench.data import DATA, labelled
from bench.markdown import percents, table
from spanscore.stats.ppi import corrected_mean, labels_only

SIZES = (50, 200)
DRAWS = 1000


def judges():
    """(set, judge, human labels, the judge's scores, the scale) for each judge."""
    items = labelled("nq301")
    for name in items[0]["other_judges"]:
        pairs = [(item["label"], item["other_judges"].get(name)) for item in items]
        yield "NQ301", name, *np.array([p for p in pairs if p[1] is not None], float).T, (0, 1)
    with (DATA / "llmjudge/labels.csv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    for name in list(rows[0])[2:]:
        yield "LLMJudge", name, *np.array([(r["human"], r[name]) for r in rows], float).T, (0, 3)


def simulate(labels, scores, scale, size, draws):
    """The coverage of the corrected mean, and the share of labels saved."""
    random, truth = np.random.default_rng(size), labels.mean()
    covered, widths = 0, np.zeros(2)
    for _ in range(draws):
        drawn, rest = np.split(random.permutation(len(labels)), [size])
        corrected = corrected_mean(labels[drawn], scores[drawn], scores[rest], scale)
        alone = labels_only(labels[drawn], scale)
        covered += corrected.low <= truth <= corrected.high
        widths += [(corrected.high - corrected.low) ** 2, (alone.high - alone.low) ** 2]
    # A squared width falls in proportion to the number of labels.
    return covered / draws, 1 - widths[0] / widths[1]


def tables():
    found = defaultdict(list)
    for source, _, labels, scores, scale in judges():
        for size in SIZES:
            bias = scores.mean() - labels.mean()
            found[source, size].append((bias, *simulate(labels, scores, scale, size, DRAWS)))
    rows = []
    for (source, size), each in found.items():
        bias, coverage, saved = zip(np.min(each, axis=0), np.max(each, axis=0), strict=True)
        ranges = [f"{b:+.2f}" for b in bias], percents(coverage), percents(saved, 0)
        rows.append([f"{source}, {len(each)} judges", size, *map(" to ".join, ranges)])
    header = [f"Of {DRAWS:,} draws", "Labels", "Judges' bias", "Coverage", "Labels saved"]
    yield table(header, rows)
