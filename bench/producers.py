"""Counts what spanscore reads from reference runs against what their pipelines really did.

    python -m bench.producers FOLDER...    # for runs of your own

A FOLDER is a run, or holds a sub-folder for each. A run has its traces (traces.otlp.jsonl and
perhaps logs.otlp.jsonl, which may be compressed), gold.jsonl, expected.json and meta.json.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from bench.data import ROOT, SHARED
from bench.markdown import table
from spanscore.commands.inspect.inspection import Inspection, case_records
from spanscore.config.settings import Config
from spanscore.errors import InputError
from spanscore.join.extract.cases import JoinedCase
from spanscore.join.load import join_traces
from spanscore.model.case import Case
from spanscore.tables.gold import load_gold

FIELDS = ("doc_ids", "contexts", "answer", "input_tokens", "output_tokens", "tool_calls", "error")


def trace_files(run):
    return [*run.glob("traces.otlp.jsonl*"), *run.glob("logs.otlp.jsonl*")]


def read_records(files, gold):
    return records_of(join_traces(files, gold, Config(merge=True)))


def records_of(runs):
    [run] = runs
    return case_records([Inspection(run.name, run.cases, run)])


def judge(run, records):
    """Yields (case id, field, verdict, value), where a verdict is right, missed, wrong or absent.

    Absent means that the trace does not carry the value, and that none was made up.
    """
    expected = json.loads((run / "expected.json").read_text("utf-8"))
    meta_file = run / "meta.json"
    meta = json.loads(meta_file.read_text("utf-8")) if meta_file.exists() else {}
    by_id = {row.id: place for place, row in enumerate(load_gold(run / "gold.jsonl"))}
    by_query = {case["query"]: place for place, case in enumerate(expected)}
    for record in records:
        place = by_id[record["id"]] if record["id"] in by_id else by_query[record["query"]]
        for field in FIELDS:
            value = _value(record, field)
            truth = meta.get("true_but_not_carried", {}).get(field, [None] * len(expected))[place]
            verdict = _verdict(field, value, expected[place][field], truth, record, meta)
            yield record["id"], field, verdict, value


def _value(record, field):
    if field not in ("doc_ids", "contexts"):
        return record[field]
    if record["documents"] is None:
        return None
    values = [document["id" if field == "doc_ids" else "text"] for document in record["documents"]]
    return None if None in values else values


def _verdict(field, value, expected, truth, record, meta):
    if expected is None:
        return "absent" if value is None else "right" if value == truth else "wrong"
    if field == "tool_calls" and value and any(call["arguments"] is None for call in value):
        same_tools = [call["name"] for call in value] == [call["name"] for call in expected]
        return "missed" if same_tools else "wrong"
    if value is not None:
        return "right" if value == expected else "wrong"
    if field == "doc_ids" and meta.get("doc_ids_from") == "prompt only":
        return "absent"
    unsplit = record["context"]
    if (
        field == "contexts"
        and unsplit
        and meta.get("contexts_from") in ("prompt only", "tool result")
    ):
        holds_all = all(text in unsplit or json.dumps(text)[1:-1] in unsplit for text in expected)
        return "right" if holds_all else "wrong"
    return "missed"


def yields(records):
    """Which of an answer, document ids, passages and tokens any of the records has."""

    def mark(values):
        return "yes" if any(values) else "no"

    documents = [document for record in records for document in record["documents"] or ()]
    unsplit = "unsplit" if any(record["context"] for record in records) else "no"
    return (
        mark(record["answer"] for record in records),
        mark(document["id"] for document in documents),
        "yes" if any(document["text"] for document in documents) else unsplit,
        mark(record["input_tokens"] for record in records),
    )


def records_or_nulls(run):
    """A run's records. If the run is refused, every value that its traces carry is missed."""
    gold = load_gold(run / "gold.jsonl")
    try:
        return read_records(trace_files(run), gold)
    except InputError:
        unanswered = [JoinedCase(Case(row, found=False)) for row in gold]
        return case_records([Inspection(run.name, unanswered)])


def tables(folders=(ROOT / "tests/data/runs", SHARED / "traces")):
    runs = {path.parent.name: path.parent for f in folders for path in f.rglob("expected.json")}
    counts, faults, alike = Counter(), defaultdict(Counter), defaultdict(list)
    for name, run in sorted(runs.items()):
        records = records_or_nulls(run)
        alike[yields(records)].append(name)
        for _, field, verdict, _ in judge(run, records):
            counts[field, verdict] += 1
            if verdict in ("missed", "wrong"):
                faults[name, verdict][field] += 1
    yield table(
        [f"Values in {len(runs)} runs", *(f"`{field}`" for field in FIELDS)],
        ([v.capitalize(), *(counts[f, v] for f in FIELDS)] for v in ("right", "missed", "wrong")),
    )
    if faults:
        listed = {key: ", ".join(f"{n} `{f}`" for f, n in c.items()) for key, c in faults.items()}
        rows = ([name, f"{verdict}: {fields}"] for (name, verdict), fields in listed.items())
        yield table(["Run", "Values that are not right"], rows)
    rows = ([*marks, ", ".join(names)] for marks, names in sorted(alike.items(), reverse=True))
    yield table(["Answer", "Document ids", "Passages", "Tokens", "Runs"], rows)


if __name__ == "__main__":
    folders = list(map(Path, sys.argv[1:]))
    if not any(path for folder in folders for path in folder.rglob("expected.json")):
        sys.exit(__doc__)
    print(*tables(folders), sep="\n\n")
