from pathlib import Path

import pytest
from score_tables import ones, results, save, zeros


def test_each_run_is_paired_with_the_first(cli):
    first = save("a", {"mrr": ones(10), "error_rate": zeros(6)})
    second = save("b", {"mrr": ones(4, start=8), "error_rate": zeros(1)})
    found = cli("compare", first, second, "--json").json["metrics"]
    assert found["mrr"]["delta"] == pytest.approx(0.1)
    assert [found["mrr"][key] for key in ("wins", "ties", "losses")] == [8, 50, 2]
    assert [found["error_rate"][key] for key in ("wins", "ties", "losses")] == [5, 55, 0]
    three = cli("compare", first, second, save("c", {"mrr": ones()}), "--json").json
    assert [(c["baseline"], c["candidate"]) for c in three] == [("a", "b"), ("a", "c")]
    assert three[1]["incomparable"] == {"error_rate": "not measured in the candidate"}
    shown = cli("compare", first, second)
    assert shown.code == 0 and "+0.100 [" in shown.out


def test_different_signatures_are_never_compared(cli):
    runs = save("a", results({"mrr": ones()})), save("b", results({"mrr": zeros()}, signature="v2"))
    done = cli("compare", *runs, "--json")
    assert (done.code, done.json["metrics"]) == (3, {})
    assert "signatures differ" in done.err


def test_one_run_is_not_enough(cli):
    done = cli("compare", save("a", {"mrr": ones()}))
    assert done.code == 2 and "Name another" in done.text


def test_comparisons_say_what_differs_between_the_runs(cli):
    old = results({"mrr": ones()}, params={"k": 4, "model": "m"}, recorded="2027-01-04T09:00:00Z")
    new = results(
        {"mrr": ones()}, params={"k": None, "model": "m", "rerank": True}, commit="3f" * 20
    )
    new.recorded = "2027-02-01T09:00:00Z"
    runs = save("a", old), save("b", new)
    words = (
        "Differs in k 4 → null, rerank unset → true; commit unknown → 3f3f3f3f. Recorded 2027-01-04"
    )
    for command in ("compare", *runs), ("gate", runs[1], "--baseline", runs[0], "--markdown", "m"):
        assert words in cli(*command).text
        assert cli(*command, "--json").json["provenance"] == {
            "params": {"k": [4, None], "rerank": [None, True]},
            "unset": {"rerank": [0]},
            "commit": [None, new.commit],
            "recorded": [old.recorded, new.recorded],
        }
    assert words in Path("m").read_text(encoding="utf-8")


def test_many_runs_are_ranked_on_one_screen(cli):
    done = cli("compare", *(save(f"run{lost}", {"mrr": ones(lost)}) for lost in range(12)))
    assert done.code == 0 and "spanscore rank" in done.text and done.out.count("\n") < 30
