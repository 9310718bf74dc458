"""The CPU time of the embedded judge, with an empty cache and one thread."""

import random
from pathlib import Path
from unittest.mock import patch

from bench.data import labelled, write_rows
from bench.speed.timing import spanscore

ANSWERS = 40


def tables():
    rows = random.Random(0).sample(labelled("ragtruth_qa"), ANSWERS)
    samples = ({key: row[key] for key in ("id", "query", "contexts", "answer")} for row in rows)
    run = write_rows(Path("run.jsonl"), samples)
    with patch.dict("os.environ", OMP_NUM_THREADS="1"):
        took = spanscore(Path.cwd(), "score", run, "--judge", "local", "--metrics", "faithfulness")
    yield (
        f"Judging the faithfulness of {ANSWERS} RAGTruth answers takes {took.cpu:.0f} CPU seconds "
        "on one thread,\nwith an empty cache and the model's loading included."
    )
