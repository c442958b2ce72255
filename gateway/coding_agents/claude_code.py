"""Claude Code. It takes all its settings from variables, which its settings file can also set."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gateway.coding_agents import jsonc
from gateway.coding_agents.base import KEY_VARIABLE, CodingAgent, GatewayTarget, nested_table

_MAX_OUTPUT = 32_000  # Claude Code's own default.
# Titles, sub-agents and `/model` ask for a model by its family.
_FAMILY_VARIABLES = tuple(f"ANTHROPIC_DEFAULT_{family}_MODEL" for family in ("HAIKU", "SONNET", "OPUS", "FABLE"))
_OPTIONAL_MODEL_VARIABLES = ("ANTHROPIC_MODEL", "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL")
_CLOUD_VARIABLES = tuple(
    f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "GATEWAY")
)
_TOKEN, _API_KEY, _HEADERS = "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS"
_NO_TOKEN = "none"  # With no token at all, Claude Code would send the user's Claude login to the gateway.


class ClaudeCode(CodingAgent):
    program = "claude"
    package = "@anthropic-ai/claude-code"
    wire_apis = ("messages",)
    min_window = 48_000  # At 32,000 tokens it compacts after almost every step.

    def config_file(self, variables: Mapping[str, str]) -> Path:
        return Path(variables.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"

    def merge_config(self, text: str, target: GatewayTarget) -> str:
        existing = jsonc.loads(text)
        variables = nested_table(existing, "env")
        credentials = [name for name in (_TOKEN, _API_KEY) if variables.get(name) not in (None, "", _NO_TOKEN)]
        credentials += [name for name in (_HEADERS, "apiKeyHelper") if name in variables or name in existing]
        if credentials:
            raise ValueError(
                f"it has {', '.join(credentials)}, which you need to remove so that no other credential goes to "
                f"{target.url}"
            )
        return jsonc.merged(
            text, {"model": target.model, "env": _build_gateway_variables(target, variables) | {_TOKEN: _NO_TOKEN}}
        )

    def shell_export_lines(self, target: GatewayTarget) -> list[str]:
        # The file could read the key with `apiKeyHelper`, but Claude Code then retries a wrong key for minutes.
        return [f'export {_HEADERS}="x-api-key: ${KEY_VARIABLE}"'] if target.needs_key else []

    def launch_arguments_and_variables(
        self, target: GatewayTarget, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        return list(arguments), _build_gateway_variables(target, variables) | {
            "ANTHROPIC_MODEL": target.model,
            _TOKEN: target.key or _NO_TOKEN,
            _HEADERS: "",
            # Otherwise a URL, a key or a model in a settings file would override these variables.
            "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
        }


def _build_gateway_variables(target: GatewayTarget, existing: Mapping[str, object]) -> dict[str, str]:
    """Our variables. Of the user's `existing` ones, they override each that would lead away from the gateway."""
    model = next(model for model in target.models if model.id == target.model)
    served = [each.id for each in target.models]
    # Claude Code reserves the whole output limit in the context window.
    output = min(model.output_limit or _MAX_OUTPUT, _MAX_OUTPUT, model.context_window // 4)
    variables = {
        "ANTHROPIC_BASE_URL": target.url,
        _API_KEY: "",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(model.context_window),
        # Claude Code ignores the variable above if the alias is the name of a Claude model.
        "CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(model.context_window),
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(output),
    }
    variables |= {name: str(existing[name]) if existing.get(name) in served else model.id for name in _FAMILY_VARIABLES}
    variables |= {name: model.id for name in _OPTIONAL_MODEL_VARIABLES if existing.get(name)}
    variables |= {name: "" for name in _CLOUD_VARIABLES if existing.get(name)}
    return variables
