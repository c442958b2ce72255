"""Builds a request for Anthropic's Messages API."""

from hashlib import sha256
from typing import Any

import msgspec

from gateway.core import rules
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Profile
from gateway.providers.anthropic import rules as anthropic_rules
from gateway.providers.anthropic import schema, tools
from gateway.providers.anthropic.messages import MessagesBuilder
from gateway.providers.anthropic.models import Traits
from gateway.providers.anthropic.state import InjectedMessage, has_code_execution_tool, is_container_unexpired
from gateway.providers.anthropic.thinking import encode_sampling_options, encode_thinking_and_effort
from gateway.providers.normalize.budgets import capped_output_limit
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.normalize.prompt_fallbacks import PromptedJsonRequest, json_prompt, tool_choice_prompt
from gateway.providers.planning_state import PlanningState

Json = dict[str, Any]

# `stop` is left out so that the gateway also applies stop sequences. Anthropic rejects one that is only whitespace.
OPTIONS = frozenset(
    {"temperature", "top_p", "top_k", "max_output_tokens", "output_format", "parallel_calls", "effort"}
    | {"max_tool_calls", "service_tier", "user"}
)
_CACHE_CONTROL = {"5m": {"type": "ephemeral"}, "1h": {"type": "ephemeral", "ttl": "1h"}}
_SERVICE_TIERS = {"default": "standard_only", "priority": "auto"}


def api_url(profile: Profile, path: str) -> str:
    # Anthropic's SDKs take a base URL without the version, so accept it with or without `/v1`.
    return f"{profile.base_url.removesuffix('/v1')}/v1/{path}"


def encode(conversation: Conversation, planning: PlanningState) -> UpstreamRequest:
    selection, output_format = planning.selection, planning.options.output_format
    conversation.ensure_ends_with_user_turn(planning)
    deferred = tools.deferred_function_names(conversation, planning)
    messages = MessagesBuilder(conversation.turns, deferred, planning)
    limit = capped_output_limit(planning, anthropic_rules.OUTPUT_CAPPED) or selection.output_limit
    assert limit, "KNOWN_MODELS gives every model an output limit"
    body: Json = {"model": selection.model.upstream, "stream": True, "max_tokens": limit}
    system = [conversation.system]

    forced = conversation.choice.mode == "required"
    if forced and not selection.traits_as(Traits).forced_calls:
        forced = False
        # Use a user message. In the system prompt, each change of `tool_choice` would invalidate the prompt cache and
        # the earlier thinking blocks.
        messages.items.append(InjectedMessage(tool_choice_prompt(tools.forced_tool_name(conversation), planning)))
    config: Json = {}
    if output := _reduce_output_schema_if_enforceable(planning):
        config["format"] = {"type": "json_schema", "schema": output.schema}
    elif output_format:
        planning.apply_rule(anthropic_rules.FORMAT_AS_TEXT, "output_format")
        system.append(json_prompt(output_format))
    functions = tools.encode_functions(conversation.functions, deferred, planning, output)
    if tool_definitions := functions + tools.encode_hosted_tools(conversation.hosted, planning):
        body |= {
            "tools": tool_definitions,
            "tool_choice": tools.encode_tool_choice(conversation, planning, forced=forced),
        }

    mode, effort = encode_thinking_and_effort(
        planning, limit, forced=forced, loop_without_thinking=messages.loop_began_with_thinking is False
    )
    if mode:
        body["thinking"] = mode
    if effort:
        config["effort"] = effort
    if config:
        body["output_config"] = config
    body |= encode_sampling_options(planning, thinks=mode is not None and mode["type"] != "disabled")
    body |= _encode_stop_user_and_tier(planning)

    if text := "\n\n".join(filter(None, system)):
        body["system"] = [{"type": "text", "text": text}]
    if cache_control := _CACHE_CONTROL.get(selection.traits_as(Traits).cache):
        # Two cache breakpoints: one at the end of the conversation, and one after the tools and the system prompt,
        # which all conversations of an agent share.
        body["cache_control"] = cache_control
        loaded_tools = [tool for tool in tool_definitions if "defer_loading" not in tool]
        for last_block in body.get("system", loaded_tools)[-1:]:
            last_block["cache_control"] = cache_control
    if messages.container and has_code_execution_tool(body) and is_container_unexpired(messages.container):
        body["container"] = messages.container.id
    body["messages"] = messages.items
    return (PromptedJsonRequest if output_format and not output else UpstreamRequest)(
        api_url(selection.profile, "messages"), body
    )


def _reduce_output_schema_if_enforceable(planning: PlanningState) -> schema.ReducedSchema | None:
    output = planning.options.output_format
    if not (output and output.schema and planning.selection.traits_as(Traits).enforces_schemas):
        return None
    source_schema = output.schema
    if output.description:
        source_schema = msgspec.json.encode({"description": output.description} | msgspec.json.decode(source_schema))
    reduced = schema.reduce_to_enforceable(source_schema)
    if reduced and reduced.weakened:
        planning.apply_rule(anthropic_rules.SCHEMA_REDUCED, "output_format")
    return reduced


def _encode_stop_user_and_tier(planning: PlanningState) -> Json:
    options = planning.options
    fields: Json = {}
    if stops := [stop for stop in options.stop or () if stop.strip()]:
        fields["stop_sequences"] = stops
    if options.user:
        # Anthropic requires an opaque id, but clients often send e-mail addresses.
        fields["metadata"] = {"user_id": sha256(options.user.encode()).hexdigest()}
    if tier := _SERVICE_TIERS.get(options.service_tier or ""):
        fields["service_tier"] = tier
    elif options.service_tier not in (None, "auto"):
        planning.apply_rule(rules.SERVICE_TIER, "service_tier")
    return fields
