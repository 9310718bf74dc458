"""Comparing plain text in any script, whatever its case, spacing or Unicode form.

Gold facts are looked for with text/facts/search.py, which also sees through markup.
"""

import re
import unicodedata
from itertools import pairwise

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, and Korean joins its
# particles to them, so a match in these scripts may start or end anywhere.
UNSPACED_RANGES = (
    "\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff"
)
UNSPACED = f"[{UNSPACED_RANGES}]"
_TYPOGRAPHY = re.compile("[‘’“”‐‑–—−\u00ad\u200b\ufeff]")
_PLAIN = {"‘": "'", "’": "'", "“": '"', "”": '"'} | dict.fromkeys("‐‑–—−", "-")


def normalise(text: str) -> str:
    """One spelling for texts that differ only in case, spacing, typography or Unicode form."""
    if not text.isascii():
        text = _TYPOGRAPHY.sub(lambda m: _PLAIN.get(m[0], ""), unicodedata.normalize("NFKC", text))
    if text.isprintable() and "  " not in text:  # its only white space is single spaces
        return text.casefold().strip()
    return " ".join(text.casefold().split())


def contains(passage: str, phrase: str) -> bool:
    """Whether `phrase` stands whole in `passage`. Both are already normalised."""
    start = passage.find(phrase)
    while phrase and start >= 0:
        if stands_alone(passage, start, start + len(phrase)):
            return True
        start = passage.find(phrase, start + 1)
    if not phrase or phrase.replace(" ", "") not in passage.replace(" ", ""):
        return False
    return any(stands_alone(passage, *m.span()) for m in _any_spacing(phrase).finditer(passage))


def stands_alone(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` neither begins nor ends inside a word or a number."""
    return not _is_inside_token(text, start) and not _is_inside_token(text, end)


def _is_inside_token(text: str, at: int) -> bool:
    """Whether a cut before `text[at]` would split a word, or a number such as 1,500."""
    if at == 0 or at == len(text):
        return False
    before, after = text[at - 1], text[at]
    if before in ".,:'" and after.isdigit():
        return text[at - 2 : at - 1].isdigit()
    if before.isdigit() and after in ".,:'":
        return text[at + 1 : at + 2].isdigit()
    return _belong_together(before, after)


def _belong_together(before: str, after: str) -> bool:
    """Whether two adjacent characters are both digits, or letters of one word."""
    return (before.isdigit() and after.isdigit()) or (
        is_spaced_letter(before) and is_spaced_letter(after)
    )


def is_spaced_letter(character: str) -> bool:
    """Whether this is a letter of a script that puts spaces between its words."""
    if character.isascii():
        return character.isalpha()
    return unicodedata.category(character)[0] in "LM" and not re.match(UNSPACED, character)


def _any_spacing(phrase: str) -> re.Pattern[str]:
    """Matches "150EUR" for "150 EUR", but never splits or joins words or numbers."""
    words = []
    for word in phrase.split():
        gaps = ["" if _belong_together(*pair) else " ?" for pair in pairwise(word)]
        words.append("".join(re.escape(c) + gap for c, gap in zip(word, [*gaps, ""], strict=True)))
    joints = [" " if _belong_together(a[-1], b[0]) else " ?" for a, b in pairwise(phrase.split())]
    return re.compile("".join(w + joint for w, joint in zip(words, [*joints, ""], strict=True)))
