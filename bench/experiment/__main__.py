"""Answer the gold set with both pipelines and write their traces: python -m bench.experiment"""

import json
import os
import shutil
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import jsonlines
import openai
import typer

from bench.experiment.pipeline import RETRIEVERS, Pipeline, chat_generator
from spanscore.emit import Recorder

UNFINISHED = Path(".spanscore/experiment")

app = typer.Typer(add_completion=False)


@app.command()
def main(
    base_url: Annotated[str, typer.Option(envvar="OPENAI_BASE_URL", help="The chat server.")],
    model: Annotated[str, typer.Option(envvar="OPENAI_MODEL", help="The chat model.")],
    only: Annotated[str | None, typer.Option(help="Run one pipeline: v1 or v2.")] = None,
    gold: Annotated[Path, typer.Option(exists=True, dir_okay=False)] = Path("gold.jsonl"),
    out: Path = Path("traces"),
) -> None:
    """Write OUT/v1 and OUT/v2. A run that was stopped continues where it left off."""
    if only not in (None, *RETRIEVERS):
        raise typer.BadParameter(f"choose from {', '.join(RETRIEVERS)}", param_hint="--only")
    with jsonlines.open(gold) as rows:
        queries = {row["id"]: row["query"] for row in rows}
    client = openai.OpenAI(base_url=base_url, api_key=os.getenv("OPENAI_API_KEY") or "none")
    try:
        for name in [only] if only else RETRIEVERS:
            run(name, queries, client, model, out / name / "spans.jsonl")
    except openai.APIError as error:
        typer.echo(f"{base_url}: {error} Run the same command again to continue.", err=True)
        raise typer.Exit(1) from None


def run(name: str, queries: dict[str, str], client: openai.OpenAI, model: str, out: Path) -> None:
    """Answer what is still unanswered, and replace `out` only with a whole run."""
    unfinished = UNFINISHED / f"{name}-{quote(model, safe='')}.jsonl"
    answered = keep_answered(unfinished) if unfinished.exists() else set()
    with Recorder(unfinished, if_exists="append", version=name) as record:
        pipeline = Pipeline(RETRIEVERS[name](), chat_generator(client, model, record), record)
        for case_id, query in queries.items():
            if case_id not in answered:
                typer.echo(f"{name} {case_id} {pipeline.answer(query, case_id)!r}", err=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(unfinished, out)


def keep_answered(path: Path) -> set[str]:
    """Cut off the question that a stopped run was working on, and name those before it."""
    answered, end = set(), 0
    with path.open("r+b") as lines:
        while (line := lines.readline()).endswith(b"\n"):
            span = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
            attributes = {item["key"]: item["value"] for item in span["attributes"]}
            if "spanscore.case_id" in attributes and "error.type" not in attributes:
                answered.add(attributes["spanscore.case_id"]["stringValue"])
                end = lines.tell()  # A question's own span is the last that it writes.
        lines.truncate(end)
    return answered


if __name__ == "__main__":
    app()
