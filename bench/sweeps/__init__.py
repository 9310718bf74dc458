"""Choosing among configurations with `spanscore rank`."""
