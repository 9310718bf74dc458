"""python peers.py ragas|deepeval AT_ONCE

Writes each sample's scores to scores.json. cost.py runs it in the peer's own environment.
"""

import asyncio
import json
import sys
from pathlib import Path

MODEL = "gpt-4.1"  # only a name, for which both tools use structured output


async def ragas(rows, at_once):
    from openai import AsyncOpenAI
    from ragas.cache import DiskCacheBackend
    from ragas.embeddings import OpenAIEmbeddings
    from ragas.llms import llm_factory
    from ragas.metrics import collections

    client, cache = AsyncOpenAI(), DiskCacheBackend()
    llm = llm_factory(MODEL, client=client, cache=cache)
    embeddings = OpenAIEmbeddings(client, cache=cache)
    metrics = [
        (collections.Faithfulness(llm), ("response", "retrieved_contexts")),
        (collections.AnswerRelevancy(llm, embeddings), ("response",)),
        (collections.AnswerCorrectness(llm, embeddings), ("response", "reference")),
        (collections.ContextPrecision(llm), ("reference", "retrieved_contexts")),
        (collections.ContextRecall(llm), ("reference", "retrieved_contexts")),
    ]
    slots = asyncio.Semaphore(at_once)

    async def score(row, metric, needs):
        fields = {
            "response": row["answer"],
            "reference": row["reference_answer"],
            "retrieved_contexts": row["contexts"],
        }
        async with slots:
            return (await metric.ascore(row["query"], **{n: fields[n] for n in needs})).value

    cases = (asyncio.gather(*(score(row, *metric) for metric in metrics)) for row in rows)
    return await asyncio.gather(*cases)


def deepeval(rows, at_once):
    """Its leanest set-up: no reasons, and G-Eval with fixed steps."""
    from deepeval import evaluate, metrics
    from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
    from deepeval.test_case import LLMTestCase, LLMTestCaseParams

    kinds = (
        metrics.FaithfulnessMetric,
        metrics.AnswerRelevancyMetric,
        metrics.ContextualPrecisionMetric,
        metrics.ContextualRecallMetric,
    )
    correctness = metrics.GEval(
        name="Correctness",
        evaluation_steps=["Check whether the actual output gives the expected output's facts."],
        evaluation_params=[LLMTestCaseParams.ACTUAL_OUTPUT, LLMTestCaseParams.EXPECTED_OUTPUT],
        model=MODEL,
    )
    cases = [
        LLMTestCase(
            input=row["query"],
            actual_output=row["answer"],
            expected_output=row["reference_answer"],
            retrieval_context=row["contexts"],
        )
        for row in rows
    ]
    results = evaluate(
        cases,
        [*(kind(model=MODEL, include_reason=False) for kind in kinds), correctness],
        async_config=AsyncConfig(max_concurrent=at_once),
        cache_config=CacheConfig(use_cache=True),
        display_config=DisplayConfig(show_indicator=False, print_results=False),
    )
    return [[metric.score for metric in case.metrics_data] for case in results.test_results]


if __name__ == "__main__":
    peer, at_once = sys.argv[1], int(sys.argv[2])
    samples = [json.loads(line) for line in Path("samples.jsonl").read_bytes().splitlines()]
    scores = asyncio.run(ragas(samples, at_once)) if peer == "ragas" else deepeval(samples, at_once)
    Path("scores.json").write_text(json.dumps(scores), encoding="utf-8")
