"""Lists of passages, recognised by their shape wherever they lie in a value."""

import re
from typing import Any

from spanscore.config.attributes import AttributeNames
from spanscore.dialects.cures import RAISE_LENGTH_LIMIT
from spanscore.dialects.messages import role_of
from spanscore.dialects.step import Hit, Hits
from spanscore.dialects.values import Broken, as_name, decode, decode_repr

MAX_DEPTH = 6
LONGEST_LABEL = 512
NO_HITS = Hits(())
CUT_LIST = Hits((), f"the list of documents was cut short. {RAISE_LENGTH_LIMIT}")
LIST_KEYS = {
    *("documents", "docs", "passages", "contexts", "context", "chunks", "nodes", "source_nodes"),
    *("source_documents", "hits", "matches", "retrieved_documents", "retrieved_docs"),
}
_TEXT_KEYS = (
    *("page_content", "content", "text", "pageContent", "document", "chunk", "chunk_text"),
    *("passage", "snippet", "long_text", "contents", "excerpt", "body"),
)
_ID_KEYS = ("id", "id_", "node_id", "_id", "chunk_id", "doc_id", "document_id", "docid")
_SCORE_KEYS = {"score", "distance", "relevance_score", "similarity", "_score", "_distance"}
_SOURCE_KEYS = {"metadata", "meta", "source", "url", "uri", "link", "title", "path", "file_name"}
_MARKS = {"page_content", "pageContent", "long_text", *_ID_KEYS, *_SCORE_KEYS, *_SOURCE_KEYS}
_WRAPPERS = ("node", "kwargs", "document", "doc", "payload", "_source", "entity", "properties")
_WRAPPER_SET = frozenset(_WRAPPERS)
_NOT_LABELS = {"type", "class_name", "mimetype", "text_template", "metadata_template"}
_NOT_DOCUMENTS = {"role", "tool_call_id", "tool_calls", "finish_reason", "response_metadata"}
_NOT_SEARCHED = {"messages", "chat_history", "history", "metadata", "tools", "choices", "tags"}
_KEY = re.compile(r'"(\w+)\\*":')
_LIST = re.compile(r'"(\w+)": ?\[')
_REPR = re.compile(r"<?(?:NodeWithScore\(node=)?\w*(?:Document|Node)\(id_?=['\"]?([^,'\")]+)")


class HitFinder:
    def __init__(self, names: AttributeNames):
        self._text_keys = (names.document_text, *_TEXT_KEYS) if names.document_text else _TEXT_KEYS
        own = {names.document_id, names.document_text} - {None}
        self._marks = _MARKS | {name.partition(".")[0] for name in own if name}
        self._own_id = names.document_id

    def find(self, value: Any, expected: bool = False, depth: int = 0) -> Hits | None:
        """The passages in a decoded value. Where they are `expected`, bare texts and ids count."""
        if type(value) is list:
            return self._in_list(value, expected, depth) if value else NO_HITS if expected else None
        if type(value) is not dict or depth > MAX_DEPTH:
            return None
        if "ids" in value and type(value.get("documents")) is list:
            return self._in_list(_rows(value), True, depth) if _rows(value) else NO_HITS
        found = None
        for key, item in value.items():
            if type(item) in (list, dict) and key not in _NOT_SEARCHED:
                wanted = key in LIST_KEYS or (expected and key in ("results", "result", "output"))
                hits = self.find(item, wanted and (expected or not item), depth + 1)
                found = _together(found, hits)
        return found

    def in_result(self, result: str) -> Hits | None:
        """The passages in the text of a tool's result."""
        value = decode_repr(decode(result))
        if type(value) is Broken:
            return CUT_LIST if self.begins_list(value) else None
        return NO_HITS if value == [] else self.find(value)

    def hit(self, item: Any, expected: bool) -> Hit | None:
        if type(item) is str:
            if match := _REPR.match(item):
                return Hit(match[1], None)
            if not item.startswith("{") or type(fields := decode(item)) is not dict:
                return Hit(None, item) if expected else None
            item = fields
        elif type(item) is list and len(item) == 2 and type(item[1]) in (int, float):
            item = item[0]  # paired with its score
        if type(item) is not dict or not _NOT_DOCUMENTS.isdisjoint(item):
            return None
        if not _WRAPPER_SET.isdisjoint(item):
            item = _unwrapped(item)
        if not expected and (self._marks.isdisjoint(item) or role_of(item)):
            return None
        metadata = decode(item.get("metadata") or item.get("meta"))
        if type(metadata) is not dict:
            metadata = {}
        text = self._text(item) or self._text(metadata)
        own_id = next((name for key in _ID_KEYS if (name := as_name(item.get(key)))), None)
        labels = _labels(item, "", text) + _labels(metadata, "metadata.", text)
        if text is None:
            identified = own_id or any(key == self._own_id for key, _ in labels)
            if not (expected and (identified or labels)) and (
                not identified or _SCORE_KEYS.isdisjoint(item)
            ):
                return None
        return Hit(own_id, text, tuple(labels))

    def begins_list(self, broken_json: str) -> bool:
        """Whether JSON that was cut short looks like the start of a list of passages."""
        keys = set(_KEY.findall(broken_json[:2000]))
        is_list = broken_json.startswith("[") or not LIST_KEYS.isdisjoint(
            _LIST.findall(broken_json)
        )
        is_chat = "additional_kwargs" in keys or not _NOT_DOCUMENTS.isdisjoint(keys)
        return is_list and not is_chat and not keys.isdisjoint((*self._text_keys, "metadata"))

    def _text(self, fields: dict[str, Any]) -> str | None:
        for key in self._text_keys:
            if type(text := fields.get(key)) is str:
                return text
        return None

    def _in_list(self, items: list[Any], expected: bool, depth: int) -> Hits | None:
        if type(items[0]) is float or depth > MAX_DEPTH:
            return None
        hits = []
        for item in items:
            if (hit := self.hit(item, expected)) is None:
                break
            hits.append(hit)
        else:
            return Hits(tuple(hits))
        found = None
        for item in items:
            if type(item) is list or (type(item) is dict and not role_of(item)):
                found = _together(found, self.find(item, expected and bool(item), depth + 1))
        return found


def _together(found: Hits | None, more: Hits | None) -> Hits | None:
    if found is None or more is None:
        return found or more
    if not found.items or not more.items:  # An empty list beside a full one proves nothing.
        return found if found.items else more
    return Hits(tuple(dict.fromkeys(found.items + more.items)))


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    for key in _WRAPPERS:
        if type(inner := item.get(key)) is dict:
            return inner if "lc" in item else item | {key: None} | inner
    return item


def _labels(fields: dict[str, Any], prefix: str, text: str | None) -> list[tuple[str, str]]:
    labels = []
    for key, value in fields.items():
        if type(value) is int:
            value = str(value)
        if (
            type(value) is str
            and 0 < len(value) < LONGEST_LABEL
            and value is not text
            and key not in _NOT_LABELS
            and (prefix or key not in ("id", "id_", "metadata", "score"))
        ):
            labels.append((f"{prefix}{key}", value))
    return labels


def _rows(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Chroma answers with a list per field, nested once more for each query."""

    def column(name: str) -> list[Any]:
        values = columns.get(name)
        if type(values) is not list:
            return []
        return [v for item in values for v in (item if type(item) is list else [item])]

    texts, metadata = dict(enumerate(column("documents"))), dict(enumerate(column("metadatas")))
    return [
        {"id": name, "text": texts.get(index), "metadata": metadata.get(index)}
        for index, name in enumerate(column("ids"))
    ]
