"""Which field of a run's passages names the corpus document, and how the gold set spells it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct, structs

from spanscore.dialects.step import Passage
from spanscore.model.case import Case, Document, GoldRow, LabelledDocument

SAMPLE = 200  # cases that the choice is made on
OWN_ID = "id"
_SOURCES = (
    *("doc_id", "document_id", "docid", "source_id", "source", "file_name", "filename"),
    *("file_path", "path", "url", "uri", "ref_doc_id", "id", "_id", "title", "name"),
)
_POSITION = re.compile(r"page|chunk|index|idx|rank|score|size|start|end|line|count|year|offset|seq")
_OPAQUE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}", re.IGNORECASE)
_CHUNK = re.compile(r"(#[^#/]*|::[^:/]*|:\d+|[-_:/. ](chunk|part)[-_ ]?\d+)$", re.IGNORECASE)
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,4}$")
ANY_FOLDER = "*"


class IdRule(Struct, frozen=True):
    """How to get a document's id from a passage: which field, and what to take off it."""

    field: str
    folder: str = ""  # taken off the front
    drop_chunk: bool = False
    drop_extension: bool = False

    def apply(self, passage: Passage) -> str | None:
        name = passage.id if self.field == OWN_ID else dict(passage.labels).get(self.field)
        if name is None:
            return None
        if self.drop_chunk:
            name = _CHUNK.sub("", name)
        if self.drop_extension:
            name = _EXTENSION.sub("", name)
        if self.folder:
            name = name.replace("\\", "/")
            return (
                name.rpartition("/")[2]
                if self.folder == ANY_FOLDER
                else name.removeprefix(self.folder)
            )
        return name

    @property
    def changes(self) -> list[str]:
        parts = {"folder": self.folder, "chunk": self.drop_chunk, "extension": self.drop_extension}
        return [part for part, dropped in parts.items() if dropped]

    def __str__(self) -> str:
        return f"'{self.field}'" + (
            f", less its {' and '.join(self.changes)}" if self.changes else ""
        )


def choose_rule(
    found: list[tuple[GoldRow, list[Passage]]], gold: list[GoldRow], configured: str | None
) -> IdRule | None:
    """Return the rule that finds most relevant documents, or else the likeliest source field.

    `found` has each case's row and passages. None means that they have only generated ids.
    """
    wanted = {_composed(name) for row in gold for name in row.relevant_docs}
    graded = list(
        islice(
            ((row, passages) for row, passages in found if row.relevant_docs and passages), SAMPLE
        )
    )
    sample = graded or list(islice((pair for pair in found if pair[1]), SAMPLE))
    passages = list(dict.fromkeys(passage for _, some in sample for passage in some))
    fields = _fields(passages, configured)
    merits = {
        rule: _merit(rule, sample, passages, wanted) for rule in _rules(fields, passages, wanted)
    }
    if merits:
        best = max(merits, key=merits.__getitem__)
        is_a_name, right, *_ = merits[best]
        if is_a_name or 2 * right > len(sample):
            return best
    for field in fields:
        values = filter(None, map(IdRule(field).apply, passages))
        is_source = (
            field == OWN_ID or (len(fields) == 1 and configured) or _rank(field) < len(_SOURCES)
        )
        if is_source and not all(map(_OPAQUE.fullmatch, values)):
            return IdRule(field)
    return None


def rule_for_samples(
    samples: Iterable[tuple[GoldRow, Case]], gold: list[GoldRow], configured: str | None
) -> IdRule:
    """Return the rule for passages that a sample or a reply lists, each with its gold row.

    Their ids stay as the user gave them, unless the gold set or a setting shows a better choice.
    """
    useful = (
        (row, [*map(as_passage, case.documents)])
        for row, case in samples
        if case.documents and (row.relevant_docs or configured)
    )
    return choose_rule(list(islice(useful, SAMPLE)), gold, configured) or IdRule(OWN_ID)


def with_rule(sample: Case, rule: IdRule) -> Case:
    """Return a sample whose documents have the ids that the rule gives, and no labels."""
    documents = sample.documents
    if not documents or (rule == IdRule(OWN_ID) and LabelledDocument not in map(type, documents)):
        return sample
    named = tuple(Document(rule.apply(as_passage(d)), d.text) for d in documents)
    return structs.replace(sample, documents=named)


def as_passage(document: Document) -> Passage:
    """Return a sample's document as a span would list it."""
    labels = document.labels if isinstance(document, LabelledDocument) else ()
    return Passage(document.id, document.text, labels)


def _merit(
    rule: IdRule,
    sample: list[tuple[GoldRow, list[Passage]]],
    passages: list[Passage],
    wanted: set[str],
) -> tuple[int, ...]:
    """Return a key by which the best rule sorts last: above all, by relevant documents found."""
    names = _names(rule, passages)
    distinct = set(names.values())
    # Page numbers match numeric document ids by chance.
    is_a_name = not (_POSITION.search(rule.field) and all(map(str.isdecimal, distinct)))
    whole = _names(structs.replace(rule, folder=""), passages)
    impostors = _impostors(names, whole, wanted)
    right = 0
    for row, some in sample:
        relevant = set(map(_composed, row.relevant_docs))
        right += len(relevant.intersection(names.get(p) for p in some if p not in impostors))
        right -= len(relevant.intersection(names[p] for p in some if p in impostors))
    # Dropping every folder is the tidier rule, unless it makes two documents one.
    merges = len(distinct) < len(set(whole.values()))
    tidy = rule.folder == ANY_FOLDER and not any("/" in name for name in wanted)
    return is_a_name, right, len(wanted & distinct), -len(rule.changes), not merges, tidy


def _impostors(
    names: dict[Passage, str], whole: dict[Passage, str], wanted: set[str]
) -> set[Passage]:
    """Return the passages that pass for another document once their folder is dropped.

    `archive/a.md` is not `a.md` in a run that has both, nor is `archive/kb/a.md` the gold set's
    `kb/a.md` in a run that has `kb/b.md`. `whole` has the names with their folders.
    """
    tops = {passage: name.partition("/")[0] for passage, name in names.items()}
    unchanged = {p for p in tops if names[p] == whole[p].replace("\\", "/")}
    taken = {tops[passage] for passage in unchanged if names[passage] in wanted}
    return {passage for passage in tops.keys() - unchanged if tops[passage] in taken}


def _names(rule: IdRule, passages: list[Passage]) -> dict[Passage, str]:
    """Return the id of each passage that the rule gives one, in the form in which ids compare."""
    return {passage: _composed(name) for passage in passages if (name := rule.apply(passage))}


def _composed(name: str) -> str:
    """Return a name with its accents joined to their letters, as macOS does not store them."""
    return unicodedata.normalize("NFC", name)


def _fields(passages: list[Passage], configured: str | None) -> list[str]:
    """Return the fields that passages have, the likeliest first, or only the configured one."""
    fields = sorted({key for p in passages for key, _ in p.labels}, key=lambda f: (_rank(f), f))
    if any(passage.id for passage in passages):
        fields.insert(0, OWN_ID)
    chosen = [field for field in fields if field in (configured, f"metadata.{configured}")]
    return chosen[:1] or fields


def _rank(field: str) -> int:
    """Return how likely a field is to name the source, 0 being the likeliest."""
    name = field.removeprefix("metadata.")
    if name.endswith((".uri", ".url")):  # A nested id or name may be that of anything.
        name = name.rpartition(".")[2]
    return _SOURCES.index(name) if name in _SOURCES else len(_SOURCES)


def _rules(fields: list[str], passages: list[Passage], wanted: set[str]) -> Iterator[IdRule]:
    """Yield each way to read a field that gives at least one of the gold set's ids."""
    for field in fields if wanted else ():
        seen = []
        for chunk, extension in ((False, False), (True, False), (False, True), (True, True)):
            names = set(filter(None, map(IdRule(field, "", chunk, extension).apply, passages)))
            if names in seen:
                continue
            seen.append(names)
            if not wanted.isdisjoint(map(_composed, names)):
                yield IdRule(field, "", chunk, extension)
            folders = Counter(folder for name in sorted(names) for folder in _folders(name, wanted))
            for folder, _ in folders.most_common(3):
                yield IdRule(field, folder, chunk, extension)
            if folders:
                yield IdRule(field, ANY_FOLDER, chunk, extension)


def _folders(name: str, wanted: set[str]) -> Iterator[str]:
    """Yield each leading folder of a path whose removal leaves one of the `wanted` ids."""
    path = name.replace("\\", "/")
    for slash in re.finditer("/", path):
        if _composed(path[slash.end() :]) in wanted:
            yield path[: slash.end()]
