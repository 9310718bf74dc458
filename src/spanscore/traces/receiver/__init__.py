"""An OTLP receiver on loopback, which stores each request before it acknowledges it."""

from spanscore.traces.receiver.server import receiving
from spanscore.traces.receiver.store import Store

__all__ = ["Store", "receiving"]
