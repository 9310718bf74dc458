import random
from collections import Counter
from itertools import permutations, product

import pytest
from helpers import scores, write_rows
from scipy.optimize import linear_sum_assignment

from bench.tau_airline import write_run
from spanscore.metrics.agent import tool_arguments, tool_loop, tool_order, tool_selection
from spanscore.metrics.call_marks import mark_calls
from spanscore.model.case import Case, ExpectedTool, GoldRow, ToolCall

PERFECT = {
    "tool_selection": 1,
    "tool_arguments": 1,
    "tool_order": 1,
    "tool_loop": 0,
    "tool_errors": 0,
}


def call(name, result="ok", failed=False, **arguments):
    return {"name": name, "arguments": arguments, "result": result, "failed": failed}


def expect(name, **arguments):
    return {"name": name, "arguments": arguments}


def faults(cli, expected, calls, **fields):
    """The scores that fall short of the best."""
    row = {"id": "q", "query": "Do it.", "answer": "Done."} | fields
    found = scores(cli, [row | {"expected_tools": expected, "tool_calls": calls}])["q"]
    return {
        n: round(found[n], 3) for n, best in PERFECT.items() if found.get(n) not in (best, None)
    }


def test_rightly_calling_a_tool_twice_is_perfect(cli):
    expected = [expect("weather", city="Oslo"), expect("weather", city="Rome")]
    assert faults(cli, expected, [call("weather", city="Oslo"), call("weather", city="Rome")]) == {}


def test_arguments_compare_as_json(cli):
    expected = [expect("book", seats=3, who={"a": 1, "b": [1, 2]})]
    assert faults(cli, expected, [call("book", who={"b": [1.0, 2], "a": 1}, seats=3.0, x=0)]) == {}
    for seats in ("3", 4, None):
        calls = [call("book", seats=seats, who={"a": 1, "b": [1, 2]})]
        assert faults(cli, expected, calls) == {"tool_arguments": 0}
    assert faults(cli, [expect("set", on=True)], [call("set", on=1)]) == {"tool_arguments": 0}


def test_a_loose_expectation_leaves_the_call_that_a_strict_one_needs(cli):
    expected = [expect("get", a=1), expect("get", a=1, b=2)]
    assert faults(cli, expected, [call("get", a=1, b=2), call("get", a=1, b=3)]) == {}


def test_an_extra_call_lowers_selection(cli):
    assert faults(cli, ["get"], [call("get"), call("delete")]) == {"tool_selection": 0.667}
    calls = [call("pay", to=1), call("pay", to=2)]
    assert faults(cli, [expect("pay", to=1)], calls) == {"tool_selection": 0.667}


def test_a_forbidden_tool_scores_zero(cli):
    calls = [call("get"), call("delete")]
    assert faults(cli, ["get"], calls, forbidden_tools=["delete"]) == {"tool_selection": 0}


def test_expecting_no_tool(cli):
    assert faults(cli, [], []) == {}
    assert faults(cli, [], [call("get")]) == {"tool_selection": 0}


def test_loops_and_cycles(cli):
    assert faults(cli, ["get"], [call("get")] * 20) == {"tool_loop": 0.95}
    assert faults(cli, ["a", "b"], [call("a"), call("b")] * 3) == {"tool_loop": 0.667}
    stuck = [call("get", "down", failed=True)] * 10
    assert faults(cli, ["get"], stuck) == {"tool_loop": 0.7, "tool_errors": 1}


def test_retrying_and_polling_are_not_faults_of_the_agent(cli):
    retried = [call("get", "timeout", failed=True, id=1), call("get", id=1)]
    assert faults(cli, [expect("get", id=1)], retried) == {"tool_errors": 0.5}
    polled = [call("status", state, job=7) for state in ("queued", "running", "running", "done")]
    assert faults(cli, [expect("status", job=7)], polled) == {}
    assert faults(cli, ["status"], polled + polled[-1:]) == {"tool_loop": 0.2}


def test_order(cli):
    assert faults(cli, ["a", "b", "c"], [call("b"), call("c"), call("a")]) == {"tool_order": 0.667}


def lcs(first, second):
    if not first or not second:
        return 0
    if first[0] == second[0]:
        return 1 + lcs(first[1:], second[1:])
    return max(lcs(first[1:], second), lcs(first, second[1:]))


def test_parallel_calls_count_in_their_best_order():
    rng = random.Random(2)
    for _ in range(150):
        expected = rng.choices("abc", k=rng.randint(1, 4))
        batches = [rng.choices("abc", k=rng.randint(1, 3)) for _ in range(rng.randint(0, 2))]
        orders = (sum(order, ()) for order in product(*map(permutations, batches)))
        case = Case(
            GoldRow("q", "?", expected_tools=tuple(map(ExpectedTool, expected))),
            tool_calls=tuple(
                ToolCall(n, batch=i) for i, batch in enumerate(batches) for n in batch
            ),
        )
        assert tool_order(case).value == max(lcs(expected, o) for o in orders) / len(expected)


def test_pass_k_and_flips(cli):
    outcomes = {"steady": "1111", "flaky": "1100", "lost": "0000"}
    rows = [{"id": id, "reward": int(won)} for id, trials in outcomes.items() for won in trials]
    path = write_rows("trials.jsonl", rows)
    rates = cli("score", path, "--json").json["metrics"]["reward"]["pass_k"]
    assert [rate["mean"] for rate in rates] == pytest.approx([1 / 2, 7 / 18, 1 / 3, 1 / 3])
    assert "reward flips on 1 case: flaky" in cli("score", path).text


def test_the_published_pass_k_of_tau_bench(cli, shared, tmp_path):
    traces, gold = write_run(shared / "data/tau_airline/trajectories.jsonl", tmp_path)
    reward = cli("score", traces, "--gold", gold, "--json").json["metrics"]["reward"]
    assert [round(rate["mean"], 3) for rate in reward["pass_k"]] == [0.420, 0.273, 0.220, 0.200]


@pytest.mark.parametrize(
    ("results", "marked"),
    [
        (["pending", "pending", "pending", "done"], []),
        (["pending", "done", "done", "done"], [2, 3]),
        (["same", "same"], [1]),
        ([None, None, None, None, None], [3, 4]),  # failures
    ],
)
def test_the_calls_that_count_as_a_loop_are_marked(results, marked):
    calls = tuple(ToolCall("poll", {}, r, r is None, at) for at, r in enumerate(results))
    case = Case(GoldRow("q", "Done yet?"), tool_calls=calls)
    assert [at for at, mark in enumerate(mark_calls(case)) if "repeat" in mark.problems] == marked
    assert tool_loop(case).value == len(marked) / len(calls)


def test_the_marks_on_calls_add_up_to_the_scores():
    draw = random.Random(3)
    for _ in range(500):
        expected = tuple(
            ExpectedTool(draw.choice("ab"), draw.choice([None, {"n": 1}, {"n": 2}]))
            for _ in range(draw.randint(1, 4))
        )
        calls = tuple(
            ToolCall(
                draw.choice("abc"),
                {"n": draw.randint(1, 3)},
                draw.choice("xy"),
                not draw.randrange(5),
                batch,
            )
            for batch in sorted(draw.choices(range(6), k=draw.randint(1, 6)))
        )
        case = Case(GoldRow("q", "?", expected_tools=expected), tool_calls=calls)
        marks = mark_calls(case)
        found = Counter(problem for mark in marks for problem in mark.problems)
        met = [mark.expected for mark in marks if mark.expected is not None]
        assert len(met) == len(set(met))
        assert tool_selection(case).value == 2 * len(met) / (
            len(met) + found["extra"] + len(expected)
        )
        assert tool_order(case).value == (len(met) - found["out_of_order"]) / len(expected)
        assert tool_loop(case).value == found["repeat"] / len(calls)
        if strict := [at for at, tool in enumerate(expected) if tool.arguments]:
            right = len(set(strict) & set(met)) - found["wrong_arguments"]
            assert tool_arguments(case).value == right / len(strict)


def test_arguments_are_matched_as_well_as_any_assignment_could():
    draw = random.Random(0)

    def arguments(most):
        return {key: draw.randrange(2) for key in draw.sample("abc", draw.randint(0, most))}

    for _ in range(200):
        wanted, made = [arguments(2) for _ in range(4)], [arguments(3) for _ in range(4)]
        best = max(
            sum(tool.items() <= call.items() for tool, call in zip(wanted, order, strict=True))
            for order in permutations(made)
        )
        gold = GoldRow("q", "?", expected_tools=tuple(ExpectedTool("t", a) for a in wanted))
        case = Case(gold, tool_calls=tuple(ToolCall("t", a) for a in made))
        assert tool_arguments(case).value == best / 4


def test_many_calls_of_one_tool_are_matched_as_well_as_scipy_does():
    draw = random.Random(0)

    def arguments(least):
        keys = draw.sample("abcd", draw.randint(least, least + 2))
        return {key: draw.choice([0, 1, "x", None, [0], [1, 0]]) for key in keys}

    for _ in range(40):
        wanted, made = [arguments(0) for _ in range(30)], [arguments(2) for _ in range(25)]
        fits = [[tool.items() <= call.items() for call in made] for tool in wanted]
        best = sum(fits[i][j] for i, j in zip(*linear_sum_assignment(fits, True), strict=True))
        gold = GoldRow("q", "?", expected_tools=tuple(ExpectedTool("t", a) for a in wanted))
        case = Case(gold, tool_calls=tuple(ToolCall("t", a) for a in made))
        assert tool_arguments(case).value == best / 30


def test_a_wrong_call_stands_for_the_expected_call_that_it_is_nearest_to():
    expected = tuple(ExpectedTool("t", {"id": n, "day": n, "unit": "kg"}) for n in range(12))
    calls = tuple(ToolCall("t", {"id": n, "day": n, "unit": "lb"}) for n in reversed(range(12)))
    marks = mark_calls(Case(GoldRow("q", "?", expected_tools=expected), tool_calls=calls))
    assert [mark.expected for mark in marks] == list(reversed(range(12)))


def test_thousands_of_calls_in_one_case_are_scored():
    gold = GoldRow("q", "?", expected_tools=(ExpectedTool("t"), ExpectedTool("u")) * 2000)
    calls = tuple(ToolCall("tu"[at % 2], {}, batch=at) for at in range(3000))
    assert tool_order(Case(gold, tool_calls=calls)).value == 0.75
