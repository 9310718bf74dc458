"""Whether the gate, `gold pool` and `gold add` give the right verdicts on incomplete grades.

The data is TREC Deep Learning 2021: the top 10 of 42 real runs, and NIST's grades. A gold set
starts with the grades of BM25's top 10 alone. Each pair of runs is gated on it, pooled, graded
from NIST's file, merged and gated again. The verdict on all of NIST's grades is the truth.
"""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from functools import cache
from itertools import combinations, permutations
from pathlib import Path
from statistics import median
from typing import NamedTuple

import spanscore
from bench.data import DATA, write_rows
from bench.markdown import table
from spanscore.cli.app import main as command_line

TREC = DATA / "trec_dl21"
BM25 = "p_bm25"
FULL, START, POOLED, SHEET = "full.jsonl", "start.jsonl", "pooled.jsonl", "sheet.csv"

Grades = dict[str, dict[str, int]]  # by topic, then by passage


class Comparison(NamedTuple):
    is_better: bool  # the candidate has the higher nDCG@10 on all of NIST's grades
    truth: str
    before: str
    after: str
    graded: int  # rows in the sheet


def read_grades(path: Path) -> Grades:
    grades: Grades = defaultdict(dict)
    for line in path.read_text(encoding="utf-8").splitlines():
        topic, _, passage, grade = line.split()
        grades[topic][passage] = int(grade)
    return grades


def read_rankings(path: Path) -> dict[str, list[str]]:
    """Each topic's passages in a TREC run file, best first."""
    lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
    rankings = defaultdict(list)
    for topic, _, passage, *_ in sorted(lines, key=lambda fields: int(fields[3])):
        rankings[topic].append(passage)
    return rankings


def write_inputs(nist: Grades) -> None:
    """Writes each run as samples, and the two gold sets."""
    lines = (TREC / "queries.tsv").read_text(encoding="utf-8").splitlines()
    queries = dict(line.split("\t") for line in lines)
    runs = {path.stem: read_rankings(path) for path in sorted((TREC / "runs").glob("*.txt"))}
    for name, rankings in runs.items():
        samples = ({"id": t, "contexts": [{"id": id} for id in rankings[t]]} for t in queries)
        write_rows(Path(f"{name}.jsonl"), samples)
    start = {
        topic: {id: nist[topic][id] for id in runs[BM25][topic] if id in nist[topic]}
        for topic in queries
    }
    for name, grades in {FULL: nist, START: start}.items():
        rows = ({"id": t, "query": queries[t], "relevant_docs": grades[t]} for t in queries)
        write_rows(Path(name), rows)


def run_command(*arguments: str) -> None:
    """Runs a spanscore command without its output, and stops the benchmark if it fails."""
    try:
        with redirect_stdout(io.StringIO()):
            command_line(list(arguments))
    except SystemExit as stop:
        if stop.code:
            raise


def grade_sheet(nist: Grades) -> int:
    """Fills in the sheet as NIST did, with 0 where it gave no grade. Returns its length."""
    with Path(SHEET).open(encoding="utf-8-sig", newline="") as stream:
        reader = csv.DictReader(stream)
        rows = [row | {"grade": nist[row["id"]].get(row["document"], 0)} for row in reader]
    with Path(SHEET).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, reader.fieldnames)
        writer.writeheader()
        writer.writerows(rows)
    return len(rows)


def pool(runs: tuple[str, str], nist: Grades) -> int:
    """Pools two runs from the starting grades into POOLED. Returns the length of their sheet."""
    Path(POOLED).write_bytes(Path(START).read_bytes())
    Path(SHEET).unlink(missing_ok=True)
    run_command("gold", "pool", *(f"{run}.jsonl" for run in runs), "--gold", POOLED, "--out", SHEET)
    graded = grade_sheet(nist)
    run_command("gold", "add", SHEET, "--gold", POOLED)
    return graded


def score(run: str, gold: str) -> spanscore.Results:
    return spanscore.score(f"{run}.jsonl", gold=gold)


def measure(pairs: Iterable[tuple[str, str]]) -> Iterator[Comparison]:
    """Compares each pair both ways, first with its first run as the candidate."""
    nist = read_grades(TREC / "qrels.txt")
    write_inputs(nist)
    score_once = cache(score)
    for pair in pairs:
        graded = pool(pair, nist)
        runs = [(score_once(run, FULL), score_once(run, START), score(run, POOLED)) for run in pair]
        for candidate, baseline in permutations(runs):
            ours, theirs = (run[0].metrics["ndcg@10"].mean for run in (candidate, baseline))
            verdicts = (decision.verdict for decision in map(spanscore.gate, candidate, baseline))
            yield Comparison(ours > theirs, *verdicts, graded)


def counts(pairs: list[Comparison]) -> dict[str, int]:
    better = [pair for pair in pairs if pair.is_better]
    worse = [pair for pair in pairs if pair.truth == "block"]
    others = [pair for pair in pairs if pair.truth != "block"]
    return {
        "All": len(pairs),
        "Rows in the median sheet": round(median(pair.graded for pair in pairs)),
        "**Truly better candidates**": len(better),
        "blocked before pooling": sum(pair.before == "block" for pair in better),
        "**Pairs that all of NIST's grades block**": len(worse),
        "let through before pooling": sum(pair.before in ("pass", "warn") for pair in worse),
        "without a verdict before pooling": sum(pair.before == "inconclusive" for pair in worse),
        "blocked after pooling": sum(pair.after == "block" for pair in worse),
        "**Pairs that they do not block**": len(others),
        "wrongly blocked after pooling": sum(pair.after == "block" for pair in others),
    }


def tables() -> Iterator[str]:
    pairs = list(combinations(sorted(path.stem for path in TREC.glob("runs/*.txt")), 2))
    with_bm25 = counts([*measure(pair for pair in pairs if BM25 in pair)])
    without = counts([*measure(pair for pair in pairs if BM25 not in pair)])
    rows = ([name, count, without[name]] for name, count in with_bm25.items())
    yield table(["Ordered pairs of runs", "With BM25", "Without"], rows)
