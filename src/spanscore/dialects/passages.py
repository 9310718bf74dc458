"""Lists of passages, recognised by their shape wherever they lie in a value."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from spanscore.config.attributes import AttributeNames
from spanscore.dialects.advice import CAPTURE, RAISE_LENGTH_LIMIT
from spanscore.dialects.messages import role_of
from spanscore.dialects.passage_layouts import (
    columns_as_rows,
    is_a_name,
    is_prose,
    labelled_text_as_rows,
    mapping_as_rows,
    tuple_as_row,
)
from spanscore.dialects.redaction import holds_redaction, is_redacted
from spanscore.dialects.step import Passage, PassageList
from spanscore.dialects.values import TruncatedJson, as_name, decode, decode_repr, first
from spanscore.model.passage_keys import ID_KEYS, TEXT_KEYS

MAX_DEPTH = 6
LONGEST_LABEL = 512
EMPTY_LIST = PassageList(())
UNRECORDED = PassageList((), f"a retrieval span does not list its documents. {CAPTURE}")
# A list that is flattened into attributes leaves none when it is empty, as when it is not recorded.
NONE_LISTED = PassageList((), f"a span lists no documents, and may not record them. {CAPTURE}")
TRUNCATED_LIST = PassageList((), f"the list of documents was cut short. {RAISE_LENGTH_LIMIT}")
LIST_KEYS = {
    "documents",
    "docs",
    "passages",
    "contexts",
    "context",
    "chunks",
    "nodes",
    "source_nodes",
    "source_documents",
    "hits",
    "matches",
    "retrieved_documents",
    "retrieved_docs",
}
_SCORE_KEYS = {"score", "distance", "relevance_score", "similarity", "_score", "_distance"}
_METADATA_KEYS = ("metadata", "meta", "meta_data")
_SOURCE_KEYS = {
    *_METADATA_KEYS,
    "source",
    "url",
    "uri",
    "link",
    "title",
    "path",
    "file_name",
    "filename",
}
_MARKS = {"page_content", "pageContent", "long_text", *ID_KEYS, *_SCORE_KEYS, *_SOURCE_KEYS}
_WRAPPERS = ("node", "kwargs", "document", "doc", "payload", "_source", "entity", "properties")
_NOT_LABELS = {"type", "class_name", "mimetype", "text_template", "metadata_template"}
_NOT_DOCUMENTS = {"role", "tool_call_id", "tool_calls", "finish_reason", "response_metadata"}
_NOT_SEARCHED = {
    "messages",
    "chat_history",
    "message_history",
    "history",
    "parts",
    "_state",
    "metadata",
    "tools",
    "choices",
    "tags",
}
_KEY = re.compile(r'"(\w+)\\*":')
_LIST = re.compile(r'"(\w+)": ?\[')
_REPR = re.compile(
    r"<?(?:NodeWithScore\(node=)?\w*(?:Document|Node)\(id_?="
    r"""(['"]?)(.+?)\1(?:\)?, \w+[=:]|\)*>?$)"""
)


class _Shape(Struct, eq=False):
    """What the keys of a mapping say of it as a passage."""

    text_keys: tuple[str, ...]  # every name for a text, since the metadata may hold it
    ids: list[str]
    metadata: str | None
    identifying: list[str]  # the keys whose values make the passage
    wrappers: list[str]
    is_marked: bool  # has more than a text to show that it is a passage
    is_message: bool
    is_scored: bool


class PassageReader:
    """Finds passages in decoded values. It remembers them, since a run repeats the same ones."""

    def __init__(self, names: AttributeNames):
        self._text_keys = (names.document_text, *TEXT_KEYS) if names.document_text else TEXT_KEYS
        own = {names.document_id, names.document_text} - {None}
        self._marks = _MARKS | {name.partition(".")[0] for name in own if name}
        self._shapes: dict[tuple[str, ...], _Shape] = {}
        self._seen: dict[tuple[Any, ...], Passage | None] = {}

    def find(self, value: Any, expected: bool = False, depth: int = 0) -> PassageList | None:
        """Return the passages in a decoded value. Where `expected`, bare texts and ids count."""
        if type(value) is list:
            if not value:
                return EMPTY_LIST if expected else None
            return self._in_list(value, expected, depth)
        if type(value) is not dict or depth > MAX_DEPTH or "response_metadata" in value:
            return None
        if "ids" in value and type(first(value, ("documents", "texts"))) is list:
            return (
                self._in_list(rows, True, depth) if (rows := columns_as_rows(value)) else EMPTY_LIST
            )
        if expected and not depth and (named := mapping_as_rows(value)):
            return self._in_list(named, True, depth)
        found = None
        for key, item in value.items():
            if type(item) in (list, dict) and key not in _NOT_SEARCHED:
                wanted = key in LIST_KEYS or (expected and key in ("results", "result", "output"))
                passages = self.find(item, wanted and (expected or not item), depth + 1)
                found = _together(found, passages)
        return found

    def in_result(self, result: Any) -> PassageList | None:
        """Return the passages in a tool's result, which may be text that is still to be decoded."""
        value = decode_repr(decode(result))
        if type(value) is TruncatedJson:
            return TRUNCATED_LIST if self.begins_list(value) else None
        if type(value) is str:
            value = labelled_text_as_rows(value)
        return EMPTY_LIST if value == [] else self.find(value)

    def passage(self, item: Any, expected: bool) -> Passage | None:
        """Read one item of a list as a passage. Return None if it is not one."""
        if type(item) is str:
            if match := _REPR.match(item):
                return Passage(match[2], None)
            fields = decode(item) if item.startswith("{") else None
            if type(fields) is not dict:
                return _bare_passage(item) if expected else None
            item = fields
        elif type(item) is list:
            item = tuple_as_row(item, expected)
        if type(item) is not dict:
            return None
        shape = self._shape(tuple(item))
        if shape.wrappers and (inner := _unwrapped(item, shape.wrappers)):
            item, shape = inner, self._shape(tuple(inner))
        if shape.is_message or not (expected or shape.is_marked):
            return None
        # A passage comes back for many questions, and in many spans of each: read it once.
        metadata = item[shape.metadata] if shape.metadata else None
        key = (
            shape,
            expected,
            *map(item.__getitem__, shape.identifying),
            *(metadata.items() if type(metadata) is dict else (metadata,)),
        )
        try:
            return self._seen.get(key) or self._seen.setdefault(key, _read(item, shape, expected))
        except TypeError:  # A list among its values cannot be part of a key.
            return _read(item, shape, expected)

    def begins_list(self, broken_json: str) -> bool:
        """Whether JSON that was cut short looks like the start of a list of passages."""
        keys = set(_KEY.findall(broken_json[:2000]))
        is_list = broken_json.startswith("[") or not LIST_KEYS.isdisjoint(
            _LIST.findall(broken_json)
        )
        is_chat = "additional_kwargs" in keys or not _NOT_DOCUMENTS.isdisjoint(keys)
        return is_list and not is_chat and not keys.isdisjoint((*self._text_keys, "metadata"))

    def _shape(self, keys: tuple[str, ...]) -> _Shape:
        """Work out once what a set of keys says, for all the mappings that have them."""
        if keys not in self._shapes:
            metadata = next((key for key in _METADATA_KEYS if key in keys), None)
            self._shapes[keys] = _Shape(
                self._text_keys,
                [key for key in ID_KEYS if key in keys],
                metadata,
                [key for key in keys if key != metadata and key not in _SCORE_KEYS],
                [key for key in _WRAPPERS if key in keys],
                not self._marks.isdisjoint(keys),
                not _NOT_DOCUMENTS.isdisjoint(keys),
                not _SCORE_KEYS.isdisjoint(keys),
            )
        return self._shapes[keys]

    def _in_list(self, items: list[Any], expected: bool, depth: int) -> PassageList | None:
        """Read a list whose items are all passages, or else look for such lists inside it."""
        if type(items[0]) is float or depth > MAX_DEPTH:
            return None
        passages = []
        for item in items:
            if (passage := self.passage(item, expected)) is None:
                break
            passages.append(passage)
        else:
            return PassageList(tuple(passages))
        found = None
        for item in items:
            if type(item) is list or (type(item) is dict and not role_of(item)):
                found = _together(found, self.find(item, expected and bool(item), depth + 1))
        return found


def _bare_passage(item: str) -> Passage:
    """Read a string in a retriever's list, which is either an id or a text."""
    if is_a_name(item) and not is_redacted(item):
        return Passage(item, None)
    return Passage(None, None if holds_redaction(item) else item)


def _together(found: PassageList | None, more: PassageList | None) -> PassageList | None:
    """Unite two lists that lie in one value, without repeats."""
    if found is None or more is None:
        return found or more
    if not found.items or not more.items:  # An empty list beside a full one proves nothing.
        return found if found.items else more
    return PassageList(tuple(dict.fromkeys(found.items + more.items)))


def _unwrapped(item: dict[str, Any], wrappers: list[str]) -> dict[str, Any] | None:
    """Lift the fields of a passage out of a wrapper, as in {"node": {...}, "score": 1}."""
    for key in wrappers:
        if type(inner := item[key]) is dict:
            return inner if "lc" in item else item | {key: None} | inner
    return None


def _read(item: dict[str, Any], shape: _Shape, expected: bool) -> Passage | None:
    """Read a mapping's id, text and labels. Return None if they do not make it a passage."""
    if not expected and role_of(item):
        return None
    metadata = decode(item[shape.metadata]) if shape.metadata else None
    if type(metadata) is not dict:
        metadata = {}
    text = _text(item, shape)
    if text is None:
        text = _text(metadata, shape)
    elif type(window := metadata.get("window")) is str and text in window:
        text = window  # LlamaIndex finds a sentence, and passes on the text around it.
    name = None
    for key in shape.ids:
        name = name or as_name(item[key])
    if text is None and name is None and expected:  # The application's own keys.
        text = max(filter(is_prose, item.values()), key=len, default=None)
    labels = labels_of(item, shape.identifying, metadata, text)
    is_identified = bool(name or labels) if expected else bool(name and shape.is_scored)
    if text is None and not is_identified:
        return None
    if text and holds_redaction(text):
        text = None
    if name and is_redacted(name):
        name = None
    return Passage(name, text, labels)


def labels_of(
    item: dict[str, Any], keys: Iterable[str], metadata: dict[str, Any], text: str | None
) -> tuple[tuple[str, str], ...]:
    """Return what may name a passage's document, among its values at `keys` and its metadata."""
    return _shared(
        (*_labels(item, keys, "", text), *_labels(metadata, metadata, "metadata.", text))
    )


@lru_cache(maxsize=4096)
def _shared(labels: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """Return one copy of equal labels, to save memory: a document's chunks all have the same."""
    return labels


def _text(fields: dict[str, Any], shape: _Shape) -> str | None:
    for key in shape.text_keys if fields else ():
        if key in fields and type(text := fields[key]) is str:
            return text
    return None


def _labels(
    fields: dict[str, Any], keys: Iterable[str], prefix: str, text: str | None
) -> list[tuple[str, str]]:
    """Return the short values under `keys`, any of which may name the passage's document."""
    labels = []
    for key in keys:
        value = fields[key]
        if value is not text and key not in _NOT_LABELS and (prefix or key not in ("id", "id_")):
            if type(value) is int:
                labels.append((prefix + key, str(value)))
            elif type(value) is str and 0 < len(value) < LONGEST_LABEL and not is_redacted(value):
                labels.append((prefix + key, value))
            elif type(value) is dict and 0 < prefix.count(".") < MAX_DEPTH:  # nested metadata
                labels += _labels(value, value, f"{prefix}{key}.", text)
    return labels
