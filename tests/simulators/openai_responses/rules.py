"""What the Responses API refuses."""

from .. import openai_platform as platform
from ..exchange import require
from ..shapes import check
from .reader import CALLS, INPUT_PART, ITEM, OUTPUT_PART, OUTPUTS, client_tools

PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "function_call_output": "fc",
    "custom_tool_call": "ctc",
    "custom_tool_call_output": "ctc",
    "web_search_call": "ws",
    "code_interpreter_call": "ci",
    "image_generation_call": "ig",
    "compaction": "cmp",
}


def check_item(item, index):
    check(item, ITEM, ("input", index))
    at, kind, id = f"input[{index}]", item["type"], item.get("id")
    if id is not None:
        prefix = PREFIXES.get(kind, "")
        require(id.startswith(prefix), f"Invalid '{at}.id': '{id}'. Expected an ID that begins with '{prefix}'.")
        platform.check_length(id, 64, f"{at}.id")
    if kind == "message":
        parts = OUTPUT_PART if item["role"] == "assistant" else INPUT_PART
        check(item["content"], (str, [parts]), ("input", index, "content"))
    if kind in CALLS + OUTPUTS:
        platform.check_length(item["call_id"], 64, f"{at}.call_id")
    if kind in CALLS:
        platform.check_name(item["name"], f"{at}.name")
    if kind == "reasoning":
        too_long = f"Invalid '{at}.content': array too long. Expected an array with maximum length 0."
        require(not item.get("content"), too_long, code="array_above_max_length")


def check_pairing(items):
    ids = [item["id"] for item in items if item.get("id")]
    require(len(set(ids)) == len(ids), "Duplicate item found. Remove duplicate items from your input and try again.")
    made, waiting = set(), {}
    for item in items:
        kind, id = item["type"], item.get("call_id")
        if kind in CALLS:
            made.add((kind, id))
            waiting[id] = kind
        elif kind in OUTPUTS:
            message = f"No tool call found for {kind.replace('_', ' ')} with call_id {id}."
            require((kind.removesuffix("_output"), id) in made, message, param="input")
            waiting.pop(id, None)
    unanswered = ", ".join(f"{kind.replace('_', ' ')} {id}" for id, kind in waiting.items())
    require(not unanswered, f"No tool output found for {unanswered}.", param="input")


def check_parameters(body, seen):
    cap = body.get("max_output_tokens")
    require(
        cap is None or cap >= 16,
        f"Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got {cap} instead.",
        param="max_output_tokens",
        code="integer_below_min_value",
    )
    platform.check_reasoning(body, seen.effort, "reasoning.effort")
    for index, (tool, _) in enumerate(client_tools(body)):
        platform.check_name(tool["name"], f"tools[{index}].name")
        if tool.get("strict"):
            platform.check_strict(tool.get("parameters"), f"function '{tool['name']}'")
    offered = seen.names + seen.hosted
    require(seen.forced in (None, *offered), f"Tool choice '{seen.forced}' not found in 'tools' parameter.")
    require(offered or seen.tool_choice != "required", "Tool choice 'required' must be specified with 'tools'.")
    match (body.get("text") or {}).get("format"):
        case {"type": "json_object"}:
            platform.check_json_is_mentioned(seen)
        case {"strict": True, "name": name}:
            platform.check_strict(seen.schema, f"response_format '{name}'")
