"""The embedded judge: an entailment model on the CPU, with no key, server or bill."""

from spanscore.judge.local.backend import LocalBackend

__all__ = ["LocalBackend"]
