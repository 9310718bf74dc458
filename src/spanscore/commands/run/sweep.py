"""Recording a run for each combination of settings. Without a sweep, there is just one."""

import logging
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from spanscore._util.recording import failed_recording
from spanscore.commands.run import git
from spanscore.commands.run.destination import FILE_NAME, Destination, places_of
from spanscore.commands.run.params import Combination
from spanscore.commands.run.record import (
    FailedRunError,
    Recording,
    marking_failure,
    origin_attributes,
    size_of,
)
from spanscore.model.origin import origin_of
from spanscore.text.wording import count
from spanscore.traces.files import is_trace_file
from spanscore.traces.reader import read_spans
from spanscore.traces.span import Span

log = logging.getLogger(__name__)

RecordOne = Callable[[Combination, Destination], Recording]


class Recorded(NamedTuple):
    whole: list[Recording]
    failed: list[str]  # the combinations of a sweep under which the pipeline failed


def record_each(
    sweep: Sequence[Combination],
    out: Path | None,
    prepare: Callable[[], RecordOne],
    *,
    replace: bool,
    drafts: Sequence[Path] = (),
) -> Recorded:
    """Checks every run's place, and then records them in turn with what `prepare` returns.

    A fault in `prepare` counts as a failed recording, so that the gate passes no earlier run.
    """
    places = places_of(out, [combination.name for combination in sweep])
    runs = list(zip_longest(sweep, places, drafts))
    kept = {} if replace else _already_recorded(runs)
    destinations = {
        combination.name: Destination(place, replace=replace, draft=draft)
        for combination, place, draft in runs
        if combination.name not in kept
    }
    first, *later = destinations.values()
    for destination in later:
        destination.reserve()
    with marking_failure(first):
        recorder = prepare()
    if kept:
        advice = "If the pipeline or the questions have changed since, pass --replace."
        log.warning("Keeping %s recorded earlier. %s", count(len(kept), "run"), advice)
    recorded = Recorded([], [])
    for combination in sweep:
        if combination.name in kept:
            recorded.whole.append(kept[combination.name])
            continue
        destination = destinations[combination.name]
        try:
            with marking_failure(destination):
                recorded.whole.append(recorder(combination, destination))
        except FailedRunError as error:
            if len(sweep) == 1:
                raise
            log.warning("%s: %s", combination.name, error)
            recorded.failed.append(combination.name)
    return recorded


def _already_recorded(
    runs: Sequence[tuple[Combination, Path | None, Path | None]],
) -> dict[str, Recording]:
    """By name, the runs that a widened sweep can keep. Each comes with its place and its draft.

    A sweep that adds no run keeps none, since it is meant as a new recording. A run that has a
    draft is left to that, which knows whether the code has changed. Outside git, or with
    uncommitted edits, nothing shows that the pipeline is still the same, so none is kept.
    """
    kept = {
        combination.name: place
        for combination, place, draft in runs
        if place and not (draft and draft.exists()) and _holds(place, combination)
    }
    if not kept or len(kept) == len(runs) or not git.commit() or git.edited_files():
        return {}
    return {name: Recording(place, *size_of(place / FILE_NAME)) for name, place in kept.items()}


def _holds(place: Path, combination: Combination) -> bool:
    """Whether a folder has a whole run with just these settings, made at this commit."""
    file = place / FILE_NAME
    if not (combination.name and file.is_file() and is_trace_file(file)) or failed_recording(place):
        return False
    first = next((span for span in read_spans(file) if isinstance(span, Span)), None)
    origin = origin_of(first.resource) if first else None
    wanted = origin_of(origin_attributes(combination))
    return origin is not None and structs.replace(origin, asking=None) == wanted
