"""A request in the shape of Anthropic's Messages API."""

from hashlib import sha256
from typing import Any

import msgspec

from gateway.core import rules
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Profile
from gateway.providers.anthropic import rules as own_rules
from gateway.providers.anthropic import schema, tools
from gateway.providers.anthropic.messages import Messages
from gateway.providers.anthropic.models import Traits
from gateway.providers.anthropic.state import InjectedMessage
from gateway.providers.anthropic.thinking import sampling, thinking
from gateway.providers.normalize.budgets import output_limit
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.normalize.prompt_fallbacks import PromptedJsonRequest, json_prompt, tool_choice_prompt
from gateway.providers.plan_builder import PlanBuilder

Json = dict[str, Any]

# `stop` is not here, so that the gateway also cuts the text: Anthropic refuses a sequence that is only white space.
OPTIONS = frozenset(
    {"temperature", "top_p", "max_output_tokens", "output_format", "parallel_calls", "effort"}
    | {"max_tool_calls", "service_tier", "user"}
)
_MARKS = {"5m": {"type": "ephemeral"}, "1h": {"type": "ephemeral", "ttl": "1h"}}
_TIERS = {"default": "standard_only", "priority": "auto"}


def api_url(profile: Profile, path: str) -> str:
    # Anthropic's own SDKs take a base URL without the version, so operators write it both ways.
    return f"{profile.base_url.removesuffix('/v1')}/v1/{path}"


def encode(conversation: Conversation, builder: PlanBuilder) -> UpstreamRequest:
    selection, wanted = builder.selection, builder.options.output_format
    conversation.end_with_user(builder)
    messages = Messages(conversation.turns, builder)
    limit = output_limit(builder, own_rules.OUTPUT_CAPPED) or selection.output_limit
    assert limit, "the table gives every model one"
    body: Json = {"model": selection.model.upstream, "stream": True, "max_tokens": limit}
    system = [conversation.system]

    forced = conversation.choice.mode == "required"
    if forced and not selection.traits_as(Traits).forced_calls:
        forced = False
        # Not in the system text, where it would void the cache and the thinking whenever the choice changed.
        messages.all.append(InjectedMessage(tool_choice_prompt(tools.forced_name(conversation), builder)))
    config: Json = {}
    if output := _output_schema(builder):
        config["format"] = {"type": "json_schema", "schema": output.schema}
    elif wanted:
        builder.apply(own_rules.FORMAT_AS_TEXT, "output_format")
        system.append(json_prompt(wanted))
    if offered := tools.functions(conversation.functions, builder, output) + tools.hosted(conversation.hosted, builder):
        body |= {"tools": offered, "tool_choice": tools.tool_choice(conversation, builder, forced=forced)}

    mode, effort = thinking(builder, limit, forced=forced, bare_loop=messages.loop_has_thought is False)
    if mode:
        body["thinking"] = mode
    if effort:
        config["effort"] = effort
    if config:
        body["output_config"] = config
    body |= sampling(builder, thinks=mode is not None and mode["type"] != "disabled") | _further_options(builder)

    if text := "\n\n".join(filter(None, system)):
        body["system"] = [{"type": "text", "text": text}]
    if mark := _MARKS.get(selection.traits_as(Traits).cache):
        # One mark follows the end of the conversation. The other ends what all of an agent's conversations share.
        body["cache_control"] = mark
        for last in body.get("system", offered)[-1:]:
            last["cache_control"] = mark
    body["messages"] = messages.all
    return (PromptedJsonRequest if wanted and not output else UpstreamRequest)(
        api_url(selection.profile, "messages"), body
    )


def _output_schema(builder: PlanBuilder) -> schema.ReducedSchema | None:
    output = builder.options.output_format
    if not (output and output.schema and builder.selection.traits_as(Traits).enforces_schemas):
        return None
    given = output.schema
    if output.description:
        given = msgspec.json.encode({"description": output.description} | msgspec.json.decode(given))
    lowered = schema.enforceable(given)
    if lowered and lowered.weakened:
        builder.apply(own_rules.SCHEMA_REDUCED, "output_format")
    return lowered


def _further_options(builder: PlanBuilder) -> Json:
    options = builder.options
    fields: Json = {}
    if stops := [stop for stop in options.stop or () if stop.strip()]:
        fields["stop_sequences"] = stops
    if options.user:
        # Anthropic wants an opaque id, and clients send e-mail addresses.
        fields["metadata"] = {"user_id": sha256(options.user.encode()).hexdigest()}
    if tier := _TIERS.get(options.service_tier or ""):
        fields["service_tier"] = tier
    elif options.service_tier not in (None, "auto"):
        builder.apply(rules.SERVICE_TIER, "service_tier")
    return fields
