"""What was expected for a question, and what the pipeline did with it.

Results files store these as evidence, so a field may be added but never renamed.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from msgspec import Struct

LONGEST_HISTORY = 50  # turns

# The fields of a gold row that say what is right. Tags and groups never change a score.
EXPECTATIONS = (
    "relevant_docs",
    "gold_facts",
    "reference_answers",
    "answerable",
    "expected_tools",
    "forbidden_tools",
)

# What the spans show of the answer's origin: a call whose reply it is, a call that is only taken
# for the generator, a passage that was passed on whole, or nothing.
Writer = Literal["proven", "guessed", "passage", "untraced"]


class Record(Struct, omit_defaults=True):
    """Plain data that is stored without its default values."""


class ExpectedTool(Record):
    name: str
    arguments: dict[str, Any] | None = None  # None: any arguments will do


class GoldRow(Record):
    id: str
    query: str
    relevant_docs: dict[str, float] = {}  # id to grade; a grade above 0 is relevant
    gold_facts: tuple[str, ...] = ()
    reference_answers: tuple[str, ...] = ()
    answerable: bool | None = True  # None: the question was found in traces, with no gold set
    expected_tools: tuple[ExpectedTool, ...] | None = None  # (): no tool should be called
    forbidden_tools: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    group: str | None = None
    conversation: str | None = None
    unfilled: bool = False  # `gold add --failing` wrote it, and nobody has said what is right

    @property
    def expects_something(self) -> bool:
        """Whether it names anything to find, say or call."""
        names_tools = self.expected_tools is not None or self.forbidden_tools
        return bool(self.relevant or self.gold_facts or self.reference_answers or names_tools)

    @property
    def relevant(self) -> dict[str, float]:
        """`relevant_docs` without those that were judged and found irrelevant."""
        grades = self.relevant_docs
        if not grades or min(grades.values()) > 0:
            return grades
        return {name: grade for name, grade in grades.items() if grade > 0}


# Given a run's distinct questions, whether it is live traffic and so is read without the gold set.
TrafficTest = Callable[[Iterable[GoldRow]], bool]


class Document(Struct, frozen=True, omit_defaults=True):
    """A retrieved passage, under the id of the corpus document that it comes from."""

    id: str | None = None
    text: str | None = None


class LabelledDocument(Document, frozen=True):
    """A sample's passage while it is being read. One of its labels may prove to be its id."""

    labels: tuple[tuple[str, str], ...] = ()


class ToolCall(Record):
    name: str
    arguments: Any = None  # decoded JSON; None where the trace does not say
    result: str | None = None
    failed: bool = False
    batch: int = 0  # rises through the case; calls that share one were made in parallel


class Usage(Record):
    """The tokens of one model call. Cache reads and writes are part of the input."""

    model: str | None
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0  # read from the provider's cache
    cache_write_tokens: int = 0


class Turn(Record):
    query: str
    answer: str | None


class Case(Record):
    """One trial of one gold row. None always means unknown, never empty or zero."""

    gold: GoldRow
    found: bool = True  # False: nothing in the run answers this row
    answer: str | None = None
    documents: tuple[Document, ...] | None = None  # what reached the generator, in rank order
    candidates: tuple[Document, ...] | None = None  # all that retrievers returned
    candidates_ranked: bool = False  # they are one retriever's own list, in its own order
    # The documents are a list that the spans hold, and no recorded prompt confirms it.
    documents_assumed: bool = False
    writer: Writer | None = None  # None unless spans hold both a search and an answer
    context: str | None = None  # unsplit text, where passages cannot be told apart
    tool_calls: tuple[ToolCall, ...] | None = None
    usage: tuple[Usage, ...] | None = None
    model_calls: int | None = None
    model: str | None = None  # the generator's
    finish_reason: str | None = None  # why the generator stopped: "stop", "length" or "filtered"
    started: int | None = None  # Unix time, in seconds
    latency: float | None = None  # seconds
    error: bool | None = None
    error_message: str | None = None  # one line, never a stack trace
    history: tuple[Turn, ...] = ()  # earlier turns of its conversation
    never_answers: bool = False  # spanscore asked a pipeline that only retrieves, or calls tools
    recorded_scores: dict[str, float] = {}  # the pipeline's own evaluations
    # What only the whole run shows. scoring/survey.py fills these in before any metric is applied.
    stock_reply: bool = False  # the same answer went to several different questions
    boilerplate: tuple[str, ...] = ()  # phrases of its answer that most other answers have too
    cites_by_id: bool = False  # a number in a citation is a document's id, and not its rank
    # Why a field is None and what cures it, by field name; also "document_ids", "document_texts".
    unknown: dict[str, str] = {}
    trace_id: str | None = None
    span_id: str | None = None

    @property
    def passages(self) -> list[str] | None:
        """The text that the generator was given: a passage per document, or one unsplit."""
        if self.documents is not None:
            texts = [document.text for document in self.documents if document.text is not None]
            if len(texts) == len(self.documents):
                return texts
        return None if self.context is None else [self.context]

    @property
    def is_unsplit(self) -> bool:
        """Whether `passages` is the whole context as one text, which may hold many chunks."""
        texts = [document.text for document in self.documents or ()]
        return self.context is not None and self.passages != texts

    @property
    def ran_to_its_end(self) -> bool:
        return self.found and not self.error

    @property
    def crashed_before_retrieval(self) -> bool:
        if not self.error or "documents" in self.unknown:
            return False
        return self.documents is None and self.context is None and not self.candidates

    def why_unknown(self, field: str) -> str:
        if not self.found:
            return self.unknown.get("found", "nothing in the run answers this question")
        return self.unknown.get(field) or f"the run does not record the {field.replace('_', ' ')}"


class Run(Struct):
    """One pipeline's cases, in gold order: at least one for each row, and one more per repeat."""

    name: str
    cases: list[Case]
    context_source: str | None = None  # how passages were obtained, where runs can differ in it
    id_rule: str | None = None  # how its documents' ids were read, in words
    is_whole: bool = True  # False: only what --sample needs was read
    params: dict[str, Any] = {}  # these three go into its results as they are
    commit: str | None = None
    recorded: str | None = None
