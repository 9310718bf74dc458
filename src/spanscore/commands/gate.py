"""`spanscore gate`: loading the two runs, and adding what only their files can show."""

from collections.abc import Iterator
from os.path import realpath
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from spanscore._util.files import is_same_file
from spanscore._util.recording import failed_recording
from spanscore.config.settings import Config
from spanscore.config.thresholds import read_thresholds
from spanscore.errors import InputError
from spanscore.gating.decide import decide, unfinished_recording
from spanscore.gating.decision import Decision, Finding
from spanscore.model.gold_edits import edits_since
from spanscore.model.results import Results
from spanscore.scoring.anchor_file import anchor_path, read_anchor
from spanscore.scoring.file_kind import file_kind
from spanscore.scoring.load import RunLoader
from spanscore.scoring.run_names import named_after_folders
from spanscore.text.fingerprint import sample_ids
from spanscore.text.names import free_name
from spanscore.text.wording import count, some


class GateRun(NamedTuple):
    """A decision, and the runs that it was made on."""

    decision: Decision
    runs: list[Results]  # the baseline, if there is one, and the candidate
    anchor: Results | None = None


def run_gate(
    candidate: Path | Results | None,
    baseline: Path | Results | None,
    config: Config,
    baseline_path: Path | None = None,
) -> GateRun:
    """Scores both runs and decides between them. An omitted run comes from `config`.

    The anchor is the one beside the baseline, at `baseline_path` if that is scored already.
    """
    candidate, baseline = candidate or config.candidate, baseline or config.baseline
    if candidate is None:
        raise InputError("name the run to gate, or set candidate in gate.toml.")
    _check_before_scoring(candidate, baseline, config)
    if isinstance(candidate, Path) and (why := failed_recording(candidate)):
        return GateRun(_no_candidate(candidate, baseline, why), [])

    anchor = _anchor_of(baseline if isinstance(baseline, Path) else baseline_path, config)
    loader = RunLoader(config)
    unfilled = leave_out_unfilled_rows(loader)
    after = loader.scored(loader.read_one(candidate) if isinstance(candidate, Path) else candidate)
    before = None
    if baseline is not None:
        unscored = loader.read_one(baseline) if isinstance(baseline, Path) else baseline
        before = loader.scored(unscored, like=after)
        if isinstance(baseline, Path) and isinstance(candidate, Path):
            before.run, after.run = named_after_folders(
                [before.run, after.run], [baseline, candidate]
            )
        if before.run == after.run:
            place = baseline.name if isinstance(baseline, Path) else ""
            before = structs.replace(before, run=free_name(place or "baseline", {after.run}))

    runs = [before, after] if before else [after]
    doubts = [] if config.unpaired else list(doubts_about_gold_set(after, loader))
    decision = decide(after, before, config, doubts, anchor)
    if not anchor and config.baseline and anchor_path(config.baseline).exists():
        why = "the runs are unpaired" if config.unpaired else "it belongs to another baseline"
        decision.unchecked.append(f"drift from {anchor_path(config.baseline).name} ({why})")
    if unfilled and loader.gold:
        decision.unchecked.append(f"{count(unfilled, 'gold row')} still to be filled in")
    if after.judge:
        from spanscore.calibration.judge_line import judge_line

        decision.judge = judge_line(after, config, beside=runs[:-1])
    return GateRun(decision, runs, anchor)


def leave_out_unfilled_rows(loader: RunLoader) -> int:
    """Takes the rows that await their expectations out of the gold set, and counts them.

    They would only dilute the others. A conversation stays whole if any of its turns is filled in.
    """
    rows = loader.gold or []
    begun = {row.conversation for row in rows if row.conversation and not row.unfilled}
    loader.gold = [r for r in rows if not r.unfilled or r.conversation in begun] or loader.gold
    return len(rows) - len(loader.gold or ())


def _anchor_of(baseline: Path | None, config: Config) -> Results | None:
    """The baseline's anchor, which for that of gate.toml is found by any link to it."""
    if baseline is None or config.unpaired:
        return None
    if config.baseline and is_same_file(baseline, config.baseline):
        baseline = config.baseline
    return read_anchor(baseline)


def _check_before_scoring(
    candidate: Path | Results, baseline: Path | Results | None, config: Config
) -> None:
    """Raises on the faults that can be seen without the runs, before a judge is paid."""
    thresholds = read_thresholds(config.thresholds).values()
    if baseline is None and not any(each and each.limit is not None for each in thresholds):
        raise InputError(
            "nothing to hold the run against. Pass --baseline RUN, or set a baseline or "
            "a floor in gate.toml."
        )
    if config.unpaired and baseline is None:
        raise InputError("--unpaired needs a baseline. Pass --baseline RUN.")
    if isinstance(baseline, Path):
        file_kind(baseline, config)  # raises if there is no such file
        if isinstance(candidate, Path) and realpath(candidate) == realpath(baseline):
            fault = "is both the candidate and the baseline, so it could never block."
            raise InputError(f"{fault} Name another run.", candidate)


def _no_candidate(candidate: Path, baseline: Path | Results | None, why: str) -> Decision:
    """The decision on a failed recording, which is made without reading or judging what is left."""
    return Decision(
        verdict="inconclusive",
        summary=unfinished_recording(why).reason,
        baseline=str(baseline)
        if isinstance(baseline, Path)
        else baseline.run
        if baseline
        else None,
        candidate=str(candidate),
        metrics={},
        checked="Nothing was checked.",
    )


def doubts_about_gold_set(candidate: Results, loader: RunLoader) -> Iterator[Finding]:
    """Findings on stored results that do not answer the gold set as it is today."""
    rows, config = loader.gold_rows_of(candidate), loader.config
    is_table = not any(case.gold_hash for case in candidate.cases)
    if loader.gold and not rows and not is_table:
        yield Finding("warn", f"The candidate has no question of the gold set {config.gold}.")
    cases = {case.id: case for case in candidate.cases}
    asked = sample_ids(rows, candidate.sample) if candidate.sample else rows
    stale = sorted(id for id in asked if id not in cases or edits_since(cases[id], rows[id]))
    if stale and is_table:  # Another tool may score only some rows on purpose.
        lacking = f"{count(len(stale), 'row')} of the gold set ({some(stale, 4)})"
        yield Finding("warn", f"The candidate has no scores for {lacking}.")
    elif stale:
        yield Finding(
            "inconclusive" if len(stale) / len(asked) > config.gate.max_unscored else "warn",
            f"The gold set has {count(len(stale), 'row')} added or edited since the candidate was"
            f" scored ({some(stale, 4)}). Score it again.",
        )
