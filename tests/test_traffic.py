"""Telling live traffic from a run of the gold set, and what the gate sees in it."""

from pathlib import Path

import pytest
from helpers import write_rows
from join_spans import chain, encode, write
from test_production import DAY, MIDNIGHT, ask, gold_set, small_windows, steps, traces  # noqa: F401

import spanscore


def week(name, first, faults=0, fault="crash", *more):
    """Twenty questions, of which the first few go wrong."""
    return traces(name, *(ask(first + n, fault * (n < faults)) for n in range(20)), *more)


def errors(done):
    assert done.code == 0, done.text
    return done.json["metrics"]["error_rate"]["mean"], len(done.json["cases"])


@pytest.mark.parametrize("flags", [[], ["--merge"]])
def test_each_unpaired_path_is_a_run(cli, flags):
    weeks = week("a", 0), week("b", 100, 8), "--unpaired", *flags
    found = cli("compare", *weeks, "--json").json
    assert (found["baseline"], found["metrics"]["error_rate"]["delta"]) == ("a", 0.4)
    assert cli("report", *weeks).code == 0
    assert "Blocked: b against a" in Path("report.html").read_text()


def test_a_rise_in_refusals_warns_and_gives_the_threshold():
    runs = week("b", 100, 8, "refusal"), week("a", 0)
    decision = spanscore.gate(*runs, unpaired=True)
    assert decision.verdict == "warn" and "refusal_rate = 0.03" in decision.summary
    for setting, verdict in (0.03, "block"), (False, "pass"):
        given = {"refusal_rate": setting}
        assert spanscore.gate(*runs, unpaired=True, thresholds=given).verdict == verdict
    assert spanscore.gate(week("c", 200, 1, "refusal"), runs[1], unpaired=True).verdict == "pass"


@pytest.mark.parametrize("crashes", [4, 15])
@pytest.mark.parametrize("settings", ["", 'gold = "gold.jsonl"'])
def test_failures_that_were_added_do_not_cut_traffic_down(cli, crashes, settings):
    old, new = week("a", 0), week("b", 100, crashes)
    cli("gold", "add", new, "--failing")
    Path("gate.toml").write_text(settings)
    for arguments in [new], [new, "--by", "day"], ["results-b.json", "--out", "again.json"]:
        assert errors(cli("score", *arguments, "--json")) == (crashes / 20, 20)
    for run in new, "results-b.json":
        row = cli("gate", run, "--baseline", old, "--unpaired", "--json").json["metrics"]
        assert row["error_rate"]["delta"] == pytest.approx(crashes / 20)
    named = cli("score", new, "--gold", "gold.jsonl", "--json")
    assert errors(named) == (1, crashes) and f"lacks {20 - crashes} of the 20" in named.text


@pytest.mark.parametrize(
    ("rows", "settings", "flags", "cases"),
    [
        (range(17, 60), "", [], 20),  # found by default, and shares three questions
        (range(17, 60), 'gold = "gold.jsonl"', [], 43),
        (range(17, 60), 'gold = "gold.jsonl"', ["--by", "day"], 20),
        (range(40), "", ["--by", "day"], 40),  # a run on half of it
        (range(3), "", [], 3),  # picks its rows from a larger run
        (range(3), "", ["--by", "day"], 20),
    ],
)
def test_when_a_gold_set_is_used(cli, rows, settings, flags, cases):
    gold_set(rows)
    Path("gate.toml").write_text(settings)
    done = cli("score", week("a", 0), *flags, "--json")
    assert errors(done)[1] == cases
    assert ("is not used" in done.text, "lacks 17" in done.text) == (cases == 20, cases == 3)


@pytest.mark.parametrize("named", [["days"], ["days/2027-01-04.jsonl"]])
def test_a_report_takes_the_traffic_that_score_takes(cli, named):
    gold_set(range(17, 60))
    Path("days").mkdir()
    for day in 4, 5, 6:
        asked = [steps(n)[:2] for n in (17, *range(100 * day, 100 * day + 19))]
        write_rows(f"days/2027-01-0{day}.jsonl", [{"query": q, "answer": a} for q, a in asked])
    for command in "score", "report":
        done = cli(command, *named)
        assert done.code == 0 and "gold.jsonl is not used" in done.text
    assert "item 418" in Path("report.html").read_text(encoding="utf-8")


def test_samples_chat_logs_and_archives_are_traffic_too(cli, small_windows):  # noqa: F811
    gold_set(range(17, 60))
    asked = [steps(n)[:2] for n in range(20)]
    write_rows("samples.jsonl", [{"query": query, "answer": answer} for query, answer in asked])
    chats = [zip(("user", "assistant"), turn, strict=True) for turn in asked]
    write_rows(
        "chats.jsonl", [{"messages": [{"role": r, "content": c} for r, c in m]} for m in chats]
    )
    for name in "samples.jsonl", "chats.jsonl":
        assert errors(cli("score", name, "--json")) == (0, 20)
    assert errors(cli("score", week("a", 0), "--sample", 10, "--json")) == (0, 10)


@pytest.mark.parametrize(
    ("fault", "metric"), [("crash", "error_rate"), ("refusal", "refusal_rate")]
)
def test_an_outage_of_the_most_frequent_question_shows(cli, fault, metric):
    def traffic(name, first, fault):
        spans = encode(*map(ask, range(first, first + 60)), start=MIDNIGHT)
        spans += encode(ask(998), *(ask(999, fault) for _ in range(39)), start=MIDNIGHT + DAY)
        return write(Path(f"{name}.jsonl"), spans)

    old, new = traffic("a", 0, None), traffic("b", 100, fault)
    decision = spanscore.gate(new, old, unpaired=True)
    assert decision.verdict == "warn" and "item 999?', which is 39 of 100" in decision.summary
    assert decision.metrics[metric].candidate == 0.39
    assert cli("compare", old, new, "--unpaired", "--json").json["metrics"][metric]["delta"] == 0.39
    found = cli("score", new, "--by", "day", "--json").json
    assert [part["metrics"][metric]["mean"] for part in (found, *found["days"])] == [0.39, 0, 0.975]
    row = spanscore.gate(new, thresholds={metric: {"ceiling": 0.2}}).metrics[metric]
    assert (row.verdict, row.mean) == ("warn", 0.39)


def test_a_frequent_question_does_not_drown_out_the_others():
    pings = [ask(999) for _ in range(60)]
    runs = week("b", 100, 10, "crash", *pings), week("a", 0, 0, "crash", *pings)
    row = spanscore.gate(*runs, unpaired=True).metrics["error_rate"]
    assert (row.verdict, row.delta) == ("block", 0.125)


def test_requests_whose_work_is_not_traced_are_found(cli):
    crash = chain("rag", "Is it down?", None, failed=True)
    bare = [chain("rag", "Is it up?", "Yes."), chain("rag", "Is it slow?", ""), crash]
    assert errors(cli("score", traces("bare", *bare), "--json")) == (pytest.approx(1 / 3), 3)
    assert errors(cli("score", traces("early", ask(0), crash), "--json")) == (0.5, 2)
    done = cli("score", traces("silent", chain("rag", "Is it up?", None)))
    assert done.code == 2 and "Record the answer" in done.text


def test_a_gold_file_that_cannot_hold_a_question_says_so(cli):
    content = "id,query,reference\n1,Größe?,x\n".encode("cp1252")
    Path("old.csv").write_bytes(content)
    live = traces("live", ask(1, "crash", "価格は?"))
    done = cli("gold", "add", live, "--failing", "--gold", "old.csv")
    assert done.code == 2 and "cannot hold '価格は' as windows-1252" in done.text
    assert Path("old.csv").read_bytes() == content
