"""What Chat Completions servers tell about their models, in the model list and in their own endpoints."""

from contextlib import suppress
from typing import Any

from gateway.core.errors import GatewayError
from gateway.core.json_values import field_at
from gateway.core.plan import Fetch
from gateway.core.profile import Feature, ModelInfo, Profile
from gateway.providers.model_list import (
    ModelList,
    contains_or_unknown,
    context_window_of,
    positive_int_at,
    support_from_flags,
)
from gateway.providers.openai_chat import llamacpp, ollama
from gateway.providers.reader import parse_reply

# These two name themselves in the list, so they are recognised in a profile that has no dialect.
_DIALECT_OF_OWNER = {"llamacpp": "llamacpp", "library": "ollama"}


def model_info_from_entry(name: str, entry: dict[str, Any]) -> ModelInfo:
    window = context_window_of(entry)
    output_limit = positive_int_at(entry, "top_provider", "max_completion_tokens") or positive_int_at(
        entry, "max_completion_tokens"
    )
    if name.startswith("openai/gpt-5") and window and output_limit and window > 2 * output_limit:
        window -= output_limit  # OpenRouter lists the total, but these models reserve the output's share of it.
    flags = {Feature.IMAGE: contains_or_unknown(field_at(entry, "architecture", "input_modalities"), "image")}
    if "architecture" in entry:  # OpenRouter.
        flags[Feature.FUNCTIONS] = contains_or_unknown(entry.get("supported_parameters"), "tools")
    elif field_at(entry, "capabilities", "completion_chat") is not None:  # Mistral.
        names = {Feature.CHAT: "completion_chat", Feature.FUNCTIONS: "function_calling", Feature.IMAGE: "vision"}
        flags = {feature: field_at(entry, "capabilities", key) for feature, key in names.items()}
    return ModelInfo(context_window=window, output_limit=output_limit, capabilities=support_from_flags(flags))


async def fetch_model_details(
    profile: Profile, entries: dict[str, dict[str, Any]], fetch: Fetch, previous: ModelList
) -> ModelList:
    owners = (str(entry.get("owned_by")) for entry in entries.values())
    match profile.dialect or next(filter(None, map(_DIALECT_OF_OWNER.get, owners)), None):
        case "ollama":
            return await ollama.fetch_model_details(profile, list(entries), fetch, previous)
        case "llamacpp":
            return await llamacpp.fetch_model_details(profile, entries, fetch)
        case "lmstudio":
            return dict.fromkeys(entries, ModelInfo()) | await _fetch_lm_studio_models(profile, fetch)
    return {name: model_info_from_entry(name, entry) for name, entry in entries.items()}


async def _fetch_lm_studio_models(profile: Profile, fetch: Fetch) -> ModelList:
    """Only a loaded model has a window. `max_context_length` is the model's maximum, so it is not used."""
    entries = None
    with suppress(GatewayError):
        entries = field_at(parse_reply(await fetch(f"{profile.server_url}/api/v0/models", None), dict), "data")
    return {
        entry["id"]: ModelInfo(context_window=window)
        for entry in (entries if isinstance(entries, list) else ())
        if (window := positive_int_at(entry, "loaded_context_length")) and isinstance(entry.get("id"), str)
    }
