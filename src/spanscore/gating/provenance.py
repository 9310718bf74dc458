"""What sets some runs apart, other than their scores: their settings, commits and dates."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from spanscore.model.origin import param_text
from spanscore.model.results import Results
from spanscore.text.wording import some

_HASH_DIGITS = 8


class Provenance(Struct):
    """Each list has an entry per run, in order: None where that run does not record it."""

    params: dict[str, list[Any]] = {}  # only the settings that differ
    commit: list[str | None] = []  # empty unless they differ
    recorded: list[str | None] = []  # empty unless some run has a date
    unset: dict[str, list[int]] = {}  # the runs, counted from 0, whose None is no recorded null

    def in_words(self) -> str:
        """As in "Differs in k 4 → 8. Recorded 2027-01-04 → 2027-01-11." Empty if none is known."""
        changes = [f"{key} {_in_turn(self._settings(key))}" for key in self.params]
        parts = [some(changes, 6)] if changes else []
        if self.commit:
            parts.append(f"commit {_in_turn([c and short_commit(c) for c in self.commit])}")
        sentences = [f"Differs in {'; '.join(parts)}."] if parts else []
        if self.recorded:
            days = [date and date[:10] for date in self.recorded]
            sentences.append(f"Recorded {_in_turn(days if len(set(days)) > 1 else days[:1])}.")
        return " ".join(sentences)

    def _settings(self, key: str) -> list[str]:
        unset = self.unset.get(key, ())
        return ["unset" if at in unset else param_text(v) for at, v in enumerate(self.params[key])]


def provenance(runs: Sequence[Results]) -> Provenance:
    """The settings and commits in which the runs differ, and their dates."""
    keys = sorted({key for run in runs for key in run.params})
    params = {key: [run.params.get(key) for run in runs] for key in keys}
    unset = {key: [at for at, run in enumerate(runs) if key not in run.params] for key in keys}
    commits, dates = [run.commit for run in runs], [run.recorded for run in runs]
    return Provenance(
        params={key: v for key, v in params.items() if unset[key] or len({*map(_json, v)}) > 1},
        commit=commits if len(set(commits)) > 1 else [],
        recorded=dates if any(dates) else [],
        unset={key: places for key, places in unset.items() if places},
    )


def short_commit(commit: str) -> str:
    """A full hash cut to its first digits. A suffix such as "-dirty", or any other name, stays."""
    return commit[:_HASH_DIGITS] + commit[40:] if len(commit) >= 40 else commit


def _in_turn(values: Sequence[str | None]) -> str:
    texts = ("unknown" if value is None else value for value in values)
    return " → ".join(text if len(text) <= 24 else f"{text[:21]}..." for text in texts)


def _json(value: Any) -> str:
    """Unlike Python's equality, this tells true from 1."""
    return msgspec.json.encode(value, order="sorted").decode()
