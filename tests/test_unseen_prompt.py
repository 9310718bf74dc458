"""The generator's prompt is recorded wherever it can be, and the gate says where it is not."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write_rows
from join_spans import chain, chat, encode, search, write

import spanscore

CASES = 12
SET_UP = {
    "library": "tracer = trace.get_tracer('library')",
    "recorder": "record = Recorder()",
    "provider": """
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)""",
}
IMPORTS = """
import json
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from spanscore.emit import Recorder
"""
# It retrieves the right passage first, and then leaves it out of the prompt.
PIPELINE = """
def answer(query):
    hits = [{"id": "fares", "text": "A ticket costs 3 EUR."}, {"id": "dogs", "text": "Dogs bark."}]
    with record.retrieval(query) as retrieval:
        retrieval.documents(hits)
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([{"role": "user", "content": f"Dogs bark.\\n{query}"}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "content": "It is free."}]),
    }
    tracer.start_span("chat", attributes=attributes).end()
    return "It is free."
def main():
    with record, record.question("What is the fare?") as question:
        question.answer(answer("What is the fare?"))
"""
CALL = ("--python", sys.executable, "--call", "app.py:answer")
COMMAND = ("--", sys.executable, "-c", "import app; app.main()")


def write_app(*steps):
    Path("app.py").write_text(IMPORTS + "\n".join(steps) + PIPELINE)
    write_rows("gold.jsonl", [{"query": "What is the fare?", "relevant_docs": ["fares"]}])


def documents(results):
    return [document.id for document in results.cases[0].evidence.documents]


@pytest.mark.parametrize(
    ("how", "order"),
    [
        (CALL, "library recorder"),
        (COMMAND, "recorder library"),
        (COMMAND, "recorder provider library"),
    ],
)
def test_a_recorder_loses_no_span_of_a_library(cli, how, order):
    write_app(*map(SET_UP.get, order.split()))
    assert "Recorded 3 spans" in cli("run", "--out", "out", "--no-score", *how).text
    assert documents(spanscore.score("out")) == ["dogs"]


def test_each_of_several_recorders_gets_its_own_part_of_a_librarys_spans():
    write_app(SET_UP["library"])
    program = """
import app
for app.record in [app.Recorder(f"{version}.jsonl", version=version) for version in "ab"]:
    app.main()
app.tracer.start_span("after both have closed").end()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stderr == b""
    for version in "ab":
        lines = Path(f"{version}.jsonl").read_text().splitlines()
        resources = [json.loads(line)["resourceSpans"][0]["resource"] for line in lines]
        assert resources == [resources[0]] * 3
        assert documents(spanscore.score(f"{version}.jsonl")) == ["dogs"]


def traces(name, *, has_prompts, is_right=True, skipped=0):
    rows, trees = [], []
    for n in range(CASES):
        query, fact = f"What does plan {n} cost?", f"Plan {n} costs {100 + n} EUR."
        answer = fact if is_right else f"Plan {n} costs {900 + n} EUR."
        rows.append(
            {"query": query, "relevant_docs": [f"d{n}"], "gold_facts": [fact], "reference": fact}
        )
        calls = [chat(f"{fact}\n{query}", answer)] * (has_prompts and n >= skipped)
        trees.append(chain("ask", query, answer, search(query, (f"d{n}", fact)), *calls))
    write_rows("gold.jsonl", rows)
    return write(Path(f"{name}.jsonl"), encode(*trees))


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (True, True, "pass"),
        (False, False, "pass"),
        (False, True, "pass"),
        (True, False, "inconclusive"),
    ],
)
def test_the_gate_says_that_it_saw_no_prompt_and_passes_no_loss_of_them(before, after, verdict):
    decision = spanscore.gate(traces("new", has_prompts=after), traces("old", has_prompts=before))
    assert decision.verdict == verdict
    assert any("reached the model (in 12 cases" in each for each in decision.unchecked) != after


@pytest.mark.parametrize(
    ("seen", "cause"), [(True, "wrong_answer"), (False, "wrong_stage_unknown")]
)
def test_the_model_is_blamed_only_if_its_prompt_had_the_fact(seen, cause):
    results = spanscore.score(traces("run", has_prompts=seen, is_right=False))
    assert {case.cause for case in results.cases} == {cause}


def test_a_pipeline_may_answer_some_questions_without_its_model():
    candidate = traces("new", has_prompts=True, skipped=3)
    assert spanscore.gate(candidate, traces("old", has_prompts=True)).verdict == "pass"
