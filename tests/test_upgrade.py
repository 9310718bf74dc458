"""A project as release 0.1.0 left it. `data/release-0.1.0/write.sh` had that release write it."""

import csv
import json
import runpy
import shutil
from pathlib import Path

import pytest
from conftest import ROOT
from scripted_server import ScriptedServer

RELEASED = ROOT / "tests/data/release-0.1.0"
SAME, WORSE = ROOT / "traces/v2", ROOT / "traces/v1"
JUDGED = {"faithfulness", "answer_relevancy", "answer_correctness"}


@pytest.fixture(autouse=True)
def project():
    """The stored files, with a judge in reach that no test may call."""
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    with ScriptedServer() as judge:
        settings = Path("gate.toml").read_text(encoding="utf-8")
        assert "http://127.0.0.1:8080/v1" in settings
        settings = settings.replace("http://127.0.0.1:8080/v1", judge.url)
        Path("gate.toml").write_text(settings, encoding="utf-8")
        yield
        assert judge.requests == []


def listed(results):
    return results if isinstance(results, list) else [results]


def stored(name):
    return listed(json.loads((RELEASED / name).read_bytes()))


def verdicts(done):
    return {name: row["verdict"] for name, row in done.json["metrics"].items()}


def agent_run(style):
    """Runs today's example agent, which has not changed, on the stored gold set."""
    shutil.copy(ROOT / "examples/agent/agent.py", "agent")
    runpy.run_path("agent/agent.py")["main"](style)
    return f"agent/traces/{style}.jsonl"


@pytest.mark.parametrize(
    "name", ["text.json", "no-text.json", "two-runs.json", "agent/once.json", "agent/repeats.json"]
)
def test_results_open_whole(cli, name):
    settings = Path(name).with_name("gate.toml")
    done = cli("score", name, "--config", settings, "--offline", "--json")
    for was, now in zip(stored(name), listed(done.json), strict=True):
        assert was["run"] == now["run"] and was["metrics"].keys() <= now["metrics"].keys()
        assert was.get("passages", {}).items() <= now["passages"].items()
        unchanged = [
            metric
            for metric, summary in was["metrics"].items()
            if summary["signature"] == now["metrics"][metric]["signature"]
        ]
        assert {"latency", "tool_order" if "agent" in name else "mrr"} <= set(unchanged)
        for old, new in zip(was["cases"], now["cases"], strict=True):
            assert old["evidence"].items() <= new["evidence"].items()
            for part in "scores", "trials", "findings":
                kept = {m: value for m, value in old.get(part, {}).items() if m in unchanged}
                assert kept.items() <= new.get(part, {}).items()


def test_the_cache_gives_the_scores_that_it_gave(cli):
    [was], now = stored("text.json"), cli("score", SAME, "--json").json
    for old, new in zip(was["cases"], now["cases"], strict=True):
        assert [old["scores"][name] for name in JUDGED] == [new["scores"][name] for name in JUDGED]
    assert Path("judge-cache.jsonl").read_bytes() == (RELEASED / "judge-cache.jsonl").read_bytes()


def test_an_unchanged_pipeline_passes_and_a_worse_one_blocks(cli):
    same = cli("gate", SAME, "--baseline", "text.json", "--json")
    assert (same.code, same.json["verdict"]) == (0, "pass")
    assert {verdicts(same)[name] for name in (*JUDGED, "mrr")} == {"pass"}
    assert cli("gate", WORSE, "--baseline", "text.json", "--offline").code == 1


def test_an_unchanged_agent_passes_and_a_worse_one_blocks(cli):
    flags = "--baseline", "agent/once.json", "--config", "agent/gate.toml", "--json"
    same, worse = (cli("gate", agent_run(style), *flags) for style in ("careful", "hasty"))
    assert (same.code, same.json["verdict"], worse.code) == (0, "pass", 1)


@pytest.mark.parametrize("baseline", ["no-text.json", "agent/repeats.json"])
def test_a_baseline_without_all_its_evidence_gates_the_metrics_that_have_not_changed(cli, baseline):
    """It cannot be scored again, so the others have no verdict until it is made anew."""
    is_agent = "agent" in baseline
    runs = map(agent_run, ("careful", "hasty")) if is_agent else (SAME, WORSE)
    flags = "--baseline", baseline, "--config", Path(baseline).with_name("gate.toml"), "--offline"
    same, worse = (cli("gate", run, *flags, "--json") for run in runs)
    assert (same.code, worse.code) == (3, 1) and "Make a new baseline" in same.text
    assert verdicts(same)["tool_selection" if is_agent else "mrr"] == "pass"


@pytest.mark.parametrize("name", ["text.json", "no-text.json"])
def test_a_stored_baseline_can_be_anchored_and_replaced(cli, name):
    settings = Path("gate.toml").read_text(encoding="utf-8")
    Path("gate.toml").write_text(settings.replace('"traces/v2"', f'"{name}"'), encoding="utf-8")
    assert cli("accept", name).code == 0 and list(Path().glob("*.anchor"))
    assert cli("accept", SAME).code == 0
    assert cli("gate", SAME).code == 0 and cli("gate", WORSE, "--offline").code == 1


def test_stored_runs_are_compared_ranked_and_reported(cli):
    better, worse = (run["metrics"]["mrr"]["mean"] for run in stored("two-runs.json"))
    compared = cli("compare", "two-runs.json", "--json")
    assert compared.json["metrics"]["mrr"]["delta"] == pytest.approx(worse - better)
    ranked = cli("rank", "two-runs.json", "--metric", "mrr", "--json")
    assert [(run["run"], run["mean"]) for run in ranked.json["runs"]] == [
        ("v2", pytest.approx(better)),
        ("v1", pytest.approx(worse)),
    ]
    assert (compared.code, ranked.code, cli("report", "two-runs.json").code) == (0, 0, 0)
    page = Path("report.html").read_text(encoding="utf-8")
    assert "Blocked: v1 against v2" in page and "collision deductible" in page


@pytest.mark.parametrize("name", ["labels.csv", "sheet.csv"])
def test_labels_find_their_run_and_their_answers(cli, name):
    with Path(name).open(encoding="utf-8-sig", newline="") as stream:
        rows = [row | {"label": row["label"] or "5"} for row in csv.DictReader(stream)]
    if name == "sheet.csv":
        with Path(name).open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([rows[0], *(row.values() for row in rows)])
    calibration = cli("calibrate", "two-runs.json", name, "--json").json
    found = calibration["metrics"]["answer_correctness"]
    # A rule scored these indirect refusals then. Now the judge does, once `score` has asked it.
    unjudged = {row["id"] for row in rows} & {"q03", "q12", "q16"}
    assert calibration["run"] == "v1" and {row["id"] for row in found["left_out"]} == unjudged
    assert found["n"] + found["by_rule"] == len(rows) - len(unjudged) > 0
