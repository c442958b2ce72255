"""A request in the shape of the Responses API."""

import functools
from hashlib import sha256

from gateway.core import rules
from gateway.core.profile import Feature
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.openai_common.request import (
    ASK_FOR_JSON,
    Json,
    OpenAIRequest,
    call_ids_of,
    effort_of,
    levels_of,
    output_cap,
    plain_options,
    schema_fields,
)
from gateway.providers.openai_responses.items import Items
from gateway.providers.openai_responses.models import Traits
from gateway.providers.openai_responses.tools import INCLUDED, custom_tools, tool_fields
from gateway.providers.plan_builder import PlanBuilder

_EVERYWHERE = frozenset({"max_output_tokens", "output_format", "parallel_calls", "effort", "reasoning_summary"})
_OPTIONAL = {
    "cache_key": "prompt_cache_key",
    "user": "safety_identifier",
    **{name: name for name in ("presence_penalty", "frequency_penalty", "service_tier", "max_tool_calls")},
}
_LEAST_CAP = 16
_LONGEST_ID = 64


@functools.lru_cache(maxsize=256)
def options_of(traits: Traits) -> frozenset[str]:
    return _EVERYWHERE.union(_spellings(traits), {"verbosity"}.intersection(traits.options.split()))


def encode(conversation: Conversation, builder: PlanBuilder) -> OpenAIRequest:
    traits = builder.selection.traits_as(Traits)
    selection, output = builder.selection, builder.options.output_format
    if not conversation.turns:
        conversation.end_with_user(builder)
    items = list(Items(builder, traits).of(conversation.turns))
    if output and not output.schema:
        # The word does not count in `instructions`.
        items.insert(0, {"type": "message", "role": "developer", "content": ASK_FOR_JSON})
    # Hosted tools refuse the minimal effort.
    levels = tuple(level for level in levels_of(builder) if level != "minimal" or not conversation.hosted)
    effort = effort_of(builder, levels)
    custom = custom_tools(conversation, traits)
    include = [INCLUDED[tool.name] for tool in conversation.hosted if tool.name in INCLUDED]
    if selection.can(Feature.REASONING) and traits.replay_reasoning:
        include.append("reasoning.encrypted_content")
    if_any = {
        "instructions": conversation.system,
        "include": include,
        "reasoning": _reasoning(effort, builder, has_levels=bool(levels)),
        "text": _text(builder, traits),
        "max_output_tokens": output_cap(builder, _LEAST_CAP),
    }
    body = {
        "model": selection.model.upstream,
        "stream": True,
        "store": False,
        **{name: value for name, value in if_any.items() if value},
        "input": items,
        **tool_fields(conversation, custom, builder, traits),
        **plain_options(builder, _spellings(traits), traits, effort),
    }
    for name in ("prompt_cache_key", "safety_identifier"):
        # They need only be steady, so a digest serves for one that is too long.
        if isinstance(given := body.get(name), str) and len(given) > _LONGEST_ID:
            body[name] = sha256(given.encode()).hexdigest()
    url = f"{selection.profile.base_url}/responses"
    return OpenAIRequest(url, body, call_ids=call_ids_of(conversation), custom_tools=custom)


@functools.lru_cache(maxsize=256)
def _spellings(traits: Traits) -> dict[str, str]:
    taken = {name: spelling for name, spelling in _OPTIONAL.items() if name in traits.options.split()}
    return {"temperature": "temperature", "top_p": "top_p", **taken}


def _reasoning(effort: str | None, builder: PlanBuilder, *, has_levels: bool) -> Json:
    fields = {"effort": effort} if effort else {}
    summary = builder.options.reasoning_summary
    if has_levels and builder.selection.traits_as(Traits).summaries and summary in ("auto", "concise", "detailed"):
        fields["summary"] = summary
    elif summary in ("concise", "detailed"):
        builder.apply(rules.REASONING_SUMMARY, "reasoning_summary")
    return fields


def _text(builder: PlanBuilder, traits: Traits) -> Json:
    fields: Json = {}
    output = builder.options.output_format
    if output and output.schema:
        fields["format"] = {"type": "json_schema", **schema_fields(output, output.schema, builder, traits)}
    elif output:
        fields["format"] = {"type": "json_object"}
    if builder.options.verbosity and "verbosity" in options_of(traits):
        fields["verbosity"] = builder.options.verbosity
    return fields
