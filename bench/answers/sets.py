"""Labelled answers, scored as a user's samples would be."""

from collections import defaultdict
from pathlib import Path

import spanscore
from bench.data import write_rows

ANSWER_METRICS = ("answer_match", "answer_grounding", "broken_answer", "false_refusal")


def is_good(row):
    return row["label"] in (1, "correct")


def references(row):
    return row.get("reference_answers") or list(filter(None, [row.get("reference_answer")]))


def by_system(rows):
    systems = defaultdict(list)
    for row in rows:
        systems[row["system"]].append(row)
    return systems


def score(rows, ids=None):
    """The rows scored as a samples file, through the Python API and with default settings."""
    samples = (
        {
            "id": ids[place] if ids else f"row-{place}",
            "query": row.get("query") or "?",
            "answer": row["answer"],
            "reference_answer": references(row),
            "contexts": row.get("contexts"),
        }
        for place, row in enumerate(rows)
    )
    filled = ({key: value for key, value in s.items() if value or value == ""} for s in samples)
    return spanscore.score(write_rows(Path("samples.jsonl"), filled), metrics=ANSWER_METRICS)
