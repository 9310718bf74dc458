"""Whole commands, timed beside the tools that users would pick instead: `make bench`."""
