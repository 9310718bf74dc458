"""Seeded text that costs what English costs: real grammar words, and content words by Zipf's law.

The frequent content words are those of the experiment's corpus, and the rare ones are made up.
"""

import random
import re
from collections import Counter
from functools import cache
from itertools import accumulate
from pathlib import Path

CORPUS = Path(__file__).parents[1] / "experiment/corpus"
VOCABULARY = 30_000

# In a frame, * is a content word, @ a name and # a figure.
STATEMENTS = (
    "The * * of a * is # when the * has been * by @.",
    "A * that is * within # is * for its * * and *.",
    "If the * is *, @ will * the * * for up to #.",
    "Each * * has a * of #, and the * is * after the *.",
    "@ * every * in the * *, unless a * is * at the *.",
    "For * and * *, the * must be * before any * is *.",
    "The * from @ does not * a * that was * or *.",
    "Most * are * on the * *, which * the * of their *.",
    "You can * a * * with your *, but only # is * as *.",
    "After #, the * * is * to @ and its * is *.",
)
QUESTIONS = (
    "What is the * for a * with * *?",
    "How long does the * of my * * take after *?",
    "Can I * a * if the * is *?",
    "When must the * * be * for *?",
    "How much is the * when my * has * *?",
    "My * was * last *. Who will * it?",
)
REFUSALS = (
    "I don't know. The documents do not mention the * of a *.",
    "I'm sorry, but I could not find anything about * or * in the context.",
)
UNITS = ("{} EUR", "{} days", "{}%", "${}.50", "{} km", "{} hours", "{},000 EUR")


@cache
def _vocabulary() -> tuple[list[str], list[float]]:
    """Content words, the most frequent first, and their cumulative weights."""
    text = " ".join(path.read_text(encoding="utf-8") for path in sorted(CORPUS.glob("*.md")))
    words = dict(Counter(re.findall(r"\b[a-z]{6,}\b", text)).most_common())
    rng = random.Random(0)
    syllables = [a + b + c for a in "bcdfglmnprstv" for b in "aeiou" for c in ("", "n", "r", "l")]
    while len(words) < VOCABULARY:
        stem = "".join(rng.choices(syllables, k=rng.choice((2, 2, 3))))
        words[stem + rng.choice(("", "", "", "s", "ed", "ing", "ment"))] = 1
    return list(words), list(accumulate(1 / rank for rank in range(10, VOCABULARY + 10)))


class Writer:
    def __init__(self, rng: random.Random):
        self.rng = rng

    def words(self, count: int) -> list[str]:
        words, weights = _vocabulary()
        return self.rng.choices(words, cum_weights=weights, k=count)

    def statement(self) -> str:
        return self._fill(STATEMENTS)

    def refusal(self) -> str:
        return self._fill(REFUSALS)

    def question(self, about: str) -> str:
        """A question that takes most of its content words from the text that answers it."""
        known = content_words(about)
        return self._fill(QUESTIONS, self.rng.sample(known, min(3, len(known))))

    def reworded(self, sentence: str) -> str:
        """The sentence with about one content word in five changed."""
        return re.sub(
            r"\b[a-z]{6,}\b",
            lambda word: self.words(1)[0] if self.rng.random() < 0.2 else word[0],
            sentence,
        )

    def _fill(self, frames: tuple[str, ...], first_words: list[str] | None = None) -> str:
        frame = self.rng.choice(frames)
        words = iter((first_words or []) + self.words(frame.count("*") + 1))
        figure = self.rng.choice(UNITS).format(self.rng.randint(2, 99))
        filled = re.sub(r"\*", lambda _: next(words), frame)
        return filled.replace("@", next(words).title()).replace("#", figure)


def content_words(text: str) -> list[str]:
    return re.findall(r"\b[a-z]{6,}\b", text)
