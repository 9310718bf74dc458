"""Finding the numbers in a text, so that two ways of writing one number compare as equal."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct

from spanscore.text.match import UNSPACED, UNSPACED_RANGES
from spanscore.text.patterns import Pattern


class Figure(Struct, frozen=True, order=True):
    """A number at `text[start:end]`, with its sign but without its unit."""

    start: int
    end: int
    value: str  # the same for every way of writing it: "-1500.5", "9:30", "3.11.2"
    power: int = 0  # of ten, named after it: 6 in "1.5 million", whose value is "1.5"

    @property
    def scaled(self) -> str:
        """The value with its power of ten multiplied in: "1500000" for "1.5 million"."""
        return format(Decimal(f"{self.value}e{self.power}"), "f") if self.power else self.value


# The alternatives are tried in this order, and the group's name says how the digits are read.
_FIGURE = Pattern(
    r"""
    (?=[\d.])
    (?: (?P<date> \d\d? (?=\.\d\d?\.\d{4}(?!\.?\d))                   # 05.03.2024 is three figures
          | (?<=\d\.) \d\d? (?=\.\d{4}(?!\.?\d)) )
      | (?P<time> \d\d? (?:[:：]\d\d){1,2} (?!\d) )
      | (?P<grouped> (?!0) \d{1,3} (?P<separator>[,.'’٬，\ \u00a0\u2009\u202f]) \d{3}
            (?:(?P=separator)\d{3}){0,9} (?!\d)
          | \d\d? (?:,\d\d){1,9} ,\d{3} (?!\d) )                      # Indian: 12,34,567
        (?: (?!(?P=separator)) [.,٫．] (?P<decimals>\d+) | (?![.,]\d) )
      | (?P<version> \d+ (?:\.\d+){2,} )
      | (?P<whole> \d+ | (?<![\w.,)\]]) (?=\.\d) )
        (?: (?: [.٫．] | (?<!\d,\d)(?<!\d,\d\d) , (?!\d+[,.]\d) )     # 1,2,3 is a list
            (?P<fraction>\d+) )?
    )
    """,
    re.VERBOSE,
)
# A dash is a sign only where it opens a word: not in "10-20", "5% -10%" or "COVID-19". In a script
# without spaces a word may open anywhere. Markdown may put a backslash before the dash.
_MINUS = Pattern(
    rf"(?:(?<![^\s(\[=:*~≈<>|$€£¥₹，：；（、。{UNSPACED_RANGES}])(?<![\d%] )\\?[-–－]|−)[$€£¥₹]?$"
)
# A number and its unit, up to the dash of a range: "9点-18点", "3个工作日-5个工作日". A unit of
# several characters is known by standing after the second number too.
_RANGE_START = Pattern(rf"\d ?({UNSPACED}{{1,8}})(?<![为為是は至到约約])$")

_POWERS = {
    3: "thousand k tausend 千",
    4: "万 萬 만",
    5: "lakh lakhs",
    6: "million millions millionen millones milioni mio mn млн 百万",
    7: "crore crores 千万",
    8: "亿 億 억",
    9: "billion billions bn milliarde milliarden milliard milliards mrd млрд",
    12: "trillion trillions 万亿 兆",
}
_POWER_OF = {word: power for power, words in _POWERS.items() for word in words.split()}
_POWER = Pattern(
    rf"\s?({'|'.join(sorted(_POWER_OF, key=len, reverse=True))})(?![a-zа-яà-ÿ米克瓦])",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")
_ORDINAL_ENDING = re.compile(r"(?:st|nd|rd|th)\b")

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
# "First" and "second" are left out: they are too often no number.
_ORDINALS = (
    "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
NUMBER_WORDS = {
    word: first + place * step
    for words, first, step in ((_UNITS, 0, 1), (_TENS, 20, 10), (_ORDINALS, 3, 1))
    for place, word in enumerate(words.split())
}
_BELOW_100 = (
    rf"(?:(?:{'|'.join(_TENS.split())})[- ](?:{'|'.join(_UNITS.split()[1:10])})"
    rf"|{'|'.join(NUMBER_WORDS)})\b"
)
_BELOW_1000 = rf"{_BELOW_100}(?: hundred\b(?: (?:and )?{_BELOW_100})?)?"
_SPELLED = Pattern(
    r"\b(?=[aefnostwz])"  # the first letter of any of these words
    r"(?:(?P<pronoun>(?:the|no|any|this|that|which|each) one\b(?!-| hundred)|one of\b)"
    rf"|{_BELOW_1000}(?: thousand\b(?:,? (?:and )?{_BELOW_1000})?)?)"
)


def find_figures(text: str) -> list[Figure]:
    """The numbers written in digits of any script, in order. The text may be raw or normalised.

    "1,500", "1.500", "1 500", "1'500" and "1500.00" all have the value "1500", and "2,5" has
    "2.5": a separator before exactly three digits is taken to group thousands. A range or a date
    is one figure for each of its numbers. A time and a version number are one figure each.
    """
    figures = []
    end = 0
    while match := _next_figure(text, end):
        start, end = match.span()
        value, power = _value(match), 0
        if ":" not in value and not match["version"]:
            power = _power_after(text, end)
            if text[start - 1] != " " and (sign := _minus_sign(text, start, end)):
                start, value = sign.start(), value if value == "0" else f"-{value}"
        figures.append(Figure(start, end, value, power))
    return figures


def find_spelled_figures(text: str) -> list[Figure]:
    """The numbers written in English words, such as "four" or "two hundred and ten"."""
    # Searching in lower case is much quicker than ignoring case. Only "İ" would change its length.
    text = text.replace("İ", "I").lower()
    return [
        Figure(*match.span(), str(_spelled_value(match[0])), _power_after(text, match.end()))
        for match in _SPELLED.compiled.finditer(text)
        if not match["pronoun"]
    ]


@lru_cache(maxsize=64)  # The diagnosis asks this several times of one answer.
def figure_values(text: str) -> frozenset[str]:
    """The values of the numbers that a text writes in digits."""
    return frozenset([figure.value for figure in find_figures(text)])


def split_at_figures(text: str, figures: list[Figure]) -> Iterator[str | Figure]:
    """The figures, which are in order, and the stretches of text around them."""
    position = 0
    for figure in figures:
        yield text[position : figure.start]
        yield figure
        position = figure.end
    yield text[position:]


def without_figures(text: str, figures: list[Figure]) -> str:
    """The text with a space in place of each figure, and of the "million" or "th" after it."""
    kept, position = [], 0
    for figure in figures:
        kept.append(text[position : figure.start])
        ending = (_POWER.compiled if figure.power else _ORDINAL_ENDING).match(text, figure.end)
        position = ending.end() if ending else figure.end
    return " ".join([*kept, text[position:]])


def _next_figure(text: str, at: int) -> re.Match[str] | None:
    """The first number from `at` on. Going from digit to digit is much quicker than searching."""
    digit = _DIGIT.search(text, at)
    if digit is None:
        return None
    return _FIGURE.compiled.search(text, max(digit.start() - 1, at))  # ".5" starts before its digit


def _minus_sign(text: str, start: int, end: int) -> re.Match[str] | None:
    """The sign of the number at `text[start:end]`, if it is negative."""
    dash = _MINUS.compiled.search(text, max(start - 3, 0), start)
    return dash if dash and not _is_range(text, dash.start(), end) else None


def _is_range(text: str, dash: int, end: int) -> bool:
    """Whether a dash stands between a number with its unit and the number that ends at `end`."""
    first = _RANGE_START.compiled.search(text, max(dash - 10, 0), dash)
    return first is not None and (len(first[1]) == 1 or text.startswith(first[1], end))


def _value(match: re.Match[str]) -> str:
    """The one spelling of the number that `_FIGURE` matched, without its sign."""
    if match[0].isascii() and match[0].isdigit():
        return match[0].lstrip("0") or "0"
    if match["time"]:
        hours, *rest = map(_ascii_digits, re.split("[:：]", match["time"]))
        return ":".join([hours.lstrip("0") or "0", *rest]).removesuffix(":00").removesuffix(":00")
    if match["version"]:
        return ".".join(map(_ascii_digits, match["version"].split(".")))
    whole = _ascii_digits(match["date"] or match["grouped"] or match["whole"]).lstrip("0") or "0"
    fraction = _ascii_digits(match["decimals"] or match["fraction"] or "").rstrip("0")
    return f"{whole}.{fraction}" if fraction else whole


def _ascii_digits(text: str) -> str:
    """The digits of a text as 0-9, without anything that stands between them."""
    if text.isascii() and text.isdigit():
        return text
    return "".join(str(unicodedata.decimal(digit)) for digit in text if digit.isdecimal())


def _power_after(text: str, end: int) -> int:
    """The power of ten that a word such as "million" names at this place, or 0."""
    named = _POWER.compiled.match(text, end)
    return _POWER_OF.get(named[1].casefold(), 0) if named else 0


def _spelled_value(words: str) -> int:
    thousands = rest = 0
    for word in re.findall(r"\w+", words):
        if word == "thousand":
            thousands, rest = rest * 1000, 0
        elif word == "hundred":
            rest *= 100
        else:
            rest += NUMBER_WORDS.get(word, 0)  # "and" adds nothing
    return thousands + rest
