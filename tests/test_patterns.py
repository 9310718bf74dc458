"""A rule that looks for its clues first finds just what `re` finds."""

import random
import re

import pytest

from spanscore.text.clues import ClueFinder, has_all, parse
from spanscore.text.patterns import Pattern

CHARACTERS = "abiskIKİıſßé٣12 .-[\n"
ATOMS = [*map(re.escape, CHARACTERS), "ab", "is", "k-", r"\d", r"\w", "[1-2é]", "[^b]", r"[\d-]"]
WRAPPERS = ["({})", "(?:{})?", "(?:{})+", "(?:{}){{0,2}}", "(?={})", "(?!{})", "(?i:{})", r"\b{}"]


def random_source(rng, depth=2):
    if not depth or rng.random() < 0.3:
        return rng.choice(ATOMS)
    parts = [random_source(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    return rng.choice(WRAPPERS).format(rng.choice(["", "|"]).join(parts)) + rng.choice(["", *ATOMS])


@pytest.mark.parametrize("flags", [0, re.IGNORECASE])
def test_no_match_is_ruled_out(flags):
    rng = random.Random(flags)
    texts = ["".join(rng.choices(CHARACTERS, k=rng.randint(0, 8))) for _ in range(150)]
    matches = 0
    for _ in range(400):
        source = random_source(rng)
        pattern, plain = Pattern(source, flags), re.compile(source, flags)
        for text in texts:
            assert pattern.findall(text) == plain.findall(text), (source, text)
            matches += bool(plain.search(text))
    assert matches > 5000


@pytest.mark.parametrize(
    ("text", "may_match"),
    [("see page 4", True), ("4 page per", True), ("see page four", False), ("on page 4", False)],
)
def test_a_text_without_the_clues_is_ruled_out(text, may_match):
    """This also shows that Python's parser is still understood."""
    clues = ClueFinder(is_folded=False, is_ascii=True).find(parse(r"(?:see|per) page \d+"))
    assert has_all(clues, text) is may_match
