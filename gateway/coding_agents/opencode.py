"""OpenCode. It never asks for the models, so its config names each, with its limits."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gateway.coding_agents import jsonc
from gateway.coding_agents.base import (
    KEY_VARIABLE,
    PROVIDER,
    TITLE,
    CodingAgent,
    GatewayTarget,
    Table,
    check_replaceable,
    nested_table,
)
from gateway.coding_agents.models import ServedModel
from gateway.core.errors import ConfigError
from gateway.core.profile import Feature

_INLINE = "OPENCODE_CONFIG_CONTENT"  # It is read last, over every file of the user's.
_ADAPTERS = {"chat": "@ai-sdk/openai-compatible", "responses": "@ai-sdk/openai"}
_MODALITIES = {"text": Feature.CHAT, "image": Feature.IMAGE, "pdf": Feature.DOCUMENT, "audio": Feature.AUDIO}
_USUAL_OUTPUT_LIMIT = 8192
_OPTIONS_WITHOUT_SECRETS = {"baseURL", "apiKey", "timeout", "chunkTimeout"}  # We replace `apiKey`.
_BACKGROUND_AGENTS = ("title", "summary", "compaction")


class OpenCode(CodingAgent):
    program = "opencode"
    package = "opencode-ai"
    wires = ("chat", "responses")

    def config_file(self, variables: Mapping[str, str]) -> Path:
        if named := variables.get("OPENCODE_CONFIG"):
            return Path(named)
        folder = Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
        # Where there are both, this one wins.
        commented = folder / "opencode.jsonc"
        return commented if commented.exists() else folder / "opencode.json"

    def configured(self, text: str, target: GatewayTarget) -> str:
        settings, present = _settings(target), jsonc.loads(text)
        _check_existing_provider(nested_table(present, "provider", PROVIDER), target)
        # OpenCode sends the conversation to these models without asking, so they must not stay at another provider.
        served = [f"{PROVIDER}/{model.id}" for model in target.offers]
        if present.get("small_model") != present.get("model") and present.get("small_model") in served:
            del settings["small_model"]
        for agent in _BACKGROUND_AGENTS:
            if nested_table(present, "agent", agent).get("model") not in (None, *served):
                settings.setdefault("agent", {})[agent] = {"model": settings["model"]}
        # Either list could keep our provider switched off.
        if isinstance(enabled := present.get("enabled_providers"), list) and PROVIDER not in enabled:
            settings["enabled_providers"] = [*enabled, PROVIDER]
        if isinstance(disabled := present.get("disabled_providers"), list):
            settings["disabled_providers"] = [name for name in disabled if name != PROVIDER]
        # OpenCode would write this line itself.
        return jsonc.merged(text, settings if present else {"$schema": "https://opencode.ai/config.json", **settings})

    def for_one_run(
        self, target: GatewayTarget, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        settings = _settings(target) | {"enabled_providers": [PROVIDER], "disabled_providers": []}
        try:
            return list(arguments), {_INLINE: jsonc.merged(variables.get(_INLINE, ""), settings)}
        except ValueError as error:
            raise ConfigError(f"{_INLINE} cannot be added to: {error}. Mend or unset it.") from None


def _settings(target: GatewayTarget) -> Table:
    provider = {
        "name": TITLE,
        "npm": _ADAPTERS[target.wire],
        # An unset variable reads as empty, which suits a gateway with no key.
        "options": {"baseURL": target.url, "apiKey": f"{{env:{KEY_VARIABLE}}}"},
        "models": {offer.id: _model(offer) for offer in target.offers},
    }
    model = f"{PROVIDER}/{target.model}"
    # The small model writes titles from the prompts, and the user's files may name one at another provider.
    return {"model": model, "small_model": model, "provider": {PROVIDER: provider}}


def _check_existing_provider(provider: Table, target: GatewayTarget) -> None:
    options = nested_table(provider, "options")
    extra_keys = options.keys() - _OPTIONS_WITHOUT_SECRETS
    if any(nested_table(model, "headers") for model in nested_table(provider, "models").values()):
        extra_keys.add("headers")
    check_replaceable(provider.get("name"), options.get("baseURL"), extra_keys, target)


def _model(offer: ServedModel) -> Table:
    # OpenCode keeps the whole output limit free in the window, and would compact on every turn if that left no room.
    output = min(offer.output_limit or _USUAL_OUTPUT_LIMIT, offer.context_window // 4)
    return {
        "limit": {"context": offer.context_window, "output": output},
        "tool_call": offer.can(Feature.FUNCTIONS),
        "reasoning": offer.can(Feature.REASONING),
        "modalities": {"input": [name for name, need in _MODALITIES.items() if offer.can(need)], "output": ["text"]},
    }
