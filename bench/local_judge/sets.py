"""The labelled sets, sentences falsified by rule, and the network's stored readings of them."""

import hashlib
import json
import random
import re
from collections import defaultdict
from functools import cache, cached_property

from bench.data import CACHE, labelled
from spanscore.judge.local.batching import Pair, Reading
from spanscore.judge.local.claims import claim_of
from spanscore.judge.local.words import tokens
from spanscore.text.sentences import split_sentences

COUNTED_EDITS, FITTED_EDITS = 50, 80
_OPPOSITES = (
    "increase/decrease increases/decreases increased/decreased higher/lower high/low more/less "
    "before/after larger/smaller large/small longer/shorter hot/cold maximum/minimum above/below "
    "always/never first/last left/right top/bottom inside/outside open/close with/without good/bad "
    "easy/difficult fast/slow early/late add/remove start/stop include/exclude most/least"
)
OPPOSITE = dict(pair.split("/")[::order] for pair in _OPPOSITES.split() for order in (1, -1))


def group_hash(row):
    return hashlib.sha256(f"local-judge {row['group']}".encode()).digest()


def held_out(name, most_groups=None):
    """The half of a set's groups on which no rule or cut was chosen, or a sample of them."""
    hashes = sorted({found for row in labelled(name) if (found := group_hash(row))[0] % 2})
    chosen = set(hashes[:most_groups])
    return [row for row in labelled(name) if group_hash(row) in chosen]


def falsified(claim, context, choose):
    """Each kind of edit that the claim allows. Swaps take another figure or name of the context."""
    ordinary = set(re.findall(r"\b[a-z]+", f"{context} {claim}"))

    def replaced(found, text):
        return claim[: found.start()] + text + claim[found.end() :]

    for kind, pattern in (
        ("figure swapped", r"\b\d+(?:[.,]\d+)*\b"),
        ("name swapped", r"(?<=[a-z,] )[A-Z][a-z]{2,}\b"),
    ):
        own = [found for found in re.finditer(pattern, claim) if found[0].lower() not in ordinary]
        others = {
            w for w in re.findall(pattern, context) if w not in claim and w.lower() not in ordinary
        }
        if own and others:
            yield kind, replaced(choose(own), choose(sorted(others)))
    verb = re.search(r"\b(is|are|was|can|should|will) ", claim)
    if verb and "not" not in tokens(claim):
        yield "not inserted", replaced(verb, f"{verb[0]}not ")
    if negation := re.search(r" not(?= (?!only))", claim):
        yield "not removed", replaced(negation, "")
    if word := re.search(rf"\b(?:{'|'.join(OPPOSITE)})\b", claim):
        yield "opposite word", replaced(word, OPPOSITE[word[0]])


@cache
def edits():
    """Rows of one falsified sentence each, by kind: those to count, and those to fit to.

    They come from supported RAGTruth answers. No sentence is in both, however it was edited.
    """
    chance, by_kind = random.Random(0), defaultdict(dict)
    for row in (row for row in labelled("ragtruth_qa") if row["label"]):
        sentences = split_sentences(row["answer"])
        claims = [claim for sentence in sentences if (claim := claim_of(sentence, row["query"]))]
        for claim in claims:
            source = {"original": claim, "rest": [other for other in claims if other != claim]}
            for kind, edit in falsified(claim, " ".join(row["contexts"]), chance.choice):
                by_kind[kind][claim] = row | source | {"answer": edit, "label": 0}
    counted = {
        kind: chance.sample(list(rows.values()), COUNTED_EDITS) for kind, rows in by_kind.items()
    }
    taken = {row["original"] for rows in counted.values() for row in rows}
    fitted = {}
    for kind, rows in by_kind.items():
        others = [row for claim, row in rows.items() if claim not in taken]
        fitted[kind] = chance.sample(others, min(FITTED_EDITS, len(others)))
    return counted, fitted


class StoredReadings:
    """The pinned network behind a file, so that no pair is read twice and a run can be resumed."""

    def __init__(self, path=CACHE / "readings.jsonl"):
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = path.read_bytes().splitlines() if path.exists() else ()
        self._readings = {Pair(*row[:2]): Reading(*row[2:]) for row in map(json.loads, lines)}

    def read(self, pairs, at_once=200):
        new = [pair for pair in dict.fromkeys(pairs) if pair not in self._readings]
        for start in range(0, len(new), at_once):
            some = new[start : start + at_once]
            found = dict(zip(some, self._model.read(some), strict=True))
            self._readings |= found
            with self._path.open("a", encoding="utf-8") as file:
                file.writelines(f"{json.dumps([*pair, *found[pair]])}\n" for pair in some)
        return [self._readings[pair] for pair in pairs]

    @cached_property
    def _model(self):
        from spanscore.judge.local.model import EntailmentModel, download

        return EntailmentModel(download())
