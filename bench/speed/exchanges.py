"""What a made-up pipeline was asked, read and answered, and the scores that it should get."""

import random
from dataclasses import dataclass
from statistics import fmean

from bench.speed.prose import Writer, content_words


@dataclass(frozen=True)
class Shape:
    """The sizes of a workload. Lengths are in sentences, of about 85 characters."""

    cases: int
    passages: int = 4
    passage_length: int = 4
    answer_length: int = 3  # the mean: answers have from 1 to twice this, less 1
    facts: int = 2
    references: int = 1
    calls: int = 0  # the mean number of an agent's tool calls, in the same way
    tags: int = 5
    turns: int = 1  # cases in a conversation
    repeats: int = 1


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict


@dataclass(frozen=True)
class Exchange:
    gold: dict
    passages: dict[str, str]  # by document id, in the order of retrieval
    answer: str
    calls: list[Call]

    @property
    def question(self) -> str:
        return self.gold["query"]


def corpus(shape: Shape) -> dict[str, list[str]]:
    """The sentences of each document. There is one for each case, and some to spare."""
    writer = Writer(random.Random("corpus"))
    return {
        f"doc-{number}": [writer.statement() for _ in range(shape.passage_length)]
        for number in range(shape.cases + 2 * shape.passages)
    }


def exchanges(shape: Shape, version: int = 0) -> list[Exchange]:
    """One run. Its versions share their gold set, and each retrieves worse than the one before."""
    documents = corpus(shape)
    names = list(documents)
    pipeline = Writer(random.Random(version))
    rows, recall = _gold(shape, documents) * shape.repeats, 0.85 - 0.1 * version
    return [_exchange(row, documents, names, shape, pipeline, recall) for row in rows]


def right_scores(run: list[Exchange]) -> dict[str, float]:
    """Means that follow from how the run was made, worked out without spanscore."""
    answerable = [exchange for exchange in run if exchange.gold["answerable"]]
    scores = {
        "mrr": fmean(map(_reciprocal_rank, answerable)),
        "context_sufficiency": fmean(map(_share_of_facts, answerable)),
    }
    if run[0].calls:
        scores["tool_arguments"] = fmean(map(_share_of_calls, run))
    return scores


def _gold(shape: Shape, documents: dict[str, list[str]]) -> list[dict]:
    writer = Writer(rng := random.Random("gold"))
    rows: dict[str, dict] = {}
    for number, (name, sentences) in zip(range(shape.cases), documents.items(), strict=False):
        facts = rng.sample(sentences, min(shape.facts, len(sentences)))
        while (question := writer.question(facts[0])) in rows:
            pass
        row = {"id": f"q{number}", "query": question, "answerable": number % 20 != 19}
        row["tags"] = [f"topic-{number % shape.tags}"]
        if row["answerable"]:
            row["relevant_docs"] = [name]
            row["gold_facts"] = [fact.partition(" ")[2].removesuffix(".") for fact in facts]
            row["reference_answer"] = [writer.reworded(facts[0]) for _ in range(shape.references)]
        if shape.calls:
            calls = [_search(question)]
            calls += (_status(writer) for _ in range((shape.calls - 1) * (number % 3)))
            row["expected_tools"] = [vars(call) for call in calls]
        if shape.turns > 1:
            row["conversation"] = f"chat-{number // shape.turns}"
        rows[question] = row
    return list(rows.values())


def _exchange(
    row: dict,
    documents: dict[str, list[str]],
    names: list[str],
    shape: Shape,
    writer: Writer,
    recall: float,
) -> Exchange:
    rng = writer.rng
    relevant = row.get("relevant_docs", [])
    found = [name for name in rng.sample(names, shape.passages + 1) if name not in relevant]
    if relevant and rng.random() < recall:
        found.insert(min(int(rng.expovariate(1)), shape.passages - 1), relevant[0])
    found = found[: shape.passages]

    if rng.random() < 0.02 or not row["answerable"]:
        answer = writer.refusal()
    else:
        sentences = []
        share = random.Random(row["id"]).random()  # the same at every size, so that lengths scale
        for _ in range(1 + int(share * (2 * shape.answer_length - 1))):
            source = min(int(rng.expovariate(1)), shape.passages - 1)
            sentence = writer.reworded(rng.choice(documents[found[source]]))
            sentences.append(f"{sentence[:-1]} [{source + 1}]." if rng.random() < 0.5 else sentence)
        if relevant and relevant[0] in found and rng.random() < 0.8:
            sentences[0] = writer.reworded(row["reference_answer"][0])
        answer = " ".join(sentences)

    calls = [Call(**call) for call in row.get("expected_tools", ())]
    calls[1:] = (call if rng.random() < 0.85 else _status(writer) for call in calls[1:])
    return Exchange(row, {name: " ".join(documents[name]) for name in found}, answer, calls)


def _search(question: str) -> Call:
    return Call("search_docs", {"query": " ".join(content_words(question))})


def _status(writer: Writer) -> Call:
    return Call("get_status", {"name": " ".join(writer.words(3)), "days": writer.rng.randint(1, 9)})


def _reciprocal_rank(exchange: Exchange) -> float:
    ranks = {name: 1 / rank for rank, name in enumerate(exchange.passages, 1)}
    return ranks.get(exchange.gold["relevant_docs"][0], 0)


def _share_of_facts(exchange: Exchange) -> float:
    context = "\n".join(exchange.passages.values())
    return fmean(fact in context for fact in exchange.gold["gold_facts"])


def _share_of_calls(exchange: Exchange) -> float:
    return fmean(Call(**call) in exchange.calls for call in exchange.gold["expected_tools"])
