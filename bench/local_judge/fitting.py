"""The regression for support, from labelled claims."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from bench.data import labelled
from bench.local_judge.sets import edits, group_hash
from spanscore.judge.local.batching import Pair
from spanscore.judge.local.claims import claim_of
from spanscore.judge.local.features import Claim, WordComparison, length_of
from spanscore.judge.local.method import Regression
from spanscore.judge.local.search import Context, readable_parts
from spanscore.judge.local.support import compare_words
from spanscore.text.sentences import split_sentences

FOLDS = 5
PENALTY = 1.0  # on the squares of the coefficients
LABELLED = ("ragtruth_qa", "begin_wow")
# What one claim of each set weighs. A swapped name or word often leaves a sentence true.
CLAIM_WEIGHTS = {
    "ragtruth_qa": 1.0,
    "begin_wow": 1.0,
    "figure swapped": 3.0,
    "not inserted": 1.5,
    "not removed": 1.0,
    "name swapped": 0.25,
    "opposite word": 0.25,
    "edits alone": 0.5,
    "originals alone": 0.25,
}
CUTS = np.arange(-2, 1, 0.05)  # in log odds
CUT_SMOOTHING = 0.2  # so that no single answer places the cut
PROVENANCE = {
    "written_by": "python -m bench.local_judge fit",
    "fitted_to": [
        "RAGTruth QA (Niu et al., Particle Media; MIT), labelled by its annotators, in the extract "
        "of vectara/FaithJudge at ca35eb4. Its passages are from MS MARCO, whose terms allow "
        "non-commercial research only.",
        "BEGIN, Wizard of Wikipedia test part (Dziri et al., google/BEGIN-dataset at 6e65f0d; "
        "CC BY 4.0), labelled by its raters.",
        "Supported sentences of the RAGTruth answers, falsified by rule.",
    ],
}


class Claims(NamedTuple):
    """The claims of one set that the regression decides, and the answers that they are from."""

    names: list[str]
    features: np.ndarray
    faulty: np.ndarray  # NaN where the answer's label does not tell which claim is at fault
    answer_of: np.ndarray
    answer_faulty: np.ndarray
    answer_rejected: np.ndarray  # for certain, whatever the regression says
    answer_fold: np.ndarray


def fold_of(row):
    return group_hash(row)[1] % FOLDS


def labelled_claims(row):
    """Each claim of an answer, and whether it is at fault."""
    answer, start = row["answer"], 0
    marked = [(answer.find(s["text"]), len(s["text"])) for s in row.get("unsupported_spans", ())]
    claims = []
    for sentence in split_sentences(answer):
        start = max(answer.find(sentence[:20], start), start)
        end = start + len(sentence)
        # A marked span may run on into the next sentence's number or bullet.
        is_marked = any(min(at + size, end) - max(at, start) >= min(size, 4) for at, size in marked)
        if claim := claim_of(sentence, row["query"]):
            claims += [(part, float(is_marked)) for part in readable_parts(claim)]
        start = max(end - 10, start + 1)
    if row["label"] or marked:
        return claims
    return [(claim, 1.0 if len(claims) == 1 else np.nan) for claim, _ in claims]


def claims_of(rows, read):
    found, rejected = [], np.zeros(len(rows), bool)
    for number, row in enumerate(rows):
        context = Context(enumerate(row["contexts"], 1))
        claims = labelled_claims(row)
        length = length_of([*(text for text, _ in claims), *row.get("rest", ())])
        for text, faulty in claims:
            words = compare_words(Claim(text, row["query"], length), context)
            if isinstance(words, WordComparison):
                found.append((words, faulty, number))
            else:
                rejected[number] |= words.verdict != "supported"
    compared, faulty, answer_of = zip(*found, strict=True)
    readings = read([Pair(words.evidence.text, words.text) for words in compared])
    features = list(map(WordComparison.features, compared, readings))
    return Claims(
        names=list(features[0]),
        features=np.array([list(each.values()) for each in features]),
        faulty=np.array(faulty),
        answer_of=np.array(answer_of),
        answer_faulty=np.array([not row["label"] for row in rows]),
        answer_rejected=rejected,
        answer_fold=np.array(list(map(fold_of, rows))),
    )


def training_claims(read):
    """Each edit counts twice: within its answer, and as a whole answer beside its original."""
    sets = {name: labelled(name) for name in LABELLED} | edits()[1]
    alone = sets["edits alone"] = [r | {"rest": ()} for rows in edits()[1].values() for r in rows]
    sets["originals alone"] = [row | {"answer": row["original"], "label": 1} for row in alone]
    return {name: claims_of(rows, read) for name, rows in sets.items()}


def fit(sets, without_fold=None):
    """The coefficients and then the cut, both from the groups outside one fold."""
    parts = []
    for name, claims in sets.items():
        used = (claims.answer_fold[claims.answer_of] != without_fold) & ~np.isnan(claims.faulty)
        weights = np.full(used.sum(), CLAIM_WEIGHTS[name])
        parts.append((claims.features[used], claims.faulty[used], weights))
    intercept, coefficients = logistic_regression(*map(np.concatenate, zip(*parts, strict=True)))
    kappa = sum(
        kappa_of_cuts(sets[name], intercept, coefficients, without_fold) for name in LABELLED
    )
    named = dict(zip(sets[LABELLED[0]].names, coefficients.round(2).tolist(), strict=True))
    return Regression(round(float(intercept - CUTS[kappa.argmax()]), 2), named)


def cross_validation(read):
    """From a row to a regression that was fitted without the row's group."""
    claims = training_claims(read)
    regressions = [fit(claims, without_fold) for without_fold in range(FOLDS)]
    return lambda row: regressions[fold_of(row)]


def logistic_regression(features, faulty, weights):
    """An intercept, and coefficients that are penalised and never negative."""

    def loss(terms):
        log_odds, penalised = terms[0] + features @ terms[1:], PENALTY * terms[1:]
        errors = weights * (expit(log_odds) - faulty)
        value = weights @ (np.logaddexp(0, log_odds) - faulty * log_odds)
        return value + penalised @ terms[1:] / 2, np.r_[errors.sum(), errors @ features + penalised]

    bounds = [(None, None)] + [(0, None)] * features.shape[1]
    terms = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return terms[0], terms[1:]


def kappa_of_cuts(claims, intercept, coefficients, without_fold):
    """For each cut, its agreement with the answers' labels."""
    worst = np.where(claims.answer_rejected, np.inf, -np.inf)
    np.maximum.at(worst, claims.answer_of, intercept + claims.features @ coefficients)
    flagged = expit((worst[:, None] - CUTS) / CUT_SMOOTHING)
    used = claims.answer_fold != without_fold
    flagged, faulty = flagged[used], claims.answer_faulty[used, None]
    by_chance = flagged.mean(0) * (1 - faulty.mean()) + (1 - flagged.mean(0)) * faulty.mean()
    return 1 - abs(flagged - faulty).mean(0) / by_chance
