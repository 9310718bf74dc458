"""BM25, embeddings and their fusion. A retriever ranks passages for a query, best first."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from bench.experiment.chunking import Passage

Retriever = Callable[[str], list[Passage]]
Embedder = Callable[[Sequence[str]], np.ndarray]

EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"


def bm25(passages: Sequence[Passage]) -> Retriever:
    """Rank the passages that share a word with the query, after stemming and stop words."""
    import bm25s
    import Stemmer

    stemmer = Stemmer.Stemmer("english")

    def words(text: str) -> list[str]:
        return bm25s.tokenize(text, stemmer=stemmer, return_ids=False, show_progress=False)[0]

    index = bm25s.BM25()
    index.index([words(passage.text) for passage in passages], show_progress=False)
    return lambda query: [p for p in _ranked(passages, index.get_scores(words(query))) if p.score]


def dense(passages: Sequence[Passage], embed: Embedder) -> Retriever:
    """Rank by the cosine between embeddings."""
    vectors = embed([passage.text for passage in passages])
    return lambda query: _ranked(passages, vectors @ embed([query])[0])


def fused(*retrievers: Retriever, k: int = 60) -> Retriever:
    """Reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009), with its usual constant."""

    def retrieve(query: str) -> list[Passage]:
        scores: dict[Passage, float] = defaultdict(float)
        for retriever in retrievers:
            for rank, passage in enumerate(retriever(query), start=1):
                scores[replace(passage, score=None)] += 1 / (k + rank)
        return _ranked(scores.keys(), scores.values())

    return retrieve


def minilm() -> Embedder:
    """Unit-length sentence embeddings. The model is downloaded on first use."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDING_MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Leave the other cores to a local chat model.
    model = onnxruntime.InferenceSession(
        hf_hub_download(EMBEDDING_MODEL, "onnx/model.onnx"), options
    )

    def embed(text: str) -> np.ndarray:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        vector = model.run(None, inputs)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)

    return lambda texts: np.array([embed(text) for text in texts])


def _ranked(passages: Iterable[Passage], scores: Iterable[float]) -> list[Passage]:
    pairs = sorted(zip(passages, scores, strict=True), key=lambda pair: -pair[1])
    return [replace(passage, score=round(float(score), 5)) for passage, score in pairs]
