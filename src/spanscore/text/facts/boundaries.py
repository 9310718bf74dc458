"""Whether the text around a match changes its meaning: "500" in "1 500", "covered" in "uncovered".

Each function takes the matched text, `found`, and a little of what stands `before` or `after` it.
"""

import re
import unicodedata
from functools import cache

from spanscore.text.figures import NUMBER_WORDS, find_figures, find_spelled_figures
from spanscore.text.match import is_spaced_letter
from spanscore.text.patterns import Pattern

_HYPHEN = "[-‐‑–]"
_UNSPACED_WORD = Pattern("[\u0e00-\u0e7f\u3400-\u9fff\uac00-\ud7af]")  # Thai, Han or Korean
_HAN_NUMERAL = "[〇零一二两兩三四五六七八九十百千万萬亿億]"
_KOREAN_NUMERAL = "[일이삼사오육칠팔구]"
_THAI_NUMERAL = "(?:หนึ่ง|เอ็ด|สอง|ยี่|สาม|สี่|ห้า|หก|เจ็ด|แปด|เก้า)"
_THAI_POWER = "(?:สิบ|ร้อย|พัน|หมื่น|แสน|ล้าน)"
_FRENCH_TENS = r"(?i:\b(?:dix|vingts?|trente|quarante|cinquante|soixante))"
_NOT_A_YEAR = r"(?<![\d-])(?!1\d{3}|20\d\d)\d+"  # one in "1947-2016" or a date is still that year
_LINE_END_HYPHEN = r"[-‐] *\r?\n *"
_RANGE_DASH = "[-‐‑–~〜～]"

_NEGATING_PREFIX = Pattern(
    rf"(?<![^\W_])(?:(?:non|un|anti|no|not|nicht|niet|не|गैर|ग़ैर){_HYPHEN}|non\s)[\s_\"'“„«]*\Z", re.I
)
_NEGATING_UNSPACED = Pattern(
    r"(?:[不无無未]|(?<![南北东東西中除是])非"  # 南非 is South Africa
    r"|(?<![가-힣])[불비미무]|ไม่)\Z"
)
_NEGATING_SUFFIX = re.compile(rf"{_HYPHEN}\s*(?:free|less|exempt|frei\w*)\b|['’]t\b", re.I)

# What stands to the left and to the right of a place that lies inside something longer.
_INSIDE = (
    (r"\d", r"[\d¼-¾⅐-⅞]"),
    (rf"{_HAN_NUMERAL}[点點]?", _HAN_NUMERAL),
    (_HAN_NUMERAL, rf"[点點]{_HAN_NUMERAL}(?!.?分)"),
    # Numbers in Chinese, Japanese, Korean, Thai and French: 1万100, 십오, dix-sept.
    (r"\d(?:[十百千万萬亿億]+|[십백천만억]+ ?)", r"\d"),
    (r"\d[십백천만억]+", r" \d+[십백천만]"),
    ("[십백천]", _KOREAN_NUMERAL),
    (_KOREAN_NUMERAL, "[십백천]"),
    (_THAI_POWER, _THAI_NUMERAL),
    (_THAI_NUMERAL, _THAI_POWER),
    (f"{_FRENCH_TENS}-", "[a-z]"),
    (_FRENCH_TENS, "-[a-z]"),
    # One end of a range.
    (f"{_NOT_A_YEAR}{_RANGE_DASH}", r"\d"),
    (_NOT_A_YEAR, rf"{_RANGE_DASH}\d"),
    (r"(?<!\d)10", "[²³⁴-⁹^]"),  # a power of ten
    ("(?:零下|氷点下|マイナス|영하|마이너스) ?", ""),  # below zero
    ("(?i:minus) ", r"[\d.,]+ ?(?:°|degree|Grad)"),
    # A fraction: 1/2, or the two parts of 1 1/2.
    (r"(?<![\d/])\d\d?", r"/\d\d?(?![\d/])"),
    (r"(?<![\d/])\d\d?/", r"\d\d?(?![\d/])"),
    (r"(?<!\d)\d\d? ", r"\d/\d(?![\d/])"),
    (r"(?<!\d)\d\d?", r" \d/\d(?![\d/])"),
    # $5M, $5m and 5B, but not 5m, which is a length.
    (r"\d", r"[MB]\b"),
    (r"[$€£¥₹][\d.,]+", r" ?[mMbB]\b"),
    (r"\b(?:[A-Z]|AB)", "[+#]"),  # O+, C#
    # A word that was hyphenated at the end of a line.
    (r"[^\W\d_]", f"{_LINE_END_HYPHEN}[a-zà-ÿа-я]"),
    (rf"[^\W\d_]{_LINE_END_HYPHEN}", "[a-zà-ÿа-я]"),
)
_DIGIT = re.compile(r"\d")
_SPACED_DIGITS = re.compile(r"\d[\s|]+\d")
_EXPONENT = Pattern(r"(?<=\d)(?=[⁰¹²³⁴-⁹])")
_LETTER_WITH_MINUS = Pattern(r"[-−–](?<=\b[a-z].)(?![^ .,;)|])|[-−–](?<=\bab.)(?![^ .,;)|])", re.I)
_SPACING = re.compile(r"[\s|]+")
_LETTERS = re.compile(r"[a-z]+")
_NUMBER_WORDS = {*NUMBER_WORDS, "hundred", "thousand"}
_EDGE = 16  # characters of the match that are looked at, at either end


def starts_cleanly(before: str, found: str) -> bool:
    """Whether a match starts neither inside a word or a number, nor after a negating prefix."""
    if not before:
        return True
    is_unspaced = not found[0].isascii() and _UNSPACED_WORD.compiled.match(found)
    negation = _NEGATING_UNSPACED if is_unspaced else _NEGATING_PREFIX
    if found[0].isalpha() and negation.search(before):
        return False
    return not _is_inside(before, found[:_EDGE])


def ends_cleanly(before: str, found: str, after: str) -> bool:
    """Whether a match ends neither inside a word or a number, nor before a negating suffix."""
    if not after:
        return True
    if found[-1].isalpha() and _NEGATING_SUFFIX.match(after):
        return False
    return not _is_inside((before + found)[-_EDGE:], after)


def has_same_figures(fact: str, before: str, found: str, after: str) -> bool:
    """Whether the numbers that a match touches are the fact's, each read with its surroundings.

    This tells "5" from "-5", ".5", "1.5" and "5 million", and lets "1,500" stand for "1 500".
    The sign of a grade or a blood group, as in "O-", must agree too.
    """
    if len(_LETTER_WITH_MINUS.findall(fact)) != len(_LETTER_WITH_MINUS.findall(found + after[:2])):
        return False
    # Normalised, "10³" would read as 103.
    fact, found = (
        unicodedata.normalize("NFKC", _EXPONENT.sub("^", text)) for text in (fact, found)
    )
    if not _DIGIT.search(fact):
        return True
    if _figures("", fact, "") == _figures(before, found, after):
        return True
    # Where the fact has only a space between two numbers, the text may have a table's rule.
    if not _SPACED_DIGITS.search(fact):
        return False
    fact, found = (_SPACING.sub(" ", text) for text in (fact, found))
    return _figures("", fact, "") == _figures(before, found, after)


def _figures(before: str, found: str, after: str) -> list[str]:
    """The values of the numbers that lie in `found`, wholly or in part."""
    start, end = len(before), len(before) + len(found)
    figures = find_figures(before + found + after)
    return [figure.scaled for figure in figures if figure.start < end and figure.end > start]


def _is_inside(left: str, right: str) -> bool:
    """Whether the place between two texts lies inside a word or a number."""
    if is_spaced_letter(left[-1]) and is_spaced_letter(right[0]):
        return True
    if unicodedata.category(right[0]) == "Mn" and left[-1].isalpha():
        return True  # an accent or a vowel sign belongs to the letter before it
    before, after = left[-_EDGE:].replace("\0", " "), right[:_EDGE].replace("\0", " ")
    for ending, opening in _inside_patterns():
        if opening.match(after) and ending.search(before):
            return True
    return _is_inside_spelled_number(left, right)


@cache
def _inside_patterns() -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    return [(re.compile(rf"{left}\Z"), re.compile(right)) for left, right in _INSIDE]


def _is_inside_spelled_number(left: str, right: str) -> bool:
    """As between the words of "twenty-five" or "two million"."""
    last_words = _LETTERS.findall(left[-_EDGE:].lower())[-2:]
    if _NUMBER_WORDS.isdisjoint(last_words):
        return False
    at = len(left)
    return any(
        figure.start < at < figure.end or (figure.end == at and figure.power > 0)
        for figure in find_spelled_figures(left + right)
    )
