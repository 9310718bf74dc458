"""Trace files to steps: streamed, compact, and on every core when there is much to read."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from spanscore._util.parallel import parallel_map
from spanscore._util.progress import progress
from spanscore.config.attributes import AttributeNames
from spanscore.dialects.reader import StepReader
from spanscore.dialects.step import Passage, PassageList, Step
from spanscore.traces.reader import Part, read_spans, split_file

PART_BYTES = 2 << 20
WORTH_SHARING_BYTES = 8 << 20


def read_steps(files: Sequence[Path], names: AttributeNames) -> dict[Path, list[Step]]:
    """Return the steps of each file, in the file's order."""
    parts = [part for file in files for part in split_file(file, PART_BYTES)]
    steps: dict[Path, list[Step]] = {file: [] for file in files}
    passages: dict[Passage, Passage] = {}
    size = sum(part.size for part in parts)
    is_worth_workers = size >= WORTH_SHARING_BYTES and not any(part.is_stream for part in parts)
    batches = _batches(parts)
    read_batch = partial(_read_batch, names=names)
    read = (parallel_map if is_worth_workers else map)(read_batch, batches)
    with progress("Reading traces", size) as advance:
        for part, some in zip(parts, chain.from_iterable(read), strict=True):
            if len(parts) > 1:
                _share_passages(some, passages)
            steps[part.path] += some
            advance(part.size)
    return steps


def _batches(parts: list[Part]) -> list[list[Part]]:
    """Return the parts in lists of about PART_BYTES, so that a small file is no task of its own."""
    batches: list[list[Part]] = []
    size = PART_BYTES
    for part in parts:
        if size >= PART_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(part)
        size += part.size
    return batches


def _read_batch(parts: list[Part], names: AttributeNames) -> list[list[Step]]:
    return [list(filter(None, map(StepReader(names).read, read_spans(part)))) for part in parts]


def _share_passages(steps: list[Step], known: dict[Passage, Passage]) -> None:
    """Keep one copy of each passage, however many parts of the input hold it."""
    share = known.setdefault
    for step in steps:
        if passages := step.output_passages:
            step.output_passages = PassageList(
                tuple(map(share, passages.items, passages.items)), passages.incomplete
            )
        if passages := step.input_passages:
            step.input_passages = PassageList(
                tuple(map(share, passages.items, passages.items)), passages.incomplete
            )
