"""llama.cpp's own endpoints. If its chat template has no tools, it drops them and answers as if none were sent."""

from contextlib import suppress
from typing import Any

from gateway.core.errors import GatewayError, unsupported
from gateway.core.json_values import field_at
from gateway.core.plan import Fetch, UpstreamRequest
from gateway.core.profile import Feature, ModelInfo, Profile
from gateway.providers.model_list import ModelList, positive_int_at, support_from_flags
from gateway.providers.reader import parse_reply

TOOLS_FIX = "Start llama-server with a model that can call tools, or with --chat-template-file."

PROBE_TOOL_NAME = "gateway_probe_tool"
_PROBE = {
    "messages": [{"role": "user", "content": "Hi"}],
    "tools": [
        {
            "type": "function",
            "function": {
                "name": PROBE_TOOL_NAME,
                "description": "",
                "parameters": {"type": "object", "properties": {}},
            },
        }
    ],
}


async def fetch_model_details(profile: Profile, entries: dict[str, dict[str, Any]], fetch: Fetch) -> ModelList:
    properties: object = None
    flags: dict[Feature, object] = {}
    if len(entries) == 1:  # With several models, a question about one would load it.
        with suppress(GatewayError):
            properties = parse_reply(await fetch(f"{profile.server_url}/props", None), dict)
        flags[Feature.IMAGE] = field_at(properties, "modalities", "vision")
        if field_at(properties, "chat_template_caps", "supports_tools") is False:
            flags[Feature.FUNCTIONS] = not await _template_drops_tools(profile, next(iter(entries)), fetch)
    # This is the window of one slot. `n_ctx_train` is the model's maximum, so it is not used.
    window = positive_int_at(properties, "default_generation_settings", "n_ctx")
    return {
        name: ModelInfo(
            context_window=window or positive_int_at(entry, "meta", "n_ctx"),
            capabilities=support_from_flags(flags),
            traits={"request_check": "llamacpp"},
        )
        for name, entry in entries.items()
    }


async def refuse_if_template_drops_tools(profile: Profile, request: UpstreamRequest, fetch: Fetch) -> UpstreamRequest:
    """Asks for each request, because the server may have been restarted with another template."""
    if request.body.get("tools") and await _template_drops_tools(profile, request.body["model"], fetch):
        raise unsupported(
            "tools", f"This model's chat template has no tools, so llama.cpp would drop them. {TOOLS_FIX}"
        )
    return request


async def _template_drops_tools(profile: Profile, model: str, fetch: Fetch) -> bool:
    """Renders a prompt with one tool, which runs no model. If that fails, the request itself will show the cause."""
    prompt = None
    with suppress(GatewayError):
        body = await fetch(f"{profile.server_url}/apply-template", {"model": model, **_PROBE})
        prompt = field_at(parse_reply(body, dict), "prompt")
    return isinstance(prompt, str) and PROBE_TOOL_NAME not in prompt
