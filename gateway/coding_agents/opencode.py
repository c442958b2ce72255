"""OpenCode. It never requests the model list, so its config lists each model with its limits."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gateway.coding_agents import jsonc
from gateway.coding_agents.base import (
    KEY_VARIABLE,
    PROVIDER_ID,
    PROVIDER_NAME,
    CodingAgent,
    GatewayTarget,
    Table,
    check_provider_entry_replaceable,
    nested_table,
)
from gateway.coding_agents.models import ServedModel
from gateway.core.errors import ConfigError
from gateway.core.profile import Feature

_INLINE_CONFIG = "OPENCODE_CONFIG_CONTENT"  # OpenCode reads it last, so it overrides the user's files.
_ADAPTERS = {"chat": "@ai-sdk/openai-compatible", "responses": "@ai-sdk/openai"}
_MODALITIES = {"text": Feature.CHAT, "image": Feature.IMAGE, "pdf": Feature.DOCUMENT, "audio": Feature.AUDIO}
_DEFAULT_OUTPUT_LIMIT = 8192
_OPTIONS_WITHOUT_SECRETS = {"baseURL", "apiKey", "timeout", "chunkTimeout"}  # We replace `apiKey`.
_BACKGROUND_AGENTS = ("title", "summary", "compaction")


class OpenCode(CodingAgent):
    program = "opencode"
    package = "opencode-ai"
    wire_apis = ("chat", "responses")

    def config_file(self, variables: Mapping[str, str]) -> Path:
        if path := variables.get("OPENCODE_CONFIG"):
            return Path(path)
        folder = Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
        # If both files exist, OpenCode prefers this one.
        jsonc_file = folder / "opencode.jsonc"
        return jsonc_file if jsonc_file.exists() else folder / "opencode.json"

    def merge_config(self, text: str, target: GatewayTarget) -> str:
        settings, existing = _build_settings(target), jsonc.loads(text)
        _check_existing_provider(nested_table(existing, "provider", PROVIDER_ID), target)
        # OpenCode sends the conversation to these models without asking, so they must not stay at another provider.
        served = [f"{PROVIDER_ID}/{model.id}" for model in target.models]
        if existing.get("small_model") != existing.get("model") and existing.get("small_model") in served:
            del settings["small_model"]
        for agent in _BACKGROUND_AGENTS:
            if nested_table(existing, "agent", agent).get("model") not in (None, *served):
                settings.setdefault("agent", {})[agent] = {"model": settings["model"]}
        # Either list could keep our provider switched off.
        if isinstance(enabled := existing.get("enabled_providers"), list) and PROVIDER_ID not in enabled:
            settings["enabled_providers"] = [*enabled, PROVIDER_ID]
        if isinstance(disabled := existing.get("disabled_providers"), list):
            settings["disabled_providers"] = [name for name in disabled if name != PROVIDER_ID]
        # OpenCode would write this line itself.
        return jsonc.merged(text, settings if existing else {"$schema": "https://opencode.ai/config.json", **settings})

    def launch_arguments_and_variables(
        self, target: GatewayTarget, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        settings = _build_settings(target) | {"enabled_providers": [PROVIDER_ID], "disabled_providers": []}
        try:
            return list(arguments), {_INLINE_CONFIG: jsonc.merged(variables.get(_INLINE_CONFIG, ""), settings)}
        except ValueError as error:
            raise ConfigError(f"{_INLINE_CONFIG} cannot be edited: {error}. Fix it or unset it.") from None


def _build_settings(target: GatewayTarget) -> Table:
    provider = {
        "name": PROVIDER_NAME,
        "npm": _ADAPTERS[target.wire_api],
        # An unset variable becomes an empty key, which a gateway without a key accepts.
        "options": {"baseURL": target.url, "apiKey": f"{{env:{KEY_VARIABLE}}}"},
        "models": {model.id: _build_model_entry(model) for model in target.models},
    }
    model = f"{PROVIDER_ID}/{target.model}"
    # The small model writes titles from the prompts, and the user's files may name one at another provider.
    return {"model": model, "small_model": model, "provider": {PROVIDER_ID: provider}}


def _check_existing_provider(provider: Table, target: GatewayTarget) -> None:
    options = nested_table(provider, "options")
    extra_keys = options.keys() - _OPTIONS_WITHOUT_SECRETS
    if any(nested_table(model, "headers") for model in nested_table(provider, "models").values()):
        extra_keys.add("headers")
    check_provider_entry_replaceable(provider.get("name"), options.get("baseURL"), extra_keys, target)


def _build_model_entry(model: ServedModel) -> Table:
    # OpenCode reserves the whole output limit in the context window. If no room is left, it compacts on every turn.
    output = min(model.output_limit or _DEFAULT_OUTPUT_LIMIT, model.context_window // 4)
    return {
        "limit": {"context": model.context_window, "output": output},
        "tool_call": model.can(Feature.FUNCTIONS),
        "reasoning": model.can(Feature.REASONING),
        "modalities": {
            "input": [name for name, feature in _MODALITIES.items() if model.can(feature)],
            "output": ["text"],
        },
    }
