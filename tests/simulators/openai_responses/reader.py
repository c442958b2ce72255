"""The shape of a request, and what it says."""

from ..openai_platform import media_at
from ..replies import Call
from ..seen import Function, Message, Result, Seen
from ..shapes import Tagged
from ..wire import loads

HOSTED = {
    "web_search": "search",
    "web_search_preview": "search",
    "code_interpreter": "code",
    "image_generation": "image",
}
CALLS = ("function_call", "custom_tool_call")
OUTPUTS = tuple(f"{kind}_output" for kind in CALLS)

# The types that no rule looks into.
_OTHER_TOOLS = ("file_search", "mcp", "computer", "computer_use_preview", "local_shell", "shell", "apply_patch")
_OTHER_ITEMS = (
    *("web_search_call", "code_interpreter_call", "image_generation_call", "file_search_call", "mcp_list_tools"),
    *("mcp_call", "mcp_approval_request", "mcp_approval_response", "tool_search_call", "tool_search_output"),
    *(f"{tool}_call{end}" for tool in ("computer", "local_shell", "shell", "apply_patch") for end in ("", "_output")),
)

OPEN = {...: object}
BREAKPOINT = {"prompt_cache_breakpoint": dict}
INPUT_PART = Tagged(
    input_text={"text!": str, **BREAKPOINT},
    input_image={**dict.fromkeys(("image_url", "file_id", "detail"), str), **BREAKPOINT},
    input_file={**dict.fromkeys(("file_data", "file_id", "file_url", "filename", "detail"), str), **BREAKPOINT},
)
OUTPUT_PART = Tagged(output_text={"text!": str, "annotations": [dict], "logprobs": list}, refusal={"refusal!": str})
COMMON = {"id": str, "status": {"in_progress", "completed", "incomplete"}}
CALL = {**COMMON, "call_id!": str, "name!": str, "namespace": str, "caller": dict}
OUTPUT = {**COMMON, "call_id!": str, "output!": (str, [INPUT_PART]), "name": str, "namespace": str, "caller": dict}
OTHER = {"id": str, **OPEN}
ITEM = Tagged(
    message={
        **COMMON,
        "role!": {"system", "developer", "user", "assistant"},
        "content!": (str, list),
        "phase": {"commentary", "final_answer"},
    },
    function_call={**CALL, "arguments!": str},
    custom_tool_call={**CALL, "input!": str},
    **dict.fromkeys(OUTPUTS, OUTPUT),
    reasoning={**COMMON, "summary!": [Tagged(summary_text={"text!": str})], "content": list, "encrypted_content": str},
    compaction={"id": str, "encrypted_content!": str},
    item_reference={"id!": str},
    **dict.fromkeys(_OTHER_ITEMS, OTHER),
)
NAMED = {"name!": str, "description": str, "defer_loading": bool, "allowed_callers": [str]}
CLIENT_TOOL = Tagged(
    function={**NAMED, "parameters": dict, "strict": bool, "output_schema": dict},
    custom={**NAMED, "format": dict},
)
TOOL = Tagged(
    CLIENT_TOOL,
    namespace={"name!": str, "description": str, "tools!": [CLIENT_TOOL]},
    **dict.fromkeys((*HOSTED, *_OTHER_TOOLS, "tool_search"), OPEN),
)
FORMAT = Tagged(
    text={}, json_object={}, json_schema={"name!": str, "schema!": dict, "description": str, "strict": bool}
)
PROMPT = {
    "model!": str,
    "input": (str, [dict]),
    "instructions": str,
    "previous_response_id": str,
    "tools": [TOOL],
    "tool_choice": ({"auto", "none", "required"}, {"type!": str, **OPEN}),
    "parallel_tool_calls": bool,
    "reasoning": {
        "effort": {"none", "minimal", "low", "medium", "high", "xhigh", "max"},
        "summary": {"auto", "concise", "detailed"},
        "context": str,
        "mode": str,
    },
    "text": {"format": FORMAT, "verbosity": {"low", "medium", "high"}},
    "truncation": {"auto", "disabled"},
}
ROUTING = dict.fromkeys(("prompt_cache_key", "prompt_cache_retention", "safety_identifier", "service_tier"), str)
REQUEST = {
    **PROMPT,
    **ROUTING,
    **dict.fromkeys(("stream", "store", "background"), bool),
    **dict.fromkeys(("max_output_tokens", "max_tool_calls", "top_logprobs"), int),
    **dict.fromkeys(("temperature", "top_p", "presence_penalty", "frequency_penalty"), float),
    **dict.fromkeys(("metadata", "client_metadata", "stream_options", "prompt_cache_options", "moderation"), dict),
    "include": [str],
    "context_management": [dict],
    "user": str,
}


def items_of(body):
    """The input as typed items: a string is a user's message, and a message need not give its type."""
    given = body.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return [{**item, "type": item.get("type") or ("message" if "role" in item else "item_reference")} for item in items]


def client_tools(body):
    """Each function and custom tool, with its namespace or None."""
    for tool in body.get("tools") or ():
        if tool["type"] == "namespace":
            yield from ((inner, tool["name"]) for inner in tool["tools"])
        elif tool["type"] in CLIENT_TOOL:
            yield tool, None


def read(body, items):
    kinds = [tool["type"] for tool in body.get("tools") or ()]
    seen = Seen(
        body["model"],
        messages=_messages(items),
        functions=[Function(t["name"], t.get("description"), t.get("parameters")) for t, _ in client_tools(body)],
        hosted=[HOSTED.get(kind, kind) for kind in kinds if kind not in (*CLIENT_TOOL, "namespace")],
        stream=bool(body.get("stream")),
        max_tokens=body.get("max_output_tokens"),
        effort=(body.get("reasoning") or {}).get("effort"),
    )
    leading = [body.get("instructions")]
    while seen.messages and seen.messages[0].role == "system":
        leading.append(seen.messages.pop(0).text)
    seen.system = "\n".join(filter(None, leading))
    match body.get("tool_choice"):
        case str(mode) | {"type": "allowed_tools", "mode": mode}:
            seen.tool_choice = mode
        case {"type": kind} as choice:
            seen.tool_choice, seen.forced = "forced", choice.get("name") or HOSTED.get(kind, kind)
    match (body.get("text") or {}).get("format"):
        case {"type": "json_object"}:
            seen.schema = {"type": "object"}
        case {"schema": schema}:
            seen.schema = schema
    return seen


def _messages(items):
    """Neighbouring items of one reply make one message, as they do on the other wires."""
    messages = []
    for message in filter(None, map(_message, items)):
        last = messages[-1] if messages else None
        if last and last.role == message.role == "assistant" and not (message.text and (last.text or last.calls)):
            last.text += message.text
            last.reasoning += message.reasoning
            last.calls += message.calls
        else:
            messages.append(message)
    return messages


def _message(item):
    match item["type"]:
        case "message":
            text, media = _content(item["content"])
            return Message("system" if item["role"] == "developer" else item["role"], text, media=media)
        case "function_call":
            parsed = loads(item["arguments"])
            arguments = parsed if isinstance(parsed, dict) else item["arguments"]
            return Message("assistant", calls=[Call(item["name"], arguments, item["call_id"])])
        case "custom_tool_call":
            return Message("assistant", calls=[Call(item["name"], item["input"], item["call_id"])])
        case kind if kind in OUTPUTS:
            text, media = _content(item["output"])
            return Message("tool", results=[Result(text, item["call_id"], media=media)])
        case "reasoning":
            return Message("assistant", reasoning="".join(part["text"] for part in item["summary"]))
    return None


def _content(content):
    if isinstance(content, str):
        return content, []
    places = [part.get(name) for part in content for name in ("image_url", "file_data", "file_url", "file_id")]
    text = "".join(part.get("text") or part.get("refusal") or "" for part in content)
    return text, [media_at(place) for place in places if place]
