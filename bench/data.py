"""Where the benchmarks' data is, and how its files are read."""

import json
import os
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
# Public sets and recorded runs, which are not part of the repository.
SHARED = Path(os.environ.get("SPANSCORE_SHARED", ROOT.parent / "shared")).resolve()
DATA = SHARED / "data"
# What models said of that data. It is slow to make and quotes the data, so it is not committed.
CACHE = Path(os.environ.get("SPANSCORE_BENCH_CACHE", ROOT / ".spanscore/bench")).resolve()

# The sets that people labelled, by their place under DATA.
TITLES = {
    "begin_wow": "BEGIN",
    "evouna/nq": "EVOUNA NQ",
    "evouna/tq": "EVOUNA TriviaQA",
    "expertqa": "ExpertQA",
    "financebench": "FinanceBench",
    "nq301": "NQ301",
    "ragtruth_qa": "RAGTruth QA",
}


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_rows(path: Path, rows) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return path


def labelled(name: str) -> list[dict]:
    """The answers of one of the sets in TITLES, with their labels."""
    return read_rows(DATA / (f"{name}.jsonl" if "/" in name else f"{name}/items.jsonl"))


def read_corpus(folder: Path) -> dict[str, str]:
    paths = sorted(folder.glob("*.txt"))
    return {path.stem: path.read_text(encoding="utf-8") for path in paths}


def trec_scores(name: str) -> np.ndarray:
    """One metric's scores in one TREC track, as topics by systems."""
    return np.loadtxt(DATA / "trec_scores" / f"{name}.csv", delimiter=",", skiprows=1)
