"""The answer metrics that need no judge."""
