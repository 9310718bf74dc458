"""The embedded judge against people's labels, and on sentences that were falsified by rule."""

import numpy as np

from bench.data import TITLES, labelled
from bench.local_judge import sets
from bench.local_judge.fitting import LABELLED, cross_validation
from bench.markdown import table
from bench.resampling import balanced_accuracy, kappa, with_interval
from spanscore.judge.local.answering import reply_to
from spanscore.judge.local.batching import run_checks
from spanscore.judge.local.method import REGRESSION
from spanscore.judge.local.words import stems, tokens
from spanscore.judge.questions import ANSWER_REVIEW, CORRECTNESS, Material
from spanscore.model.outcome import Failed
from spanscore.text.sentences import split_sentences

# The most groups to take from the held-out half: the larger sets are sampled, to save time.
HELD_OUT = {"expertqa": 60, "nq301": None, "evouna/nq": 50}


def replies(rows, read, regression_of):
    def check(row):
        material = Material(query=row.get("query", ""))
        if "contexts" not in row:
            material.answer, material.references = row["answer"], tuple(row["reference_answers"])
            return reply_to(CORRECTNESS, material, regression_of(row))
        material.passages = tuple(row["contexts"])
        material.sentences = tuple(row.get("sentences") or split_sentences(row["answer"]))
        return reply_to(ANSWER_REVIEW, material, regression_of(row))

    return run_checks(map(check, rows), read)


def is_good(reply):
    """An answer without claims has passed. One that could not be judged has not."""
    if hasattr(reply, "sentences"):
        return all(finding.verdict == "supported" for finding in reply.sentences.values())
    return not isinstance(reply, Failed) and reply.grade in ("complete", "omission")


def labels_of(rows):
    return np.array([row["label"] for row in rows], bool)


def f1_of_faults(labels, verdicts):
    return 2 * (~labels & ~verdicts).sum() / ((~labels).sum() + (~verdicts).sum())


def agreement(statistic, verdicts, rows):
    groups = [row["group"] for row in rows]
    return with_interval(statistic, groups, labels_of(rows), np.array(verdicts, bool))


def shared_words(row):
    words = stems(row["answer"])
    return len(words & stems(" ".join(row["contexts"]))) / max(len(words), 1)


def passes_by_overlap(rows):
    """By the share of an answer's words in its context, at the cut that is best for these rows."""
    shares, good = np.array(list(map(shared_words, rows))), labels_of(rows)
    cut = max(shares, key=lambda c: np.mean(shares[good] >= c) + np.mean(shares[~good] < c))
    return shares >= cut


def has_a_reference(row):
    def spelled(text):
        return f" {' '.join(t for t in tokens(text) if t not in ('a', 'an', 'the'))} "

    return any(spelled(text) in spelled(row["answer"]) for text in row["reference_answers"])


def faithfulness(name, rows, verdicts):
    statistics = balanced_accuracy, f1_of_faults
    judges = verdicts, passes_by_overlap(rows)
    return TITLES[name], len(rows), *(agreement(s, j, rows) for s in statistics for j in judges)


def correctness(name, rows, verdicts):
    cells = [agreement(kappa, each, rows) for each in (verdicts, list(map(has_a_reference, rows)))]
    for judge in "BEM", "gpt-4":
        rated = [row for row in rows if row.get("other_judges", {}).get(judge) is not None]
        published = [row["other_judges"][judge] for row in rated]
        cells.append(agreement(kappa, published, rated) if rated else "")
    return TITLES[name], len(rows), *cells


def edits(read, unfitted):
    """How many sentences are flagged before and after an edit, alone and in their answers."""

    def flagged(rows, version, in_answer):
        rows = [r | {"sentences": [r[version], *(r["rest"] if in_answer else ())]} for r in rows]
        found = (reply for reply in replies(rows, read, unfitted) if not isinstance(reply, Failed))
        return sum(reply.sentences[1].verdict != "supported" for reply in found)

    for kind, rows in sorted(sets.edits()[0].items()):
        cells = (
            f"{flagged(rows, 'original', in_answer)} → {flagged(rows, 'answer', in_answer)}"
            for in_answer in (False, True)
        )
        yield kind.capitalize(), *cells


def tables():
    read = sets.StoredReadings().read
    unfitted = cross_validation(read)

    def judged(name):
        """Cross-validated if the set was fitted to, and else on its held-out groups."""
        rows = labelled(name) if name in LABELLED else sets.held_out(name, HELD_OUT[name])
        found = replies(rows, read, unfitted if name in LABELLED else lambda _: REGRESSION)
        return name, rows, list(map(is_good, found))

    yield table(
        ["Faithfulness", "Answers", "Balanced accuracy", "Overlap's", "F1 on faults", "Overlap's"],
        (faithfulness(*judged(name)) for name in (*LABELLED, "expertqa")),
    )
    title = f"Flagged before → after an edit, of {sets.COUNTED_EDITS}"
    yield table([title, "Alone", "Within its answer"], edits(read, unfitted))
    yield table(
        ["Correctness, by kappa", "Answers", "Embedded", "Contains a reference", "BEM", "GPT-4"],
        (correctness(*judged(name)) for name in ("nq301", "evouna/nq")),
    )
