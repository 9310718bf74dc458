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


def traced_with(name, calls, answer="Plan {n} costs {price} EUR, as of this year."):
    """A run whose model calls are `calls(n, query, fact, answer)`."""
    rows, trees = [], []
    for n in range(CASES):
        query, fact = f"What does plan {n} cost?", f"Plan {n} costs {100 + n} EUR."
        said = answer.format(n=n, price=100 + n)
        rows.append({"query": query, "relevant_docs": [f"d{n}"]})
        found = search(query, (f"d{n}", fact))
        trees.append(chain("ask", query, said, found, *calls(n, query, fact, said)))
    write_rows("gold.jsonl", rows)
    return write(Path(f"{name}.jsonl"), encode(*trees))


def generates(n, query, fact, answer):
    return [chat(f"{fact}\n{query}", answer)]


def grades(n, query, fact, answer):
    return [chat(f"Is this supported? {answer}\n{fact}", "yes")]


def generates_and_grades(*case):
    return generates(*case) + grades(*case)


def checks(n, query, fact, answer):
    return [chat(f"Is this enough?\n{fact}\n{query}", "yes")]


def classifies(n, query, fact, answer):
    return [chat(f"Name the topic.\n{query}", "billing")]


def generates_half(n, *case):
    return generates(n, *case) * (n % 2)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (generates, generates_half, "inconclusive"),
        (generates_and_grades, grades, "inconclusive"),
        (lambda *case: checks(*case) + generates(*case), checks, "inconclusive"),
        (generates, classifies, "inconclusive"),
        (generates_and_grades, generates, "pass"),
        (grades, lambda *_: [], "pass"),
    ],
)
def test_other_model_spans_do_not_hide_the_loss_of_the_generators(before, after, verdict):
    assert spanscore.gate(traced_with("new", after), traced_with("old", before)).verdict == verdict


@pytest.mark.parametrize(
    "reply",
    [
        "Plan {n} costs **{price} EUR** [1], as of this year.",
        "Plan {n} costs [{price} EUR](https://example.com/a/b/c), as of *this* year!",
        "The passage is about plan {n}. " * 20
        + "\nSo: Plan {n} costs {price} EUR, as of this year.",
    ],
)
def test_a_helper_is_not_taken_for_a_generator_whose_reply_was_edited(reply):
    def drops_the_passage(n, query, fact, answer):
        generator = chat(f"Context:\n\n{query}", reply.format(n=n, price=100 + n))
        return [generator, chat(f"Suggest a question.\n{fact}\n{query}", "Is there a cheaper one?")]

    assert spanscore.score(traced_with("run", drops_the_passage)).metrics["mrr"].mean == 0


def test_a_pipeline_may_decline_without_its_model():
    old = traced_with("old", generates, "I don't know about plan {n}.")
    new = traced_with("new", generates_half, "I don't know about plan {n}.")
    assert spanscore.gate(new, old).verdict == "pass"


@pytest.mark.parametrize(
    ("answer", "options", "reply"),
    [
        ("It costs {price} EUR a year", "A) Nothing\nB) {}", "B"),
        ("yes", "Say:\n{}\nno", "YES!"),
        ("It costs {price} EUR a year", "Say A or B.", "B"),
    ],
)
def test_a_call_that_chooses_the_answer_is_its_generator(answer, options, reply):
    def chooses(n, query, fact, said):
        return [chat(f"{fact}\n{query}\n{options.format(said)}", reply)]

    results = spanscore.score(traced_with("run", chooses, answer))
    assert not any(case.evidence.documents_assumed for case in results.cases)


def test_returned_contexts_do_not_hide_the_loss_of_the_generators_span(cli):
    write_app(SET_UP["library"], SET_UP["recorder"])
    program = (
        Path("app.py").read_text().replace('f"Dogs bark.', 'f"A ticket costs 3 EUR. Dogs bark.')
    )
    program = program.replace(
        'return "It is free."', 'return {"answer": "3 EUR", "contexts": hits}'
    )
    for name, text in ("old", program), ("new", program.replace(".end()", "")):
        Path("app.py").write_text(text)
        cli("run", "--out", name, "--no-score", *CALL)
    decision = spanscore.gate("new", "old")
    assert (decision.verdict, "generator's span" in decision.summary) == ("inconclusive", True)


def test_samples_pass_against_traces_with_a_word_on_the_prompt():
    old = traced_with("old", generates)
    rows = [
        {"query": case.gold.query, "answer": case.answer, "context_ids": [case.documents[0].id]}
        | {"contexts": case.passages}
        for case in (result.evidence for result in spanscore.score(old).cases)
    ]
    decision = spanscore.gate(rows, old)
    assert decision.verdict == "pass"
    assert any("reached the model (in 12 cases" in each for each in decision.unchecked)


@pytest.mark.parametrize(
    ("seen", "cause"), [(True, "wrong_answer"), (False, "wrong_stage_unknown")]
)
def test_the_model_is_blamed_only_if_its_prompt_had_the_fact(seen, cause):
    results = spanscore.score(traces("run", has_prompts=seen, is_right=False))
    assert {case.cause for case in results.cases} == {cause}


def test_a_pipeline_may_answer_some_questions_without_its_model():
    candidate = traces("new", has_prompts=True, skipped=3)
    assert spanscore.gate(candidate, traces("old", has_prompts=True)).verdict == "pass"
