import random
import unicodedata

import pytest
from helpers import sample, scores

FOUND = [
    ("150 EUR", "The deductible is 150 EUR."),
    ("150 EUR", "THE DEDUCTIBLE IS 150\n  eur"),
    ("150 EUR", "It is 150\u00a0EUR, or 1150 EUR."),
    ("150 EUR", "Either 1150 EUR or 150EUR."),
    ("150EUR", "It is 150 EUR."),
    ("Ålnes terminal", unicodedata.normalize("NFD", "at the ÅLNES terminal")),
    ("driver's licence", "a driver’s licence"),
    ("60日間", "忘れ物は６０日間保管されます"),
    ("保管されます", "忘れ物は保管さ\nれますが"),
    ("서울", "수도는 서울입니다"),
    ("21:40", "It leaves at 21:40."),
    ("Straße", "STRASSE"),
]
NOT_FOUND = [
    ("150 EUR", "The deductible is 1150 EUR."),
    ("150 EUR", "The deductible is 1,150 EUR."),
    ("EUR 150", "The limit is EUR 150,000."),
    ("5%", "a discount of 2.5%"),
    ("60日間", "160日間"),
    ("cat", "the category"),
    ("covered", "It is uncovered."),
    ("the rapist", "a therapist"),
    ("कम", "यह कमी है"),
    ("1 50", "150"),
]


def sufficiency(cli, pairs):
    rows = [
        sample(str(number), gold_facts=[fact], contexts=[{"id": "a", "text": text}])
        for number, (fact, text) in enumerate(pairs)
    ]
    return [case["context_sufficiency"] for case in scores(cli, rows).values()]


@pytest.mark.parametrize(("pairs", "expected"), [(FOUND, 1), (NOT_FOUND, 0)])
def test_a_fact_is_found_whole_or_not_at_all(cli, pairs, expected):
    assert dict(zip(pairs, sufficiency(cli, pairs), strict=True)) == dict.fromkeys(pairs, expected)


def test_any_run_of_words_is_found_whatever_its_case_and_spacing(cli):
    rng = random.Random(1)
    vocabulary = ["a", "Ab", "150", "1,150", "2.5%", "(x)", "é", "忘れ物", "да", "*", "\\d"]
    pairs = []
    for _ in range(300):
        words = rng.choices(vocabulary, k=8)
        start = rng.randrange(8)
        fact = " ".join(words[start : start + rng.randint(1, 4)])
        pairs.append((fact, rng.choice([" ", "\n", " \t "]).join(words).upper()))
    assert set(sufficiency(cli, pairs)) == {1}


def test_a_fact_cut_by_a_chunk_boundary_is_missing(cli):
    chunks = [{"id": "a", "text": "It takes 30 days. The limit is 150"}, {"id": "a", "text": "EUR"}]
    found = scores(cli, [sample("q", gold_facts=["150 EUR", "30 days"], contexts=chunks)])["q"]
    assert found["context_sufficiency"] == 0.5
    assert found["context_diversity"] == 0.5
