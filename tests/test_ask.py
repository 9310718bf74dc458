"""`spanscore run --call`: a user's function, under a Python that has nothing installed."""

import json
import os
import random
import subprocess
import sys
import venv
from pathlib import Path
from textwrap import dedent

import pytest
from helpers import write_rows

from spanscore._util.recording import failed_recording
from spanscore.commands.run.ask import function
from spanscore.commands.run.params import combinations
from spanscore.model.results_file import read_results

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals")

# Notes each question in a file, and interrupts spanscore at the one that $STOP names.
NOTING = """
import os, signal, time
def note(question):
    with open("asked", "a") as file:
        file.write(question + "\\n")
    if question == os.environ.get("STOP"):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(0.25)
"""


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder


@pytest.fixture(autouse=True)
def active(bare, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(bare))
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture
def ask(cli):
    """Writes app.py and a gold set, whose rows have their questions as ids, and runs them."""

    def run(code, questions, *flags):
        Path("app.py").write_text(NOTING + dedent(code))
        rows = [{"query": row} if isinstance(row, str) else row for row in questions]
        write_rows("gold.jsonl", [{"id": row["query"], **row} for row in rows])
        done = cli("run", "--call", "app.py:answer", "--out", "out", *flags)
        assert "Traceback" not in done.text
        return done

    return run


def trials(name="out"):
    (results,) = read_results(Path(f"results-{name}.json"))
    return [trial for case in results.cases for trial in case.trial_cases]


def outcomes():
    return {trial.gold.id: trial.error_message or trial.answer for trial in trials()}


def asked():
    return Path("asked").read_text().splitlines()


def test_a_returned_row_gives_the_case_that_it_gives_in_a_file(ask, cli):
    rows = {
        "plain": {"answer": "None", "contexts": [{"id": 7, "text": "Seven."}], "tool_calls": []},
        "ragas": {"response": "", "retrieved_contexts": ["A."], "retrieved_context_ids": ["a"]},
        "agent": {"output": {"n": 1}, "tools_called": ["find"], "model": "m", "prompt_tokens": 3},
        "whole": {"answer": "Oui.", "context": "All of it.", "usage": {"total_tokens": 9}},
        "failed": {"error": "no index"},
        "mapped": {"data": {"text": "Deep."}, "marks": {"tone": 0.5}},
    }
    rows = {name: row | {"latency": 2} for name, row in rows.items()}
    Path("gate.toml").write_text('[columns]\nanswer = "data.text"\nscores.tone = "marks.tone"')
    assert ask(f"answer = {rows}.get", rows).code == 0
    returned = trials()
    for case in returned:
        case.trace_id = case.span_id = None
    mapped = write_rows("mapped.jsonl", [{"id": "mapped", **rows.pop("mapped")}])
    assert cli("score", mapped).code == 0
    Path("gate.toml").unlink()
    assert cli("score", write_rows("file.jsonl", [{"id": q, **rows[q]} for q in rows])).code == 0
    assert returned == [case for case in trials("file") + trials("mapped") if case.found]


def test_text_alone_claims_nothing_about_tools_or_passages(ask):
    ask("def answer(q): return q", [{"query": "Echo", "expected_tools": ["find"]}])
    (case,) = trials()
    assert (case.answer, case.tool_calls, case.documents, case.error) == ("Echo", None, None, False)


def test_each_way_of_failing_fails_one_case(ask, monkeypatch):
    monkeypatch.setattr(function, "STOP_SECONDS", 0.3)
    code = """
    import asyncio, ctypes, faulthandler, sys
    faulthandler.disable()
    print("on import", end="")
    async def answer(q):
        note(q), os.write(1, b"noise")
        if q == "raise": raise KeyError("k")
        if q == "exit": sys.exit(4)
        if q == "die": os._exit(0)
        if q == "segfault": ctypes.string_at(0)
        if q == "read": input()
        return {"none": None, "object": object(), "list": ["a"], "inner": {"answer": object()},
                "other": {"text": "a"}, "cell": {"contexts": [{"x": 1}]}}.get(q, "Fine.")
    """
    expected = {
        "first": "Fine.",
        "raise": "KeyError: 'k'",
        "exit": "SystemExit: 4",
        "die": "the process exited",
        "segfault": "signal 11",
        "read": "EOFError",
        "none": "returned None",
        "object": "a value of type object",
        "list": "a value of type list",
        "inner": "answer is an object",
        "other": "without 'answer' or 'contexts' (it has text)",
        "cell": "cannot be read",
        "last": "Fine.",
    }
    done = ask(code, expected, "--concurrency", 2, "--json", "--out", "out")
    assert done.code == 0 and done.json["metrics"]["error_rate"]["mean"] == pytest.approx(11 / 13)
    assert {q: text for q, text in outcomes().items() if expected[q] not in text} == {}
    assert sorted(asked()) == sorted(expected)
    assert "KeyError: 'k' (app.py, line" in done.text


def test_streams_objects_and_a_client_that_is_bound_to_its_loop(ask):
    code = """
    import asyncio, dataclasses
    LOOP = asyncio.get_event_loop()
    @dataclasses.dataclass
    class Reply:
        answer: str
        debug: object
    async def pieces():
        for piece in ("A ", None, {"contexts": ["P."]}, "stream."):
            yield piece
    async def same_loop():
        return str(asyncio.get_running_loop() is LOOP)
    def answer(q):
        if q == "own loop": return asyncio.run(same_loop())
        return {"async": pieces, "sync": lambda: (c for c in "ab"), "loop": same_loop,
                "record": lambda: Reply("\\ud800é", object())}[q]()
    """
    ask(code, ["async", "sync", "own loop", "loop", "record"])
    assert [*outcomes().values()] == ["A stream.", "ab", "False", "True", "?é"]
    assert trials()[0].passages == ["P."]


@pytest.mark.parametrize("target", ["src/bot/app.py:Bot.ask", "src.bot.app:Bot.ask"])
def test_a_module_imports_its_package(cli, target):
    Path("src/bot").mkdir(parents=True)
    Path("src/bot/__init__.py").touch()
    Path("src/bot/words.py").write_text("YES = 'Yes.'")
    Path("src/bot/app.py").write_text("from .words import YES\nclass Bot: ask = lambda q: YES")
    write_rows("gold.jsonl", [{"id": "q", "query": "Open?"}])
    assert cli("run", "--call", target, "--out", "out").code == 0
    assert outcomes() == {"q": "Yes."}


def test_the_projects_own_python_is_found(ask, bare, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV")
    Path(".venv").symlink_to(bare)
    ask("import sys\ndef answer(q): return sys.prefix", ["q"])
    assert outcomes() == {"q": str(Path(".venv").absolute())}


@pytest.mark.parametrize(
    ("code", "flags", "exit_code", "message"),
    [
        ("import spanscore", [], 2, "No module named 'spanscore' (app.py, line 9)"),
        ("def answer(q:", [], 2, "SyntaxError"),
        ("os._exit(1)", [], 2, "the process failed with exit code 1"),
        ("def reply(q): ...", [], 2, "there is no 'answer'. Functions: note, reply"),
        ("def answer(q): ...", ["--param", "k=1"], 2, "unexpected keyword argument 'k'"),
        ("def answer(q): ...", [], 2, "returned None"),
        ("def answer(q): 1 / 0", [], 3, "every question failed. The first: ZeroDivisionError"),
        ("", ["--python", "absent"], 2, "is no Python"),
    ],
)
def test_a_run_that_cannot_work_says_why_and_replaces_nothing(ask, code, flags, exit_code, message):
    Path("out").mkdir()
    Path("out/spans.jsonl").write_text(earlier := '{"resourceSpans": []}\n')
    done = ask(code, "abcde", "--replace", *flags)
    assert (done.code, message in done.text) == (exit_code, True), done.text
    assert Path("out/spans.jsonl").read_text() == earlier and failed_recording(Path("out"))


def test_code_that_is_edited_during_a_run_is_not_mixed_in(ask):
    done = ask("def answer(q): os.system('echo >> app.py'), os._exit(1)", "ab")
    assert done.code == 2 and "app.py was edited during the run" in done.text


def test_an_opt_out_stands(ask, monkeypatch):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    assert ask("note('imported')", "a").code == 2 and not Path("asked").exists()


def test_conversations_keep_their_order_and_their_repeats_apart(ask):
    code = """
    memory = {}
    def answer(q, history, conversation, **others):
        memory.setdefault(conversation, []).append(q)
        said = [message["content"] for message in history if message["role"] == "user"]
        assert memory[conversation] == [*said, q] and not others
        return f"{conversation} {''.join(said)}"
    """
    turns = [
        {"query": q, "conversation": name, "reference_answer": "Secret."}
        for q, name in zip("abcde", "xyxyx", strict=True)
    ]
    assert ask(code, [*turns, "f"], "--repeats", 2, "--concurrency", 3).code == 0
    said = [(case.gold.id, case.answer.split(" ")[1]) for case in trials()]
    assert said[::2] == said[1::2] == [*zip("abcdef", ["", "", "a", "b", "ac", ""], strict=True)]
    assert len({case.answer[:36] for case in trials()}) == 6
    assert all(turn.answer[:36] == case.answer[:36] for case in trials() for turn in case.history)
    assert "Secret" not in Path("out/spans.jsonl").read_text()


ECHO = "def answer(q, k=0):\n    note(q)\n    return f'{q} {k}'"


def test_an_interrupted_run_is_no_run_and_resumes_without_asking_twice(ask, cli, monkeypatch):
    monkeypatch.setenv("STOP", "b")
    stopped = ask(ECHO, "abcd", "--repeats", 2)
    assert stopped.code == 130 and "2 of 8 questions" in stopped.text
    assert cli("score", "out").code == 2
    (draft,) = Path(".spanscore").rglob("spans.jsonl")
    assert failed_recording(draft)
    draft.write_bytes(draft.read_bytes() + b'{"resourceSpans":[{"sco')
    monkeypatch.delenv("STOP")
    assert ask(ECHO, "abcd", "--repeats", 2).code == 0
    assert asked() == [*"abcdabcd"] and len(trials()) == 8
    assert not draft.exists() and not failed_recording(Path("out"))


@pytest.mark.parametrize(
    ("helper", "questions", "flags"),
    [("K = 2", "abc", []), ("K = 1", "abd", []), ("K = 1", "abc", ["--fresh"])],
)
def test_no_answer_is_kept_after_a_change(ask, monkeypatch, helper, questions, flags):
    code = "def answer(q):\n    import helper\n    note(q)\n    return str(helper.K)"
    Path("helper.py").write_text("K = 1" if helper == "K = 1" else "K = 100")
    monkeypatch.setenv("STOP", "b")
    ask(code, "abc")
    monkeypatch.delenv("STOP")
    Path("helper.py").write_text(helper)
    assert "Not resuming" in ask(code, questions, *flags).text
    assert asked() == ["a", "b", *questions] and set(outcomes().values()) == {helper[-1]}


@pytest.mark.parametrize(("takes", "again"), [("history", "c"), ("conversation", "abc")])
def test_a_conversation_starts_again_only_if_its_turns_were_in_memory(
    ask, monkeypatch, takes, again
):
    code = f"def answer(q, {takes}):\n    note(q)\n    return str(len({takes}))"
    turns = [{"query": q, "conversation": "one"} for q in "abc"]
    monkeypatch.setenv("STOP", "b")
    ask(code, turns)
    monkeypatch.delenv("STOP")
    ask(code, turns)
    assert asked() == [*"ab", *again]
    assert [len(case.history) for case in trials()] == [0, 1, 2]
    assert outcomes()["c"] == ("4" if takes == "history" else "36")


def test_a_sweep_resumes_and_its_results_name_their_settings(ask, cli, monkeypatch):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", *identity, "commit", "-qm", "Begin", "--allow-empty"], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    code = "def answer(q, k, how):\n    note(f'{q}{k}')\n    return repr([k, how])"
    flags = ["--param", "k=1,2", "--param", "how=a b", "--json"]
    monkeypatch.setenv("STOP", "a2")
    assert ask(code, "ab", *flags).code == 130
    monkeypatch.delenv("STOP")
    runs = ask(code, "ab", *flags).json
    assert asked() == ["a1", "b1", "a2", "b2"]
    assert [(run["run"], run["params"], run["commit"]) for run in runs] == [
        (f"k={k}", {"k": k, "how": "a b"}, commit) for k in (1, 2)
    ]
    assert runs[1]["cases"][0]["evidence"]["answer"] == "[2, 'a b']"
    assert cli("score", "out", "--json").json == runs
    assert ask(code, "ab", *flags).code == 2

    write_rows("gold.jsonl", [{"id": q, "query": q, "reference_answer": "a b"} for q in "ab"])
    again = cli("score", "results-k_2.json", "--no-text", "--json").json
    origin = ("params", "commit", "recorded")
    assert all(runs[1][key] and again[key] == runs[1][key] for key in origin)


@pytest.mark.parametrize("fault", ["1 / 0", "None"])
def test_a_sweep_goes_on_past_a_combination_that_fails(ask, cli, fault):
    rows = [{"query": "a", "reference_answer": "Yes"}]
    done = ask(f"def answer(q, k): return {fault} if k == 2 else 'Yes'", rows, "--param", "k=1,2,3")
    assert done.code == 3 and "1 of 3 runs failed: k=2" in done.text
    assert trials("k_3")[0].answer == "Yes"
    ranked = cli("rank", "out", "--json")
    assert (ranked.code, [*ranked.json["unranked"]], len(ranked.json["runs"])) == (3, ["k=2"], 2)


def test_a_widened_sweep_asks_only_what_is_new(ask, cli):
    code = "def answer(q, k, chunk):\n    note(f'{k}/{chunk}')\n    return 'Yes'"
    rows = [{"query": "a", "reference_answer": "Yes"}]
    ask(code, rows, "--param", "k=1,2", "--param", "chunk=7")
    assert ask(code, rows, "--param", "k=1,2,3", "--param", "chunk=7").code == 2  # outside git
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in ["init"], ["add", "app.py"], ["commit", "-m", "Start"]:
        subprocess.run([*git, *command], check=True, capture_output=True)
    ask(code, rows, "--param", "k=1,2", "--param", "chunk=7", "--replace")
    assert ask(f"{code}  # edited", rows, "--param", "k=1,2,3", "--param", "chunk=7").code == 2
    assert ask(code, rows, "--param", "k=1,2,3", "--param", "chunk=8").code == 2
    widened = ask(code, rows, "--param", "k=1,2,3", "--param", "chunk=7", "--json")
    assert [run["run"] for run in widened.json] == ["k=1", "k=2", "k=3"]
    assert asked() == ["1/7", "2/7"] * 2 + ["3/7"] and "Keeping 2 runs" in widened.text

    ask(code, rows, "--param", "k=5", "--param", "chunk=7,8")
    assert "chunk=8 k=5" in cli("rank", "out").text


def test_a_returned_exception_keeps_its_message(ask):
    ask("def answer(q): return {'error': OSError('no index')} if q == 'b' else q", "ab")
    assert outcomes()["b"] == "OSError: no index"


def test_a_run_that_was_resumed_days_later_is_still_one_run(ask, cli):
    ask(ECHO, "ab", "--repeats", 2)
    requests = [json.loads(line) for line in Path("out/spans.jsonl").read_text().splitlines()]
    for request in requests[2:]:
        (span,) = request["resourceSpans"][0]["scopeSpans"][0]["spans"]
        for key in ("startTimeUnixNano", "endTimeUnixNano"):
            span[key] = str(int(span[key]) + 200_000 * 10**9)
    write_rows("later.jsonl", requests)
    assert cli("score", "later.jsonl").code == 0 and len(trials("later")) == 4


def test_a_sample_asks_only_what_is_scored(ask):
    ask(ECHO, "abcdefgh", "--sample", 3)
    assert sorted(asked()) == [*outcomes()] and len(asked()) == 3


INSTRUMENTED = """
from concurrent.futures import ThreadPoolExecutor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=10**6))
tracer, pool = provider.get_tracer("app"), ThreadPoolExecutor(1)
def search(q, **more):
    found = '[{"id": "%s", "content": "On %s."}]' % (q, q)
    attributes = {"gen_ai.retrieval.query.text": q, "gen_ai.retrieval.documents": found}
    tracer.start_span("search", attributes=attributes, **more).end()
search("thread")  # a warm-up, which is no trial
def answer(q):
    if q == "die": os._exit(1)
    if q == "thread": pool.submit(search, q).result()
    else: search(q, context={} if q == "root" else None)
    if q == "hang": time.sleep(60)
    return "Done."
"""


def test_an_instrumented_pipelines_spans_are_kept_and_joined(ask):
    questions = ["thread", "root", "hang", "plain", "die"]
    assert ask(INSTRUMENTED, questions, "--python", sys.executable, "--timeout", 2).code == 0
    found = [(case.gold.id, [d.id for d in case.candidates or ()]) for case in trials()]
    assert found == [(q, [] if q == "die" else [q]) for q in questions]
    assert [case.error for case in trials()] == [False, False, True, False, True]
    assert "no answer within 2 s" in outcomes()["hang"]


def test_a_command_gets_its_settings_and_its_spans_carry_them(cli):
    script = """
import os, sys, urllib.request
span = '{"traceId": "%032x", "spanId": "%016x", "attributes": [%s]}' % (1, 1, ",".join(
    '{"key": "%s", "value": {"stringValue": "%s"}}' % pair for pair in [
        ("openinference.span.kind", "CHAIN"), ("input.value", "Why?"),
        ("output.value", sys.argv[1] + " " + os.environ["SPANSCORE_PARAM_TOP_K"])]))
body = ('{"resourceSpans": [{"scopeSpans": [{"spans": [%s]}]}]}' % span).encode()
url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"}))
"""
    write_rows("gold.jsonl", [{"query": "Why?"}])
    command = [sys.executable, "-S", "-c", script, "{top-k} {other}"]
    runs = cli("run", "--json", "--param", "top-k=3,5", "--", *command).json
    found = [(run["run"], run["params"], run["cases"][0]["evidence"]["answer"]) for run in runs]
    assert found == [(f"top-k={k}", {"top-k": k}, f"{k} {{other}} {k}") for k in (3, 5)]


def test_any_values_come_back_from_a_param_under_names_of_their_own():
    pool = [1, 1.5, True, None, "a,b", "A,B", "3", "../x", "x.json", "é" * 90, [1, 2], {"a": [","]}]
    for seed in range(50):
        values = random.Random(seed).sample(pool, 5)
        sweep = combinations(["k=" + ", ".join(map(json.dumps, values)) + ",bare word,NaN"])
        assert [one.params["k"] for one in sweep] == [*values, "bare word", "NaN"]
        names = {one.name.casefold() for one in sweep}
        assert len(names) == 7 and all("/" not in n and not n.endswith(".json") for n in names)


@pytest.mark.parametrize(
    "flags",
    [
        "--call app.py",
        "--call absent.py:answer",
        "--call app.py:answer --url http://localhost",
        "--call app.py:answer --param k",
        "--call app.py:answer --param k=1,1",
        "--call app.py:answer --param k=1 --param k=2",
        "--call app.py:answer --param k=1,2 --out run.jsonl",
        "--call app.py:answer --out gold.jsonl --replace",
        "--call app.py:answer --timeout nan",
        "--repeats 2 -- true",
        "--param k=1,2",
    ],
)
def test_bad_flags_ask_nothing(cli, flags):
    Path("app.py").write_text(NOTING + ECHO)
    write_rows("gold.jsonl", [{"query": "Why?"}])
    assert cli("run", *flags.split()).code == 2 and not Path("asked").exists()
