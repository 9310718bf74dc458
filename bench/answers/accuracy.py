"""How the judge-free answer metrics agree with people's labels.

Each set is split by a hash of its question or source. Choose rules and weights on the FITTED half
only: the published figures are from the other.
"""

import hashlib
from statistics import fmean

from bench.answers.sets import by_system, is_good, references, score
from bench.data import TITLES, labelled
from bench.markdown import table
from bench.resampling import auc, with_interval
from spanscore.text.answers.words import split_words
from spanscore.text.match import normalise

FITTED, HELD_OUT = 0, 1
SETS = {
    "answer_match": ("nq301", "evouna/nq", "evouna/tq", "financebench"),
    "answer_grounding": ("ragtruth_qa", "begin_wow", "expertqa"),
}


def half_of(name, half):
    rows = labelled(name)
    return [r for r in rows if hashlib.sha256(str(r["group"]).encode()).digest()[0] % 2 == half]


def plain_overlap(row):
    """The share of the answer's words in the context, or of a reference's in the answer."""

    def share(part, whole):
        words, known = split_words(normalise(part)), set(split_words(normalise(whole)))
        return fmean(word in known for word in words) if words else 0

    if "contexts" in row:
        return share(row["answer"], " ".join(row["contexts"]))
    return max(share(reference, row["answer"]) for reference in references(row))


def accuracy(metric, name, half):
    rows = half_of(name, half)
    scores = [case.scores[metric] for case in score(rows).cases]
    kept = [row for row, value in zip(rows, scores, strict=True) if value is not None]
    groups, labels = [row["group"] for row in kept], list(map(is_good, kept))
    ours = with_interval(auc, groups, labels, [value for value in scores if value is not None])
    plain = auc(labels, list(map(plain_overlap, kept)))
    return f"`{metric}`", TITLES[name], len(rows), len(rows) - len(kept), ours, f"{plain:.2f}"


def refusals(half):
    """Each system is scored as a run of its own, as its users would."""
    rows, flagged = [], []
    for answers in by_system(half_of("financebench", half)).values():
        rows += answers
        flagged += [case.scores["false_refusal"] == 1 for case in score(answers).cases]
    refused = [row["label"] == "refusal" for row in rows]
    columns = [row["group"] for row in rows], flagged, refused
    found = with_interval(lambda flag, truth: flag[truth].mean(), *columns, style=".0%")
    wrongly = with_interval(lambda flag, truth: flag[~truth].mean(), *columns, style=".1%")
    return (
        f"The refusal rules find {found} of FinanceBench's {sum(refused)} refusals, and flag\n"
        f"{wrongly} of its {refused.count(False)} other answers."
    )


def tables(half=HELD_OUT):
    rows = (accuracy(metric, name, half) for metric, names in SETS.items() for name in names)
    yield table(["Metric", "Set", "Answers", "Skipped", "AUC", "Plain overlap"], rows)
    yield refusals(half)
