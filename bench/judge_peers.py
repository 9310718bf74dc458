"""ragas or deepeval on a samples file, for bench/judge_cost.py. Runs in the peer's environment."""

import asyncio
import json
import sys
from pathlib import Path

MODEL = "gpt-4.1"  # only a name, for which both tools use structured output
AT_ONCE = 16


async def ragas(rows):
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
    slots = asyncio.Semaphore(AT_ONCE)

    async def score(row, metric, needs):
        fields = {
            "response": row["answer"],
            "reference": row["reference_answer"],
            "retrieved_contexts": row["contexts"],
        }
        async with slots:
            return await metric.ascore(row["query"], **{n: fields[n] for n in needs})

    await asyncio.gather(*(score(row, *metric) for row in rows for metric in metrics))


def deepeval(rows):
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
    evaluate(
        cases,
        [*(kind(model=MODEL, include_reason=False) for kind in kinds), correctness],
        async_config=AsyncConfig(max_concurrent=AT_ONCE),
        cache_config=CacheConfig(use_cache=True),
        display_config=DisplayConfig(show_indicator=False, print_results=False),
    )


if __name__ == "__main__":
    peer, path = sys.argv[1:]
    samples = [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
    asyncio.run(ragas(samples)) if peer == "ragas" else deepeval(samples)
