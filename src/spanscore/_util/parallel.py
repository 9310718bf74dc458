"""Running a pure function over many items in worker processes."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from spanscore._util.progress import progress
from spanscore.errors import SpanscoreError

Item = TypeVar("Item")
Output = TypeVar("Output")

MOST_WORKERS = 8  # More would outrun the process that collects their results.
BATCH = 200  # small items that a worker takes at a time
WORTH_SHARING = 500  # small items; fewer do not pay for starting a worker

_task: Callable[[int], Any]  # in a worker: the output for the item at a place


def usable_cores() -> int:
    """The number of worker processes to start.

    Workers are forked, since any other way of starting them runs the caller's script again. So
    this is 1 outside Linux, and while threads are running, which a fork would leave half copied.
    A daemon process, such as a worker of the caller's own pool, may not start any.
    """
    is_daemon = multiprocessing.current_process().daemon
    if sys.platform != "linux" or threading.active_count() > 1 or is_daemon:
        return 1
    return min(len(os.sched_getaffinity(0)), MOST_WORKERS)


def parallel_map(function: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    """Yields `function` of each item, in order, using every core that it can.

    The workers inherit the function and the items, so only the outputs are copied between
    processes, and only they need to be picklable.
    """
    workers = min(usable_cores(), len(items))
    if workers < 2:
        yield from map(function, items)
        return
    context = multiprocessing.get_context("fork")
    task = (lambda place: function(items[place]),)
    pool = ProcessPoolExecutor(workers, context, _start_worker, task)
    try:
        with _interrupt_held_back():
            outputs = pool.map(_run_task, range(len(items)))
        yield from outputs
    except BrokenExecutor as error:
        raise SpanscoreError(
            "a worker process was killed, probably for lack of memory. Score fewer traces at"
            " once, or use a larger machine."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def map_in_batches(
    function: Callable[[Item], Output],
    items: Sequence[Item],
    doing: str,
    *,
    in_workers: bool = True,
) -> list[Output]:
    """`function` of each of many small items, with a progress bar that says what it is `doing`."""

    def of_batch(start: int) -> list[Output]:
        return list(map(function, items[start : start + BATCH]))

    is_shared = in_workers and len(items) > WORTH_SHARING
    outputs: list[Output] = []
    with progress(doing, len(items)) as advance:
        for batch in (parallel_map if is_shared else map)(of_batch, range(0, len(items), BATCH)):
            outputs += batch
            advance(len(batch))
    return outputs


@contextmanager
def _interrupt_held_back() -> Iterator[None]:
    """Delays Ctrl-C until the block ends. During a fork it could be lost, or leave a lock held."""
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def _start_worker(task: Callable[[int], Any]) -> None:
    """Keeps the task, leaves Ctrl-C to the parent, and ends this worker if the parent is killed."""
    global _task
    _task = task

    def exit_after_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_after_parent, daemon=True).start()


def _run_task(place: int) -> Any:
    return _task(place)
