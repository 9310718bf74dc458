"""Retrieve, then answer. Both halves are plain functions, so either can be swapped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bench.experiment.chunking import Passage, fixed_chunks, load_corpus, section_chunks
from bench.experiment.retrieval import Retriever, bm25, dense, fused, minilm
from spanscore.emit import Recorder

if TYPE_CHECKING:
    from openai import OpenAI

Generator = Callable[[str, Sequence[Passage]], str]

INSTRUCTIONS = (
    "You answer an insurance customer's question from the numbered passages only. "
    "Reply in one or two short sentences. End each sentence with the number of the passage "
    "that it comes from, in square brackets, such as [2]. "
    'If the passages do not give the answer, reply only: "I don\'t know. The passages do not say."'
)


def v1() -> Retriever:
    """Fixed 280-character chunks and BM25."""
    return bm25(fixed_chunks(load_corpus()))


def v2() -> Retriever:
    """A chunk per section, and BM25 fused with embeddings."""
    passages = section_chunks(load_corpus())
    return fused(bm25(passages), dense(passages, minilm()))


RETRIEVERS = {"v1": v1, "v2": v2}


def prompt(query: str, passages: Sequence[Passage]) -> list[dict[str, str]]:
    """The fixed text comes first, where a server can cache it."""
    numbered = "\n".join(f"[{n}] {passage.text}" for n, passage in enumerate(passages, start=1))
    return [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": f"Passages:\n{numbered}\n\nQuestion: {query}"},
    ]


def chat_generator(client: "OpenAI", model: str, record: Recorder) -> Generator:
    def generate(query: str, passages: Sequence[Passage]) -> str:
        messages = prompt(query, passages)
        with record.chat(model, messages) as chat:
            completion = client.chat.completions.create(
                model=model, messages=messages, temperature=0, max_tokens=200
            )
            chat.openai_response(completion)
        return (completion.choices[0].message.content or "").strip()

    return generate


@dataclass(frozen=True)
class Pipeline:
    retrieve: Retriever
    generate: Generator
    record: Recorder
    top_k: int = 3

    def answer(self, query: str, case_id: str) -> str:
        with self.record.question(query, case_id=case_id) as question:
            with self.record.retrieval(query) as retrieval:
                passages = self.retrieve(query)[: self.top_k]
                retrieval.documents(
                    {"id": p.doc, "score": p.score, "content": p.text} for p in passages
                )
            answer = self.generate(query, passages)
            question.answer(answer)
        return answer
