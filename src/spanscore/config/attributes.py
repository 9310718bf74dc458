"""The [attributes] table: where in-house instrumentation puts things."""

from spanscore.config.section import Section


class AttributeNames(Section, frozen=True):
    query: str | None = None
    document_id: str | None = None
    document_text: str | None = None
    answer: str | None = None
