"""The settings that `gateway setup claude` and `gateway launch claude` give to Claude Code."""

import json

import pytest
from msgspec.structs import replace

from gateway.coding_agents.base import GatewayTarget
from gateway.coding_agents.claude_code import ClaudeCode
from gateway.coding_agents.models import ServedModel

MODELS = [
    ServedModel(id="big", context_window=64_000, output_limit=64_000, capabilities={}),
    ServedModel(id="small", context_window=32_000, capabilities={}),
]
TARGET = GatewayTarget(url="http://127.0.0.1:8090/v2", needs_key=True, wire_api="messages", model="big", models=MODELS)
OWN_VARIABLES = {
    "ANTHROPIC_BASE_URL": "https://other.example.com",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL": "small",
    "ANTHROPIC_DEFAULT_OPUS_MODEL": "claude-opus-5",
    "CLAUDE_CODE_SUBAGENT_MODEL": "claude-opus-5",
    "CLAUDE_CODE_USE_BEDROCK": "1",
}


def assert_leads_only_to_the_gateway(variables):
    models = {name: value for name, value in variables.items() if name.endswith("_MODEL")}
    assert models.pop("ANTHROPIC_DEFAULT_HAIKU_MODEL") == "small"
    assert set(models.values()) == {"big"}
    assert (variables["ANTHROPIC_BASE_URL"], variables["CLAUDE_CODE_USE_BEDROCK"]) == (TARGET.url, "")
    limits = [variables[f"CLAUDE_CODE_MAX_{name}_TOKENS"] for name in ("CONTEXT", "OUTPUT")]
    assert (limits, variables["ANTHROPIC_API_KEY"]) == (["64000", "16000"], "")


def test_setup_keeps_the_users_other_settings_and_can_run_twice():
    text = ClaudeCode().merge_config(json.dumps({"theme": "dark", "env": OWN_VARIABLES}), TARGET)
    settings = json.loads(text)
    assert_leads_only_to_the_gateway(settings["env"])
    assert (settings["theme"], settings["model"], settings["env"]["ANTHROPIC_AUTH_TOKEN"]) == ("dark", "big", "none")
    assert ClaudeCode().merge_config(text, TARGET) == text


@pytest.mark.parametrize(
    "name", ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS", "apiKeyHelper"]
)
def test_setup_stops_at_a_credential_for_another_server(name):
    settings = {name: "secret"} if name == "apiKeyHelper" else {"env": {name: "secret"}}
    with pytest.raises(ValueError, match=f"it has {name}, which"):
        ClaudeCode().merge_config(json.dumps(settings), TARGET)


def test_launch_replaces_the_users_credentials_and_adds_no_argument():
    inherited = OWN_VARIABLES | dict.fromkeys(("ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS"), "secret")
    arguments, ours = ClaudeCode().launch_arguments_and_variables(replace(TARGET, key="k"), ["--resume"], inherited)
    assert_leads_only_to_the_gateway(inherited | ours)
    assert (arguments, ours["ANTHROPIC_AUTH_TOKEN"]) == (["--resume"], "k")
    assert "secret" not in (inherited | ours).values()
