"""A Responses request, as a Chat Completions client would send the same conversation."""

from typing import Any

Json = dict[str, Any]


def as_chat(request: Json) -> Json:
    system = [{"role": "system", "content": request["instructions"]}] if "instructions" in request else []
    chat = {"messages": [*system, *map(_message, request["input"])]}
    if "tools" in request:
        chat["tools"] = [{"type": "function", "function": _without_type(tool)} for tool in request["tools"]]
    return chat | {name: value for name, value in request.items() if name not in _OF_RESPONSES}


_OF_RESPONSES = ("instructions", "input", "tools", "include", "store")


def _message(item: Json) -> Json:
    match item:
        case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}:
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        case {"type": "function_call_output", "call_id": call_id, "output": output}:
            return {"role": "tool", "tool_call_id": call_id, "content": output}
    return {"role": item["role"], "content": "".join(part["text"] for part in item["content"])}


def _without_type(tool: Json) -> Json:
    return {name: value for name, value in tool.items() if name != "type"}
