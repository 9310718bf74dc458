"""One run's traces and a gold set, to cases."""

import logging
from collections import defaultdict
from statistics import fmean

from spanscore.cases.attempts import find_attempts
from spanscore.cases.case import Case, Document, GoldRow, Run, Turn
from spanscore.cases.document_ids import OWN_ID, IdRule, choose_rule
from spanscore.cases.outcome import (
    UnknownError,
    find_answer,
    find_failure,
    find_generator,
    find_usage,
)
from spanscore.cases.passages import NO_RETRIEVAL, PassageFinder, Passages
from spanscore.cases.pieces import Piece
from spanscore.cases.questions import QuestionIndex
from spanscore.cases.rows import assign_rows
from spanscore.cases.tools import tool_calls, tool_runs
from spanscore.cases.trees import Trace
from spanscore.config.attributes import AttributeNames
from spanscore.dialects.hits import HitFinder
from spanscore.dialects.step import OTHER, Hit
from spanscore.progress import progress

log = logging.getLogger(__name__)

SHARED_QUESTION = (
    "several gold rows have this question, and the trace does not say which was meant. "
    "Set spanscore.case_id on its span."
)
_NO_IDS = (
    "the documents carry no id of the corpus, at most a generated one. Give each an id, or a "
    "'source' in its metadata, or name the field as document_id under [attributes]."
)
_NO_TEXTS = (
    "the spans do not hold each passage's text as the generator saw it. Record it with the "
    "documents, for instance with spanscore.emit."
)
_UNTRACED = "no model call could be tied to this question: its trace may be incomplete."


class Joined:
    """A run, with how it was arrived at."""

    def __init__(self, name: str, traces: list[Trace], gold: list[GoldRow], index: QuestionIndex):
        self.name, self.traces, self.gold = name, traces, gold
        attempts, self.unclaimed = find_attempts(traces, index)
        self.attempts, self.unclear = assign_rows(attempts, self.unclaimed, gold, index)
        self.id_rule: IdRule | None = None

    def run(self, names: AttributeNames) -> Run:
        attempts = [(row, piece) for row in self.gold for piece in self.attempts.get(row.id, ())]
        reader = _CaseReader(self, [piece for _, piece in attempts], HitFinder(names))
        read = []
        with progress("Joining spans to cases", len(attempts)) as advance:
            for row, piece in attempts:
                read.append(reader.read(row, piece))
                advance(1)
        found = [(case.gold, p.candidates or p.documents or []) for case, p in read]
        self.id_rule = rule = choose_rule(found, self.gold, names.document_id)
        if rule and rule != IdRule(OWN_ID):
            log.info("%s: document ids are read from %s.", self.name, rule)
        namer = _Namer(rule)
        by_row: defaultdict[str, list[Case]] = defaultdict(list)
        for case, passages in read:
            namer.fill(case, passages)
            by_row[case.gold.id].append(case)
        if any(row.conversation for row in self.gold):
            _add_history(self.gold, by_row, self.attempts)
        cases = [case for row in self.gold for case in by_row.get(row.id) or [self._missing(row)]]
        return Run(self.name, cases, _context_source(cases))

    def _missing(self, row: GoldRow) -> Case:
        return Case(
            row, False, unknown={"found": SHARED_QUESTION} if row.id in self.unclear else {}
        )


class _CaseReader:
    def __init__(self, joined: Joined, attempts: list[Piece], hits: HitFinder):
        self._limits = {s.cut_at for trace in joined.traces for s in trace.steps if s.cut_at}
        self._tools = {attempt: tool_runs(attempt.outline, hits) for attempt in attempts}
        every_tool = (tool for runs in self._tools.values() for tool, _ in runs)
        self._finder = PassageFinder(every_tool, self._limits)
        self._models_traced = any(attempt.calls for attempt in attempts)
        self._stray_calls = any(
            piece.calls and (piece.lead.call or not piece.asked) for piece in joined.unclaimed
        )

    def read(self, row: GoldRow, attempt: Piece) -> tuple[Case, Passages]:
        outline = attempt.outline
        generator = find_generator(outline)
        case = Case(row, trace_id=attempt.lead.trace_id, span_id=attempt.lead.span_id)
        case.error_message = find_failure(attempt, generator)
        case.error = case.error_message is not None
        case.model = generator.content.model if generator else None
        if attempt.start and (end := max(attempt.end, generator.step.end if generator else 0)):
            case.latency = (end - attempt.start) / 1e9 if end >= attempt.start else None
        runs = self._tools[attempt]
        for field, find in (
            ("usage", lambda: find_usage(outline)),
            ("tool_calls", lambda: tool_calls(outline, runs)),
            (
                "answer",
                lambda: None if case.error else find_answer(attempt, generator, self._limits),
            ),
        ):
            try:
                setattr(case, field, find())
            except UnknownError as unknown:
                case.unknown[field] = str(unknown)
        is_adrift = not generator and not case.error and case.answer is None
        is_a_fragment = len(attempt.tops) > 1 or attempt.lead.kind is not OTHER
        if is_adrift and (self._stray_calls or (self._models_traced and is_a_fragment)):
            case.error = case.usage = case.latency = None
            case.tool_calls = case.tool_calls or None
            case.unknown |= dict.fromkeys(("error", "usage", "tool_calls", "latency"), _UNTRACED)
        elif self._models_traced:
            case.model_calls = len(outline.calls)
        if scores := [score for step in outline.steps if step.scores for score in step.scores]:
            case.recorded_scores = _means(scores)
        passages = self._finder.find(outline, [tool for tool, _ in runs], generator, row.query)
        if case.error is None and passages.documents and not outline.tools:
            passages.documents, passages.why_not = None, _UNTRACED
        crashed_early = case.error and not (generator or outline.listings or outline.tools)
        if crashed_early and passages.why_not == NO_RETRIEVAL:
            passages.why_not = None
        return case, passages


class _Namer:
    """Turns hits into documents, making each only once."""

    def __init__(self, rule: IdRule | None):
        self._rule = rule
        self._made: dict[Hit, Document] = {}

    def fill(self, case: Case, passages: Passages) -> None:
        case.context = passages.context
        documents = case.documents = self._documents(passages.documents)
        same = passages.candidates == passages.documents
        case.candidates = documents if same else self._documents(passages.candidates)
        if passages.why_not:
            case.unknown["documents"] = passages.why_not
        if passages.documents and documents is None:
            case.unknown["documents"] = _NO_IDS
        for document in documents or ():
            if document.id is None:
                case.unknown["document_ids"] = _NO_IDS
            if document.text is None:
                case.unknown["document_texts"] = _NO_TEXTS

    def _documents(self, hits: list[Hit] | None) -> tuple[Document, ...] | None:
        if hits is None:
            return None
        made = self._made
        documents = tuple([made.get(hit) or self._make(hit) for hit in hits])
        return None if documents and documents.count(Document()) == len(documents) else documents

    def _make(self, hit: Hit) -> Document:
        document = self._made[hit] = Document(
            self._rule.apply(hit) if self._rule else None, hit.text
        )
        return document


def _means(scores: list[tuple[str, float]]) -> dict[str, float]:
    by_name = defaultdict(list)
    for name, score in scores:
        by_name[name].append(score)
    return {name: fmean(values) for name, values in sorted(by_name.items())}


def _add_history(
    gold: list[GoldRow], cases: dict[str, list[Case]], attempts: dict[str, list[Piece]]
) -> None:
    """Gives each turn the earlier turns of the same repeat of its conversation."""
    scripts: defaultdict[str | None, list[GoldRow]] = defaultdict(list)
    for row in gold:
        earlier = scripts[row.conversation] if row.conversation else []
        for case, attempt in zip(cases.get(row.id, ()), attempts.get(row.id, ()), strict=True):
            case.history = tuple(
                Turn(
                    turn.query,
                    _answer_before(attempt, cases.get(turn.id, []), attempts.get(turn.id, [])),
                )
                for turn in earlier
            )
        earlier.append(row)


def _answer_before(attempt: Piece, cases: list[Case], attempts: list[Piece]) -> str | None:
    if len(cases) == 1:
        return cases[0].answer
    earlier = [pair for pair in zip(attempts, cases, strict=True) if pair[0].start <= attempt.start]
    own = [pair for pair in earlier if pair[0].conversation == attempt.conversation]
    return (own or earlier)[-1][1].answer if earlier else None


def _context_source(cases: list[Case]) -> str | None:
    unsplit = sum(case.context is not None for case in cases)
    split = sum(bool(case.documents) and case.context is None for case in cases)
    if not split and not unsplit:
        return None
    return "retrieved passages" if split >= unsplit else "the unsplit prompt"
