"""A pipeline that replays run.jsonl at once: a function for `run --call`, and a traced program."""

import json
from pathlib import Path

ROWS = {row["query"]: row for row in map(json.loads, Path("run.jsonl").read_bytes().splitlines())}


def answer(question):
    return {key: ROWS[question][key] for key in ("answer", "contexts")}


if __name__ == "__main__":
    from spanscore.emit import Recorder

    with Recorder() as record:
        for query, row in ROWS.items():
            with record.question(query, case_id=row["id"]) as question:
                with record.retrieval(query) as retrieval:
                    hits = row["contexts"]
                    retrieval.documents({"id": hit["id"], "content": hit["text"]} for hit in hits)
                question.answer(row["answer"])
