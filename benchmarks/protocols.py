"""A Responses request, as a client of each other protocol would send the same conversation."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from msgspec.json import decode

Json = dict[str, Any]

_ONLY_IN_RESPONSES = ("instructions", "input", "tools", "include", "store")


def as_chat(request: Json) -> Json:
    system = [{"role": "system", "content": request["instructions"]}] if "instructions" in request else []
    chat = {"messages": [*system, *map(_chat_message, request["input"])]}
    if "tools" in request:
        chat["tools"] = [{"type": "function", "function": without_type(tool)} for tool in request["tools"]]
    return chat | {name: value for name, value in request.items() if name not in _ONLY_IN_RESPONSES}


def as_messages(request: Json) -> Json:
    turns = groupby(request["input"], lambda item: "assistant" if _is_from_model(item) else "user")
    messages = [{"role": role, "content": list(map(_block, items))} for role, items in turns]
    body = {"model": request["model"], "stream": request["stream"], "max_tokens": 4096, "messages": messages}
    if "tools" in request:
        body["system"] = request["instructions"]
        body["tools"] = [_declaration(tool, "input_schema") for tool in request["tools"]]
    return body


def as_gemini(request: Json) -> Json:
    names = {item["call_id"]: item["name"] for item in request["input"] if item["type"] == "function_call"}
    turns = groupby(request["input"], lambda item: "model" if _is_from_model(item) else "user")
    body: Json = {
        "contents": [{"role": role, "parts": [_part(each, names) for each in items]} for role, items in turns]
    }
    if "tools" in request:
        declarations = [_declaration(tool, "parametersJsonSchema") for tool in request["tools"]]
        body["systemInstruction"] = {"parts": [{"text": request["instructions"]}]}
        body["tools"] = [{"functionDeclarations": declarations}]
    return body


CONVERTERS: dict[str, Callable[[Json], Json]] = {
    "responses": dict,
    "chat": as_chat,
    "messages": as_messages,
    "gemini": as_gemini,
}


def without_type(value: Json) -> Json:
    return {name: each for name, each in value.items() if name != "type"}


def _chat_message(item: Json) -> Json:
    match item:
        case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}:
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        case {"type": "function_call_output", "call_id": call_id, "output": output}:
            return {"role": "tool", "tool_call_id": call_id, "content": output}
    return {"role": item["role"], "content": _text(item)}


def _block(item: Json) -> Json:
    match item:
        case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}:
            return {"type": "tool_use", "id": call_id, "name": name, "input": decode(arguments)}
        case {"type": "function_call_output", "call_id": call_id, "output": output}:
            return {"type": "tool_result", "tool_use_id": call_id, "content": output}
    return {"type": "text", "text": _text(item)}


def _part(item: Json, names: dict[str, str]) -> Json:
    match item:
        case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}:
            return {"functionCall": {"id": call_id, "name": name, "args": decode(arguments)}}
        case {"type": "function_call_output", "call_id": call_id, "output": output}:
            return {"functionResponse": {"id": call_id, "name": names[call_id], "response": {"output": output}}}
    return {"text": _text(item)}


def _declaration(tool: Json, schema_key: str) -> Json:
    return {"name": tool["name"], "description": tool["description"], schema_key: tool["parameters"]}


def _is_from_model(item: Json) -> bool:
    return item["type"] == "function_call" or item.get("role") == "assistant"


def _text(message: Json) -> str:
    return "".join(part["text"] for part in message["content"])
