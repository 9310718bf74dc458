"""Sharing work between the metrics of one case."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from spanscore.model.case import Case

Result = TypeVar("Result")


def once_per_case(read: Callable[[Case], Result]) -> Callable[[Case], Result]:
    """Keeps a function's result for the last case, on which every metric is called in turn.

    Neither the case nor the result may be changed afterwards. A case has no hash for `lru_cache`.
    """
    last: tuple[Case, Result] | None = None

    @wraps(read)
    def remembering(case: Case) -> Result:
        nonlocal last
        known = last  # another thread may replace it
        if known is None or known[0] is not case:
            known = last = case, read(case)
        return known[1]

    return remembering
