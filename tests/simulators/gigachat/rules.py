"""The rules that both chat contracts share.

Where the real server's answer is unknown, these refuse: a client that passes them sends only forms known to work.
"""

import re
from collections import Counter

from ..exchange import require
from ..schemas import COMBINATORS, walk
from ..wire import is_json, loads

# What GigaChat says of any wrong shape, though the JSON is valid.
BAD_SHAPE = "Your request contains invalid JSON syntax."

NO_RESULT = "every assistant function call must have a result in history"
NO_CALL = "every assistant function result must have an assistant function call in history"
MISMATCH = "Function calls count does not match function results count"

V1_BUILT_INS = {"text2image": "image", "text2model3d": "model_3d", "get_file_content": None}
V2_BUILT_INS = {
    "web_search": "search",
    "url_content_extraction": "fetch",
    "code_interpreter": "code",
    "image_generate": "image",
    "model_3d_generate": "model_3d",
}

FUNCTION = {
    "name!": str,
    "description": str,
    "parameters": dict,
    "few_shot_examples": [{"request!": str, "params!": dict}],
    "return_parameters": dict,
}
SAMPLING = {"temperature": float, "top_p": float, "max_tokens": int, "repetition_penalty": float}

_TYPES = ("object", "array", "string", "integer", "number", "boolean")
_REFUSED_KEYWORDS = (*COMBINATORS, "$ref", "$defs", "additionalProperties", "$schema", "nullable")


def valid(condition, message):
    require(condition, f"Invalid params: {message}", 422)


def check_sampling(options):
    for name in ("temperature", "max_tokens", "repetition_penalty"):
        valid(options.get(name) is None or options[name] > 0, f"{name} must be in range (0, +inf)")
    valid(0 <= (options.get("top_p") or 0) <= 1, "top_p must be in range [0, 1]")


def output_schema(response_format, types):
    if response_format is None:
        return None
    kind = response_format["type"]
    require(kind in types, f'Unknown type "{kind}" in response_format')
    require(kind != "regex" or response_format.get("regex"), "Empty regex with regex format type is not supported")
    if kind != "json_schema":
        return None
    require(response_format.get("schema"), "Empty schema with json format type is not supported")
    return response_format["schema"]


def check_result(name, text, status):
    require(
        is_json(text),
        f"INVALID_PARAMS: invalid function result for function {name} json string {text}, "
        "error: JSON parse error at line 1 column 1: Invalid value.",
        status,
    )
    require(isinstance(loads(text), dict), "INVALID_PARAMS: function content must contain FunctionResult", status)


def check_history(messages, state_ids, states):
    """`state_ids` runs beside `messages`. `states` holds the calls that the model planned under each id."""
    valid(all(message.role != "system" for message in messages[1:]), "system message must be the first message")
    for index, (message, state_id) in enumerate(zip(messages, state_ids, strict=True)):
        valid(not message.results or (index and messages[index - 1].calls), NO_CALL)
        results = messages[index + 1].results if index + 1 < len(messages) else []
        planned = states.get(state_id) if message.role == "assistant" else None
        for calls in filter(None, [message.calls, planned]):
            valid(results, NO_RESULT)
            valid(len(calls) == len(results), MISMATCH)
            valid(Counter(call.name for call in calls) == Counter(result.name for result in results), NO_RESULT)


def check_functions(seen):
    names = seen.names
    illegal = [name for name in names if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name)]
    valid(
        not illegal,
        "Invalid function names. Only Latin letters (A-Z or a-z), underscore (_), hyphen (-), dot (.) "
        f"and digits (not leading) are allowed.: [{' '.join(illegal)}]",
    )
    valid(len(set(names)) == len(names), "function names must be unique")
    for function in seen.functions:
        valid(function.name not in V1_BUILT_INS | V2_BUILT_INS, f"function name {function.name} is reserved")
        require(function.schema is not None, f"Field 'parameters' is missing in function {function.name}", 422)
        require(function.schema.get("type") == "object", "Type parameters.type is wrong", 422)
        for path, node in walk(function.schema):
            _check_node(node, "".join(f"{step}." for step in path))
    if names:
        subject = "explicit_call" if seen.forced else "functions or thinking_functions"
        require(
            seen.messages and seen.messages[-1].role in ("user", "tool"),
            f"INVALID_PARAMS: {subject} should only appeal in user, function messages or random role messages",
            422,
        )


def _check_node(node, at):
    def sound(condition, message):
        require(condition, message, 422)

    for keyword in _REFUSED_KEYWORDS:
        sound(keyword not in node, f"Field '{at}{keyword}' is not supported")
    kind, enum = node.get("type"), node.get("enum", [])
    sound(not isinstance(kind, list), f"Field '{at}type' is of a wrong type. Expected: stringValue, actual: arrayValue")
    sound(kind in _TYPES, f"Type {at}type is wrong")
    sound(node.get("format", "date") in ("date", "date-time", "time"), f"Field '{at}format' is not supported")
    strings = isinstance(enum, list) and all(isinstance(value, str) for value in enum)
    sound(strings, f"Field '{at}enum' is of a wrong type. Expected: stringValue")
    if kind == "array":
        sound(isinstance(node.get("items"), dict), f"Field '{at}items' is missing")
    if kind == "object":
        sound(isinstance(node.get("properties"), dict), f"Field '{at}properties' is missing")
        for name, child in node["properties"].items():
            sound(isinstance(child, dict), f"Type {at}properties.{name}.type is wrong")
