"""Chat messages, in the shapes of the model vendors, the frameworks and the GenAI conventions."""

from typing import Any

from spanscore.dialects.step import Message, Request
from spanscore.dialects.values import as_name, as_text, decode, decode_repr, first

MAX_DEPTH = 12
ROLES = {
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("chatbot", "tool-call", "tool_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessage", "ipython"), "tool"),
    **dict.fromkeys(("tool-response", "tool_response"), "tool"),
}
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "system_prompt")
_LIST_KEYS = (
    *("messages", "contents", "choices", "candidates", "generations", "message"),
    *("input", "prompt", "prompts", "output", "kwargs", "args", "data", "replies"),
)
_REQUEST_TYPES = {"tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call"}
_RESULT_TYPES = {"tool_call_response", "tool-result", "tool_result", "function_call_output"}
_UNSPOKEN_TYPES = {"reasoning", "thinking", "redacted_thinking", "blob", "uri", "file", "image"}
_REQUEST_KEYS = ("function_call", "functionCall", "toolUse", "tool_call")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult", "tool_call_result")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "tool_use_id", "id")


def read_messages(value: Any, role: str, depth: int = 0) -> list[Message]:
    """The messages in a decoded value. Bare text is spoken by `role`."""
    if type(value) is str and type(value := decode_repr(value)) is str:
        return [Message(role, value)]
    if depth > MAX_DEPTH:
        return []
    if type(value) is list:
        return _from_list(value, role, depth)
    if type(value) is not dict:
        return []
    if speaker := role_of(value):
        return _from_message(value, speaker, depth)
    if _is_part(value):
        return _from_parts([value], role, depth)
    for key in _LIST_KEYS:
        if value.get(key) and (found := read_messages(value[key], role, depth + 1)):
            return _instructions(value, depth) + found if role == "user" else found
    if type(value.get("content")) is dict:
        return read_messages(value["content"], role, depth + 1)
    return _from_message(value, role, depth)


def read_reply(value: Any) -> Message | None:
    """What a model said. Of several choices, the first is the one that programs use."""
    if type(value) is dict and type(value.get("choices")) is list:
        value = value["choices"][:1]
    messages = read_messages(value, "assistant")
    if len(messages) == 1 and messages[0].role == "assistant":
        return messages[0]
    said = [message for message in messages if message.role == "assistant"]
    if not said:
        return None
    text = next((message.text for message in said if message.text), "")
    return Message("assistant", text, tuple(r for message in said for r in message.requests))


def role_of(fields: dict[str, Any]) -> str | None:
    """Who speaks, if this is a message. LangChain gives a type where others give a role."""
    role = fields.get("role")
    if role is None and ("content" in fields or "data" in fields):
        role = fields.get("type")
    if type(role) is not str:
        return None
    return ROLES.get(role) or ROLES.get(role.lower().rpartition(".")[2].replace("message", ""))


def last_user_text(messages: list[Message] | tuple[Message, ...]) -> str | None:
    for message in reversed(messages):
        if message.role == "user" and message.text:
            return message.text
    return None


def read_request(fields: Any) -> Request | None:
    if type(fields) is not dict:
        return None
    function = fields["function"] if type(fields.get("function")) is dict else fields
    name = as_name(first(function, ("name", "toolName", "tool_name")))
    arguments = decode(first(function, ("arguments", "args", "input", "tool_kwargs")))
    call_id = as_name(first(fields, _CALL_ID_KEYS))
    return Request(name, arguments, call_id) if name else None


def result_text(value: Any, depth: int = 0) -> str:
    """A tool's result, less the wrappers that carry it to the model."""
    if type(value) is str:
        return value
    if type(value) is dict and value.keys() == {"result"}:
        value = value["result"]
    if type(value) is list and value and depth < MAX_DEPTH:
        if all(type(part) is dict and _is_result_part(part) for part in value):
            return "\n".join(result_text(part, depth + 1) for part in value)
    elif type(value) is dict and depth < MAX_DEPTH and _is_result_part(value):
        return result_text(first(value, ("text", "json", "value", "content")), depth + 1)
    return as_text(value)


def _is_result_part(fields: dict[str, Any]) -> bool:
    kind = fields.get("type") or fields.get("block_type")
    return kind in ("text", "json") or fields.keys() in ({"text"}, {"json"})


def _instructions(request: dict[str, Any], depth: int) -> list[Message]:
    config = request.get("config")
    system = first(config | request if type(config) is dict else request, _SYSTEM_KEYS)
    return [Message("system", m.text) for m in read_messages(system, "system", depth + 1)]


def _from_list(items: list[Any], role: str, depth: int) -> list[Message]:
    if items and type(items[0]) is dict and _is_part(items[0]) and not any(map(_has_role, items)):
        return _from_parts(items, role, depth)
    messages = []
    for item in items:
        if (
            type(item) is dict
            and type(parts := item.get("parts")) is list
            and (speaker := role_of(item))
        ):
            messages += _from_parts(parts, speaker, depth)  # the usual case, by the short way
        else:
            messages += read_messages(item, role, depth + 1)
    return messages


def _has_role(item: Any) -> bool:
    return type(item) is dict and "role" in item


def _is_part(fields: dict[str, Any]) -> bool:
    if "role" in fields or "message" in fields or "messages" in fields:
        return False
    kind = fields.get("type")
    if type(kind) is str:
        return kind.endswith("text") or kind in _PART_TYPES
    return "text" in fields or not _PART_KEYS.isdisjoint(fields)


_PART_TYPES = _REQUEST_TYPES | _RESULT_TYPES | _UNSPOKEN_TYPES
_PART_KEYS = {*_REQUEST_KEYS, *_RESULT_KEYS}


def _from_message(fields: dict[str, Any], role: str, depth: int) -> list[Message]:
    if type(fields.get("data")) is dict:
        fields = fields["data"]
    content = first(fields, ("parts", "content", "blocks", "text", "refusal"))
    calls = fields.get("tool_calls")
    if (content is None and not calls) or (role == "tool" and _defines_a_tool(content)):
        return []
    if type(content) is list and (role != "tool" or any(map(_result_in, content))):
        messages = _from_parts(content, role, depth)
    elif role == "tool":
        extra = fields.get("additional_kwargs")
        call_id = first(extra | fields if type(extra) is dict else fields, _CALL_ID_KEYS)
        return [Message(role, result_text(content), (), as_name(call_id))]
    elif type(content) is dict and (inner := read_messages(content, role, depth + 1)):
        messages = inner
    else:
        messages = [Message(role, "" if content is None else as_text(content))]
    if type(calls) is list and calls and not any(message.requests for message in messages):
        requests = tuple(filter(None, map(read_request, calls)))
        return [Message(role, messages[0].text if messages else "", requests)]
    return messages


def _defines_a_tool(content: Any) -> bool:
    """Langfuse appends the tools on offer to a prompt, as messages."""
    return type(content) is dict and (
        "input_schema" in content or content.get("type") == "function"
    )


def _from_parts(parts: list[Any], role: str, depth: int) -> list[Message]:
    if (
        len(parts) == 1
        and type(part := parts[0]) is dict
        and part.get("type") == "text"
        and type(text := part.get("content")) is str
    ):
        return [Message(role, text)]
    messages: list[Message] = []
    texts: list[str] = []
    requests: list[Request] = []
    for part in parts:
        if type(part) is not dict:
            texts += [part] if type(part) is str else []
            continue
        kind = str(part.get("type") or part.get("block_type"))
        if kind == "text" and type(text := part.get("content")) is str:
            texts.append(text)
        elif call := (
            part
            if kind in _REQUEST_TYPES
            else kind not in _RESULT_TYPES and first(part, _REQUEST_KEYS)
        ):
            requests += filter(None, [read_request(call)])
        elif result := _result_in(part):
            if texts or requests:  # One message can hold a whole exchange with tools.
                messages.append(_said(role, texts, requests))
                texts, requests = [], []
            content = first(result, ("response", "result", "output", "content"))
            call_id = as_name(first(result, _CALL_ID_KEYS))
            messages.append(Message("tool", result_text(content, depth), (), call_id))
        elif kind not in _UNSPOKEN_TYPES and not part.get("thought"):
            text = first(part, ("text", "content", "refusal"))
            texts += [text] if type(text) is str else []
    if texts or requests:
        messages.append(_said(role, texts, requests))
    return messages


def _said(role: str, texts: list[str], requests: list[Request]) -> Message:
    return Message("assistant" if requests else role, "\n".join(texts), tuple(requests))


def _result_in(part: Any) -> dict[str, Any] | None:
    if type(part) is not dict:
        return None
    result = part if str(part.get("type")) in _RESULT_TYPES else first(part, _RESULT_KEYS)
    return result if type(result) is dict else None
