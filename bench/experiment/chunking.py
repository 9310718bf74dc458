"""The corpus, and two ways to cut it into passages."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

CORPUS = Path(__file__).parent / "corpus"


@dataclass(frozen=True)
class Passage:
    doc: str
    text: str
    score: float | None = None


def load_corpus() -> dict[str, str]:
    """Each document's Markdown, by id."""
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(CORPUS.glob("*.md"))}


def fixed_chunks(corpus: Mapping[str, str], size: int = 280) -> list[Passage]:
    """Cut every `size` characters, wherever that falls."""
    return [
        Passage(doc, text[start : start + size])
        for doc, markdown in corpus.items()
        for text in [" ".join(markdown.split())]
        for start in range(0, len(text), size)
    ]


def section_chunks(corpus: Mapping[str, str]) -> list[Passage]:
    """One passage per section, led by the titles of its document and of itself."""
    passages = []
    for doc, markdown in corpus.items():
        title, *sections = markdown.removeprefix("# ").split("\n## ")
        for section in sections:
            heading, body = section.split("\n", 1)
            passages.append(Passage(doc, " ".join(f"{title} > {heading}. {body}".split())))
    return passages
