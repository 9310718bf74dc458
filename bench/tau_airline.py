"""τ-bench's airline trajectories, written out as spans and scored.

It gives pass^k from the recorded rewards, and how well each tool metric predicts the reward.
"""

from pathlib import Path

import spanscore
from bench.data import DATA, read_rows, write_rows
from bench.markdown import table
from bench.resampling import auc, with_interval
from spanscore.emit import Recorder

PUBLISHED = (0.420, 0.273, 0.220, 0.200)
PREDICTORS = ("tool_selection", "tool_arguments", "tool_order", "tool_loop", "tool_errors", "steps")


class ToolError(Exception):
    pass


def write_run(source: Path, folder: Path) -> tuple[Path, Path]:
    """Returns the traces and the gold set."""
    traces = folder / "airline.jsonl"
    rows = {}
    with Recorder(traces) as record:
        for trajectory in read_rows(source):
            task = str(trajectory["task_id"])
            expected = trajectory["expected_tool_calls"]
            rows[task] = {
                "id": task,
                "query": trajectory["instruction"],
                "expected_tools": expected,
            }
            with record.question(trajectory["instruction"], case_id=task) as question:
                question.answer(replay(record, trajectory["messages"]))
                question.score("reward", trajectory["reward"])
    return traces, write_rows(folder / "gold.jsonl", rows.values())


def replay(record: Recorder, messages: list[dict]) -> str:
    """Records each model call and tool call, and returns the agent's last words."""
    requested, said = {}, ""
    for position, message in enumerate(messages):
        if message["role"] == "assistant":
            requested |= {call["id"]: call["function"] for call in message.get("tool_calls") or ()}
            said = message["content"] or said
            with record.chat("gpt-4o", messages[max(0, position - 3) : position]) as chat:
                chat.response(message["content"] or "")
        elif message["role"] == "tool":
            call = requested[message["tool_call_id"]]
            try:
                with record.tool(call["name"], call["arguments"]) as tool:
                    tool.result(message["content"])
                    if message["content"].startswith("Error"):
                        raise ToolError(message["content"])
            except ToolError:
                pass
    return said


def prediction(results: spanscore.Results, metric: str) -> list:
    """How well a metric tells the trials that earned the reward from those that did not."""
    sign = -1 if results.metrics[metric].better == "lower" else 1
    trials = [
        (case.id, reward, sign * score)
        for case in results.cases
        for score, reward in zip(case.trials[metric], case.trials["reward"], strict=True)
        if score is not None
    ]
    return [f"`{metric}`", len(trials), with_interval(auc, *zip(*trials, strict=True))]


def tables():
    traces, gold = write_run(DATA / "tau_airline/trajectories.jsonl", Path.cwd())
    results = spanscore.score(traces, gold=gold)
    rates = results.metrics["reward"].pass_k
    rows = {"spanscore": [rate.mean for rate in rates], "As published": PUBLISHED}
    yield table(
        ["", *(f"pass^{rate.k}" for rate in rates)],
        ([name, *(f"{mean:.3f}" for mean in means)] for name, means in rows.items()),
    )
    yield table(["Metric", "Trials", "AUC"], (prediction(results, name) for name in PREDICTORS))
