"""Checking a gold set against its corpus, and drafting one from it."""
