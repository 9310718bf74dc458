"""Trials to gold rows. Rows that share a question are told apart by their conversations."""

from collections import defaultdict
from typing import NamedTuple

from spanscore.join.fragment import Trial
from spanscore.join.questions import UNLISTED, GoldQuestion, QuestionIndex
from spanscore.model.case import GoldRow

NEARBY = 20  # turns on either side that are compared
MOST_COMPARED = 1000  # rows that one trial is compared with


class Neighbours(NamedTuple):
    """The questions asked before and after one turn, nearest first."""

    before: list[GoldQuestion]
    after: list[GoldQuestion]


def assign_rows(
    trials: list[Trial], gold: list[GoldRow], index: QuestionIndex
) -> tuple[dict[str, list[Trial]], set[str]]:
    """Return each row's trials, and the rows that share a question and cannot be told apart.

    `trials` is in order of time, and includes those that ask no gold question.
    """
    has_conversations = any(row.conversation for row in gold)
    conversations = _Conversations(trials, gold, index) if has_conversations else None
    by_row: defaultdict[str, list[Trial]] = defaultdict(list)
    last_resort: defaultdict[str, list[Trial]] = defaultdict(list)
    shared: dict[str, tuple[list[GoldRow], list[Trial]]] = {}
    for trial in trials:
        if trial.question is None:
            continue
        if trial.case_id:
            by_row[trial.case_id].append(trial)
            continue
        rows = conversations.likeliest_rows(trial) if conversations else trial.question.rows
        if len(rows) == 1:
            is_off_script = conversations and conversations.is_off_script(trial, rows[0])
            (last_resort if is_off_script else by_row)[rows[0].id].append(trial)
        elif rows:
            shared.setdefault(rows[0].id, (rows, []))[1].append(trial)
    unclear: set[str] = set()
    for rows, their_trials in shared.values():
        if len(their_trials) % len(rows) or not _are_interchangeable(their_trials):
            unclear.update(row.id for row in rows)
            continue
        for place, row in enumerate(rows):
            by_row.setdefault(row.id, their_trials[place :: len(rows)])
    assigned = last_resort | by_row
    return dict(assigned), unclear - assigned.keys()


def _are_interchangeable(trials: list[Trial]) -> bool:
    """Whether the trials did exactly the same, so that none can be given to the wrong row."""

    def content(trial: Trial) -> list[object]:
        timeline = trial.timeline()
        return [
            [(call.content.prompt, call.content.reply) for call in timeline.calls],
            [listed.passages for listed in timeline.lists],
            [(step.question, step.output, step.error, step.scores) for step in timeline.steps],
        ]

    first = content(trials[0])
    return all(content(trial) == first for trial in trials[1:])


class _Conversations:
    """Compares the questions around a trial with those around each row that it might answer."""

    def __init__(self, trials: list[Trial], gold: list[GoldRow], index: QuestionIndex):
        self._index = index
        self._scripts: defaultdict[str, list[GoldQuestion]] = defaultdict(list)
        self._turn_of: dict[str, int] = {}
        self._by_name: defaultdict[tuple[GoldQuestion, str], list[GoldRow]] = defaultdict(list)
        for row in gold:
            if row.conversation:
                self._turn_of[row.id] = len(self._scripts[row.conversation])
                self._scripts[row.conversation].append(index.by_id[row.id])
                self._by_name[index.by_id[row.id], row.conversation].append(row)
        self._by_neighbour: defaultdict[tuple[GoldQuestion, GoldQuestion], list[GoldRow]]
        self._by_neighbour = defaultdict(list)
        for row in gold:
            before, after = self._around_row(row)
            for neighbour in {*before[:2], *after[:2]}:
                self._by_neighbour[index.by_id[row.id], neighbour].append(row)

        self._asked: list[GoldQuestion] = []  # in the whole run
        self._sessions: defaultdict[str | None, list[GoldQuestion]] = defaultdict(list)
        self._places: dict[Trial, tuple[int, int]] = {}  # in the run, and in its session
        for trial in trials:
            if trial.question or any(f.input and f.timeline.calls for f in trial.fragments):
                session = self._sessions[trial.conversation]
                self._places[trial] = len(self._asked), len(session)
                session.append(trial.question or UNLISTED)
                self._asked.append(trial.question or UNLISTED)
        # Conversations of which the run asks one question at most. They may be newer than the run.
        asked = set(self._asked)
        self._barely_asked = {
            name
            for name, script in self._scripts.items()
            if len(asked.intersection(script)) <= 1 < len(set(script))
        }
        self._uses_gold_names = any(name in self._scripts for name in self._sessions if name)
        # Some frameworks make up a new conversation id for every request.
        self._has_sessions = any(len(turns) > 1 for name, turns in self._sessions.items() if name)

    def likeliest_rows(self, trial: Trial) -> list[GoldRow]:
        """Return the rows with the trial's question whose conversations fit it best."""
        question = trial.question or UNLISTED
        rows = question.rows
        if self._uses_gold_names and (name := trial.conversation):
            named = self._by_name.get((question, name))
            rows = named or [row for row in rows[:NEARBY] if not row.conversation]
            if len(rows) < 2:
                return rows
        if len(rows) == 1 and not rows[0].conversation:
            return rows
        traced, is_own = self._around_trial(trial)
        if len(rows) > NEARBY:  # Many conversations open with "Hello": look at few of them.
            nearest = (*traced.before[:2], *traced.after[:2])
            narrowed = [self._by_neighbour.get((question, other), []) for other in nearest]
            rows = min(filter(None, narrowed), key=len, default=rows)
        fits = [(_fit(self._around_row(row), traced, is_own), row) for row in rows[:MOST_COMPARED]]
        best = max(fit for fit, _ in fits)
        fitting = [row for fit, row in fits if fit == best and fit]
        return [row for row in fitting if row.conversation not in self._barely_asked] or fitting

    def is_off_script(self, trial: Trial, row: GoldRow) -> bool:
        """Whether something else was asked in the place of the row's previous or next turn."""
        if not row.conversation or row.conversation == trial.conversation:
            return False
        traced, _ = self._around_trial(trial)
        return any(
            expected and asked and expected[0] not in asked and asked[0] not in expected
            for expected, asked in zip(self._around_row(row), traced, strict=True)
        )

    def _around_row(self, row: GoldRow) -> Neighbours:
        if not row.conversation:
            return Neighbours([], [])
        return _around(self._scripts[row.conversation], self._turn_of[row.id])

    def _around_trial(self, trial: Trial) -> tuple[Neighbours, bool]:
        """Return a trial's neighbours, and whether they are surely of its own conversation.

        They come from its session, else from the history in its prompt, else from the run's order.
        """
        in_run, in_session = self._places[trial]
        if trial.conversation and self._has_sessions:
            return _around(self._sessions[trial.conversation], in_session), True
        in_order = _around(self._asked, in_run)
        prompts = [call.content.prompt for call in trial.timeline().calls if not call.is_auxiliary]
        said = [[message.text for message in p if message.role == "user"] for p in prompts]
        history = max(said, key=len, default=[])[-NEARBY:-1]
        replayed = [self._question_in(text) for text in reversed(history)]
        if any(question is not UNLISTED for question in replayed):
            return Neighbours(replayed, in_order.after), True
        return in_order, False

    def _question_in(self, text: str) -> GoldQuestion:
        if question := self._index.exact(text):
            return question
        mentions = [mention for mention in self._index.mentions(text) if mention.is_set_apart]
        return mentions[-1].question if mentions else UNLISTED


def _around(turns: list[GoldQuestion], place: int) -> Neighbours:
    before = turns[max(0, place - NEARBY) : place]
    return Neighbours(before[::-1], turns[place + 1 : place + 1 + NEARBY])


def _fit(expected: Neighbours, traced: Neighbours, is_own: bool) -> tuple[int, ...]:
    """Return how well a row's neighbours fit a trial's: larger is better, and empty is no fit."""
    if is_own and expected.before and traced.before and not {*expected.before} & {*traced.before}:
        return ()  # the same follow-up, but to something else
    agreeing = _agreeing(expected.before, traced.before) + _agreeing(expected.after, traced.after)
    opens_alike = is_own and bool(expected.before) == bool(traced.before)
    closes_alike = is_own and bool(expected.after) == bool(traced.after)
    return agreeing, opens_alike, closes_alike


def _agreeing(expected: list[GoldQuestion], traced: list[GoldQuestion]) -> int:
    """Count the turns that agree, going outward until two differ."""
    listed = (question for question in traced if question is not UNLISTED)
    count = 0
    for question, asked in zip(expected, listed, strict=False):
        if question is not asked:
            break
        count += 1
    return count
