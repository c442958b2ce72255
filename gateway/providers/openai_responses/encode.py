"""Builds a request for the Responses API."""

import functools

from gateway.core import rules
from gateway.core.profile import Feature
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.openai_common.request import (
    JSON_OBJECT_PROMPT,
    Json,
    OpenAIRequest,
    call_ids_of,
    choose_effort,
    encode_output_schema_fields,
    encode_simple_options,
    max_output_tokens,
    supported_efforts,
)
from gateway.providers.openai_responses.items import InputItemsBuilder
from gateway.providers.openai_responses.models import Traits
from gateway.providers.openai_responses.tools import INCLUDE_BY_TOOL, custom_tools_by_name, encode_tools_and_choice
from gateway.providers.planning_state import PlanningState

_ALWAYS_SUPPORTED = frozenset({"max_output_tokens", "output_format", "parallel_calls", "effort", "reasoning_summary"})
_OPTIONAL_FIELD_NAMES = {
    "cache_key": "prompt_cache_key",
    "user": "safety_identifier",
    **{name: name for name in ("presence_penalty", "frequency_penalty", "service_tier", "max_tool_calls")},
    **{name: name for name in ("top_k", "min_p", "repetition_penalty", "chat_template_kwargs")},
}
_MIN_OUTPUT_TOKENS = 16


@functools.lru_cache(maxsize=256)
def supported_options(traits: Traits) -> frozenset[str]:
    return _ALWAYS_SUPPORTED.union(_option_field_names(traits), {"verbosity"}.intersection(traits.options.split()))


def encode(conversation: Conversation, planning: PlanningState) -> OpenAIRequest:
    traits = planning.selection.traits_as(Traits)
    selection, output = planning.selection, planning.options.output_format
    if not conversation.turns:
        conversation.ensure_ends_with_user_turn(planning)
    items = list(InputItemsBuilder(planning, traits).build(conversation.turns))
    if output and not output.schema:
        # OpenAI requires the word "JSON" in `input`. It does not look in `instructions`.
        items.insert(0, {"type": "message", "role": "developer", "content": JSON_OBJECT_PROMPT})
    # OpenAI rejects the effort `minimal` together with hosted tools.
    levels = tuple(level for level in supported_efforts(planning) if level != "minimal" or not conversation.hosted)
    effort = choose_effort(planning, levels)
    custom = custom_tools_by_name(conversation, traits)
    include = [INCLUDE_BY_TOOL[tool.name] for tool in conversation.hosted if tool.name in INCLUDE_BY_TOOL]
    if selection.can(Feature.REASONING) and traits.replay_reasoning:
        include.append("reasoning.encrypted_content")
    optional_fields = {
        "instructions": conversation.system,
        "include": include,
        "reasoning": _encode_reasoning(effort, planning, has_levels=bool(levels)),
        "text": _encode_text_options(planning, traits),
        "max_output_tokens": max_output_tokens(planning, _MIN_OUTPUT_TOKENS),
    }
    body = {
        "model": selection.model.upstream,
        "stream": True,
        "store": False,
        **{name: value for name, value in optional_fields.items() if value},
        "input": items,
        **encode_tools_and_choice(conversation, custom, planning, traits),
        **encode_simple_options(planning, _option_field_names(traits), traits, effort),
    }
    url = f"{selection.profile.base_url}/responses"
    return OpenAIRequest(url, body, call_ids=call_ids_of(conversation), custom_tools=custom)


@functools.lru_cache(maxsize=256)
def _option_field_names(traits: Traits) -> dict[str, str]:
    supported = {
        name: field_name for name, field_name in _OPTIONAL_FIELD_NAMES.items() if name in traits.options.split()
    }
    return {"temperature": "temperature", "top_p": "top_p", **supported}


def _encode_reasoning(effort: str | None, planning: PlanningState, *, has_levels: bool) -> Json:
    fields = {"effort": effort} if effort else {}
    summary = planning.options.reasoning_summary
    if has_levels and planning.selection.traits_as(Traits).summaries and summary in ("auto", "concise", "detailed"):
        fields["summary"] = summary
    elif summary in ("concise", "detailed"):
        planning.apply_rule(rules.REASONING_SUMMARY, "reasoning_summary")
    return fields


def _encode_text_options(planning: PlanningState, traits: Traits) -> Json:
    fields: Json = {}
    output = planning.options.output_format
    if output and output.schema:
        fields["format"] = {
            "type": "json_schema",
            **encode_output_schema_fields(output, output.schema, planning, traits),
        }
    elif output:
        fields["format"] = {"type": "json_object"}
    if planning.options.verbosity and "verbosity" in supported_options(traits):
        fields["verbosity"] = planning.options.verbosity
    return fields
