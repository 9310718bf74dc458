"""Lining up many runs on one metric, so that a missing score never helps a run."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from spanscore.gating.best import ScoreMatrix
from spanscore.gating.pairing import ABSENT, why_incomparable
from spanscore.metrics.selection import gold_fields
from spanscore.model.gold_edits import edited_fields
from spanscore.model.results import CaseResult, Results
from spanscore.stats.resampling import group_numbers
from spanscore.text.fingerprint import fingerprint, sample_ids


def is_scored(metric: str, run: Results) -> bool:
    """Whether any case of the run has a score."""
    return metric in run.metrics and run.metrics[metric].scored > 0


def silent_runs(runs: Sequence[Results]) -> dict[str, str]:
    """By name, the runs that answered nothing, unless all of them only retrieve or act."""
    answers = {run.run: {case.answer_hash for case in run.cases} - {None} for run in runs}
    empty = {fingerprint("")}
    some_answer = any(hashes - empty for hashes in answers.values())

    def is_silent(run: Results) -> bool:
        cases = [case.evidence for case in run.cases if case.evidence]
        if not cases or answers[run.run] - empty:
            return False
        return some_answer or (bool(answers[run.run]) and not any(c.tool_calls for c in cases))

    return {run.run: "it has no answer to any question" for run in runs if is_silent(run)}


def why_unranked(metric: str, runs: Sequence[Results]) -> dict[str, str]:
    """By name, the runs whose scores cannot stand beside those of most others, and why."""
    kinds = {
        run.run: (run.metrics[metric].signature, frozenset(case.id for case in run.cases))
        for run in runs
        if is_scored(metric, run)
    }
    peers = Counter(kinds.values())
    # A score table has no signature, and so could not tell two unlike ones apart.
    usual = max(
        (run for run in runs if run.run in kinds),
        key=lambda run: (bool(run.metrics[metric].signature), peers[kinds[run.run]]),
    )
    usual_cases = {case.id: case for case in usual.cases}

    def why(run: Results) -> str | None:
        if run.run not in kinds:
            return f"no case has a score for {metric}"
        if reason := why_incomparable(metric, usual, run):
            return f"not measured as in {usual.run}: {reason}"
        shared = sum(
            case.id in usual_cases and not _is_edited(metric, usual_cases[case.id], case)
            for case in run.cases
        )
        if 2 * shared < min(len(run.cases), len(usual_cases)):
            return f"most of its cases are not those of {usual.run}"
        return None

    return {run.run: reason for run in runs if (reason := why(run))}


class Lineup:
    """The cases that count: those that any run scored, on a gold row that is the same in all."""

    def __init__(self, metric: str, runs: Sequence[Results]):
        self.metric, self.runs = metric, runs
        by_id = [{case.id: case for case in run.cases} for run in runs]
        ids = set[str]().union(*by_id)
        if sizes := [run.sample for run in runs if run.sample]:
            ids = sample_ids(ids, min(sizes))  # A sample does not lack the cases outside it.
        self.rows: list[list[CaseResult]] = []  # a row per case, with an entry per run
        self.edited: list[str] = []
        for id in sorted(ids):
            row = [cases.get(id, ABSENT) for cases in by_id]
            versions = list({case.gold_hash: case for case in row if case.gold_hash}.values())
            if any(_is_edited(metric, versions[0], other) for other in versions[1:]):
                self.edited.append(id)
            elif any(case.scores.get(metric) is not None for case in row):
                self.rows.append(row)

    def matrix(self, sign: int, bounded: bool) -> ScoreMatrix:
        """The scores times `sign`, with the worst score for each trial that has none.

        For a metric without bounds, that is the worst that any run shows.
        """
        trials = [case.trial_scores(self.metric) for row in self.rows for case in row]
        sizes = np.array([len(scores) for scores in trials])
        values = sign * np.array([score for scores in trials for score in scores], float)
        values[np.isnan(values)] = min(sign, 0) if bounded else np.nanmin(values)
        cell = np.repeat(np.arange(len(sizes)), sizes)
        means = np.bincount(cell, values) / sizes
        scatter = np.bincount(cell, (values - means[cell]) ** 2)
        has_rows = [any(case.gold_hash for case in run.cases) for run in self.runs]
        unknown = [list(map(self._is_unknown, row, has_rows)) for row in self.rows]
        groups = [next((case.group for case in row if case.group), None) for row in self.rows]
        shape = len(self.rows), len(self.runs)
        return ScoreMatrix(
            means.reshape(shape),
            sizes.reshape(shape).astype(float),
            scatter.reshape(shape).astype(float),
            np.array(unknown, bool),
            group_numbers(groups) if any(groups) else None,
        )

    def _is_unknown(self, case: CaseResult, has_gold_rows: bool) -> bool:
        """Whether a score is missing through no fault of the pipeline's.

        It answered and the measuring failed, or its gold set has no such row.
        """
        if case is ABSENT:
            return has_gold_rows
        answered = case.evidence and case.evidence.ran_to_its_end
        return bool(answered) and self.metric in case.failed


def _is_edited(metric: str, one: CaseResult, other: CaseResult) -> bool:
    """Whether two cases' gold rows differ in a field that the metric reads."""
    fields = edited_fields(one, other)
    return bool(
        fields and fields & gold_fields(metric, one.evidence.gold if one.evidence else None)
    )
