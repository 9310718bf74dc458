"""Logs of chat messages as a run. They become the steps of a trace, and are joined as one is."""

from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from msgspec import structs

from spanscore.config.settings import Config
from spanscore.dialects.builder import StepBuilder
from spanscore.dialects.passages import PassageReader
from spanscore.dialects.step import Message, Step
from spanscore.join.load import check_matches, join_steps
from spanscore.model.case import Case, GoldRow, Run, TrafficTest
from spanscore.scoring.chat_messages import Conversation, read_conversation
from spanscore.tables.cells import CellError
from spanscore.tables.columns import EXPECTED, SAMPLES, Renamer
from spanscore.tables.dataset import Dataset
from spanscore.tables.gold import question_id, row_error, say_what_was_read
from spanscore.tables.sample_gold import with_gold_rows
from spanscore.tables.samples import COLUMNS, read_samples
from spanscore.tables.score_columns import with_recorded_scores
from spanscore.text.match import normalise
from spanscore.traces.span import Span

_RECENT = 200  # messages
_TICK = 10**9  # nanoseconds between messages, which only puts them in order
# What a row's own columns may say of its case. They count for more than its messages.
_OWN_FIELDS = ("answer", "documents", "context", "tool_calls", "usage", "model", "finish_reason")


class _Log(NamedTuple):
    """One row: what its columns say, and its conversation."""

    own: Case
    conversation: Conversation

    @property
    def messages(self) -> list[Message]:
        return self.conversation.messages

    @property
    def user_turns(self) -> list[int]:
        return [at for at, message in enumerate(self.messages) if message.role == "user"]


class _Exchange(NamedTuple):
    """The part of a conversation that is one case."""

    log: _Log
    start: int
    end: int
    question: str
    case_id: str | None
    session: str | None = None

    @property
    def row(self) -> GoldRow:
        """The row that stands for it where there is no gold set."""
        name = self.case_id or question_id(self.question, self.session)
        tags, group = self.log.own.gold.tags, self.log.own.gold.group
        return GoldRow(
            name, self.question, answerable=None, tags=tags, group=group, conversation=self.session
        )


def load_chat_log(
    table: Dataset,
    gold: list[GoldRow] | None,
    config: Config,
    is_traffic: TrafficTest | None = None,
) -> Run:
    """Read a file whose rows have `messages`.

    A row that has a question, expectations or a gold row's id is one case, however many turns it
    takes. In other files each turn of the user's is a case, as it would be in a trace.
    """
    columns = Renamer(table.path, COLUMNS | SAMPLES)
    rows = list(columns.rename(with_recorded_scores(table)))
    samples = read_samples(table, columns, rows)
    has_gold_ids = not {row.id for row in gold or ()}.isdisjoint(own.gold.id for _, own in samples)
    logs = []
    for (line, fields), (_, own) in zip(rows, samples, strict=True):
        try:
            logs.append(_Log(own, read_conversation(fields.get("messages"))))
            if not (logs[-1].user_turns or own.gold.query or has_gold_ids):
                raise CellError("holds no message of the user's. Add the question.", "messages")
        except CellError as error:
            raise row_error(error, table, columns, line) from None
    if has_gold_ids or any(map(columns.column, ("query", *EXPECTED))):
        for log in () if has_gold_ids else logs:
            log.own.gold.query = log.own.gold.query or log.messages[log.user_turns[0]].text
        cases = with_gold_rows(samples, gold, columns, is_traffic)
        gold = list({case.gold.id: case.gold for case in cases}.values())
        listed = set(map(id, cases))
        exchanges = [_whole(log) for log in logs if id(log.own) in listed]
    else:
        say_what_was_read(columns, None, ())
        exchanges = [turn for number, log in enumerate(logs) for turn in _turns(log, number)]
        asked = list({each.row.id: each.row for each in exchanges}.values())
        if gold is None or (is_traffic and is_traffic(asked)):
            exchanges = [each._replace(case_id=each.row.id) for each in exchanges]
            gold = asked

    recorder = _Recorder(PassageReader(config.attributes))
    by_trace = {recorder.record(exchange): exchange for exchange in exchanges}
    path = table.path
    [joined] = join_steps({path: [path]}, {path: recorder.steps}, gold, config)
    check_matches(joined)
    run = joined.run()
    cases = [_completed(case, by_trace.get(case.trace_id or "")) for case in run.cases]
    return structs.replace(run, name=path.stem, cases=cases)


def _whole(log: _Log) -> _Exchange:
    """Return a row as one case. If a turn asks its very question, those before are only history."""
    row = log.own.gold
    asking = [
        at for at in log.user_turns if normalise(log.messages[at].text) == normalise(row.query)
    ]
    return _Exchange(
        log, min(asking or log.user_turns, default=0), len(log.messages), row.query, row.id
    )


def _turns(log: _Log, number: int) -> Iterator[_Exchange]:
    """Return a case for each turn. With several, a row's id NAME gives NAME/1, NAME/2 and so on."""
    messages, name = log.messages, log.own.gold.id
    turns = pairwise([*log.user_turns, len(messages)])
    # Of several messages in a row, the last asks. A closing word of thanks asks nothing.
    answered = [(start, end) for start, end in turns if end > start + 1]
    bounds = answered or [(log.user_turns[-1], len(messages))]
    session = log.own.gold.conversation or (name or f"row {number + 1}" if bounds[1:] else None)
    for turn, (start, end) in enumerate(bounds, 1):
        case_id = f"{name}/{turn}" if name and bounds[1:] else name
        yield _Exchange(log, start, end, messages[start].text, case_id or None, session)


class _Recorder:
    """Makes the steps that tracing the same events would have given, a trace for each case."""

    def __init__(self, passage_reader: PassageReader):
        self.steps: list[Step] = []
        self._passage_reader = passage_reader

    def record(self, exchange: _Exchange) -> str:
        """Add an outer step, and one for each reply and each result. Return the trace's id."""
        messages = exchange.log.messages
        outer = self._begin("conversation", None).step
        outer.question, outer.case_id = exchange.question, exchange.case_id
        outer.conversation = exchange.session
        places = range(exchange.start, exchange.end)
        replies = [at for at in places if messages[at].role == "assistant"]
        for at in replies:
            reply = messages[at]
            self._begin("chat", outer).model(_prompt(exchange, at, at == replies[-1]), reply)
            outer.output = outer.output if reply.requests else reply.text
            for request, place in zip(reply.requests, _results(messages, at), strict=True):
                tool = self._begin(request.name, outer)
                tool.step.error = "failed" if place in exchange.log.conversation.failures else None
                result = None if place is None else messages[place].text
                tool.tool(request.name, request.arguments, result, request.id)
        outer.end = self.steps[-1].end
        return outer.trace_id

    def _begin(self, name: str, parent: Step | None) -> StepBuilder:
        """Add a step that follows the last one, and return the means to fill it in."""
        number = len(self.steps) + 1
        trace_id, parent_id = (parent.trace_id, parent.span_id) if parent else (str(number), None)
        place = (trace_id, str(number), parent_id, name, number * _TICK, (number + 1) * _TICK)
        self.steps.append(Step(*place))
        return StepBuilder(Span(*place, {}), self.steps[-1], self._passage_reader)


def _prompt(exchange: _Exchange, at: int, is_last: bool) -> list[Message]:
    """Return the messages before the reply at `at`, less those of the distant past.

    Every reply would otherwise hold a copy of the whole conversation. The instructions and the
    question are always kept, and the last reply of a case sees all of that case.
    """
    messages = exchange.log.messages
    first = max(min(at - _RECENT, exchange.start if is_last else at), 0)
    kept = [messages[old] for old in sorted({0, exchange.start}) if old < first]
    return kept + messages[first:at]


def _results(messages: list[Message], at: int) -> Iterator[int | None]:
    """Return the place of the result of each call of the reply at `at`: by id, or else in order."""
    requests = messages[at].requests
    later = takewhile(lambda p: messages[p].role != "assistant", range(at + 1, len(messages)))
    results = {place: messages[place].call_id for place in later if messages[place].role == "tool"}
    ids = {request.id for request in requests if request.id}
    for request in requests:
        fitting = (
            p for p, call_id in results.items() if call_id == request.id or call_id not in ids
        )
        if (place := next(fitting, None)) is not None:
            del results[place]
        yield place


def _completed(case: Case, exchange: _Exchange | None) -> Case:
    """Return a case without the made-up ids and times, and with what its columns say.

    Those of a row with several cases are taken to describe the last. They count for more than
    those of a message.
    """
    if exchange is None:
        return case
    log = exchange.log
    later = range(exchange.end, len(log.messages))
    is_last = not any(log.messages[at].role == "assistant" for at in later)
    own = log.own if is_last else Case(case.gold, error=False)
    columns = log.conversation.columns
    turns = [columns[at] for at in range(exchange.start, exchange.end) if at in columns]
    given = {
        name: value
        for each in (*turns, own)
        for name in _OWN_FIELDS
        if (value := getattr(each, name)) is not None
    }
    if own.tool_calls is None and "tool_calls" in given:
        calls = (call for turn in turns for call in turn.tool_calls or ())
        given["tool_calls"] = tuple(structs.replace(c, batch=n) for n, c in enumerate(calls))
    if "context" in given:  # It would lose to the results of tools, or to their absence.
        given.setdefault("documents", None)
    stale = (*given, "usage", "latency")
    return structs.replace(
        case,
        **given,
        latency=own.latency,
        error=own.error,
        error_message=own.error_message,
        recorded_scores=own.recorded_scores,
        unknown={name: why for name, why in case.unknown.items() if name not in stale}
        | own.unknown,
        started=None,
        trace_id=None,
        span_id=None,
    )
