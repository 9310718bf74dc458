"""Trace files to steps: streamed, compact, and on every core when there is much to read."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from spanscore import traces
from spanscore.config.attributes import AttributeNames
from spanscore.dialects import StepReader
from spanscore.dialects.step import Hit, Hits, Step
from spanscore.errors import SpanscoreError
from spanscore.progress import progress

PART_BYTES = 4 << 20
WORTH_SHARING_BYTES = 16 << 20
MOST_WORKERS = 8  # More would outrun the process that collects their steps.


def read_steps(files: Sequence[Path], names: AttributeNames) -> dict[Path, list[Step]]:
    parts = [part for file in files for part in traces.split(file, PART_BYTES)]
    steps: dict[Path, list[Step]] = {file: [] for file in files}
    passages: dict[Hit, Hit] = {}
    with progress("Reading traces", sum(part.size for part in parts)) as advance:
        for part, some in zip(parts, _read_parts(parts, names), strict=True):
            if len(parts) > 1:
                _share_passages(some, passages)
            steps[part.path] += some
            advance(part.size)
    return steps


@contextmanager
def collector_paused() -> Iterator[None]:
    """Steps form no cycles, and searching millions of them for some would double the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _read_part(part: traces.Part, names: AttributeNames) -> list[Step]:
    return list(filter(None, map(StepReader(names).read, traces.read(part))))


def _read_parts(parts: list[traces.Part], names: AttributeNames) -> Iterator[list[Step]]:
    read, workers = partial(_read_part, names=names), _workers_for(parts)
    if workers < 2:
        yield from map(read, parts)
        return

    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    try:
        pool = ProcessPoolExecutor(workers, get_context("fork"), _follow_parent)
    except OSError:  # Some sandboxes have no semaphores.
        yield from map(read, parts)
        return
    small_parts_at_once = max(1, PART_BYTES * len(parts) // sum(part.size for part in parts))
    try:
        yield from pool.map(read, parts, chunksize=small_parts_at_once)
    except BrokenProcessPool as fault:
        raise SpanscoreError("a process that read traces was killed: free some memory.") from fault
    finally:
        pool.shutdown(cancel_futures=True)


def _workers_for(parts: list[traces.Part]) -> int:
    """Only a fork starts at once and leaves the caller's script alone, and threads forbid it."""
    if sys.platform != "linux" or threading.active_count() > 1:
        return 1
    if any(part.is_stream for part in parts) or sum(p.size for p in parts) < WORTH_SHARING_BYTES:
        return 1
    return min(len(os.sched_getaffinity(0)), len(parts), MOST_WORKERS)


def _follow_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and ends when the parent does."""
    from multiprocessing import parent_process

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _share_passages(steps: list[Step], known: dict[Hit, Hit]) -> None:
    """Keeps one copy of each passage, however many parts of the input hold it."""
    share = known.setdefault
    for step in steps:
        if hits := step.given:
            step.given = Hits(tuple(map(share, hits.items, hits.items)), hits.lost)
        if hits := step.taken:
            step.taken = Hits(tuple(map(share, hits.items, hits.items)), hits.lost)
