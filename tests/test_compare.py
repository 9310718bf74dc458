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
