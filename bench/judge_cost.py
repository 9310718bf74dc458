"""What judging costs beside ragas and deepeval, against a scripted judge with 200 ms latency.

    python -m bench.judge_cost [--no-peers]

spanscore measures seven metrics, and each peer the five that it shares with the other.
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.speed import peers
from bench.speed.timing import timed
from tests.scripted_server import Response, ScriptedServer, overlap_judge

CASES = 60
CASE_CHARACTERS = 3_942
LATENCY_SECONDS = 0.2
HERE = Path(__file__).resolve().parent
METRICS = (
    "faithfulness,citation_support,answer_relevancy,answer_correctness,"
    "context_precision,context_recall,context_relevancy"
)


def samples():
    """Five passages of the experiment's corpus and an answer of three sentences, all distinct."""
    paths = sorted((HERE / "experiment/corpus").glob("*.md"))
    corpus = " ".join(" ".join(path.read_text(encoding="utf-8") for path in paths).split())
    for n in range(CASES):
        query = f"What is the deductible on policy {n}, and when is it waived?"
        reference = f"Policy {n} has a deductible of {500 + n} EUR. Another's fault waives it."
        answer = (
            f"Repairs under policy {n} carry a deductible of {500 + n} EUR per collision [1]. "
            f"It is waived on policy {n} when another driver is found wholly at fault [1]. "
            f"You must report the collision within {7 + n} days of the accident [2]."
        )
        size = (CASE_CHARACTERS - len(query + reference + answer)) // 5
        passages = [corpus[n * 97 + i * size :][:size] for i in range(5)]
        fields = {"query": query, "reference_answer": reference, "answer": answer}
        yield {"id": str(n), **fields, "contexts": passages}


def peer_judge(body):
    """A reply with every field that either peer asks for, distinct for each request."""
    if "input" in body:
        texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
        vectors = [{"index": n, "embedding": [0.6, 0.8]} for n in range(len(texts))]
        return Response({"data": vectors})
    asked = json.dumps(body)
    said = [f"Statement {n} is about as long as a sentence: {hash(asked)}." for n in range(3)]
    verdicts = [{"statement": s, "reason": "Stated.", "verdict": 1, "attributed": 1} for s in said]
    count = 5 if "ContextualPrecisionVerdict" in asked else 3
    return {
        **dict.fromkeys(("truths", "claims", "statements"), said),
        **({"statements": verdicts} if "NLIStatementOutput" in asked else {}),
        **{"classifications": verdicts, "TP": verdicts, "FP": [], "FN": []},
        **{"question": said[0], "noncommittal": 0, "reason": "Stated.", "verdict": 1, "score": 9},
        "verdicts": [{"verdict": "yes", "reason": "Stated."}] * count,
    }


def characters(body):
    schema = body.get("response_format") or body.get("tools") or ""
    contents = [message["content"] for message in body["messages"]]
    texts = [c if isinstance(c, str) else "".join(p["text"] for p in c) for c in contents]
    return len("".join(texts)) + len(json.dumps(schema))


def measure(name, command, script, folder):
    (folder / "samples.jsonl").write_text("\n".join(map(json.dumps, samples())), encoding="utf-8")
    (folder / "gate.toml").write_text('[judge]\nmodel = "scripted"\n', encoding="utf-8")
    with ScriptedServer(script, LATENCY_SECONDS) as server:
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="scripted")
        cold = timed(folder, *command, most=1)
        chats = [body for body in server.requests if "messages" in body]
        others = len(server.requests) - len(chats)
        warm = timed(folder, *command)
    calls = f"{len(chats) / CASES:.3g}" + (f", and {others / CASES:.3g} to embed" if others else "")
    size = sum(map(characters, chats)) / CASES
    print(f"| {name} | {calls} | {size:,.0f} | {cold.wall:.1f} | {warm.cpu:.2f} |", flush=True)


def main():
    print("| Tool | Calls per case | Characters per case | Cold, wall s | Warm, CPU s |")
    print("|---|---|---|---|---|")
    ours = [sys.executable, "-m", "spanscore", "score", "samples.jsonl", "--metrics", METRICS]
    with TemporaryDirectory() as folder:
        measure("spanscore", ours, overlap_judge, Path(folder))
    for peer in () if "--no-peers" in sys.argv else ("ragas", "deepeval"):
        command = [peers.program(peer), HERE / "judge_peers.py", peer, "samples.jsonl"]
        with TemporaryDirectory() as folder:
            measure(peer, command, peer_judge, Path(folder))


if __name__ == "__main__":
    main()
