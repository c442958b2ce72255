"""Writes a simple Responses body in each of the other protocols."""

import json

from tests.harness import gemini
from tests.harness.chat import chat_tool
from tests.harness.messages import messages_tool, tool_result
from tests.harness.protocol_clients.messages import WEB_SEARCH


def in_each_protocol(body):
    """Only Responses can express a namespace of tools."""
    if any(each["type"] == "namespace" for each in body.get("tools", ())):
        return {"responses": body}
    return {"responses": body, "chat": _as_chat(body), "messages": _as_messages(body), "gemini": _as_gemini(body)}


def request_for(protocol, model, body, *, stream=False):
    """The path with its query, and the content."""
    if protocol == "gemini":
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/{model}:{method}", json.dumps(body).encode()
    path = "/v1/chat/completions" if protocol == "chat" else f"/v1/{protocol}"
    return path, json.dumps(body | {"model": model, "stream": stream}).encode()


def _as_chat(body):
    messages = []
    for item in body["input"]:
        if item.get("type") == "function_call":
            if "tool_calls" not in messages[-1]:
                messages.append({"role": "assistant", "tool_calls": []})
            function = {"name": item["name"], "arguments": item["arguments"]}
            messages[-1]["tool_calls"].append({"id": item["call_id"], "type": "function", "function": function})
        elif item.get("type") == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        else:
            messages.append(item)
    chat = {"messages": messages, "tools": [*map(chat_tool, _functions(body))]}
    if _has_search(body):
        chat["web_search_options"] = {}
    return chat | ({"reasoning_effort": "high"} if "reasoning" in body else {})


def _as_messages(body):
    def block(item):
        match item.get("type"):
            case "function_call":
                arguments = json.loads(item["arguments"])
                return {"type": "tool_use", "id": item["call_id"], "name": item["name"], "input": arguments}
            case "function_call_output":
                return tool_result(item["call_id"], item["output"])
        return {"type": "text", "text": item["content"]}

    return {
        "messages": [{"role": role, "content": [*map(block, items)]} for role, items in _turns(body)],
        "tools": [
            *(messages_tool(each, strict=each.get("strict")) for each in _functions(body)),
            *[WEB_SEARCH] * _has_search(body),
        ],
        "max_tokens": 4096,
        "thinking": {"type": "adaptive"} if "reasoning" in body else None,
    }


def _as_gemini(body):
    def part(item):
        match item.get("type"):
            case "function_call":
                arguments = json.loads(item["arguments"])
                return {"functionCall": {"id": item["call_id"], "name": item["name"], "args": arguments}}
            case "function_call_output":
                result = {"output": item["output"]}
                return {"functionResponse": {"id": item["call_id"], "name": "weather", "response": result}}
        return item["content"]

    thinking = {"includeThoughts": True, "thinkingLevel": "HIGH"} if "reasoning" in body else None
    return {
        "contents": [(gemini.user if role == "user" else gemini.model)(*map(part, it)) for role, it in _turns(body)],
        "tools": [*gemini.declared(*_functions(body)), *[{"googleSearch": {}}] * _has_search(body)],
        "generationConfig": {"thinkingConfig": thinking},
    }


def _turns(body):
    """Each role with its items. Calls in a row make one turn, and so do results."""
    turns, previous = [], None
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "message" or kind != previous:
            turns.append((item.get("role") or ("assistant" if kind == "function_call" else "user"), []))
        turns[-1][1].append(item)
        previous = kind
    return turns


def _functions(body):
    return [each for each in body.get("tools", ()) if each["type"] == "function"]


def _has_search(body):
    return any(each["type"] == "web_search" for each in body.get("tools", ()))
