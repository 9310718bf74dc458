"""What judging costs beside ragas and deepeval, against a scripted judge.

Each tool gets the same samples, and measures the five metrics that all three have.
The judge answers at once: how long a real one takes follows from the calls and their size.
"""

import json
import sys
from unittest.mock import patch

import numpy as np

from bench.data import ROOT, write_rows
from bench.markdown import table
from bench.speed import peers
from bench.speed.timing import SPANSCORE, scratch, timed
from tests.scripted_server import Response, ScriptedServer, overlap_judge

CASES = 60
CASE_CHARACTERS = 3_942
AT_ONCE = 16
SETTINGS = f'[judge]\nmodel = "scripted"\nconcurrency = {AT_ONCE}\n'
METRICS = (
    "faithfulness",
    "answer_relevancy",
    "answer_correctness",
    "context_precision",
    "context_recall",
)
ALL_METRICS = (*METRICS, "citation_support", "context_relevancy")


def samples():
    """Five passages of the experiment's corpus and an answer of three sentences, all distinct."""
    paths = sorted(ROOT.glob("bench/experiment/corpus/*.md"))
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


def measure(command, script, metrics, read_scores=list):
    """The cells of one tool's row. It stops unless every case got a score on every metric."""
    with scratch() as folder, ScriptedServer(script) as server:
        write_rows(folder / "samples.jsonl", samples())
        (folder / "gate.toml").write_text(SETTINGS, encoding="utf-8")
        with patch.dict("os.environ", OPENAI_BASE_URL=server.url, OPENAI_API_KEY="scripted"):
            first = timed(folder, *command, most=1)
            requests = list(server.requests)
            second = timed(folder, *command, most=1)
        scores = np.array(read_scores(json.loads((folder / "scores.json").read_bytes())), float)
    if scores.shape != (CASES, len(metrics)) or np.isnan(scores).any():
        sys.exit(f"{command} left cases without scores: {scores}")
    chats = [body for body in requests if "messages" in body]
    calls = (f"{count / CASES:.3g}" for count in (len(chats), len(requests) - len(chats)))
    size = round(sum(map(characters, chats)) / CASES)
    times = (f"{seconds:.1f} s" for seconds in (first.cpu, second.cpu))
    return len(metrics), *calls, size, *times, len(server.requests) - len(requests)


def measure_spanscore(metrics):
    def scores(results):
        return [[case["scores"][name] for name in metrics] for case in results["cases"]]

    flags = ["--metrics", ",".join(metrics), "--out", "scores.json"]
    return measure([*SPANSCORE, "score", "samples.jsonl", *flags], overlap_judge, metrics, scores)


def tables():
    rows = [["spanscore", *measure_spanscore(metrics)] for metrics in (ALL_METRICS, METRICS)]
    for peer in "ragas", "deepeval":
        command = [peers.program(peer), ROOT / "bench/judges/peers.py", peer, AT_ONCE]
        version = peers.REQUIREMENTS[peer][0].replace("==", " ")
        rows.append([version, *measure(command, peer_judge, METRICS)])
    per_case = ["Chat calls a case", "Embedding calls a case", "Characters sent a case"]
    runs = ["First run, CPU", "Cached run, CPU", "Its calls, in all"]
    yield table(["Tool", "Metrics", *per_case, *runs], rows)
