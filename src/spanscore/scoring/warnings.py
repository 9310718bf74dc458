"""Faults that show only across a whole run, and that would otherwise pass for real scores."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

from spanscore.errors import InputError, quoted
from spanscore.metrics.catalogue import built_in
from spanscore.model.case import Run
from spanscore.model.results import CaseResult, Results
from spanscore.text.wording import some

log = logging.getLogger(__name__)

MOST_REASONS = 6


def check_document_ids(run: Run) -> None:
    """Raises if no retrieved id is in the gold set, since every ranking score would then be 0."""
    found: dict[str, None] = {}
    for case in run.cases:
        for document in (*(case.documents or ()), *(case.candidates or ())):
            if document.id in case.gold.relevant_docs:
                return
            if document.id is not None and case.gold.relevant_docs:
                found[document.id] = None
    wanted = dict.fromkeys(name for case in run.cases for name in case.gold.relevant_docs)
    if found and found.keys().isdisjoint(wanted):
        reasons = (case.unknown.get("document_ids") for case in run.cases)
        if doubt := next(filter(None, reasons), None):
            raise InputError(f"run '{run.name}': {doubt}")
        raise InputError(
            f"no document id in run '{run.name}' is one of the gold set's.\n"
            f"  The run has:      {_examples(found)}\n"
            f"  The gold set has: {_examples(wanted)}\n"
            "Use the same ids in both, or name the field that holds the corpus id as document_id"
            " under [attributes] in gate.toml."
        )


def _examples(names: Iterable[str]) -> str:
    return ", ".join(quoted(name, 60) for name in islice(names, 4))


def warn_of_failures(results: Results) -> None:
    """Warns once for each reason for a failure, however many cases and metrics it touches."""
    # A pipeline that only retrieves has no answers, and nobody asked for the metrics of answers.
    unasked = {
        name
        for name, summary in results.metrics.items()
        if not summary.scored and (metric := built_in(name)) and metric.always
    }
    names: dict[str, Counter[str]] = defaultdict(Counter)  # by reason; dicts keep their order
    ids: dict[str, dict[str, None]] = defaultdict(dict)
    for case in results.cases:
        for name, reason in case.failed.items():
            if name not in unasked:
                first_line = reason.partition("\n")[0].rstrip(".")
                names[first_line][name] += 1
                ids[first_line][case.id] = None
    for reason in sorted(ids, key=lambda reason: -len(ids[reason]))[:MOST_REASONS]:
        is_each = min(names[reason].values()) == len(ids[reason])
        log.warning(
            "%s: %s%s could not be measured on %d of %d cases (%s): %s.",
            results.run,
            "" if is_each else "one or more of ",
            ", ".join(names[reason]),
            len(ids[reason]),
            len(results.cases),
            some(list(ids[reason]), 3),
            reason,
        )


def warn_of_failed_trials(results: Results, trials: Mapping[str, list[CaseResult]]) -> None:
    """Warns of failed trials of cases that still have a score, which no count of failures shows."""
    reasons = [
        (name, reason.partition("\n")[0].rstrip("."))
        for case in results.cases
        if case.trials
        for trial in trials[case.id]
        for name, reason in trial.failed.items()
        if case.scores[name] is not None
    ]
    for (name, reason), size in Counter(reasons).most_common(3):
        message = "%s: %s leaves out %d of its trials, which could not be measured: %s."
        log.warning(message, results.run, name, size, reason)
