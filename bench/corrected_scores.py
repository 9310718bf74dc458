"""Coverage of corrected means, and the labels that they save, on public human labels.

    python -m bench.corrected_scores DATA

DATA holds nq301/items.jsonl and llmjudge/labels.csv. Each draw labels a random part of a set, and
the true mean is that of all its labels.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np

from spanscore.stats.ppi import corrected_mean, labels_only

SIZES = (50, 100, 200)
DRAWS = 2000


def judges(data):
    """(set, judge, human labels, the judge's scores, the scale) for each judge."""
    lines = (data / "nq301/items.jsonl").read_text(encoding="utf-8").splitlines()
    items = [json.loads(line) for line in lines]
    for name in items[0]["other_judges"]:
        pairs = [(item["label"], item["other_judges"].get(name)) for item in items]
        yield "nq301", name, *np.array([p for p in pairs if p[1] is not None], float).T, (0, 1)
    with (data / "llmjudge/labels.csv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    for name in list(rows[0])[2:]:
        yield "llmjudge", name, *np.array([(r["human"], r[name]) for r in rows], float).T, (0, 3)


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


def main(data):
    print("| Set | Judge | Labels | Judge's mean less the true one | Coverage | Labels saved |")
    print("|---|---|---|---|---|---|")
    for size in SIZES:
        many = []
        for source, name, labels, scores, scale in judges(data):
            coverage, saved = simulate(labels, scores, scale, size, DRAWS)
            bias = scores.mean() - labels.mean()
            if source == "llmjudge":
                many.append((bias, coverage, saved))
            if source == "nq301" or name == "willia-umbrela1":
                print(
                    f"| {source} | {name} | {size} | {bias:+.3f} | {coverage:.1%} | {saved:.0%} |"
                )
        low, high = np.min(many, axis=0), np.max(many, axis=0)
        print(
            f"| llmjudge | all {len(many)} | {size} | {low[0]:+.2f} to {high[0]:+.2f} "
            f"| {low[1]:.1%} to {high[1]:.1%} | {low[2]:z.0%} to {high[2]:.0%} |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data"))
