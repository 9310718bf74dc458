"""The job summary and the annotations, under GitHub Actions."""

import logging
import os
from pathlib import Path

from rich.console import Console

from spanscore.gating.decision import Decision
from spanscore.report.console import excerpt
from spanscore.report.gate import sentence

log = logging.getLogger(__name__)

_LEVELS = {"block": "error", "inconclusive": "error", "warn": "warning"}
_PER_LEVEL = 10  # a step shows no more
_MESSAGE_LIMIT = 4096
_SUMMARY_LIMIT = 1024 * 1024
_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})


def announce(console: Console, decision: Decision) -> None:
    """Does nothing outside GitHub Actions."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for line in annotations(decision):
            console.print(line, soft_wrap=True)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        _append_summary(Path(summary), decision)


def annotations(decision: Decision) -> list[str]:
    lines = []
    for level in ("error", "warning"):
        found = [
            (verdict, sentence(name, row))
            for verdict in _LEVELS
            for name, row in decision.metrics.items()
            if row.verdict == verdict and _LEVELS[verdict] == level
        ]
        if _LEVELS.get(decision.verdict) == level and decision.verdict not in dict(found):
            found.append((decision.verdict, decision.summary))
        if len(found) > _PER_LEVEL:
            rest = found[_PER_LEVEL - 1 :]
            together = f"{len(rest)} more. " + " | ".join(message for _, message in rest)
            found[_PER_LEVEL - 1 :] = [(rest[0][0], together)]
        for verdict, message in found:
            text = excerpt(message, _MESSAGE_LIMIT // 4).translate(_ESCAPES)  # room for escapes
            lines.append(f"::{level} title=spanscore {verdict}::{text}")
    return lines


def _append_summary(path: Path, decision: Decision) -> None:
    """A summary that cannot be written must not change the verdict."""
    from spanscore.report.markdown import decision_markdown

    text = f"\n{decision_markdown(decision)}".encode()
    try:
        with path.open("ab") as summary:
            if path.stat().st_size + len(text) > _SUMMARY_LIMIT:
                log.warning("the job summary is full, so the gate's table is only in the log.")
            else:
                summary.write(text)
    except OSError as error:
        log.warning("the job summary cannot be written (%s).", error.strerror)
