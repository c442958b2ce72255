"""The rules that only some servers have. Each function is named for its dialect."""

import re
from itertools import pairwise

from .. import openai_platform as platform
from ..exchange import Refusal, require
from ..shapes import check
from ..wire import dumps, is_json
from .reader import parts_of

_COMMON_FIELDS = (
    *("model", "messages", "stream", "tools", "tool_choice", "parallel_tool_calls", "response_format", "max_tokens"),
    *("temperature", "top_p", "stop", "n", "presence_penalty", "frequency_penalty", "metadata", "prediction"),
    *("reasoning_effort", "prompt_cache_key"),
)
OPENAI_FIELDS = (
    *_COMMON_FIELDS,
    *("max_completion_tokens", "stream_options", "seed", "logit_bias", "logprobs", "top_logprobs", "user", "store"),
    *("audio", "modalities", "moderation", "prompt_cache_options", "prompt_cache_retention", "safety_identifier"),
    *("service_tier", "verbosity", "web_search_options"),
)
MISTRAL_FIELDS = (*_COMMON_FIELDS, "random_seed", "safe_prompt", "prompt_mode")
MISTRAL_MESSAGE_FIELDS = ("role", "content", "tool_calls", "tool_call_id", "name", "prefix")


def hold(sim, body, seen):
    """Applies the dialect's rules, and takes out of `seen` whatever that server ignores."""
    if sim.dialect != "openai":
        roles = [message["role"] for message in body["messages"]]
        require(
            "developer" not in roles, "Unexpected message role: 'developer'.", 422 if sim.dialect == "mistral" else 400
        )
    if sim.dialect != "mistral":
        require(body.get("tool_choice") != "any", "Invalid value for 'tool_choice': 'any'.")
        kinds = [part["type"] for message in body["messages"] for part in parts_of(message)]
        require("thinking" not in kinds, "Invalid value: 'thinking' is not a type of content part.")
    own = {"openai": openai, "deepseek": deepseek, "groq": groq, "mistral": mistral, "openrouter": openrouter}
    own.get(sim.dialect, local)(sim, body, seen)


def openai(sim, body, seen):
    check(body, dict.fromkeys(OPENAI_FIELDS, object))
    for name, needed in (("tool_choice", "tools"), ("parallel_tool_calls", "tools"), ("stream_options", "stream")):
        message = f"Invalid value for '{name}': '{name}' is only allowed when '{needed}' is specified."
        require(body.get(name) is None or body.get(needed), message, param=name)
    _openai_limits(body)
    _openai_reasoning(body, seen)
    match body.get("response_format"):
        case {"type": "json_object"}:
            platform.check_json_is_mentioned(seen)
        case {"json_schema": {"strict": True, "name": name}}:
            platform.check_strict(seen.schema, f"response_format '{name}'")
    seen.max_tokens = body.get("max_completion_tokens") or seen.max_tokens


def _openai_limits(body):
    if body.get("tools") is not None:
        platform.check_length(body["tools"], 128, "tools", "array")
    for index, tool in enumerate(body.get("tools") or ()):
        function = tool["function"]
        platform.check_name(function["name"], f"tools[{index}].function.name")
        if function.get("strict"):
            platform.check_strict(function.get("parameters"), f"function '{function['name']}'")
    for index, message in enumerate(body["messages"]):
        at = f"messages[{index}].tool_calls"
        if message.get("tool_calls") is not None:
            platform.check_length(message["tool_calls"], 128, at, "array")
        for position, call in enumerate(message.get("tool_calls") or ()):
            platform.check_length(call["id"], 40, f"{at}[{position}].id")
            platform.check_name(call["function"]["name"], f"{at}[{position}].function.name")


def _openai_reasoning(body, seen):
    model = seen.model
    capped = body.get("max_tokens") is not None and platform.default_effort(model)
    platform.supported(not capped, "max_tokens", " Use 'max_completion_tokens' instead.")
    reasons = platform.check_reasoning(body, seen.effort, "reasoning_effort")
    require(
        not (reasons and seen.functions and platform.version_of(model) >= (5, 4)),
        f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions.",
        param="reasoning_effort",
    )


def deepseek(sim, body, seen):
    require(seen.model not in ("deepseek-chat", "deepseek-reasoner"), "Model Not Exist")
    kinds = ("text", "image_url") if seen.model == "deepseek-flash" else ("text",)
    for index, message in enumerate(body["messages"]):
        for part in parts_of(message):
            require(part["type"] in kinds, f"messages[{index}]: unknown variant `{part['type']}`, expected `text`")
    if (body.get("thinking") or {}).get("type") == "disabled":
        return
    require(seen.tool_choice in ("auto", "none"), "Thinking mode does not support this tool_choice")
    for message in body["messages"]:
        require(
            not message.get("tool_calls") or message.get("reasoning_content") is not None,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )


def groq(sim, body, seen):
    for index, message in enumerate(body["messages"]):
        for name in ("reasoning_content", "reasoning_details"):
            require(name not in message, f"'messages.{index}' : property '{name}' is unsupported")


def mistral(sim, body, seen):
    extra = [["body", name] for name in body if name not in MISTRAL_FIELDS]
    for index, message in enumerate(body["messages"]):
        extra += [["body", "messages", index, name] for name in message if name not in MISTRAL_MESSAGE_FIELDS]
    if extra:
        detail = [{"type": "extra_forbidden", "loc": loc, "msg": "Extra inputs are not permitted"} for loc in extra]
        raise Refusal(422, f"Extra inputs are not permitted: {extra}", detail=detail)
    _mistral_template(seen)


def _mistral_template(seen):
    for call in seen.calls:
        message = f"Tool call id was {call.id} but must be a-z, A-Z, 0-9, with a length of 9."
        require(re.fullmatch(r"[a-zA-Z0-9]{9}", call.id), message)
    for first, second in pairwise(message.role for message in seen.messages):
        require(first != "tool" or second in ("tool", "assistant"), f"Unexpected role '{second}' after role 'tool'")


def openrouter(sim, body, seen):
    messages = body["messages"]
    turn = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=0)
    for index, message in enumerate(messages):
        details = [each for each in message.get("reasoning_details") or () if each.get("type") == "reasoning.text"]
        for detail in details:
            intact = detail.get("signature") in sim.signed and sim.signed[detail["signature"]] == detail.get("text")
            _upstream_requires(intact, f"messages.{index}.content.0: Invalid `signature` in `thinking` block")
        if index > turn and any(call["id"] in sim.reasoned_calls for call in message.get("tool_calls") or ()):
            _upstream_requires(details, "Expected `thinking` or `redacted_thinking`, but found `tool_use`")


def _upstream_requires(condition, message):
    raw = dumps({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    require(condition, message, raw=raw)


def local(sim, body, seen):
    # What a chat template raises, llama.cpp passes on as its own failure.
    status = 500 if sim.dialect == "llamacpp" else 400
    late = [message for message in body["messages"][1:] if message["role"] == "system"]
    require(not late, "System message must be at the beginning.", status)
    require(all(is_json(call.json) for call in seen.calls), "Failed to parse tool call arguments as JSON", status)
    if sim.has_mistral_template(seen.model):
        _mistral_template(seen)
    require(
        sim.auto_tools or not (seen.functions and seen.tool_choice == "auto"),
        '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set',
    )
    if seen.forced or sim.dialect == "ollama":
        seen.tool_choice, seen.forced = "auto", None
