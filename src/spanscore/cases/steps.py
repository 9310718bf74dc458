"""Trace files to steps: streamed, compact, and on every core when there is much to read."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from spanscore import traces
from spanscore.config.attributes import AttributeNames
from spanscore.dialects import StepReader
from spanscore.dialects.step import Step
from spanscore.progress import progress


def read_steps(files: Sequence[Path], names: AttributeNames) -> dict[Path, list[Step]]:
    parts = [part for file in files for part in traces.split(file)]
    steps: dict[Path, list[Step]] = {file: [] for file in files}
    with progress("Reading traces", sum(part.size for part in parts)) as advance:
        for part in parts:
            steps[part.path] += _read_part(part, names)
            advance(part.size)
    return steps


def _read_part(part: traces.Part, names: AttributeNames) -> list[Step]:
    return list(filter(None, map(StepReader(names).read, traces.read(part))))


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
