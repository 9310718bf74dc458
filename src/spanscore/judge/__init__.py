"""Questions for a judge, the cache of its replies, and the back ends that answer them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanscore.judge.judge import Judge

__all__ = ["Judge"]


def __getattr__(name: str) -> object:
    # Metrics import the questions, and a run without a judge should load nothing more.
    if name != "Judge":
        raise AttributeError(name)
    from spanscore.judge.judge import Judge

    return Judge
