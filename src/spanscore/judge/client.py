"""One patient connection to a chat server. Imported only on a cache miss, since openai is slow."""

import asyncio
import logging
import os
import random
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import openai

from spanscore.config.judge import JudgeSettings
from spanscore.judge.backend import OutOfReachError
from spanscore.judge.faults import CallFailedError, Complaint, adapted, raise_if_final

log = logging.getLogger(__name__)

CONNECT_SECONDS = 3
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
ATTEMPTS = 3
ATTEMPTS_WHEN_THROTTLED = 8


class Throttle:
    """Bounds the calls in flight: by half when the server pushes back, then slowly up again."""

    def __init__(self, most: int):
        self._most, self._limit, self._busy = most, float(most), 0
        self._slowed_at = self._resume_at = 0.0
        self._freed = asyncio.Condition()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        async with self._freed:
            await self._freed.wait_for(lambda: self._busy < int(self._limit))
            self._busy += 1
        try:
            while (pause := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            yield
        finally:
            self._busy -= 1
            async with self._freed:
                self._freed.notify_all()

    def slow_down(self, sent_at: float, pause: float = 0) -> None:
        now = time.monotonic()
        self._resume_at = max(self._resume_at, now + pause)
        if sent_at >= self._slowed_at:  # calls that were in flight together count once
            self._limit, self._slowed_at = max(self._limit / 2, 1), now

    def speed_up(self) -> None:
        self._limit = min(self._limit + 1 / self._limit, self._most)


class Client:
    def __init__(self, settings: JudgeSettings, url: str, key: str | None):
        self._settings, self._key = settings, key
        self._openai = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or "none",  # never None, or the library would look for a key itself
            max_retries=0,
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
        )
        self._headers: dict[str, Any] = {}
        if settings.base_url:
            self._headers = dict.fromkeys(_ambient_headers(), openai.omit)
        self._headers["Authorization"] = f"Bearer {key}" if key else openai.omit
        self._throttle = Throttle(settings.concurrency)
        self._refused: list[str] = []
        self._has_answered = False
        self.is_closing = False  # the run is over: send nothing more

    async def close(self) -> None:
        await self._openai.close()

    async def complete(self, request: dict[str, Any]) -> tuple[bytes, tuple[str, ...]]:
        """The server's response, and what had to be left out of the request to get it."""
        failures = 0
        while True:
            try:
                async with self._throttle.slot():
                    if self.is_closing:
                        raise OutOfReachError("the run has stopped")
                    body, dropped = adapted(request, self._refused)
                    sent_at = time.monotonic()
                    response = await self._post(body)
            except openai.APIStatusError as error:
                complaint = Complaint.of(error.status_code, error.body, self._key)
                if self._give_up_a_parameter(complaint, body):
                    continue
                raise_if_final(complaint, self._settings, has_key=bool(self._key))
                failures += 1
                is_throttled = complaint.status in (429, 503, 529)
                pause = _retry_after(error.response.headers) or _backoff(failures)
                if pause > LONGEST_WAIT_SECONDS:
                    raise OutOfReachError(f"it asks for a wait of {pause:,.0f} s") from None
                if failures >= (ATTEMPTS_WHEN_THROTTLED if complaint.status == 429 else ATTEMPTS):
                    raise CallFailedError(f"the judge answered {complaint}", passing=True) from None
                if is_throttled:
                    self._throttle.slow_down(sent_at, pause)
            except TimeoutError:
                failures, pause = failures + 1, 0
                self._throttle.slow_down(sent_at)
                if failures >= 2:
                    limit = f"{self._settings.timeout:g} s"
                    reason = f"the judge gave no reply within {limit} (timeout under [judge])"
                    raise CallFailedError(reason, passing=True) from None
            except openai.APIConnectionError as error:
                failures += 1
                pause = _backoff(failures)
                is_absent = type(error.__cause__).__name__.startswith(("Connect", "Proxy"))
                if is_absent and (failures >= ATTEMPTS or not self._has_answered):
                    where = self._openai.base_url.netloc.decode()
                    raise OutOfReachError(f"no connection to {where} could be made") from None
                if failures >= ATTEMPTS:
                    raise CallFailedError("the judge hung up", passing=True) from None
            else:
                self._has_answered = True
                self._throttle.speed_up()
                return response, dropped
            await asyncio.sleep(pause)

    async def _post(self, body: dict[str, Any]) -> bytes:
        # The library's own timeout restarts with every byte, so it is no deadline.
        async with asyncio.timeout(self._settings.timeout):
            return await self._openai.post(
                "/chat/completions", body=body, cast_to=bytes, options={"headers": self._headers}
            )

    def _give_up_a_parameter(self, complaint: Complaint, body: dict[str, Any]) -> bool:
        name = complaint.refused_parameter(body)
        if name and name not in self._refused:
            self._refused.append(name)
            log.info("The judge's server refuses %s, so calls go without it.", name)
        return name is not None


def _ambient_headers() -> list[str]:
    """Those that the library fills from OPENAI_* variables, which are meant for another server."""
    custom = re.findall(r"^\s*([^:\s]+)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""), re.M)
    others = [name for name in custom if name.lower() != "authorization"]
    return ["OpenAI-Organization", "OpenAI-Project", *others]


def _backoff(failures: int) -> float:
    return min(FIRST_WAIT_SECONDS * 2.0 ** (failures - 1), 20) * random.uniform(0.75, 1)


def _retry_after(headers: Any) -> float:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * seconds
    return 0
