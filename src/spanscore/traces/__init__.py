"""Bytes to spans: a reader for each container, told apart by content."""

from spanscore.traces.discovery import is_trace_file, trace_files
from spanscore.traces.reading import Part, read, split
from spanscore.traces.span import Event, Span

__all__ = ["Event", "Part", "Span", "is_trace_file", "read", "split", "trace_files"]
