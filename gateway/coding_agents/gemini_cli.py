"""Gemini CLI. It takes the URL and the key only from the environment, and its other settings only from files."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from gateway.coding_agents import jsonc
from gateway.coding_agents.base import KEY_VARIABLE, CodingAgent, GatewayTarget, Table, nested_table
from gateway.coding_agents.temporary_home import temporary_home
from gateway.core.errors import ConfigError

_HOME = "GEMINI_CLI_HOME"
_SETTINGS_FILE = Path(".gemini", "settings.json")
_AUTH_TYPE = "gemini-api-key"
_ASSUMED_WINDOW = 1_048_576  # Gemini CLI assumes it for every model.
_COMPRESS_AT = 0.7  # It compresses only at a new user message, so the rest of the window is left for one tool loop.
# `core` covers the helper models, such as those for compression and web search. The others are built-in sub-agents.
_SCOPES = ("core", "codebase_investigator", "cli_help", "browser_agent", "confucius")


class GeminiCli(CodingAgent):
    program = "gemini"
    package = "@google/gemini-cli"
    wire_apis = ("gemini",)

    def config_file(self, variables: Mapping[str, str]) -> Path:
        return _find_home_folder(variables) / _SETTINGS_FILE

    def merge_config(self, text: str, target: GatewayTarget) -> str:
        existing = jsonc.loads(text)
        if nested_table(existing, "security", "auth").get("enforcedType") not in (None, _AUTH_TYPE):
            raise ValueError("its security.auth.enforcedType does not allow an API key, so you need to remove it")
        return jsonc.merged(text, _build_settings(target, existing))

    def shell_export_lines(self, target: GatewayTarget) -> list[str]:
        key = f'"${KEY_VARIABLE}"' if target.needs_key else "none"  # Gemini CLI does not start without one.
        return [f"export GOOGLE_GEMINI_BASE_URL={shlex.quote(target.url)}", f"export GEMINI_API_KEY={key}"]

    def launch_arguments_and_variables(
        self, target: GatewayTarget, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        ours = {"GOOGLE_GEMINI_BASE_URL": target.url, "GEMINI_API_KEY": target.key or "", "GEMINI_MODEL": target.model}
        return list(arguments), ours

    @contextmanager
    def temporary_config_files(self, target: GatewayTarget, variables: Mapping[str, str]) -> Iterator[dict[str, str]]:
        """Gemini CLI reads an extra settings file only if root owns it, so the settings go into a temporary home."""
        file = self.config_file(variables)
        try:
            text = file.read_text(encoding="utf-8-sig") if file.exists() else ""
            settings = _build_settings(target, jsonc.loads(text))
        except (OSError, ValueError) as error:
            raise ConfigError(f"{file} cannot be read: {error}. Fix that file.") from None
        # A project's own settings come first. If they choose a Google login, the agent must stop and not use it.
        settings["security"]["auth"]["enforcedType"] = _AUTH_TYPE
        # Sessions are saved in `tmp`, and must be kept even if this process is killed.
        with temporary_home(
            _find_home_folder(variables), _SETTINGS_FILE, jsonc.merged(text, settings), ("tmp", "history")
        ) as home:
            yield {_HOME: str(home)}


def _find_home_folder(variables: Mapping[str, str]) -> Path:
    return Path(variables.get(_HOME) or Path.home()).absolute()


def _build_settings(target: GatewayTarget, existing: Table) -> Table:
    window = next(model.context_window for model in target.models if model.id == target.model)
    threshold = round(_COMPRESS_AT * min(window / _ASSUMED_WINDOW, 1), 6)
    overrides = nested_table(existing, "modelConfigs").get("customOverrides")
    own = [each for each in overrides if not _is_gateway_override(each)] if isinstance(overrides, list) else []
    ours = [_build_model_override({"overrideScope": scope}, target.model) for scope in _SCOPES]
    # `core` also covers the main conversation. These let the user still choose another model for it.
    ours += (
        _build_model_override({"model": model.id}, model.id) for model in target.models if model.id != target.model
    )
    return {
        "security": {"auth": {"selectedType": _AUTH_TYPE}},
        "model": {"name": target.model, "compressionThreshold": threshold},
        "modelConfigs": {"customOverrides": [*own, *ours]},
    }


def _build_model_override(match: Table, model: object) -> Table:
    return {"match": match, "modelConfig": {"model": model}}


def _is_gateway_override(override: object) -> bool:
    model = nested_table(override, "modelConfig").get("model")
    matches: list[Table] = [{"model": model}, *({"overrideScope": scope} for scope in _SCOPES)]
    return any(override == _build_model_override(match, model) for match in matches)
