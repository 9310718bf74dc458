"""Full stops that end no sentence, although an English sentence splitter takes them for ends."""

import re

from spanscore.text.patterns import Pattern

_GERMAN_OPENER = (
    r"(?:D(?:er|ie|as|en|em|ies\w*|ann|anach|abei|afür|azu|ort)|Ein(?:e[mnrs]?)?|E[rs]|Sie|Wir"
    r"|Ich|Ihre?|I[mn]|A[bmn]|Auch|Bei|Bitte|Für|Mit|Nach|Vor|Wenn|Wer|Außerdem|Zudem)\b"
)
_GERMAN_DETERMINER = (
    r"(?i:(?<!\bI )am|im|ab|vom|zu[mr]|beim|ins|d(?:e[mnrs]|ie|as)|nach|seit"
    r"|(?:jed|[dms]?ein|ihr|unser)(?:e[mnrs]?)?)"
)
_COUNTED_IN_GERMAN = (
    r"(?:Januar|Jänner|Februar|März|Mai|Ju[nl]i|Oktober|Dezember"
    r"|(?:April|August|September|November)(?= \d{4}| (?:bis|und|um|ist)\b)"
    r"|Jahrhunderts?|Jh|Klasse|Stock|Etage|OG|Quartals?|Halbjahr|Lebensjahr(?:es)?|Geburtstag"
    r"|Auflage|Weltkriegs?|Bundesliga|Platz|Mal|Werktag)\b"
)

# Each of these patterns matches from the start of a word up to the word after the full stop. One
# that spans several words must end in a digit or a single letter, before that stop.
_IN_ANY_TEXT = (
    # Abbreviations that something always follows.
    r"(?i:ap?prox|[ie][nx][ck]l|bzw|ggfs?|evtl|zzgl|vgl|bspw|insb|insg|entspr|ggü)\. ",
    r"(?:sog|[Ll]t|ca|Hr|Fr|Dipl\.-\w+|[а-я])\. ",
    r"[a-zäöü]{1,12}(?:[bdgkntz]|ch|hr)l\. ",  # "monatl.", "einschl."
    r"(?:z\. ?[BT]|d\. ?h|u\. ?[aU]|v\. ?a|i\. ?d\. ?R|i\. ?H\. ?v|i\. ?V\. ?m)\. ",
    # The inside of an abbreviation of several words: "z. B.", "i. d. R.".
    r"[a-z]\. (?=(?:[A-Za-zÄä]|Chr)\.)",
    # Abbreviations that a number or a unit follows.
    r"(?i:max|min|env|est|avg|nr|tel|abs|ziff|kap|abb|rd|bd|az|\w*str)\. (?=[\d$€£])",
    r"(?:Art|Anl|Tab|S|Rn|Jan|Feb|Okt|Dez)\. (?=\d)",
    rf"(?:Mio|Mrd|Tsd|Std)\. (?!{_GERMAN_OPENER})",
    # German ordinals and dates.
    rf"\d\d?\. (?={_COUNTED_IN_GERMAN})",
    rf"{_GERMAN_DETERMINER} (?:\d\d?\.? ?(?:und|bis|oder|[/–-]) ?)?\d{{1,3}}\. "
    rf"(?!{_GERMAN_OPENER})",
    r"\d\d?\. ?\d\d?\. (?=\d{4}\b|[a-z])",
    r"\d\d?\. ?(?=[–/-] ?\d\d?\.)",  # "1.–3. Mai"
    # A name such as ASP.NET.
    r"\w+\.(?=[A-Z]{2,}\b)",
)
# In other languages these can end a sentence: "It is a gem.", "It costs 5. April is dearer."
_IN_GERMAN_TEXT = (
    rf"(?:[Gg]em|Hbf|Bhf|[Mm]ind|[Ss]og|max|min|rd|bes|allg|s|Mo|Di|Mi|Do|Sa)\. "
    rf"(?!{_GERMAN_OPENER})",
    r"So\. (?=\d)",
    r"\d\d?\. (?=(?:April|August|September|November)\b|\d\d?\. |[a-zäöü])",
)
_NO_END = Pattern("|".join(_IN_ANY_TEXT))
_NO_END_IN_GERMAN = Pattern("|".join(_IN_GERMAN_TEXT))
_GERMAN = re.compile(
    r"[äöüß]|\b(?i:de[mr]|das|und|ist|sind|nicht|gilt|gibt|wird|wurde|eine?|mit|von|bei|uhr)\b"
)
_WORD_START = re.compile(r"\b\w")
_SHORT_WORD = re.compile(r"\b[^\W\d]{1,4}\. $")
_REACH = 30  # characters on either side of a full stop that an abbreviation can take up
_LANGUAGE_REACH = 100  # characters on either side that show the language


def continues_sentence(line: str, at: int) -> bool:
    """Whether the word at `line[at]` follows an abbreviation or an ordinal, and not an end."""
    if not line.endswith((".", ". "), 0, at):
        return False
    near = max(at - _REACH, 0)
    is_one_word = line[at - 4 : at - 2].isalpha()
    first = max(line.rfind(" ", near, at - 1), near) if is_one_word else near
    starts = [word.start() for word in _WORD_START.finditer(line, first, at)]

    def leads_here(pattern: re.Pattern[str]) -> bool:
        for start in starts:
            if (match := pattern.match(line, start, at + _REACH)) and match.end() == at:
                return True
        return False

    if leads_here(_NO_END.compiled):
        return True
    around = line[max(at - _LANGUAGE_REACH, 0) : at + _LANGUAGE_REACH]
    if leads_here(_NO_END_IN_GERMAN.compiled) and _GERMAN.search(around):
        return True
    # Where sentences open with a capital, "5 lbs. of it" is one. "iPhone" may open one.
    word = line[at : at + 20].partition(" ")[0]
    is_lower_case = line[0].isupper() and word[:1].islower() and word.islower()
    return is_lower_case and bool(_SHORT_WORD.search(line, near, at))
