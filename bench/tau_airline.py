"""τ-bench's airline trajectories, written out as spans and scored.

    python -m bench.tau_airline

Prints pass^k from the recorded rewards, and how well each tool metric predicts the reward.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import spanscore
from spanscore.emit import Recorder
from spanscore.report.numbers import interval

PUBLISHED = (0.420, 0.273, 0.220, 0.200)
PREDICTORS = ("tool_selection", "tool_arguments", "tool_order", "tool_loop", "tool_errors", "steps")


class ToolError(Exception):
    pass


def write_run(source: Path, folder: Path) -> tuple[Path, Path]:
    """Returns the traces and the gold set."""
    trajectories = [json.loads(line) for line in source.read_text(encoding="utf-8").splitlines()]
    traces, gold = folder / "airline.jsonl", folder / "gold.jsonl"
    rows = {}
    with Recorder(traces) as record:
        for trajectory in trajectories:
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
    gold.write_text("".join(json.dumps(row) + "\n" for row in rows.values()), encoding="utf-8")
    return traces, gold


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


def predictions(results, metric: str) -> list[np.ndarray]:
    """For each task, its trials' (score, reward), with higher scores the better ones."""
    sign = -1 if results.metrics[metric].better == "lower" else 1
    tasks = (zip(c.trials[metric], c.trials["reward"], strict=True) for c in results.cases)
    pairs = ([(sign * score, won) for score, won in task if score is not None] for task in tasks)
    return [np.array(task) for task in pairs if task]


def area_under_curve(tasks: list[np.ndarray]) -> float:
    scores, rewards = np.concatenate(tasks).T
    return roc_auc_score(rewards, scores)


def main() -> None:
    shared = Path(os.environ.get("SPANSCORE_SHARED", "../shared"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        traces, gold = write_run(shared / "data/tau_airline/trajectories.jsonl", folder)
        (folder / "gate.toml").touch()
        results = spanscore.score(traces, gold=gold, config=folder / "gate.toml")
    for rate, published in zip(results.metrics["reward"].pass_k, PUBLISHED, strict=True):
        print(f"pass^{rate.k} {interval(rate.mean, rate.low, rate.high)}, published {published}")
    flipping = sum(case.flips("reward", 1) for case in results.cases)
    print(f"{flipping} of {len(results.cases)} tasks flip\n")
    print("metric          trials  area under the ROC curve  balanced accuracy of a best score")
    rng = np.random.default_rng(0)
    for metric in PREDICTORS:
        tasks = predictions(results, metric)
        draws = rng.integers(len(tasks), size=(1000, len(tasks)))
        areas = [area_under_curve([tasks[index] for index in draw]) for draw in draws]
        low, high = np.percentile(areas, [2.5, 97.5])
        scores, rewards = np.concatenate(tasks).T
        summary = results.metrics[metric]
        accuracy = balanced_accuracy_score(rewards, abs(scores) == summary.best)
        print(
            f"{metric:15} {len(scores):6}  {area_under_curve(tasks):.2f} [{low:.2f}, {high:.2f}]"
            + (f"{accuracy:13.2f}" if summary.bounded else "")
        )


if __name__ == "__main__":
    main()
