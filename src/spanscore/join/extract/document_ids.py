"""Which field of a run's passages names the corpus document."""

import re
from collections.abc import Sequence

from msgspec import structs

from spanscore.dialects.step import Passage
from spanscore.join.extract.id_spellings import plain_id, spellings
from spanscore.model.case import Case, Document, GoldRow, LabelledDocument

SAMPLE = 200  # cases that the choice is made on, at least
OWN_ID = "id"
_SOURCES = (
    *("doc_id", "document_id", "docid", "source_id", "source", "file_name", "filename"),
    *("file_path", "path", "url", "uri", "ref_doc_id", "id", "_id", "title", "name"),
)
_POSITION = re.compile(r"page|chunk|index|idx|rank|score|size|start|end|line|count|year|offset|seq")
_OPAQUE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}", re.IGNORECASE)

Retrieved = list[tuple[GoldRow, list[Passage]]]  # each case's row and passages


def id_in(field: str, passage: Passage) -> str | None:
    """Return what a passage has in a field, which is its own id or one of its labels."""
    return passage.id if field == OWN_ID else dict(passage.labels).get(field)


def choose_field(found: Retrieved, configured: str | None) -> str | None:
    """Return the field that finds most relevant documents, or else the likeliest source field.

    None means that the passages have only generated ids.
    """
    with_passages = [(row, passages) for row, passages in found if passages]
    graded = [(row, passages) for row, passages in with_passages if row.relevant_docs]
    cases = graded or with_passages
    sample = cases[:: _stride(cases)]
    passages = list(dict.fromkeys(passage for _, some in sample for passage in some))
    fields = _fields(passages, configured)
    wanted = {plain_id(name) for row, _ in found for name in row.relevant_docs}
    merits = {field: merit for field in fields if (merit := _merit(field, sample, wanted))}
    if merits:
        best = max(merits, key=merits.__getitem__)
        is_a_name, right, *_ = merits[best]
        if is_a_name or 2 * right > len(sample):
            return best
    for field in fields:
        values = filter(None, (id_in(field, passage) for passage in passages))
        is_source = (
            field == OWN_ID or (len(fields) == 1 and configured) or _rank(field) < len(_SOURCES)
        )
        if is_source and not all(map(_OPAQUE.fullmatch, values)):
            return field
    return None


def field_for_samples(samples: Sequence[tuple[GoldRow, Case]], configured: str | None) -> str:
    """Return the field for passages that a sample or a reply lists, each with its gold row.

    It is their own id, unless the gold set or a setting shows a better choice.
    """
    useful = [
        (row, case.documents)
        for row, case in samples
        if case.documents and (row.relevant_docs or configured)
    ]
    found = [(row, [*map(as_passage, listed)]) for row, listed in useful[:: _stride(useful)]]
    return choose_field(found, configured) or OWN_ID


def with_field(sample: Case, field: str) -> Case:
    """Return a sample whose documents have the ids that are in this field, and no labels."""
    documents = sample.documents
    if not documents or (field == OWN_ID and LabelledDocument not in map(type, documents)):
        return sample
    named = tuple(Document(id_in(field, as_passage(d)), d.text) for d in documents)
    return structs.replace(sample, documents=named)


def as_passage(document: Document) -> Passage:
    """Return a sample's document as a span would list it."""
    labels = document.labels if isinstance(document, LabelledDocument) else ()
    return Passage(document.id, document.text, labels)


def _stride(cases: Sequence[object]) -> int:
    """Return the step that spreads a sample over the whole run."""
    return max(len(cases) // SAMPLE, 1)


def _merit(field: str, sample: Retrieved, wanted: set[str]) -> tuple[int, ...] | None:
    """Return a key by which the best field sorts last, or None if it has no id of the gold set."""
    values = {p: value for _, some in sample for p in some if (value := id_in(field, p))}
    ids = {value: {each.id for each in spellings(value)} for value in set(values.values())}
    matched = wanted & set[str]().union(*ids.values())
    if not matched:
        return None
    # Page numbers match numeric document ids by chance.
    is_a_name = not (_POSITION.search(field) and all(map(str.isdecimal, ids)))
    right = 0
    for row, some in sample:
        listed = set[str]().union(*(ids[values[p]] for p in some if p in values))
        right += sum(plain_id(name) in listed for name in row.relevant_docs)
    return is_a_name, right, len(matched), len(wanted.intersection(map(plain_id, ids)))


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
