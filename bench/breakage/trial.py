"""Recording one version of the pipeline, and putting it to the gate."""

from dataclasses import dataclass
from pathlib import Path

import spanscore
from bench.breakage.pipeline import Pipeline
from bench.data import DATA, read_corpus, read_rows, write_rows
from spanscore.emit import Recorder

# What a gold row holds, by the name of its form. None is all of it.
GOLD_FORMS = {"full rows": None, "ids alone": ("id", "query", "relevant_docs", "group", "tags")}


@dataclass(frozen=True)
class Bench:
    """A corpus and its gold rows, with a folder for their traces."""

    corpus: dict[str, str]
    gold: list[dict]
    folder: Path

    def traces(self, pipeline: type[Pipeline]) -> Path:
        """The pipeline's spans, recorded now unless the folder has them."""
        path = self.folder / f"{pipeline.__name__}.jsonl"
        if not path.exists():
            with Recorder(path.with_suffix(".part"), if_exists="replace") as record:
                pipeline(self.corpus, record).run(self.gold)
            path.with_suffix(".part").rename(path)
        return path

    def baseline(self, form: str) -> spanscore.Results:
        return spanscore.score(self.traces(Pipeline), **self._flags(form))

    def gate(
        self, pipeline: type[Pipeline], baseline: spanscore.Results, form: str
    ) -> tuple[bool, str]:
        """Whether the gate stops this pipeline under its default settings, and what it says."""
        try:
            decision = spanscore.gate(self.traces(pipeline), baseline, **self._flags(form))
        except spanscore.SpanscoreError as error:
            return True, f"refused: {str(error).splitlines()[0]}"
        return not decision, f"{decision.verdict}: {decision.summary}"

    def _flags(self, form: str) -> dict[str, Path]:
        keys = GOLD_FORMS[form]
        rows = ({key: row[key] for key in keys or row if key in row} for row in self.gold)
        gold, settings = self.folder / f"gold, {form}.jsonl", self.folder / "empty.toml"
        settings.touch()
        return {"gold": write_rows(gold, rows), "config": settings}


def read_xquad() -> tuple[dict[str, str], list[dict]]:
    """The corpus, and the gold rows, each tagged with its article."""
    texts = read_corpus(DATA / "xquad_en/corpus")
    corpus = {name: " ".join(text.split()) for name, text in texts.items()}
    gold = [row | {"tags": [row["group"]]} for row in read_rows(DATA / "xquad_en/gold.jsonl")]
    for row in gold:
        del row["answer_sentence"]
    return corpus, gold
