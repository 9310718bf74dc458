"""Simulations of the gate: how often it blocks, and how often its intervals are right."""
