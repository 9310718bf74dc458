"""Recording the spans of a command, or of whatever sends them."""

import logging
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from spanscore.commands.run import git
from spanscore.commands.run.child import IDLE_SECONDS, Ending, run_command, wait_until_stopped
from spanscore.commands.run.content import content_switches
from spanscore.commands.run.destination import Destination
from spanscore.commands.run.environment import recording_environment
from spanscore.commands.run.params import Combination
from spanscore.commands.run.receiver.server import receiving
from spanscore.commands.run.receiver.store import Store
from spanscore.errors import InputError, NoVerdictError, SpanscoreError
from spanscore.model.origin import COMMIT
from spanscore.text.wording import count
from spanscore.traces.reader import read_spans
from spanscore.traces.span import Event, Span

log = logging.getLogger(__name__)

STANDARD_PORTS = (4318, 4317)

_NO_SPANS = (
    "no spans arrived. The pipeline needs an OpenTelemetry SDK with an OTLP exporter that takes "
    "its endpoint from the environment, and must flush it before it exits. If the endpoint is "
    "fixed in its code, listen there with --port. A function needs no tracing: use --call."
)
_LANGSMITH_ADVICE = " For LangSmith's spans, set LANGSMITH_TRACING_MODE=otel."


class InterruptedRunError(NoVerdictError):
    exit_code = 130


class FailedRunError(NoVerdictError):
    """The pipeline failed under these settings, and may work under others."""


class Recording(NamedTuple):
    path: Path  # to be scored as a run
    spans: int
    log_records: int


@contextmanager
def marking_failure(destination: Destination) -> Iterator[None]:
    """If the block raises, leaves the reason beside the run, so that the gate does not pass it."""
    try:
        yield
    except SpanscoreError as error:
        destination.abandon(str(error).partition(". ")[0].removesuffix("."))
        raise
    except BaseException:
        destination.abandon("the run was interrupted")
        raise


def record(
    command: Sequence[str],
    combination: Combination,
    destination: Destination,
    *,
    ports: Sequence[int] = (),
    keep_stdout: bool = False,
    capture_content: bool = False,
) -> Recording:
    """Records until the command ends or, without one, until Ctrl-C.

    A run that is not whole raises, and what it sent is kept.
    """
    content = content_switches(overrule=capture_content) if command else {}
    command = combination.fill(command)
    store = Store(destination.open(), origin_attributes(combination))
    try:
        with receiving(store, ports or ((0,) if command else STANDARD_PORTS)) as urls:
            if command:
                ending = run_command(
                    command,
                    recording_environment(urls[0], command, content) | combination.variables,
                    received=lambda: store.spans + store.log_records,
                    keep_stdout=keep_stdout,
                )
            else:
                places = " and ".join(urls)
                ending = wait_until_stopped(
                    lambda: log.info("Listening for OTLP on %s. Press Ctrl-C to finish.", places)
                )
    finally:
        store.close()
    _require_whole(store, ending, destination)
    if ending.stopped_leftovers:
        log.warning(
            "The command left processes running, which were stopped after %d s without a span. "
            "Have the command stop them, or wait for them.",
            IDLE_SECONDS,
        )
    return finish(destination, store.spans, store.log_records)


def origin_attributes(combination: Combination) -> dict[str, str]:
    """What every span is given, so that its results can name the run's settings and commit."""
    commit = git.commit()
    return combination.attributes | ({COMMIT: commit} if commit else {})


def finish(destination: Destination, spans: int, log_records: int) -> Recording:
    """Puts a whole recording in its place, and says so."""
    recording = Recording(destination.finish(), spans, log_records)
    logs = f" and {count(log_records, 'log record')}" if log_records else ""
    log.info("Recorded %s%s in %s.", count(spans, "span"), logs, destination.file)
    return recording


def _require_whole(store: Store, ending: Ending, destination: Destination) -> None:
    """Raises if anything shows that spans are missing. Each message opens with the reason."""
    draft, kept = destination.draft, "No spans had arrived."
    if store.spans:
        kept = (
            f"Kept {count(store.spans, 'span')}; to score them anyway: "
            f"spanscore score {shlex.quote(draft.as_posix())}"
        )
    require_no_loss(store, ending, draft, kept)
    if not store.spans:
        uses_langsmith = os.getenv("LANGSMITH_TRACING") or os.getenv("LANGCHAIN_TRACING_V2")
        raise InputError(_NO_SPANS + (_LANGSMITH_ADVICE if uses_langsmith else ""))
    if ending.stopped_leftovers and _lacks_parent_spans(draft):
        raise NoVerdictError(
            "a process that the command left running was stopped in the middle of a trace, after "
            f"{IDLE_SECONDS} s without a span. Have the command wait for it. {kept}"
        )
    if ending.was_outlived and draft != destination.file:
        now, before = _count_traces(draft), _count_traces(destination.file)
        if now < before:
            raise NoVerdictError(
                f"the command ended before its processes, which sent {count(now, 'trace')} where "
                f"the earlier run has {before:,}. Have the command wait for them. {kept}"
            )


def require_no_loss(store: Store, ending: Ending, draft: Path, kept: str) -> None:
    """Raises if the recording was cut short or spans were refused. `kept` ends the message."""
    if store.write_error:
        raise InputError(f"cannot be written ({store.write_error.strerror}). {kept}", draft)
    if ending.interrupted:
        raise InterruptedRunError(f"the run was interrupted. {kept}")
    reasons = [f"the command {ending.failure}"] if ending.failure else []
    for reason, times in store.refusals.items():
        reasons.append(f"spans were lost from {count(times, 'request')} ({reason})")
    if reasons:
        kind = FailedRunError if ending.failure else NoVerdictError
        raise kind(f"{', and '.join(reasons)}. {kept}")


def size_of(file: Path) -> tuple[int, int]:
    """The number of a recording's spans, and of its log records."""
    kinds = Counter(type(item) for item in read_spans(file))
    return kinds[Span], kinds[Event]


def _count_traces(file: Path) -> int:
    if not file.stat().st_size:
        return 0
    return len({span.trace_id for span in read_spans(file) if isinstance(span, Span)})


def _lacks_parent_spans(file: Path) -> bool:
    """Whether some span's parent never arrived, which means that it was still open."""
    ids, parents = set(), set()
    for span in read_spans(file):
        if isinstance(span, Span):
            ids.add(span.span_id)
            if span.parent_id:
                parents.add(span.parent_id)
    return not parents <= ids
