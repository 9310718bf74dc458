"""The program that imports a user's function and calls it, under the user's own Python.

It runs on Python 3.9 and later, and imports nothing of spanscore. Requests and replies are lines
of JSON on what were its standard input and output. function.py is the other end.
"""

from __future__ import annotations

import asyncio
import dataclasses
import faulthandler
import functools
import importlib
import importlib.util
import inspect
import json
import os
import queue
import site
import sys
import threading
import time
import traceback
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

MARK = "\x1espanscore "  # opens each message, since a start-up script may print before we can act
OBJECT = "(object of type)"  # the key of what stands for a value that JSON cannot carry
EXTRAS = ("conversation", "history")  # given to a function that has a parameter of that name

_LIBRARIES = (
    str(Path(os.__file__).parent) + os.sep,
    *(folder + os.sep for folder in (*site.getsitepackages(), site.getusersitepackages())),
    "<",
    __file__,
)


class _UnusableError(Exception):
    """The function cannot be called, or what it gave cannot be used. The message says why."""


class _Channel:
    """Takes over standard input and output. What the pipeline prints goes to standard error."""

    def __init__(self) -> None:
        self.requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def send(self, **message: Any) -> None:
        line = f"{MARK}{json.dumps(message, default=_plain)}\n".encode()
        with suppress(OSError):  # spanscore is gone, and the end of the requests will say so
            self._replies.write(line)
            self._replies.flush()


class _Tracing:
    """Puts the pipeline's spans under the question's, and flushes them, if it has an SDK."""

    def __init__(self) -> None:
        """Must run before the pipeline is imported, so as to see each provider that it makes."""
        self._providers: dict[int, Any] = {}
        self._question: Any = None
        try:
            from opentelemetry import context, trace
            from opentelemetry.sdk.trace import TracerProvider
        except Exception:  # absent, or broken in a way that matters only if the pipeline uses it
            self._is_installed = False
            return
        self._is_installed, self._context, self._trace = True, context, trace
        self._collect(TracerProvider)
        for module in ("logs", "_logs"):  # its name since 1.46, and before
            with suppress(ImportError):
                self._collect(importlib.import_module(f"opentelemetry.sdk.{module}").LoggerProvider)
                break
        # A new thread inherits no context. Since this process has one question at a time, code
        # that has no context of its own is working on that one.
        own = context.get_current
        context.get_current = lambda: own() or self._question or own()

    def _collect(self, kind: Any) -> None:
        """Keeps every provider of this class, from when it is made until it is shut down."""
        initialise, shut_down = kind.__init__, kind.shutdown

        @functools.wraps(initialise)
        def added(provider: Any, *arguments: Any, **keywords: Any) -> None:
            initialise(provider, *arguments, **keywords)
            self._providers[id(provider)] = provider

        @functools.wraps(shut_down)
        def removed(provider: Any, *arguments: Any, **keywords: Any) -> Any:
            self._providers.pop(id(provider), None)
            return shut_down(provider, *arguments, **keywords)

        kind.__init__, kind.shutdown = added, removed

    def provide(self) -> None:
        """Sets the global provider if the import did not, as where the application's `main` would.

        Instrumentation libraries write to that one, whatever others the import has made.
        """
        if not self._is_installed:
            return
        if not isinstance(self._trace.get_tracer_provider(), self._trace.ProxyTracerProvider):
            return
        with suppress(ImportError):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            provider = TracerProvider()
            provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            self._trace.set_tracer_provider(provider)

    @contextmanager
    def under(self, trace_id: str, span_id: str) -> Iterator[None]:
        """Makes the question's span the parent of those that the block starts."""
        if not self._is_installed:
            yield
            return
        trace, nothing = self._trace, self._context.Context()
        sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
        parent = trace.SpanContext(int(trace_id, 16), int(span_id, 16), True, sampled)
        self._question = trace.set_span_in_context(trace.NonRecordingSpan(parent), nothing)
        token = self._context.attach(nothing)  # so that a context which leaks ends here
        try:
            yield
        finally:
            self._context.detach(token)
            self._question = None

    def flush(self) -> None:
        for provider in tuple(self._providers.values()):
            with suppress(Exception):  # an exporter's fault is not the question's
                provider.force_flush()


class _Function:
    """The user's function, with its settings."""

    def __init__(self, target: str, params: dict[str, Any]) -> None:
        # A client that is made on import may bind itself to the loop, so every call runs in that.
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        self._call, self._params = _load(target), params
        with suppress(RuntimeError):  # the module has called asyncio.run
            if not (loop := asyncio.get_event_loop()).is_closed():
                self._loop = loop
        self.extras = self._check_signature()

    def _check_signature(self) -> list[str]:
        """Returns which of EXTRAS it takes. Raises if it cannot take the question and settings."""
        extras = []
        try:
            with suppress(ValueError):  # It has no signature, since it is written in C.
                names = [*inspect.signature(self._call).parameters][1:]
                extras = [name for name in EXTRAS if name in names and name not in self._params]
                # A decorator may supply arguments of its own, so only its signature can refuse.
                outermost = inspect.signature(self._call, follow_wrapped=False)
                outermost.bind("question", **self._params, **dict.fromkeys(extras))
        except TypeError as error:
            raise _UnusableError(
                f"it is called with the question and a keyword for each --param, but: {error}"
            ) from error
        return extras

    def answer(self, request: dict[str, Any]) -> Any:
        keywords = json.loads(json.dumps(self._params))  # a copy, which the function may change
        value = self._call(request["text"], **keywords, **{n: request[n] for n in self.extras})
        if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
            asyncio.set_event_loop(self._loop)
            value = self._loop.run_until_complete(_awaited(value))
        return _joined(value) if isinstance(value, Iterator) else value


def _load(target: str) -> Callable[..., Any]:
    """The function that FILE.py:NAME or package.module:NAME stands for."""
    place, _, name = target.rpartition(":")
    sys.argv, sys.path[0] = [place], str(Path.cwd())
    found = _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            own = [n for n, v in vars(found).items() if inspect.isfunction(v) and n[0] != "_"]
            raise _UnusableError(f"there is no '{part}'. Functions: {', '.join(own[:8]) or 'none'}")
        found = getattr(found, part)
    if not callable(found):
        raise _UnusableError(f"'{name}' is of type {type(found).__name__}, and not a function")
    return found  # type: ignore[no-any-return]


def _import_file(file: Path) -> Any:
    """Imports a file so that it can import its siblings, and its package if it is in one."""
    file = file.absolute()
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    name = ".".join(file.with_suffix("").relative_to(root).parts)
    sys.path.insert(0, str(root))
    if root != file.parent:
        sys.path.append(str(file.parent))
        importlib.import_module(name.rpartition(".")[0])
    if getattr(sys.modules.get(name), "__file__", None) == str(file):
        return sys.modules[name]
    spec: Any = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # From the source, since cached bytecode misses an edit that was made within the same second.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


async def _awaited(value: Any) -> Any:
    if inspect.isawaitable(value):
        value = await value
    return iter([piece async for piece in value]) if isinstance(value, AsyncIterator) else value


def _joined(pieces: Iterable[Any]) -> dict[str, Any]:
    """A stream as one row. Its pieces are parts of the answer, and other fields of the row."""
    row: dict[str, Any] = {}
    texts = []
    for piece in pieces:
        fields = piece if isinstance(piece, Mapping) else {"answer": piece}
        for key, value in fields.items():
            if key != "answer":
                if row.setdefault(key, value) != value:
                    raise _UnusableError(f"a stream that sets '{key}' twice")
            elif isinstance(value, str):
                texts.append(value)
            elif value is not None:
                raise _UnusableError(f"a stream of {type(value).__name__}, which is not text")
    return {"answer": "".join(texts), **row} if texts or not row else row


def _plain(value: Any) -> Any:
    """A value that JSON lacks, as data that it has. Never a repr, which could pass for text."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    for method in ("model_dump", "tolist", "isoformat", "__fspath__"):
        if callable(getattr(type(value), method, None)):
            return getattr(value, method)()
    if type(value).__module__ in ("uuid", "decimal"):
        return str(value)
    return {OBJECT: type(value).__name__}


def _failure(error: BaseException) -> dict[str, str]:
    """What went wrong in one line, and the last line of the user's own code that it passed."""
    if isinstance(error, _UnusableError):
        return {"unusable": str(error)}
    lines = "".join(traceback.format_exception_only(type(error), error)).splitlines()
    line = next(line for line in lines if not line.startswith(" "))
    if isinstance(error, SyntaxError) and error.filename:
        return {"error": line, "where": f"{Path(error.filename).name}, line {error.lineno}"}
    return {"error": line, "where": _where(reversed([*traceback.walk_tb(error.__traceback__)]))}


def _where(innermost_first: Iterable[tuple[FrameType, int]]) -> str:
    for frame, line in innermost_first:
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            return f"{Path(frame.f_code.co_filename).name}, line {line}"
    return ""


class _Sources:
    """The files of the user's own modules, which tell whether the code has changed."""

    def __init__(self) -> None:
        self._seen = 0

    def if_more(self) -> list[str]:
        """All of them if any module was imported since the last call, and else none."""
        if len(sys.modules) == self._seen:
            return []
        self._seen = len(sys.modules)
        # Not getattr, which makes a lazy module import what it stands for.
        modules = tuple(sys.modules.values())
        files = (inspect.getattr_static(module, "__file__", None) for module in modules)
        return [file for file in files if isinstance(file, str) and not file.startswith(_LIBRARIES)]


class _Worker:
    def __init__(self) -> None:
        self._channel, self._tracing, self._sources = _Channel(), _Tracing(), _Sources()
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_busy = True

    def serve(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()
        try:
            function = _Function(**self._requests.get())
        except BaseException as error:
            self._channel.send(**_failure(error))
            return
        self._tracing.provide()
        self._is_busy = False
        self._channel.send(extras=function.extras, sources=self._sources.if_more())
        for request in iter(self._requests.get, None):
            self._is_busy = True
            self._answer(function, request)
            self._tracing.flush()  # now, since the next question may kill this process
            self._is_busy = False
            self._channel.send(sources=self._sources.if_more())
        self._tracing.flush()

    def _answer(self, function: _Function, request: dict[str, Any]) -> None:
        start = time.time_ns()
        try:
            with self._tracing.under(request["trace_id"], request["span_id"]):
                value = function.answer(request)
            end = time.time_ns()
            row = value._asdict() if hasattr(type(value), "_asdict") else value
            if isinstance(row, Mapping) and isinstance(row.get("error"), BaseException):
                row = {**row, "error": _failure(row["error"])["error"]}
            self._channel.send(value=row, start=start, end=end)
        except BaseException as error:  # sys.exit too
            self._channel.send(**_failure(error), start=start, end=time.time_ns())

    def _read(self) -> None:
        """Passes requests on. If they end during a call, saves its spans and ends the process."""
        for line in self._channel.requests:
            self._requests.put(json.loads(line))
        if self._is_busy:
            frame = sys._current_frames()[threading.main_thread().ident or 0]
            self._channel.send(stopped=_where(traceback.walk_stack(frame)))
            self._tracing.flush()
            os._exit(1)
        self._requests.put(None)


if __name__ == "__main__":
    faulthandler.enable(all_threads=False)
    _Worker().serve()
