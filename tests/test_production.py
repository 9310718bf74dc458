"""Live traffic: the trend by day, sampling an archive, and making gold rows of what went wrong."""

import json
import random
from pathlib import Path

import pytest
from join_spans import chain, chat, encode, search, write

from spanscore.join import sample, spool
from spanscore.tables.gold import load_gold

MIDNIGHT = 1_800_057_600  # 2027-01-16, in UTC
DAY = 86_400
CAUSES = {"refusal": "I don't know.", "crash": None}


def steps(number, fault=None, question=None):
    """A question, its answer, and the search and model call between them."""
    question = question or f"What is the fee for item {number}?"
    text = f"The fee for item {number} is {number + 100} euros."
    answer = CAUSES.get(fault, text)
    found = search(question, (f"d{number}", text))
    return question, answer, found, chat(f"{text}\nQuestion: {question}", answer)


def ask(number, fault=None, question=None, session=None):
    parts = steps(number, fault, question)
    return chain("rag", *parts, failed=fault == "crash", session__id=session)


def traces(name, *trees):
    return write(Path(f"{name}.jsonl"), encode(*trees))


def gold_set(numbers, name="gold.jsonl"):
    rows = [{"id": f"q{n}", "query": steps(n)[0], "relevant_docs": [f"d{n}"]} for n in numbers]
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("flags", [[], ["--no-text"]])
def test_a_question_counts_on_each_day_that_it_was_asked(cli, monkeypatch, flags):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    spans = encode(ask(0), ask(1), ask(2), ask(3, "crash"), start=MIDNIGHT - 10)
    spans += encode(ask(0, "crash"), ask(4), start=MIDNIGHT)
    arguments = ["score", write(Path("live.jsonl"), spans), "--by", "day", *flags]
    found = cli(*arguments, "--json").json
    rates = [(d["day"], d["cases"], d["metrics"]["error_rate"]["mean"]) for d in found["days"]]
    assert (found["time_zone"], rates) == ("UTC", [("2027-01-15", 4, 0.25), ("2027-01-16", 2, 0.5)])
    shown = cli(*arguments).out
    assert "day (UTC)" in shown and "0.250 [" in shown.partition("day (UTC)")[2]


def test_one_day_is_no_trend(cli):
    run = write(Path("live.jsonl"), encode(ask(0), ask(1), start=MIDNIGHT))
    shown = cli("score", run, "--by", "day").out
    assert "Every case began on 2027-01-16 (UTC)" in shown and "day (UTC)" not in shown


def test_a_run_without_times_has_no_trend(cli):
    Path("scores.csv").write_text("id,mrr\nq1,1\n")
    done = cli("score", "scores.csv", "--by", "day")
    assert done.code == 2 and "when each case began" in done.text


@pytest.fixture
def small_windows(monkeypatch):
    for module in (spool, sample):
        monkeypatch.setattr(module, "WINDOW", 25)
        monkeypatch.setattr(module, "MARGIN", 12)
    monkeypatch.setattr(sample, "FEWEST_CASES", 1)


def cases_of(done):
    assert done.code == 0, done.text
    return done.json["cases"]


@pytest.mark.parametrize("has_gold", [False, True])
@pytest.mark.parametrize("shape", ["trees", "fragments", "sessions"])
def test_the_sample_of_an_archive_is_that_of_all_its_cases(cli, small_windows, shape, has_gold):
    numbers = range(40)
    trees = {
        "trees": [ask(n) for n in numbers],
        "fragments": [step for n in numbers for step in steps(n)[2:]],
        "sessions": [ask(n, session=f"s{n % 13}") for n in numbers],
    }[shape]
    spans = encode(*trees)
    random.Random(0).shuffle(spans)
    write(Path("archive/a.jsonl"), spans[::2])
    write(Path("archive/b.jsonl"), spans[1::2])
    if has_gold:
        gold_set(numbers)
    cli("score", "archive", "--merge", "--out", "all.json")
    expected = cases_of(cli("score", "all.json", "--sample", 5, "--json"))
    done = cli("score", "archive", "--merge", "--sample", 5, "--json")
    assert len(expected) == 5 == done.json["sample"]
    assert cases_of(done) == expected
    assert "a random 5 of its cases" in done.text


def test_each_run_gets_its_own_sample_and_a_frequent_question_few_trials(cli, small_windows):
    weeks = [traces(f"w{n}", ask(0), *map(ask, range(n, n + 20))) for n in (100, 200)]
    runs = cli("score", *weeks, "--sample", 3, "--json").json
    assert [len(run["cases"]) for run in runs] == [3, 3]
    [case] = cases_of(cli("score", traces("hi", *map(ask, [0] * 30)), "--sample", 3, "--json"))
    assert len(case["trials"]["error_rate"]) == sample.MOST_TRIALS


def test_failures_become_rows_once(cli):
    gold_set([1])
    before = Path("gold.jsonl").read_text()
    shouted = ask(2, "refusal", "WHAT is the fee for item 2")
    live = traces("live", ask(0), ask(1, "crash"), ask(2, "refusal"), shouted, ask(3, "crash"))
    done = cli("gold", "add", live, "--failing", "--json")
    assert (done.json["failing"], done.json["duplicates"]) == (4, 2)
    after = Path("gold.jsonl").read_text()
    rows = [json.loads(line) for line in after.removeprefix(before).splitlines()]
    assert [row["query"] for row in rows] == [steps(2)[0], steps(3)[0]]
    assert all(row["trace_id"] in live.read_text() and not row["relevant_docs"] for row in rows)
    assert "Nothing to add" in cli("gold", "add", live, "--failing").text
    assert Path("gold.jsonl").read_text() == after

    Path("corpus").mkdir()
    Path("corpus/d1.txt").write_text("Fees.")
    advice = cli("gold", "check", "--corpus", "corpus", "--json").json["advice"]
    assert [a["id"] for a in advice if a["kind"] == "unfilled"] == [row["id"] for row in rows]


ODD = '=1+1, "naïve"; or\nnot?'


@pytest.mark.parametrize(
    ("name", "head", "tail"),
    [
        ("g.jsonl", '// ours\r\n{"question":"A?","expected_output":"B"} // kept', "\r\n"),
        ("g.jsonl", '{"query": "A?"}', ""),
        ("g.json", '[{"input": "A?"}', "]"),
        ("g.json", '{"v": 1, "examples": [\n\t{\n\t\t"query": "A?"\n\t}', '\n], "end": 2}\n'),
        ("g.csv", '\ufeffid;Question;trace_id;added_because\r\n007;"A?"', "\r\n\r\n"),
        ("g.jsonl", "", ""),
        *((name, None, None) for name in ("new.csv", "new.tsv", "new.json", "deep/new.jsonl")),
    ],
)
def test_the_file_stays_as_it_is(cli, name, head, tail):
    path = Path(name)
    if head is not None:
        path.write_bytes((head + tail).encode())
    live = traces("live", ask(1, "crash", ODD), ask(2, "crash"))
    done = cli("gold", "add", live, "--failing", "--gold", name)
    assert done.code == 0, done.text
    text = path.read_bytes().decode()
    assert text.startswith(head or "") and text.endswith(tail or "")
    if path.suffix == ".json":
        json.loads(text)
    rows = load_gold(path)
    assert [row.query for row in rows] == ["A?"] * bool(head) + [ODD, steps(2)[0]]
    assert [row.unfilled for row in rows[-2:]] == [True, True]


def test_a_follow_up_comes_with_the_turns_before_it(cli):
    def talk(session, first, *faults):
        turns = [ask(first, session=session)]
        return turns + [ask(9, f, f"And in {2030 + n}?", session) for n, f in enumerate(faults)]

    gold_set([1])
    baseline = traces("baseline", ask(1))
    live = talk("a", 1, "refusal", None) + talk("b", 2, "refusal") + talk("c", 1, "refusal")
    cli("gold", "add", traces("live", *live), "--failing")
    longer = traces("later", *talk("a", 1, "refusal", "crash"))
    for _ in range(2):
        cli("gold", "add", longer, "--failing")
    assert [(row.conversation, row.query) for row in load_gold(Path("gold.jsonl"))[1:]] == [
        ("a", steps(1)[0]),
        ("a", "And in 2030?"),
        ("b", steps(2)[0]),
        ("b", "And in 2030?"),
        ("a", "And in 2031?"),
    ]
    # The conversation opens with an older row's question, which that row's trace still answers.
    assert cases_of(cli("score", baseline, "--json"))[0]["scores"]["mrr"] == 1


def test_a_score_of_the_users_own_marks_a_failure(cli):
    rows = [
        {"query": f"Q{n}?", "answer": f"It is {n}.", "contexts": [f"It is {n}."]} for n in (0, 1)
    ]
    Path("run.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("checks.py").write_text("def is_odd(case):\n    return '1' in case.answer\n")
    Path("gate.toml").write_text('[criteria.odd]\nfunction = "checks.py:is_odd"\nbetter = "higher"')
    [row] = cli("gold", "add", "run.jsonl", "--failing", "--json").json["rows"]
    assert (row["query"], row["added_because"]) == ("Q0?", "odd was 0")


def test_unfilled_rows_neither_strand_a_baseline_nor_dilute_a_drop(cli):
    gold_set(range(10))
    old = [ask(n) for n in range(10)]
    refused = [ask(n, "refusal") for n in range(100, 120)]
    baseline = ["--baseline", traces("baseline", *old)]
    cli("gold", "add", traces("live", *refused), "--failing")
    for candidate in (old, old + refused):
        found = cli("gate", traces("candidate", *candidate), *baseline, "--json").json
        assert found["verdict"] == "pass"
        assert "20 gold rows still to be filled in" in found["unchecked"]
    worse = [ask(n, "refusal") for n in range(10)] + [ask(n) for n in range(100, 120)]
    done = cli("gate", traces("worse", *worse), *baseline, "--json")
    assert (done.code, done.json["metrics"]["false_refusal"]["delta"]) == (1, 1)
