import asyncio
from pathlib import Path

import pytest
from helpers import sample, write_rows

import spanscore


@pytest.fixture
def runs(cli):
    write_rows("old.jsonl", [sample(f"q{n}") for n in range(40)])
    write_rows("new.jsonl", [sample(f"q{n}", "b" if n < 10 else "a") for n in range(40)])


def test_score_gives_what_the_command_does(cli, runs):
    results = spanscore.score("new.jsonl", metrics=["mrr"])
    printed = cli("score", "new.jsonl", "--metrics", "mrr", "--json").json["metrics"]["mrr"]
    assert (results.metrics["mrr"].mean, results.metrics["mrr"].low) == (0.75, printed["low"])
    assert [row["mrr"] for row in results.rows()] == [0] * 10 + [1] * 30
    assert "mrr: 0.75 [" in repr(results)


def test_a_gate_is_a_two_line_test(runs):
    assert spanscore.gate("old.jsonl", baseline="new.jsonl")
    old, new = spanscore.score_all("old.jsonl", Path("new.jsonl"))
    with pytest.raises(AssertionError, match=r"mrr .*-0\.250"):
        spanscore.gate(new, baseline=old).check()


def test_calibrate(runs):
    labels = "".join(f"q{n},{int(n >= 10)}\n" for n in range(40))
    Path("labels.csv").write_text("id,label\n" + labels)
    found = spanscore.calibrate("new.jsonl", "labels.csv", metric="hit@3")
    assert found.metrics["hit@3"].kappa == 1


def test_a_judge_is_asked_inside_a_running_event_loop(runs):
    from scripted_server import ScriptedServer

    async def notebook_cell():
        return spanscore.score("old.jsonl", metrics=["faithfulness"], sample=2)

    with ScriptedServer() as server:
        Path("gate.toml").write_text(f'[judge]\nmodel = "m"\nbase_url = "{server.url}"')
        assert asyncio.run(notebook_cell()).metrics["faithfulness"].scored == 2


def test_faults_are_exceptions(runs):
    with pytest.raises(spanscore.InputError, match="no such file"):
        spanscore.score("absent.jsonl")
    with pytest.raises(TypeError, match="metrcs"):
        spanscore.score("old.jsonl", metrcs=["mrr"])
