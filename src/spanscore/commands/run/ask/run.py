"""A run in which spanscore asks the questions, from what its draft lacks to a whole recording."""

import logging
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import structs

from spanscore.commands.run import git
from spanscore.commands.run.ask.draft import Draft, draft_file, file_digest
from spanscore.commands.run.ask.function import Function
from spanscore.commands.run.ask.interview import Interview, Script, scripts_for
from spanscore.commands.run.ask.pipeline import Caller
from spanscore.commands.run.child import Ending
from spanscore.commands.run.content import content_switches
from spanscore.commands.run.destination import Destination
from spanscore.commands.run.params import Combination
from spanscore.commands.run.receiver.server import receiving
from spanscore.commands.run.receiver.store import Store
from spanscore.commands.run.record import (
    FailedRunError,
    Recording,
    finish,
    origin_attributes,
    require_no_loss,
    size_of,
)
from spanscore.commands.run.sweep import Recorded, RecordOne, record_each
from spanscore.config.settings import Config
from spanscore.errors import InputError, NoVerdictError
from spanscore.model.case import GoldRow
from spanscore.model.origin import ASKING
from spanscore.tables.gold import load_gold
from spanscore.text.fingerprint import sample_ids
from spanscore.text.wording import count

log = logging.getLogger(__name__)

QUIET_SECONDS = 6  # An SDK sends its batch every 5 s, unless it is told otherwise.
LONGEST_SETTLING = 30


class Pipeline(Protocol):
    """A function or a service."""

    name: str  # what tells it from any other
    sends_late: bool  # its spans may arrive after its last answer

    def caller(self, combination: Combination, receiver: str, draft: Draft) -> Caller:
        """A line to it under these settings. Its spans are to go to the URL `receiver`."""


def ask_each(
    target: str,
    sweep: Sequence[Combination],
    out: Path | None,
    read_settings: Callable[[], Config],
    *,
    is_url: bool,
    replace: bool,
    fresh: bool,
    ports: Sequence[int],
    capture_content: bool,
) -> Recorded:
    """Records a run for each combination, from the pipeline that --url or --call names."""

    def prepare() -> RecordOne:
        config, content = read_settings(), content_switches(overrule=capture_content)
        pipeline: Pipeline
        if is_url:
            from spanscore.commands.run.ask.service import Service  # slow to import

            pipeline = Service(target, config)
        else:
            pipeline = Function(target, config, content)
        return _Asking(pipeline, config, out, ports=ports, fresh=fresh).record

    drafts = [draft_file(target, out, combination) for combination in sweep]
    recorded = record_each(sweep, out, prepare, replace=replace, drafts=drafts)
    for file in drafts:  # Only now, so that a sweep which is resumed asks no whole run again.
        Draft(file).discard()
    return recorded


class _Asking:
    """Records runs by asking a pipeline the gold set's questions."""

    def __init__(
        self,
        pipeline: Pipeline,
        config: Config,
        out: Path | None,
        *,
        ports: Sequence[int],
        fresh: bool,
    ) -> None:
        self._pipeline, self._settings = pipeline, config.pipeline
        self._ports, self._fresh = ports, fresh
        self._gold = _questions(config)
        written = {path.resolve() for path in (out, config.gold) if path}
        edited = [f for f in git.edited_files() if written.isdisjoint([f, *f.parents])]
        self._facts: dict[str, object] = {
            "the questions": [(row.id, row.query, row.conversation) for row in self._gold],
            "a setting of [pipeline], --repeats or --timeout": ascii(
                structs.replace(self._settings, concurrency=1)
            ),
            "[columns]": config.columns,
            "the pipeline": ascii(pipeline.name),
            "the commit": git.commit(),
            "a file that git tracks": sorted(map(file_digest, edited)),
        }

    def record(self, combination: Combination, destination: Destination) -> Recording:
        """Asks what the run's draft lacks. A run that is not whole raises, and its draft stays."""
        draft = Draft(destination.draft)
        with draft.locked():
            scripts = self._resume(draft)
            store = Store(
                destination.open(), origin_attributes(combination) | {ASKING: draft.asking}
            )
            try:
                ending = self._ask(scripts, store, combination, draft)
            finally:
                store.close()
                if store.refusals and not store.write_error:  # Resuming would hide the loss.
                    draft.give_up()
            _require_whole(scripts, store, ending, draft)
            return finish(destination, *size_of(draft.file))

    def _resume(self, draft: Draft) -> list[Script]:
        """The run's scripts, each with the turns that need not be asked again."""
        asked = draft.begin(self._facts, fresh=self._fresh)
        scripts = scripts_for(self._gold, self._settings.repeats, asked)
        if not asked:
            return scripts
        for script in scripts:
            if script.left and draft.keeps_turns:  # It has forgotten them, with its process.
                script.asked.clear()
        draft.keep_only(one for script in scripts for one in script.asked)
        log.info("Resuming: %s. To start again instead, pass --fresh.", _progress(scripts))
        return scripts

    def _ask(
        self, scripts: list[Script], store: Store, combination: Combination, draft: Draft
    ) -> Ending:
        lines = min(self._settings.concurrency, sum(bool(script.left) for script in scripts))
        if not lines:
            return Ending()
        with receiving(store, self._ports or [0]) as urls:
            callers = [self._pipeline.caller(combination, urls[0], draft) for _ in range(lines)]
            try:
                ending = Interview(scripts, store).hold(
                    callers, f"Asking {combination.name}".strip()
                )
            except FailedRunError:
                raise
            except NoVerdictError as error:
                raise NoVerdictError(f"{error} {_how_to_go_on(scripts, draft)}") from error
            if self._pipeline.sends_late and self._ports:
                _wait_for_quiet(store)
        return ending


def _questions(config: Config) -> list[GoldRow]:
    """The rows to ask. Under --sample, those that are scored, with the rest of their dialogues."""
    if not config.gold:
        raise InputError("there are no questions to ask. Name a gold set with --gold.")
    gold = load_gold(config.gold, config)
    if blank := next((row for row in gold if not row.query), None):
        raise InputError(f"has no question to ask for '{blank.id}'.", config.gold)
    if not config.sample:
        return gold
    chosen = sample_ids((row.id for row in gold), config.sample)
    conversations = {row.conversation for row in gold if row.id in chosen} - {None}
    return [row for row in gold if row.id in chosen or row.conversation in conversations]


def _wait_for_quiet(store: Store) -> None:
    """Waits until no span has arrived for a while."""
    log.info("Waiting for the service's last spans.")
    for _ in range(LONGEST_SETTLING // QUIET_SECONDS):
        before = store.spans
        time.sleep(QUIET_SECONDS)
        if store.spans == before:
            return


def _require_whole(scripts: list[Script], store: Store, ending: Ending, draft: Draft) -> None:
    require_no_loss(store, ending, draft.file, _how_to_go_on(scripts, draft))
    asked = [one for script in scripts for one in script.asked]
    failures = [one for one in asked if one.has_failed]
    if len(failures) == len(asked):
        raise FailedRunError(f"every question failed. The first: {failures[0].error}")
    if failures:
        log.warning("%d of %s failed.", len(failures), count(len(asked), "question"))
    silent = sum(one.answer is None and not one.has_failed for one in asked)
    if silent + len(failures) == len(asked):
        log.warning("No reply has an answer.")
    elif silent:
        log.warning("%s got no answer, which counts as an empty one.", count(silent, "question"))


def _how_to_go_on(scripts: list[Script], draft: Draft) -> str:
    if all(one.has_failed for script in scripts for one in script.asked):
        return "No question was answered."
    if not draft.asking:
        return f"To score it anyway: spanscore score {shlex.quote(draft.file.as_posix())}"
    return f"So far, {_progress(scripts)}; the same command will ask the rest."


def _progress(scripts: list[Script]) -> str:
    total = sum(len(script.rows) for script in scripts)
    return f"{sum(len(s.asked) for s in scripts):,} of {count(total, 'question')} were asked"
