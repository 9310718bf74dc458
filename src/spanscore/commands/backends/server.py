"""JSON over HTTP to one server, with retries and paging, and with its key sent nowhere else."""

import logging
import threading
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce
from typing import Any, TypeVar
from urllib.parse import urljoin

import msgspec
import requests
import tenacity

from spanscore._util.retry_after import retry_after
from spanscore.commands.address import origin, shown
from spanscore.errors import InputError, unless_withheld
from spanscore.text.literals import parse_json

log = logging.getLogger(__name__)

T = TypeVar("T")

ABSENT = (404, 405, 501)  # how a server says that it has no such thing, or no such route
TIMEOUTS = (10, 120)  # seconds to connect, and to wait for the next byte
FIRST_PAUSE, NOTICEABLE_PAUSE, LONGEST_PAUSE = 0.5, 5.0, 120.0  # seconds before a retry
ATTEMPTS, ATTEMPTS_WHEN_LIMITED, ATTEMPTS_WHEN_UNHEARD = 6, 9, 3
THREADS = 4

_TRANSIENT = (None, 408, 429, 500, 502, 503, 504)
_MOST_REPEATS = 3  # of one cursor


class RequestError(InputError):
    """A request failed. `status` is None if no whole answer came."""

    def __init__(self, message: str, status: int | None = None, wait: float = 0) -> None:
        super().__init__(message)
        self.status, self.wait = status, wait


class Server:
    """One back end's server. Redirects are not followed, and a cursor is never taken for a URL."""

    def __init__(self, url: str, credentials: dict[str, str], key_advice: str) -> None:
        """`credentials` are headers. `key_advice` is what to say if the server refuses them."""
        self.url = url.rstrip("/")
        self.name = shown(self.url)
        self._key_advice = key_advice
        self._secrets = sorted(_secrets_in(credentials.values()), key=len, reverse=True)
        self._has_answered = False
        self._closed = threading.Event()
        self._session = requests.Session()
        self._session.headers.update(credentials | {"accept": "application/json"})
        if credentials:
            self._session.auth = lambda request: request  # or .netrc would take their place

    def close(self) -> None:
        """Ends the connections, and any retries that other threads are waiting to make."""
        self._closed.set()
        self._session.close()

    def call(
        self,
        method: str,
        path: str,
        query: dict[str, Any] | None = None,
        body: object = None,
        *,
        allow: Collection[int] = (),
        trim: Iterable[str] = (),
    ) -> Any:
        """The decoded reply, or None if its status is in `allow`. Others raise RequestError.

        `path` follows the server's address, less any of the endings in `trim`.
        """
        url = reduce(str.removesuffix, trim, self.url) + path
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, RequestError) and error.status in _TRANSIENT
            ),
            stop=self._gives_up,
            wait=_pause,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(self._call_once, method, url, query, body)
        except RequestError as error:
            if error.status in allow:
                return None
            raise

    def rows(
        self, page: Callable[[Any], Any], rows_key: str, *cursor_path: str
    ) -> Iterator[dict[str, Any]]:
        """The rows of every page. `page` fetches the one at a cursor, and the first for None."""
        cursor, seen = None, Counter[str]()
        while True:
            reply = page(cursor)
            yield from self.field(reply, list[dict[str, Any]], rows_key)
            if not (cursor := self.field(reply, str | None, *cursor_path)):
                return
            seen[cursor] += 1
            if seen[cursor] > _MOST_REPEATS:
                raise RequestError(f"{self.name} sends the same page again and again.")

    def field(self, reply: Any, shape: Any, *path: str) -> Any:
        """The value under these keys of a reply, or None. Raises unless it is of type `shape`."""
        for key in path:
            reply = reply.get(key) if isinstance(reply, dict) else None
        try:
            return msgspec.convert(reply, shape)
        except msgspec.ValidationError as error:
            what = ".".join(path) or "reply"
            raise RequestError(f"{self.name} sent no valid {what}. Is it that back end?") from error

    def each(self, request: Callable[[T], int], items: Iterable[T]) -> Iterator[int]:
        """The results of a request for each item, of which a few are made at a time."""
        pool = ThreadPoolExecutor(THREADS)
        try:
            yield from pool.map(request, items)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def quote(self, text: str) -> str:
        """The server's own words, short, and without any key that it repeats."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return unless_withheld(" ".join(text.split())[:200])

    def _call_once(self, method: str, url: str, query: dict[str, Any] | None, body: object) -> Any:
        try:
            response = self._session.request(
                method,
                url,
                params=query,
                data=None if body is None else msgspec.json.encode(body),
                headers=None if body is None else {"content-type": "application/json"},
                timeout=TIMEOUTS,
                allow_redirects=False,
            )
        except requests.exceptions.SSLError as error:
            advice = "Name your own authority's certificate in REQUESTS_CA_BUNDLE."
            raise RequestError(f"TLS to {self.name} failed. {advice}", 0) from error
        except requests.RequestException as error:
            raise RequestError(f"{self.name} did not answer. Check that it is running.") from error
        self._has_answered = True
        if response.status_code >= 300:
            raise self._refusal(response)
        if response.content.lstrip().startswith(b"<"):  # A web app has a page for every route.
            raise RequestError(f"{self.name} answered with a web page. Check the address.", 404)
        try:
            return parse_json(response.content.decode() or "{}")
        except (ValueError, RecursionError) as error:
            raise RequestError(f"{self.name} did not answer in JSON. Check the address.") from error

    def _refusal(self, response: requests.Response) -> RequestError:
        """The error for a status that is no success, with what to do about it."""
        status = response.status_code
        if status in (401, 403):
            detail = self._key_advice
        elif response.is_redirect:
            target = "another address"
            with suppress(ValueError):
                if origin(location := urljoin(self.url, response.headers["location"])):
                    target = self.quote(shown(location))
            detail = f"It redirects to {target}, which is not followed. Check the address."
        else:
            is_page = response.text.lstrip().startswith("<")
            detail = "" if is_page else self.quote(response.text)
        seconds = retry_after(response.headers)
        if seconds > LONGEST_PAUSE:
            detail = f"It asks for a pause of {seconds:,.0f} seconds: try again then. {detail}"
        return RequestError(
            f"{self.name} answered HTTP {status}. {detail}".strip(), status, seconds
        )

    def _gives_up(self, state: tenacity.RetryCallState) -> bool:
        """A rate limit passes with time, and a server that never answered is likely not there."""
        attempts = ATTEMPTS if self._has_answered else ATTEMPTS_WHEN_UNHEARD
        if _error_of(state).status == 429:
            attempts = ATTEMPTS_WHEN_LIMITED
        return state.attempt_number >= attempts or _error_of(state).wait > LONGEST_PAUSE

    def _sleep(self, seconds: float) -> None:
        if seconds >= NOTICEABLE_PAUSE:
            log.info("%s is busy. Waiting to try again.", self.name)
        if self._closed.wait(seconds):
            raise RequestError(f"the connection to {self.name} was closed.")


def _pause(state: tenacity.RetryCallState) -> float:
    """As long as the server asks, or else twice as long each time."""
    return _error_of(state).wait or FIRST_PAUSE * 2.0 ** (state.attempt_number - 1)


def _error_of(state: tenacity.RetryCallState) -> RequestError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, RequestError)  # no other is retried
    return error


def _secrets_in(headers: Iterable[str]) -> Iterator[str]:
    """The key in each header's value, and the password inside basic authentication."""
    for value in filter(None, headers):
        scheme, _, key = value.rpartition(" ")
        yield key
        if scheme == "Basic":
            with suppress(ValueError):
                yield b64decode(key).decode().partition(":")[2] or key
