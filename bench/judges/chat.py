"""The chat judge against people's labels: correctness on nq301, faithfulness on begin_wow.

    python -m bench.judges.chat --model NAME --base-url URL [--rows 60]

It needs a model's server, so it is run on its own and prints its table.
"""

import argparse
import logging
import random

import numpy as np

from bench.data import CACHE, TITLES, labelled
from bench.markdown import table
from bench.resampling import balanced_accuracy, kappa, with_interval
from spanscore.config.judge import JudgeSettings
from spanscore.config.settings import Config
from spanscore.judge.judge import Judge
from spanscore.metrics.catalogue import built_in
from spanscore.model.case import Case, Document, GoldRow
from spanscore.model.outcome import Failed, Scored
from spanscore.scoring.measure import measure

# The metric that each set tests, and the lowest score that counts as a 1.
SETS = {"nq301": ("answer_correctness", 0.75), "begin_wow": ("faithfulness", 1.0)}


def sample(name, size):
    """Random rows, no two from one group, so that they can be resampled one by one."""
    rows, by_group = labelled(name), {}
    random.Random(0).shuffle(rows)
    for row in rows:
        by_group.setdefault(row["group"], row)
    return list(by_group.values())[:size]


def as_case(row):
    gold = GoldRow(row["id"], row["query"], reference_answers=(*row.get("reference_answers", ()),))
    documents = tuple(Document(text=text) for text in row.get("contexts", ()))
    return Case(gold, answer=row["answer"], documents=documents)


def agreement(name, judge, verdicts, rows):
    labels, verdicts = np.array([row["label"] for row in rows], bool), np.array(verdicts, bool)
    groups = [row["group"] for row in rows]
    cells = (with_interval(each, groups, labels, verdicts) for each in (balanced_accuracy, kappa))
    return TITLES[name], judge, len(rows), *cells, f"{verdicts.mean():.2f}, {labels.mean():.2f}"


def compare(name, size, settings):
    metric, cut = SETS[name]
    drawn, rows, verdicts = sample(name, size), [], []
    judge = Judge(Config(judge=settings))
    [outcomes] = measure(list(map(as_case, drawn)), [built_in(metric)], judge)
    for row, outcome in zip(drawn, outcomes, strict=True):
        if not isinstance(outcome, Failed):
            rows.append(row)
            # An answer in which the judge finds no claim has escaped, and counts as passed.
            verdicts.append(not isinstance(outcome, Scored) or outcome.value >= cut)
    if failed := len(drawn) - len(rows):
        logging.warning("%s: the judge failed on %d rows, which are left out.", name, failed)
    yield agreement(name, settings.model, verdicts, rows)
    if "other_judges" in rows[0]:
        published = [row["other_judges"]["gpt-4"] for row in rows]
        yield agreement(name, "GPT-4, as published with the set", published, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--concurrency", type=int, default=1)
    given = parser.parse_args()
    cache = CACHE / "chat-judge.jsonl"
    settings = JudgeSettings(
        given.model, given.base_url, cache=cache, concurrency=given.concurrency, timeout=300
    )
    header = ["Set", "Judge", "Rows", "Balanced accuracy", "Kappa", "Share passed: judge, people"]
    print(table(header, (row for name in SETS for row in compare(name, given.rows, settings))))


if __name__ == "__main__":
    main()
