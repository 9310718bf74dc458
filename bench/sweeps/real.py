"""A real sweep of bench/sweep.py's retriever, recorded by `spanscore run` and then ranked."""

import os
import subprocess
import sys

import spanscore
from bench.data import DATA, ROOT
from bench.markdown import table

SETS = {"XQuAD": "xquad_en", "Wikitexts": "chunking_wiki"}
PARAMS = ("chunk=200,400,800", "k=2,5", "retriever=bm25,dense,hybrid")
METRICS = ("evidence_recall", "mrr")


def sweep(name):
    """Records every configuration on one set, and returns the scored runs."""
    gold = DATA / name / "gold.jsonl"
    command = [sys.executable, "-m", "spanscore", "run", "--call", "bench.sweep:retrieve"]
    command += ["--gold", gold, "--out", name, "--no-score", *(f"--param={p}" for p in PARAMS)]
    settings = {"PYTHONPATH": str(ROOT), "SWEEP_CORPUS": str(DATA / name / "corpus")}
    subprocess.run(command, env=os.environ | settings, check=True, stdout=subprocess.DEVNULL)
    return spanscore.score_all(name, gold=gold, metrics=[*METRICS, "tokens"])


def choices(title, runs):
    """For each metric, the cheapest run that could be best, and what it gives up."""
    evidence = {run.run: run.metrics["evidence_recall"].mean for run in runs}
    for metric in METRICS:
        ranking = spanscore.rank(*runs, metric=metric)
        left = f"{sum(run.could_be_best for run in ranking.runs)} of {len(runs)}"
        [choice] = (run for run in ranking.runs if run.run == ranking.cheapest)
        settings = "{chunk}, top {k}, {retriever}".format(**choice.params)
        recalls = (f"{mean:.2f}" for mean in (evidence[choice.run], max(evidence.values())))
        yield title, f"`{metric}`", left, settings, round(choice.expense), *recalls


def tables():
    choice = ["Cheapest of those", "Its tokens", "Its `evidence_recall`"]
    rows = (row for title, name in SETS.items() for row in choices(title, sweep(name)))
    yield table(["Gold set", "Ranked by", "Could be best", *choice, "The highest"], rows)
