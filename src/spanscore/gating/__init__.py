"""The gate: whether a change may go ahead."""

from os.path import realpath
from pathlib import Path

from spanscore.config import Config
from spanscore.config.gate import read_thresholds
from spanscore.errors import InputError
from spanscore.gating.deciding import decide
from spanscore.gating.decision import Decision, Fall, Row, Verdict
from spanscore.results import Results
from spanscore.runs import load_one

__all__ = ["Decision", "Fall", "Row", "Verdict", "decide", "gate_runs", "load_sides"]


def gate_runs(candidate: Path | None, baseline: Path | None, config: Config) -> Decision:
    """The decision on the runs at these paths. An omitted one comes from `config`."""
    return decide(*load_sides(candidate, baseline, config), config)


def load_sides(
    candidate: Path | None, baseline: Path | None, config: Config
) -> tuple[Results, Results | None]:
    """The candidate and the baseline, checking first what can be checked before a judge is paid."""
    candidate, baseline = candidate or config.candidate, baseline or config.baseline
    thresholds = read_thresholds(config.thresholds).values()
    if candidate is None:
        raise InputError("name the run to gate, or set candidate in gate.toml.")
    if baseline is None:
        if not any(threshold and threshold.limit is not None for threshold in thresholds):
            raise InputError(
                "nothing to hold the run against. Pass --baseline RUN, or set a baseline or "
                "a floor in gate.toml."
            )
        return load_one(candidate, config), None
    if realpath(candidate) == realpath(baseline):
        raise InputError(
            "is both the candidate and the baseline, so it could never block. Name another run.",
            candidate,
        )
    if not candidate.exists() and str(candidate) != "-":
        raise InputError("no such file or folder. Check the path.", candidate)
    before, after = load_one(baseline, config), load_one(candidate, config)
    if before.run == after.run:
        before.run += " (baseline)"
    return after, before
