"""The [judge] and [criteria] tables."""

from pathlib import Path

from spanscore.config.section import Section


class JudgeSettings(Section):
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    cache: Path = Path("judge-cache.jsonl")
    concurrency: int = 16
    offline: bool = False


class Criterion(Section):
    function: str | None = None
