"""Small inputs, written as users write them."""

import json
from pathlib import Path


def write_rows(name, rows):
    path = Path(name)
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def sample(id, ranking="a", relevant="a", **fields):
    """A samples row whose documents are named by single letters."""
    return {
        "id": id,
        "query": f"What is known about {id}?",
        "relevant_docs": list(relevant),
        "contexts": [{"id": name, "text": f"Text of {name}."} for name in ranking],
        "answer": "It is so [1].",
    } | fields


def scores(cli, rows, *flags):
    """Each case's scores, by id."""
    done = cli("score", write_rows("samples.jsonl", rows), "--json", *flags)
    assert done.code == 0, done.err
    return {case["id"]: case["scores"] for case in done.json["cases"]}
