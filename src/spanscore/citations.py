"""Which passages a sentence cites."""

import re
from collections.abc import Sequence
from functools import lru_cache

from spanscore.cases.case import Document
from spanscore.sentences import CITATION
from spanscore.text import normalise

_LABEL = re.compile(r"^(?:\^|#|(?:source|passage|document|doc|context|chunk|ref|id)s?[ :#=_-]*)")
_RANKS = re.compile(r"(\d{1,4})(?: ?- ?(\d{1,4}))?(?:†.*)?")
_SEPARATOR = re.compile(r" ?(?:[,;、]| and ) ?")

_normalised = lru_cache(maxsize=4096)(normalise)  # the same ids and marks come up in every case


def cited_passages(sentence: str, documents: Sequence[Document]) -> tuple[int, ...]:
    """The ranks, counted from 1, of the documents that a sentence cites by rank or by id."""
    marks = CITATION.findall(sentence)
    if not marks:
        return ()
    ids = [_normalised(document.id or "") for document in documents]
    cited: set[int] = set()
    for mark in map(_normalised, marks):
        if mark.isdecimal() and mark not in ids:
            cited.update([int(mark)] if 1 <= int(mark) <= len(ids) else [])
            continue
        for name in [mark] if mark in ids else filter(None, _SEPARATOR.split(mark)):
            # "doc-3" is an id where a document has it, and otherwise the third passage.
            bare = name if name in ids else _LABEL.sub("", name)
            cited.update(rank for rank, id_ in enumerate(ids, 1) if id_ and id_ == bare)
            if _are_ids_like(name, ids) or not (ranks := _RANKS.fullmatch(bare)):
                continue
            first, last = int(ranks[1]), int(ranks[2] or ranks[1])
            cited.update(range(max(first, 1), min(last, len(ids)) + 1))
    return tuple(sorted(cited))


def _are_ids_like(name: str, ids: list[str]) -> bool:
    """Among documents named doc-7 and doc-9, "doc-2" is an absent document and not a rank."""
    stem = name.rstrip("0123456789")
    return bool(stem) and any(id_.rstrip("0123456789") == stem for id_ in ids)
