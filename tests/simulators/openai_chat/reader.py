"""The shape of a request, and the rules that every server has."""

from ..exchange import require
from ..openai_platform import media_at
from ..replies import Call
from ..seen import Function, Media, Message, Result, Seen
from ..shapes import Tagged, check
from ..wire import decode_base64, loads

OPEN = {...: object}
TEXT = {"text!": str, **OPEN}
PART = Tagged(
    text=TEXT,
    image_url={"image_url!": {"url!": str, "detail": str}, **OPEN},
    file={"file!": {"file_data": str, "file_id": str, "filename": str}, **OPEN},
    input_audio={"input_audio!": {"data!": str, "format!": str}},
    refusal={"refusal!": str},
    thinking={"thinking!": [TEXT], **OPEN},
)
MESSAGE = {
    "role!": {"system", "developer", "user", "assistant", "tool"},
    "content": (str, [PART]),
    "tool_calls": [{"id!": str, "type!": {"function"}, "function!": {"name!": str, "arguments!": str}, **OPEN}],
    "tool_call_id": str,
    "reasoning": str,
    "reasoning_content": str,
    "reasoning_details": [dict],
    **OPEN,
}
FUNCTION = {"name!": str, "description": str, "parameters": dict, "strict": bool}
REQUEST = {
    "model!": str,
    "messages!": [MESSAGE],
    "stream": bool,
    "stream_options": {"include_usage": bool, **OPEN},
    "tools": [Tagged(function={"function!": FUNCTION, "cache_control": dict})],
    "tool_choice": ({"auto", "none", "required", "any"}, Tagged(function={"function!": {"name!": str}})),
    "parallel_tool_calls": bool,
    "response_format": Tagged(
        text={},
        json_object={},
        json_schema={"json_schema!": {"name!": str, "description": str, "schema": dict, "strict": bool}},
    ),
    "max_tokens": int,
    "max_completion_tokens": int,
    "reasoning_effort": str,
    "reasoning": dict,
    "thinking": dict,
    "temperature": float,
    "top_p": float,
    **OPEN,
}


def read(body):
    check(body, REQUEST)
    require(body["messages"], "Invalid 'messages': empty array.", param="messages")
    _check_pairing(body["messages"])
    functions = [tool["function"] for tool in body.get("tools") or ()]
    seen = Seen(
        body["model"],
        messages=[_message(message, f"messages[{index}]") for index, message in enumerate(body["messages"])],
        functions=[Function(each["name"], each.get("description"), each.get("parameters")) for each in functions],
        stream=bool(body.get("stream")),
        max_tokens=body.get("max_tokens"),
        effort=body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort"),
    )
    leading = []
    while seen.messages and seen.messages[0].role == "system":
        leading.append(seen.messages.pop(0).text)
    seen.system = "\n".join(leading)
    match body.get("tool_choice"):
        case {"function": {"name": name}}:
            require(name in seen.names, f"Invalid value for 'tool_choice': no function named '{name}' in 'tools'.")
            seen.tool_choice, seen.forced = "forced", name
        case str(mode):
            seen.tool_choice = "required" if mode == "any" else mode
    match body.get("response_format"):
        case {"type": "json_object"}:
            seen.schema = {"type": "object"}
        case {"json_schema": wrapper}:
            seen.schema = wrapper.get("schema") or {}
    return seen


def parts_of(message):
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _check_pairing(messages):
    waiting = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            require(
                message.get("tool_call_id") in waiting,
                "Invalid parameter: messages with role 'tool' must be a response to a preceding message "
                "with 'tool_calls'.",
            )
            waiting.remove(message["tool_call_id"])
            continue
        require(
            not waiting,
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(waiting)}",
        )
        waiting = [call["id"] for call in message.get("tool_calls") or ()]
        require(len(set(waiting)) == len(waiting), "Invalid parameter: duplicate id in 'tool_calls'.")


def _message(message, at):
    role, parts = message["role"], parts_of(message)
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    media = [item for item in map(_media, parts) if item]
    require(role == "user" or not media, f"Invalid '{at}.content': a message with role '{role}' can only hold text.")
    if role != "assistant":
        require(message.get("content") is not None, f"Invalid value for '{at}.content': expected a string, got null.")
    if role == "tool":
        return Message(role, results=[Result(text, message["tool_call_id"])])
    calls = [_call(call) for call in message.get("tool_calls") or ()]
    said = text or calls or message.get("refusal")
    require(role != "assistant" or said, f"Invalid '{at}': an assistant message must have content or tool_calls.")
    thoughts = [thought["text"] for part in parts for thought in part.get("thinking", ())]
    thoughts += [detail.get("text") or "" for detail in message.get("reasoning_details") or ()]
    reasoning = message.get("reasoning_content") or message.get("reasoning") or "".join(thoughts)
    return Message("system" if role == "developer" else role, text, calls, media=media, reasoning=reasoning)


def _call(call):
    arguments = call["function"]["arguments"]
    parsed = loads(arguments)
    return Call(call["function"]["name"], parsed if isinstance(parsed, dict) else arguments, call["id"])


def _media(part):
    match part:
        case {"image_url": {"url": url}} | {"file": {"file_data": str(url)}} | {"file": {"file_id": str(url)}}:
            return media_at(url)
        case {"input_audio": audio}:
            return Media(f"audio/{audio['format']}", decode_base64(audio["data"]))
    return None
