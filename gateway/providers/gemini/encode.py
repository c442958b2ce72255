"""Builds a request for Gemini's generateContent API."""

import re
from typing import Any
from urllib.parse import quote

from gateway.core import rules
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Profile
from gateway.core.selection import Selection
from gateway.core.turn import HostedTool
from gateway.providers.gemini import rules as gemini_rules
from gateway.providers.gemini import schema
from gateway.providers.gemini.contents import encode_contents
from gateway.providers.gemini.models import Traits
from gateway.providers.normalize.budgets import capped_output_limit, thinking_budget_for
from gateway.providers.normalize.conversation import Conversation, Function
from gateway.providers.normalize.hosted_options import HostedRules, unsupported_option_error
from gateway.providers.normalize.prompt_fallbacks import PromptedJsonRequest, json_prompt, tool_choice_prompt
from gateway.providers.normalize.tools import report_unenforced_constraints
from gateway.providers.planning_state import PlanningState

Json = dict[str, Any]

_OPTIONS = frozenset(
    {"temperature", "top_p", "top_k", "max_output_tokens", "output_format", "parallel_calls", "effort"}
    | {"stop", "seed", "service_tier"}
)

_VERSION_SUFFIX = re.compile(r"/v\d\w*$")
_HOSTED = {"web_search": "googleSearch", "url_content_extraction": "urlContext", "code_interpreter": "codeExecution"}
HOSTED_RULES = HostedRules({**dict.fromkeys(_HOSTED, ()), "image_generation": ("size",)})
_ASPECT_RATIOS = {"1024x1024": "1:1", "1536x1024": "3:2", "1024x1536": "2:3"}
_SERVICE_TIERS = {"default": "standard", "flex": "flex", "priority": "priority"}


def supported_options(selection: Selection) -> frozenset[str]:
    penalties = {"presence_penalty", "frequency_penalty"} if selection.traits_as(Traits).penalties else set()
    return _OPTIONS | penalties | ({"thinking_budget"} if selection.traits_as(Traits).thinking == "budget" else set())


def api_url(profile: Profile, path: str) -> str:
    # Google's SDKs take a base URL without the version, so accept it with or without one.
    return f"{profile.base_url}{'' if _VERSION_SUFFIX.search(profile.base_url) else '/v1beta'}/{path}"


def model_resource_name(selection: Selection) -> str:
    return f"models/{selection.model.upstream.removeprefix('models/')}"


def method_url(selection: Selection, method: str) -> str:
    return api_url(selection.profile, f"{quote(model_resource_name(selection))}:{method}")


def encode(conversation: Conversation, planning: PlanningState) -> UpstreamRequest:
    options, choice = planning.options, conversation.choice
    conversation.ensure_ends_with_user_turn(planning)
    config = _encode_generation_config(planning)
    body: Json = {"generationConfig": config}
    system = [conversation.system]

    # `functionCallingConfig` applies only to functions, so leave out hosted tools that `tool_choice` excludes.
    hosted = [] if choice.mode == "none" or choice.function else conversation.hosted
    tools = [definition for tool in hosted if (definition := _encode_hosted_tool_or_enable_images(tool, config))]
    if choice.mode == "required" and (choice.hosted or not conversation.functions):
        system.append(tool_choice_prompt(choice.hosted, planning))
    if conversation.functions:
        if tool_config := _encode_tool_config(conversation, has_hosted_tools=bool(tools)):
            body["toolConfig"] = tool_config
        tools.append({"functionDeclarations": _encode_function_declarations(conversation.functions, planning)})
        if options.parallel_calls is False and choice.mode != "none":
            planning.apply_rule(gemini_rules.SERIAL_CALLS_AS_TEXT, "parallel_calls")
            system.append("Call only one function at a time.")
    if tools:
        body["tools"] = tools

    request_type = UpstreamRequest
    if output := options.output_format:
        if tools and not planning.selection.traits_as(Traits).json_with_tools:
            planning.apply_rule(gemini_rules.FORMAT_AS_TEXT, "output_format")
            system.append(json_prompt(output))
            request_type = PromptedJsonRequest
        else:
            config["responseMimeType"] = "application/json"
            # The MIME type alone would also allow a JSON array.
            system.append((output.description or "") if output.schema else json_prompt(output))
            if output.schema:
                config["responseJsonSchema"], weakened = schema.for_output(output.schema)
                if weakened:
                    planning.apply_rule(gemini_rules.SCHEMA_REDUCED, "output_format")

    if tier := _SERVICE_TIERS.get(options.service_tier or ""):
        body["serviceTier"] = tier
    elif options.service_tier not in (None, "auto"):
        planning.apply_rule(rules.SERVICE_TIER, "service_tier")
    if text := "\n\n".join(filter(None, system)):
        body["systemInstruction"] = {"parts": [{"text": text}]}
    body["contents"] = list(encode_contents(conversation.turns, planning))
    return request_type(method_url(planning.selection, "streamGenerateContent?alt=sse"), body)


def _encode_function_declarations(functions: list[Function], planning: PlanningState) -> list[Json]:
    report_unenforced_constraints(functions, planning)
    declarations = []
    for function in functions:
        parameters, weakened = schema.for_tool(function.schema)
        if weakened:
            planning.apply_rule(gemini_rules.SCHEMA_REDUCED, f"{function.source.path}.parameters")
        declarations.append(
            {"name": function.name, "description": function.description, "parametersJsonSchema": parameters}
        )
    return declarations


def _encode_tool_config(conversation: Conversation, *, has_hosted_tools: bool) -> Json:
    choice = conversation.choice
    config: Json = {"includeServerSideToolInvocations": True} if has_hosted_tools else {}
    if choice.mode == "none":
        config["functionCallingConfig"] = {"mode": "NONE"}
    elif choice.mode == "required" and not choice.hosted:
        allowed_names = {"allowedFunctionNames": [choice.function]} if choice.function else {}
        config["functionCallingConfig"] = {"mode": "ANY", **allowed_names}
    return config


def _encode_hosted_tool_or_enable_images(tool: HostedTool, config: Json) -> Json | None:
    if tool.name in _HOSTED:
        return {_HOSTED[tool.name]: {}}
    # In Gemini, image generation is an output modality and not a tool.
    config["responseModalities"] = ["TEXT", "IMAGE"]
    if aspect_ratio := _ASPECT_RATIOS.get(str(tool.options.get("size"))):
        config["imageConfig"] = {"aspectRatio": aspect_ratio}
    elif tool.options.get("size") not in (None, "auto"):
        raise unsupported_option_error(f"{tool.path}.size")
    return None


def _encode_generation_config(planning: PlanningState) -> Json:
    options = planning.options
    config = {
        **_encode_sampling_options(planning),
        "maxOutputTokens": capped_output_limit(planning, gemini_rules.OUTPUT_CAPPED),
        "stopSequences": options.stop or None,
        # Gemini's seed has 32 bits and OpenAI's has 64. A fixed mapping keeps results reproducible.
        "seed": None if options.seed is None else (options.seed + 2**31) % 2**32 - 2**31,
        "thinkingConfig": _encode_thinking_config(planning),
    }
    if planning.selection.traits_as(Traits).penalties:
        config |= {"presencePenalty": options.presence_penalty, "frequencyPenalty": options.frequency_penalty}
    return {name: value for name, value in config.items() if value is not None}


def _encode_sampling_options(planning: PlanningState) -> Json:
    fields = {}
    for name, field_name in (("temperature", "temperature"), ("top_p", "topP"), ("top_k", "topK")):
        value = getattr(planning.options, name)
        if planning.selection.traits_as(Traits).sampling:
            fields[field_name] = value
        elif value is not None and (value != 1 or name == "top_k"):
            planning.apply_rule(gemini_rules.SAMPLING, name)
    return fields


def _encode_thinking_config(planning: PlanningState) -> Json | None:
    traits, levels = planning.selection.traits_as(Traits), planning.selection.reasoning_levels
    min_budget, max_budget = traits.min_budget or 1, traits.max_budget or 1
    config: Json = {"includeThoughts": True}
    if budget := planning.options.thinking_budget:
        if planning.options.effort or not min_budget <= budget <= max_budget:
            planning.apply_rule(gemini_rules.THINKING, "thinking_budget")
        return config | {"thinkingBudget": min(max(budget, min_budget), max_budget)}
    effort = planning.nearest_supported_effort(levels or ("none",))
    if traits.thinking == "none" or (effort is None and not traits.thinks_unasked):
        return None
    if effort is None or not levels:
        return config
    if effort == "none":
        return {"thinkingBudget": 0}
    if traits.thinking == "level":
        return config | {"thinkingLevel": effort.upper()}
    return config | {
        "thinkingBudget": min(thinking_budget_for(effort, planning.options.max_output_tokens, min_budget), max_budget)
    }
