"""The retriever that bench/sweeps/real.py tunes, as a function for `spanscore run --call`.

SWEEP_CORPUS names a folder of text files.
No model answers: `input_tokens` counts what one would be given, the question and its passages.
"""

import os
import shelve
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from bench.data import CACHE, read_corpus
from bench.experiment.chunking import fixed_chunks
from bench.experiment.retrieval import EMBEDDING_MODEL, Retriever, bm25, dense, fused, minilm


def retrieve(question: str, chunk: int, k: int, retriever: str) -> dict:
    """A samples row with the top `k` chunks of `chunk` characters, by bm25, dense or hybrid."""
    passages = _retriever(chunk, retriever)(question)[:k]
    prompt = "\n".join([*(passage.text for passage in passages), question])
    return {
        "contexts": [{"id": passage.doc, "text": passage.text} for passage in passages],
        "input_tokens": len(_tokenizer().encode(prompt).ids),
        "output_tokens": 0,
    }


@cache
def _retriever(chunk: int, kind: str) -> Retriever:
    passages = fixed_chunks(read_corpus(Path(os.environ["SWEEP_CORPUS"])), chunk)
    if kind == "hybrid":
        return fused(bm25(passages), dense(passages, _embed))
    return bm25(passages) if kind == "bm25" else dense(passages, _embed)


def _embed(texts: Sequence[str]) -> np.ndarray:
    CACHE.mkdir(parents=True, exist_ok=True)
    with shelve.open(str(CACHE / "embeddings")) as known:
        for text in texts:
            if text not in known:
                known[text] = _model()([text])[0]
        return np.array([known[text] for text in texts])


_model = cache(minilm)


@cache
def _tokenizer() -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDING_MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
