"""Making all of a run's calls to a chat server, many at once, and ending them without loss."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from spanscore._util.surrogates import encodable
from spanscore.config.judge import JudgeSettings
from spanscore.errors import quoted
from spanscore.judge.backend import Deliver, JudgeCall, OutOfReachError
from spanscore.judge.chat.ask import Asker, PromptCutError
from spanscore.judge.chat.client import Client
from spanscore.judge.chat.endpoint import Endpoint
from spanscore.judge.chat.errors import CallFailedError, ServerFaultError
from spanscore.judge.chat.fallback import Request
from spanscore.judge.chat.server_error import LONGEST_MESSAGE
from spanscore.judge.chat.truncation import could_be_cut, is_same_limit
from spanscore.model.case import Usage
from spanscore.model.outcome import Failed

log = logging.getLogger(__name__)

FAULTS_IN_A_ROW = 8  # after which the server counts as out of reach
GRACE_SECONDS = 10  # how long Ctrl-C waits for the calls in flight


class CallPool:
    """Workers that share a list of calls, and deliver each result as it arrives.

    When an error or Ctrl-C ends the run, no more calls are sent, but those in flight are still
    delivered: they have been paid for.
    """

    def __init__(
        self,
        settings: JudgeSettings,
        endpoint: Endpoint,
        build_request: Callable[[JudgeCall], Request],
        deliver: Deliver,
        usage: list[Usage],
    ):
        self._concurrency = settings.concurrency
        self._endpoint = endpoint
        self._build_request = build_request
        self._deliver = deliver
        self._client = Client(settings, endpoint)
        self._asker = Asker(self._client, endpoint, settings.model, usage)
        self._waiting: list[JudgeCall] = []  # the next one last
        self._stopped_by: Exception | None = None
        self._served = 0
        self._faults_in_a_row = 0
        self._served_by_prompt_tokens: defaultdict[int, list[JudgeCall]] = defaultdict(list)
        self._reasons_shown: set[str] = set()

    def run(self, calls: Sequence[JudgeCall]) -> None:
        """Makes the calls. Raises the first error that is not about one call alone."""
        self._waiting = list(reversed(calls))
        _run_to_end(self._run())
        if self._stopped_by:
            raise self._stopped_by

    async def _run(self) -> None:
        size = min(self._concurrency, len(self._waiting))
        workers = [asyncio.create_task(self._work()) for _ in range(size)]
        try:
            await asyncio.wait(workers)
        except asyncio.CancelledError:
            # asyncio.run turns the first Ctrl-C into this, and the second into an immediate exit.
            self._stop()
            log.info(
                "Waiting up to %d s to cache the judge's calls in flight."
                " Press Ctrl-C again to leave at once.",
                GRACE_SECONDS,
            )
            await asyncio.wait(workers, timeout=GRACE_SECONDS)
            raise
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
            await self._client.close()

    async def _work(self) -> None:
        while self._waiting:
            try:
                await self._make(self._waiting.pop())
            except Exception as error:
                self._stopped_by = self._stopped_by or error
                self._stop()

    def _stop(self) -> None:
        self._waiting.clear()
        self._client.stop_sending()

    async def _make(self, call: JudgeCall) -> None:
        """Makes one call, and delivers its reply or its failure."""
        request = self._build_request(call)
        served_before = self._served
        try:
            served, prompt_tokens = await self._asker.ask(call, request)
        except PromptCutError as failure:
            for cut in (*self._take_back(failure.prompt_tokens), call):
                self._fail(cut, failure)
        except CallFailedError as failure:
            # If other calls were served meanwhile, the server is up.
            if isinstance(failure, ServerFaultError) and self._served == served_before:
                self._faults_in_a_row += 1
            if self._faults_in_a_row >= FAULTS_IN_A_ROW:
                raise OutOfReachError(self._endpoint.without_key(failure.in_one_line())) from None
            self._fail(call, failure)
        else:
            self._served += 1
            self._faults_in_a_row = 0
            if could_be_cut(request, prompt_tokens):
                self._served_by_prompt_tokens[prompt_tokens].append(call)
            self._deliver(call, served)

    def _take_back(self, limit: int) -> list[JudgeCall]:
        """The calls that were served at what has now proved to be the server's limit."""
        served = self._served_by_prompt_tokens
        counts = [count for count in served if is_same_limit(limit, count)]
        return [call for count in counts for call in served.pop(count)]

    def _fail(self, call: JudgeCall, failure: CallFailedError) -> None:
        """Delivers a failure, and shows the server's words for the first of each kind."""
        detail = encodable(self._endpoint.without_key(failure.detail))
        if detail and failure.reason not in self._reasons_shown:
            self._reasons_shown.add(failure.reason)
            log.info("A call failed: %s: %s", failure.reason, quoted(detail, LONGEST_MESSAGE))
        # Reports keep only a reason's first line where users' text must not appear.
        self._deliver(call, Failed(f"{failure.reason}\n{detail}".strip()))


def _run_to_end(work: Coroutine[Any, Any, None]) -> None:
    """Like asyncio.run, but also where an event loop is running already, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(work)
    return asyncio.run(work)


def _run_in_thread(work: Coroutine[Any, Any, None]) -> None:
    """Runs a coroutine on a loop of its own, and cancels it if this thread is interrupted."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    with ThreadPoolExecutor(1) as thread:
        finished = thread.submit(loop.run_until_complete, task)
        finished.add_done_callback(lambda _: loop.close())
        try:
            finished.result()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # it has just finished
                loop.call_soon_threadsafe(task.cancel)
            raise
