"""Whether a text is English, which is all that the model was trained on."""

import re
from functools import cache
from typing import Any

from py3langid.langid import MODEL_FILE, LanguageIdentifier

_WORD = re.compile(r"[^\x00-@\[-`{-\x7f]+")
_UNLIKELY = 0.003
_WORDS_THAT_TELL = 6


def is_foreign(text: str, query: str) -> bool:
    """Whether a text is clearly not English. A name or a figure is read with its question."""
    stands_alone = len(text.split()) >= _WORDS_THAT_TELL and _chance_of_english(text) < _UNLIKELY
    return stands_alone or _chance_of_english(f"{query} {text}") < _UNLIKELY


def _chance_of_english(text: str) -> float:
    # Figures, punctuation and repeats would make a table or a log look like some other language.
    words = " ".join(dict.fromkeys(_WORD.findall(text)))
    return float(dict(_identifier().rank(words))["en"]) if words else 1.0


@cache
def _identifier() -> Any:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
