"""Chat messages, in the shapes of the model vendors, the frameworks and the GenAI conventions."""

from typing import Any

from msgspec import structs

from spanscore.dialects.step import Message, ToolRequest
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
    "messages",
    "contents",
    "choices",
    "candidates",
    "generations",
    "message",
    "input",
    "prompt",
    "prompts",
    "output",
    "kwargs",
    "args",
    "data",
    "replies",
)
_REQUEST_TYPES = {"tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call"}
# Calls of tools that the provider runs. OpenAI's Responses API puts the result in the same item.
_HOSTED_TYPES = {"server_tool_call", "server_tool_use", "mcp_tool_use"}
HOSTED_ITEM_TYPES = {
    "file_search_call",
    "web_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
}
_RESULT_TYPES = {
    *("tool_call_response", "tool-result", "tool_result"),
    *("function_call_output", "custom_tool_call_output"),
}
_HOSTED_RESULT_ENDINGS = ("_tool_result", "server_tool_call_response")
DOCUMENT_TYPES = {"document", "search_result"}  # Anthropic's blocks for passages to cite
UNSPOKEN_TYPES = {"reasoning", "thinking", "redacted_thinking", "blob", "uri", "file", "image"}
REQUEST_KEYS = ("function_call", "functionCall", "toolUse", "tool_call")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult", "tool_call_result")
RESULT_CONTENT_KEYS = (
    *("response", "result", "output", "content"),
    *("server_tool_call_response", "tool_result"),
)
CONTENT_KEYS = ("parts", "content", "blocks", "text", "refusal")  # of a message
TEXT_KEYS = ("text", "content", "refusal")  # of a part
NAME_KEYS = ("name", "toolName", "tool_name")
ARGUMENT_KEYS = (
    *("arguments", "args", "input", "tool_kwargs"),
    *("tool_input", "input_parameters", "parameters"),
)
CALL_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "tool_use_id", "id")


def read_messages(value: Any, role: str, depth: int = 0) -> list[Message]:
    """Return the messages in a decoded value. Text that names no speaker is given `role`."""
    value = decode_repr(value)
    if type(value) is str:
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
    return _from_envelope(value, role, depth)


def _from_envelope(value: dict[str, Any], role: str, depth: int) -> list[Message]:
    """Return the messages inside a request or a response, a request's instructions first."""
    for key in _LIST_KEYS:
        if value.get(key) and (found := read_messages(value[key], role, depth + 1)):
            return _instructions(value, depth) + found if role == "user" else found
    if type(value.get("content")) is dict:
        return read_messages(value["content"], role, depth + 1)
    return _from_message(value, role, depth)


def read_reply(value: Any) -> Message | None:
    """Return what a model said, as one message, or None if that was not recorded.

    Of several choices, the first is the one that programs use. A reply in which the provider ran
    tools comes as several messages, whose texts are all part of it.
    """
    if type(value) is dict and type(value.get("choices")) is list:
        value = value["choices"][:1]
    messages = read_messages(value, "assistant")
    said = [message for message in messages if message.role == "assistant"]
    if len(messages) == 1 or not said:
        return said[0] if said else None
    results = {message.call_id: message.text for message in messages if message.role == "tool"}
    requests = tuple(
        structs.replace(request, hosted=True, result=results[request.id])
        if request.id in results
        else request
        for message in said
        for request in message.requests
    )
    texts = [message.text for message in said if message.text]
    is_hosted = any(request.hosted for request in requests)
    return Message("assistant", "".join(texts if is_hosted else texts[:1]), requests)


def role_of(fields: dict[str, Any]) -> str | None:
    """Return who speaks, if `fields` is a message. LangChain has a type in place of a role."""
    role = fields.get("role")
    if role is None and ("content" in fields or "data" in fields):
        role = fields.get("type")
    if type(role) is not str:
        return None
    return ROLES.get(role) or ROLES.get(
        role.strip().lower().rpartition(".")[2].replace("message", "")
    )


def last_user_text(messages: list[Message] | tuple[Message, ...]) -> str | None:
    """Return the last thing that the user said."""
    for message in reversed(messages):
        if message.role == "user" and message.text:
            return message.text
    return None


def read_request(fields: Any) -> ToolRequest | None:
    """Read one tool call that a model asked for, in any vendor's shape."""
    if type(fields) is not dict:
        return None
    function = fields["function"] if type(fields.get("function")) is dict else fields
    name = as_name(first(function, NAME_KEYS))
    arguments = decode(first(function, ARGUMENT_KEYS))
    call_id = as_name(first(fields, CALL_ID_KEYS))
    return ToolRequest(name, arguments, call_id) if name else None


def result_text(value: Any, depth: int = 0) -> str:
    """Return a tool's result as text, without the wrappers that carry it to the model."""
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
    """Return the system prompt that a request holds beside its messages."""
    config = request.get("config")
    system = first(config | request if type(config) is dict else request, _SYSTEM_KEYS)
    return [Message("system", m.text) for m in read_messages(system, "system", depth + 1)]


def _from_list(items: list[Any], role: str, depth: int) -> list[Message]:
    """Read a list, which holds either the parts of one message or whole messages."""
    if items and type(items[0]) is dict and _is_part(items[0]) and not any(map(_has_role, items)):
        return _from_parts(items, role, depth)
    messages = []
    for item in items:
        parts = item.get("parts") if type(item) is dict else None
        if type(parts) is list and (speaker := role_of(item)):  # as the GenAI conventions have it
            messages += _from_parts(parts, speaker, depth)
        else:
            messages += read_messages(item, role, depth + 1)
    return messages


def _has_role(item: Any) -> bool:
    return type(item) is dict and "role" in item


def _is_part(fields: dict[str, Any]) -> bool:
    """Whether `fields` is a part of a message, such as a text block or a tool call."""
    if "role" in fields or "message" in fields or "messages" in fields:
        return False
    kind = fields.get("type")
    if type(kind) is str:
        return kind.endswith(("text", *_HOSTED_RESULT_ENDINGS)) or kind in _PART_TYPES
    return "text" in fields or not _PART_KEYS.isdisjoint(fields)


_PART_TYPES = _REQUEST_TYPES | _HOSTED_TYPES | HOSTED_ITEM_TYPES | _RESULT_TYPES | UNSPOKEN_TYPES
_PART_KEYS = {*REQUEST_KEYS, *_RESULT_KEYS}


def _from_message(fields: dict[str, Any], role: str, depth: int) -> list[Message]:
    """Read one message. It becomes several if it carries the results of tools."""
    if type(fields.get("data")) is dict:
        fields = fields["data"]
    content = first(fields, CONTENT_KEYS)
    extra = fields.get("additional_kwargs")  # where LangChain keeps a vendor's own fields
    extra = extra if type(extra) is dict else {}
    calls = fields.get("tool_calls") or extra.get("tool_calls")
    if content is None and first(fields, ("reasoning_content", "reasoning")):
        content = ""  # The model only thought, so the user saw nothing.
    if (content is None and not calls) or (role == "tool" and _defines_a_tool(content)):
        return []
    if type(content) is list and (role != "tool" or any(map(result_in, content))):
        messages = _from_parts(content, role, depth)
        if role == "tool" and len(messages) == 1 and not messages[0].call_id:
            messages = [structs.replace(messages[0], call_id=as_name(fields.get("tool_call_id")))]
    elif role == "tool":
        call_id = first(extra | fields, CALL_ID_KEYS)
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
    """Whether a tool message is a tool's definition, which Langfuse appends to a prompt."""
    return type(content) is dict and (
        "input_schema" in content or content.get("type") == "function"
    )


def _from_parts(parts: list[Any], role: str, depth: int) -> list[Message]:
    """Read the parts of a message. Each tool result among them becomes a message of its own."""
    messages: list[Message] = []
    texts: list[str] = []
    requests: list[ToolRequest] = []
    for part in parts:
        if type(part) is str:
            texts.append(part)
        elif type(part) is not dict:
            continue
        elif part.get("type") == "text" and type(text := part.get("content")) is str:
            texts.append(text)  # by far the most common part, so it is tried first
        elif request := request_in(part):
            requests.append(request)
        elif result := result_in(part):
            messages += _spoken(role, texts, requests)
            texts, requests = [], []
            content = first(result, RESULT_CONTENT_KEYS)
            call_id = as_name(first(result, CALL_ID_KEYS))
            text = "" if content is None else result_text(content, depth)
            messages.append(Message("tool", text, (), call_id))
        else:
            texts += _texts_in(part, role)
    return messages + _spoken(role, texts, requests)


def _spoken(role: str, texts: list[str], requests: list[ToolRequest]) -> list[Message]:
    """Return one message of these texts and requests, or none if there are neither.

    A model's text blocks are joined as they stand, since citations split them in mid-sentence.
    """
    if requests or (texts and role == "assistant"):
        return [Message("assistant", "".join(texts), tuple(requests))]
    return [Message(role, "\n".join(texts))] if texts else []


def _texts_in(part: dict[str, Any], role: str) -> list[str]:
    """Return the text of a part. Thinking counts as an empty text: the user does not see it."""
    kind = str(part.get("type") or part.get("block_type"))
    if kind in UNSPOKEN_TYPES or part.get("thought"):
        return [""] if role == "assistant" else []
    text = first(part, TEXT_KEYS)
    if kind in DOCUMENT_TYPES:
        source = part.get("source")
        text = first(source, ("data", "content")) if type(source) is dict else text
        return [result_text(text)] if text else []
    return [text] if type(text) is str else []


def request_in(part: dict[str, Any]) -> ToolRequest | None:
    """Return the tool call that a part asks for, or that the provider ran, if it is one."""
    kind = str(part.get("type") or part.get("block_type"))
    if kind in HOSTED_ITEM_TYPES:
        return _hosted_item(part, kind)
    if kind not in _HOSTED_TYPES:
        return read_request(first(part, REQUEST_KEYS) or (part if kind in _REQUEST_TYPES else None))
    if type(details := part.get("server_tool_call")) is dict:
        own = {key: value for key, value in details.items() if key != "type"}
        arguments = first(own, ("arguments", "input")) or own
        part = {"name": details.get("type")} | part | {"arguments": arguments}
    request = read_request(part)
    return structs.replace(request, hosted=True) if request else None


def _hosted_item(item: dict[str, Any], kind: str) -> ToolRequest:
    """Read an item of OpenAI's Responses API that holds both a tool call and its result."""
    arguments = decode(first(item, ("arguments", "action")))
    if arguments is None:
        arguments = {key: item[key] for key in ("queries", "code") if key in item}
    result = first(item, ("results", "output", "outputs"))
    if item.get("error") or item.get("status") == "failed":
        result = {"error": item.get("error") or "failed"}
    name = as_name(item.get("name")) or kind.removesuffix("_call")
    text = None if result is None else as_text(result)
    return ToolRequest(name, arguments, as_name(item.get("id")), hosted=True, result=text)


def result_in(part: Any) -> dict[str, Any] | None:
    """Return the fields of the tool result that a part holds, if it is one."""
    if type(part) is not dict:
        return None
    kind = str(part.get("type"))
    if kind in _RESULT_TYPES or kind.endswith(_HOSTED_RESULT_ENDINGS):
        return part
    result = first(part, _RESULT_KEYS)
    return result if type(result) is dict else None
