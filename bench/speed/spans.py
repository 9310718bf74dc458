"""An exchange as real libraries trace it: their recorded spans, with its text put in.

`rag` is LangChain under OpenInference, and `agent` is the OpenAI SDK under OpenTelemetry's GenAI
instrumentation. Here a span is as in OTLP JSON, but with its attributes as a plain dict.
"""

import json
import random
import re
from functools import cache
from pathlib import Path
from uuid import UUID

from bench.speed.exchanges import Exchange

RUNS = Path(__file__).parents[2] / "tests/data/runs"
RAG, AGENT = "openinference-langchain-rag", "otelgenai-openai-agent"
START, MILLISECOND = 1_798_890_000 * 10**9, 10**6


def rag(exchange: Exchange, start: int, rng: random.Random) -> list[dict]:
    documents = [
        {
            "id": str(UUID(int=random.Random(name).getrandbits(128))),
            "metadata": {"source": name, "page": 0},
            "page_content": text,
            "type": "Document",
        }
        for name, text in exchange.passages.items()
    ]
    context = "\n\n".join(exchange.passages.values())
    read, written = 30 + len(context) // 4, len(exchange.answer) // 4
    texts = {"question": exchange.question, "answer": exchange.answer, "context": context}
    texts |= {"read": str(read), "written": str(written), "total": str(read + written)}
    texts |= {"reply": f"chatcmpl-{rng.getrandbits(64):x}", "message": f"{rng.getrandbits(32):08x}"}
    in_json = {name: json.dumps(text)[1:-1] for name, text in texts.items()}
    in_json["documents"] = json.dumps(documents)

    template = _rag_template()
    trace, ids = _id(rng, 32), {span["spanId"]: _id(rng, 16) for span in template}
    first = int(template[-1]["startTimeUnixNano"])
    pace = rng.uniform(1, 3)
    spans = []
    for recorded in template:
        span = recorded | {"traceId": trace, "attributes": dict(recorded["attributes"])}
        span |= {key: ids[span[key]] for key in ("spanId", "parentSpanId") if key in span}
        for key in ("startTimeUnixNano", "endTimeUnixNano"):
            span[key] = str(start + int((int(span[key]) - first) * pace))
        attributes = span["attributes"]
        for key, value in attributes.items():
            if isinstance(value, list):
                values = (
                    in_json if value[0].startswith(("{", "[")) or "documents" in value else texts
                )
                text = "".join(values[part] if at % 2 else part for at, part in enumerate(value))
                attributes[key] = int(text) if key.startswith("llm.token_count") else text
        if attributes["openinference.span.kind"] == "RETRIEVER":
            for rank, document in enumerate(documents):
                prefix = f"retrieval.documents.{rank}.document"
                attributes[f"{prefix}.id"] = document["id"]
                attributes[f"{prefix}.content"] = document["page_content"]
                attributes[f"{prefix}.metadata"] = json.dumps(document["metadata"])
        if conversation := exchange.gold.get("conversation"):
            attributes["session.id"] = conversation
        spans.append(span)
    return spans


def agent(exchange: Exchange, start: int, rng: random.Random, at_once: int = 1) -> list[dict]:
    """Each model call is sent all earlier messages, and asks for `at_once` tool calls."""
    recorded = {span["attributes"]["gen_ai.operation.name"]: span for span in _recorded(AGENT)}
    trace, root, now = _id(rng, 32), _id(rng, 16), start
    spans = []

    def add(operation: str, parent: str, took: int, attributes: dict, **fields) -> str:
        span = recorded[operation] | {"traceId": trace, "spanId": _id(rng, 16)} | fields
        span |= {"startTimeUnixNano": str(now), "endTimeUnixNano": str(now + took)}
        span["attributes"] = span["attributes"] | {f"gen_ai.{k}": v for k, v in attributes.items()}
        spans.append(span | {"parentSpanId": parent})
        return span["spanId"]

    system = _text("system", "You are a helpdesk agent. Use the tools, then answer.")
    messages = [system, _text("user", exchange.question)]
    calls = exchange.calls
    for batch in [calls[at : at + at_once] for at in range(0, len(calls), at_once)] + [[]]:
        parts = [vars(call) | {"id": f"call_{_id(rng, 12)}", "type": "tool_call"} for call in batch]
        reply = _text("assistant", exchange.answer) | ({"parts": parts} if batch else {})
        sent = _compact(messages)
        received = _compact([reply | {"finish_reason": "tool_call" if batch else "stop"}])
        chat = {"input.messages": sent, "output.messages": received}
        chat |= {"usage.input_tokens": len(sent) // 5, "usage.output_tokens": len(received) // 5}
        chat["response.finish_reasons"] = ("tool_calls" if batch else "stop",)
        chat["response.id"] = f"chatcmpl-{_id(rng, 16)}"
        took = rng.randint(30, 90) * MILLISECOND
        add("chat", root, took, chat)
        now += took + MILLISECOND
        messages.append(reply)
        for call, part in zip(batch, parts, strict=True):
            hits = [
                {"id": name, "text": text, "score": round(1 / rank, 3)}
                for rank, (name, text) in enumerate(exchange.passages.items(), 1)
            ]
            searches = call.name == "search_docs"
            status = "{name}: operating normally for the next {days} day(s)"
            result = _compact(hits) if searches else status.format_map(call.arguments)
            tool = {"tool.name": call.name, "tool.call.id": part["id"], "tool.call.result": result}
            tool["tool.call.arguments"] = _compact(call.arguments)
            parent = add("execute_tool", root, MILLISECOND, tool, name=f"execute_tool {call.name}")
            if searches:
                ranking = _compact([{"id": hit["id"], "score": hit["score"]} for hit in hits])
                search = {"retrieval.query.text": call.arguments["query"]}
                search |= {"retrieval.documents": ranking, "retrieval.top_k": len(hits)}
                add("retrieval", parent, MILLISECOND // 2, search)
            now += 2 * MILLISECOND
            response = {"response": result, "id": part["id"], "type": "tool_call_response"}
            messages.append({"role": "tool", "parts": [response], "name": None})
    took, now = now - start, start
    add("invoke_agent", "", took, {}, spanId=root)
    return spans


def as_line(spans: list[dict]) -> str:
    """The spans as one export request: a line of OTLP JSON."""
    scopes: dict[str, dict] = {}
    for span in spans:
        fields = {key: value for key, value in span.items() if value != ""}
        resource, scope = fields.pop("resource"), fields.pop("scope")
        fields["attributes"] = [
            {"key": key, "value": _any_value(value)} for key, value in span["attributes"].items()
        ]
        scopes.setdefault(scope["name"], {"scope": scope, "spans": []})["spans"].append(fields)
    request = {"resourceSpans": [{"resource": resource, "scopeSpans": list(scopes.values())}]}
    return _compact(request) + "\n"


def as_phoenix_row(span: dict) -> dict:
    def typed(value) -> dict:
        return {"int_value" if isinstance(value, int) else "string_value": value}

    names = ("traceId", "spanId", "parentSpanId", "name", "startTimeUnixNano", "endTimeUnixNano")
    row = {re.sub("(?=[A-Z])", "_", name).lower(): span.get(name) for name in names}
    pairs = span["attributes"].items()
    return row | {"attributes": [{"key": key, "value": typed(value)} for key, value in pairs]}


@cache
def _recorded(run: str) -> list[dict]:
    """The spans of a recorded run's first trace, with the root last."""
    line = (RUNS / run / "traces.otlp.jsonl").read_text(encoding="utf-8").splitlines()[0]
    spans = [
        span
        | {"resource": resource["resource"], "scope": scope["scope"]}
        | {"attributes": {a["key"]: _plain_value(a["value"]) for a in span["attributes"]}}
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]
    first = [span for span in spans if span["traceId"] == spans[0]["traceId"]]
    return sorted(first, key=lambda span: "parentSpanId" not in span)


@cache
def _rag_template() -> list[dict]:
    """The recorded trace, where a value that varies is a list: text, a slot's name, text..."""
    case = json.loads((RUNS / RAG / "expected.json").read_text(encoding="utf-8"))[0]
    read, written = case["input_tokens"], case["output_tokens"]
    slots = {
        "documents": r'\[\{"id": .*"Document"\}\]',
        "context": r"(?:\n\n|\\n\\n)".join(map(re.escape, case["contexts"])),
        "question": re.escape(case["query"]),
        "answer": re.escape(case["answer"]),
        "reply": r"chatcmpl-\d+",
        "message": r"(?:(?<=lc_)|(?<=lc_run--))[0-9a-f]{8}",
    }
    for name, count in {"read": read, "written": written, "total": read + written}.items():
        slots[name] = rf"(?<![\w.-]){count}(?![\w.-])"
    pattern = re.compile("|".join(f"(?P<{name}>{slot})" for name, slot in slots.items()))

    def with_slots(value):
        parts = pattern.sub(lambda slot: f"\0{slot.lastgroup}\0", str(value)).split("\0")
        return parts if parts[1:] else value

    return [
        span
        | {
            "attributes": {
                key: with_slots(value)
                for key, value in span["attributes"].items()
                if not key.startswith("retrieval.documents")
            }
        }
        for span in _recorded(RAG)
    ]


def _plain_value(value: dict):
    if "arrayValue" in value:
        return tuple(map(_plain_value, value["arrayValue"]["values"]))
    return int(value["intValue"]) if "intValue" in value else value["stringValue"]


def _any_value(value) -> dict:
    if isinstance(value, tuple):
        return {"arrayValue": {"values": list(map(_any_value, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def _text(role: str, content: str) -> dict:
    return {"role": role, "parts": [{"content": content, "type": "text"}], "name": None}


def _compact(value) -> str:
    return json.dumps(value, separators=(",", ":"))


def _id(rng: random.Random, digits: int) -> str:
    return f"{rng.getrandbits(4 * digits):0{digits}x}"
