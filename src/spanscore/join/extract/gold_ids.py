"""A run's document ids, spelt as the gold set spells them.

Each id is matched by itself, so a run or a gold set may mix spellings. Where several documents
shorten to one id of the gold set, the whole run decides which is meant, or else none is guessed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct, structs

from spanscore.join.extract.document_ids import OWN_ID
from spanscore.join.extract.id_spellings import (
    CHUNK,
    EXTENSION,
    Spelling,
    has_other_spellings,
    plain_id,
    spellings,
)
from spanscore.model.case import Case, Document

_ABSOLUTE = re.compile(r"/|\w+:/")

Matches = dict[str, list[Spelling]]  # by a run's id, its spellings that the gold set has


class IdRule(Struct, frozen=True):
    """How a run's document ids were read: from which field, and what was taken off them."""

    field: str = OWN_ID
    dropped: tuple[str, ...] = ()

    def __str__(self) -> str:
        less = f", less its {' and '.join(self.dropped)}" if self.dropped else ""
        return f"'{self.field}'{less}"


def with_gold_ids(cases: Sequence[Case], field: str) -> tuple[list[Case], IdRule]:
    """Return a whole run's cases with the gold set's ids, and the rule that describes this."""
    graded = {name for case in cases for name in case.gold.relevant_docs}
    searched = {d.id for case in cases for d in case.candidates or () if d.id}
    # A reply may spell its ids in another way than the spans do, so the two are no rivals.
    others = {d.id for case in cases for d in case.documents or () if d.id} - searched
    if not graded or not any(map(has_other_spellings, searched | others | graded)):
        return list(cases), IdRule(field)
    speller = _Speller({plain_id(name): name for name in sorted(graded)}, (searched, others))
    return list(map(speller.respelt, cases)), IdRule(field, speller.dropped)


class _Speller:
    """Knows what each id of one run stands for."""

    def __init__(self, wanted: dict[str, str], groups: Iterable[set[str]]):
        """`wanted` has the gold set's ids by their plain form. A group's ids have one source."""
        self._written = set(wanted.values())  # all, unless the gold set spells one id in two ways
        self._matches: Matches = {}
        self._doubts: dict[tuple[str, str], str] = {}  # by the run's id and the gold set's
        self._usual: dict[str, str] = {}  # for a row that grades none of an id's matches
        self._documents: dict[tuple[Document, str | None], Document] = {}
        for names in groups:
            matches = self._without_rivals(_matches(names, wanted))
            self._matches |= matches
            self._usual |= _shortened_alike(names - matches.keys(), matches, wanted)
            self._usual |= {name: wanted[found[0].id] for name, found in matches.items()}
        self._unsettled = {name for name, usual in self._usual.items() if usual != name}
        self._unsettled |= {name for name, found in self._matches.items() if len(found) > 1}
        self._unsettled |= {name for name, _ in self._doubts}

    @property
    def dropped(self) -> tuple[str, ...]:
        """The parts that had to be taken off at least one id."""
        longest = [found[0] for found in self._matches.values()]
        parts = ("folder", "chunk", "extension")
        return tuple(part for part in parts if any(getattr(each, part) for each in longest))

    def respelt(self, case: Case) -> Case:
        """Return a case with its row's ids. One that may or may not be the row's is unknown."""
        listed = (*(case.documents or ()), *(case.candidates or ()))
        is_usual = self._written.issuperset(case.gold.relevant_docs)
        if is_usual and self._unsettled.isdisjoint(document.id for document in listed):
            return case
        graded = {plain_id(name): name for name in case.gold.relevant_docs}
        unknown = dict(case.unknown)

        def named(document: Document) -> Document:
            if not (own := document.id):
                return document
            meant = (graded[each.id] for each in self._matches.get(own, ()) if each.id in graded)
            name: str | None = next(meant, self._usual[own])
            for wanted in graded if self._doubts else ():
                if doubt := self._doubts.get((own, wanted)):
                    name, unknown["document_ids"] = None, doubt
            return self._documents.setdefault((document, name), Document(name, document.text))

        documents = case.documents and tuple(map(named, case.documents))
        is_the_same_list = case.candidates == case.documents
        candidates = documents
        if not is_the_same_list:
            candidates = case.candidates and tuple(map(named, case.candidates))
        return structs.replace(case, documents=documents, candidates=candidates, unknown=unknown)

    def _without_rivals(self, matches: Matches) -> Matches:
        """Return the matches that lie in the folder which the gold set means, and note the doubts.

        Ids that start alike, such as `hr/a.md` and `hr/b.md`, must come from one folder. A folder
        that mostly holds copies is taken to hold nothing else.
        """
        claims: dict[str, list[tuple[str, Spelling]]] = defaultdict(list)
        for name in sorted(matches):
            for spelling in matches[name]:
                claims[spelling.id.partition("/")[0]].append((name, spelling))
        won: list[tuple[str, Spelling]] = []
        lost: list[Spelling] = []
        for rivals in claims.values():
            folders = sorted({spelling.folder for _, spelling in rivals})
            meant = _folders_meant(folders)
            for name, spelling in rivals:
                if spelling.folder in meant or not spelling.folder:
                    won.append((name, spelling))
                elif meant:
                    lost.append(spelling)
                else:
                    self._doubts[name, spelling.id] = (
                        f"the gold set's '{spelling.id}' could be in '{folders[-2]}' or in"
                        f" '{folders[-1]}'. Write its folder in the gold set."
                    )
        copies = _by_folder(lost) - _by_folder(spelling for _, spelling in won)
        upheld = {(name, spelling) for name, spelling in won if spelling.folder not in copies}
        kept = {name: [s for s in found if (name, s) in upheld] for name, found in matches.items()}
        return {name: found for name, found in kept.items() if found}


def _by_folder(claims: Iterable[Spelling]) -> Counter[str]:
    """Return how many of the gold set's ids each folder claims, however many chunks each has."""
    return Counter(folder for folder, _ in {(claim.folder, claim.id) for claim in claims})


def _matches(names: set[str], wanted: Collection[str]) -> Matches:
    """Return the spellings of each id that the gold set has.

    "Node.js" is not "Node" in a run that has both. And `a/index.md`, where the gold set has that,
    is not also its `index.md`, unless other ids need the same folder taken off.
    """
    whole = set(map(plain_id, names))
    matches = {}
    for name in names:
        found = [each for each in spellings(name) if each.id in wanted]
        if found := [s for s in found if not (s.extension and s.folder + s.id in whole)]:
            matches[name] = found
    needed = {found[0].folder for found in matches.values()}
    return {name: [s for s in found if s.folder in needed] for name, found in matches.items()}


def _folders_meant(folders: list[str]) -> set[str]:
    """Return the spellings of the one folder that holds all the others, if there is one.

    `kb/a.md` is the document and `kb/archive/a.md` a copy, but `en/a.md` and `de/a.md` are a tie.
    A relative path that ends an absolute one is the same folder.
    """
    root = min(filter(_ABSOLUTE.match, folders), key=len, default="")
    whole = {folder: root if root.endswith(f"/{folder}") else folder for folder in folders}
    outermost = min(whole.values(), key=len)
    if not all(path.startswith(outermost) for path in whole.values()):
        return set()
    return {folder for folder in folders if whole[folder] == outermost}


def _shortened_alike(names: set[str], matches: Matches, wanted: Collection[str]) -> dict[str, str]:
    """Return the ids that the gold set lacks, shortened as those that it has were.

    So chunks of one document share an id, and `gold pool` adds ids in the gold set's own style.
    An id stays long where it would pass for another document.
    """
    longest = [found[0] for found in matches.values()]
    folders = {each.folder for each in longest if each.folder}
    drops_chunks = any(each.chunk for each in longest)
    drops_extensions = any(each.extension for each in longest)
    drops_any_folder = folders and not any("/" in name for name in wanted)

    def shortened(document: str) -> str:
        if drops_any_folder:
            document = plain_id(document).rpartition("/")[2]
        elif folders:
            rests = (each.id for each in spellings(document) if each.folder in folders)
            document = next(rests, document)
        return EXTENSION.sub("", document) if drops_extensions else document

    documents = {name: CHUNK.sub("", name) if drops_chunks else name for name in names}
    short = {document: shortened(document) for document in set(documents.values())}
    takers = Counter(short.values())
    return {
        name: short[document]
        if takers[short[document]] == 1 and plain_id(short[document]) not in wanted
        else document
        for name, document in documents.items()
    }
