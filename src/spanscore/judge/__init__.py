"""Questions for a judge, the cache of its replies, and the back ends that answer them."""

from spanscore.judge.judge import Judge

__all__ = ["Judge"]
