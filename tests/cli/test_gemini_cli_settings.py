"""The settings that `gateway setup gemini` writes, and the temporary home that `gateway launch gemini` uses."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from gateway.coding_agents import jsonc
from gateway.coding_agents.base import GatewayTarget
from gateway.coding_agents.gemini_cli import GeminiCli
from gateway.coding_agents.models import ServedModel
from gateway.core.errors import ConfigError

AGENT = GeminiCli()
MODELS = [ServedModel(id=name, context_window=size, capabilities={}) for name, size in (("a", 131_072), ("b", 2**21))]
TARGET = GatewayTarget(url="http://h/a b/v1", needs_key=True, wire_api="gemini", model="a", models=MODELS, key="secret")
OWN_OVERRIDE = {"match": {"overrideScope": "core"}, "modelConfig": {"generateContentConfig": {"temperature": 0}}}
SETTINGS = """\
// Мои настройки
{
  "security": {"auth": {"selectedType": "oauth-personal"}},
  "mcpServers": {"docs": {"command": "docs"}},
  "modelConfigs": {"customOverrides": [
    {"match": {"overrideScope": "core"}, "modelConfig": {"generateContentConfig": {"temperature": 0}}}
  ]}
}
"""


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / ".gemini").mkdir()
    (folder / "settings.json").write_text(SETTINGS, encoding="utf-8-sig")
    return folder


def test_the_users_own_settings_stay_and_a_second_run_replaces_only_ours():
    first = AGENT.merge_config(SETTINGS, TARGET)
    second = AGENT.merge_config(first, replace(TARGET, model="b", models=MODELS[1:]))

    assert AGENT.merge_config(first, TARGET) == first
    assert first.startswith("// Мои настройки\n")
    assert "secret" not in first
    assert jsonc.loads(first)["model"] == {"name": "a", "compressionThreshold": 0.0875}
    assert jsonc.loads(second)["model"] == {"name": "b", "compressionThreshold": 0.7}
    own, *ours = jsonc.loads(second)["modelConfigs"]["customOverrides"]
    assert (own, {each["modelConfig"]["model"] for each in ours}, len(ours)) == (OWN_OVERRIDE, {"b"}, 5)


def test_a_file_that_enforces_another_login_is_not_changed():
    with pytest.raises(ValueError, match="enforcedType"):
        AGENT.merge_config('{"security": {"auth": {"enforcedType": "oauth-personal"}}}', TARGET)


def test_the_shell_lines_quote_the_url_and_hold_no_key():
    assert AGENT.shell_export_lines(TARGET) == [
        "export GOOGLE_GEMINI_BASE_URL='http://h/a b/v1'",
        'export GEMINI_API_KEY="$GATEWAY_API_KEY"',
    ]


def test_a_launched_agent_sees_the_users_files_and_what_it_saves_is_kept(tmp_path, folder):
    for name in ("GEMINI.md", "projects.json"):
        (folder / name).write_text("old")
    (tmp_path / ".agents").mkdir()
    before = (folder / "settings.json").read_bytes()

    with AGENT.temporary_config_files(TARGET, {"GEMINI_CLI_HOME": str(tmp_path)}) as variables:
        home = Path(variables["GEMINI_CLI_HOME"])
        seen = home / ".gemini"
        settings = jsonc.loads((seen / "settings.json").read_text(encoding="utf-8"))
        assert settings["security"]["auth"] == dict.fromkeys(("selectedType", "enforcedType"), "gemini-api-key")
        assert ("docs" in settings["mcpServers"], (seen / "GEMINI.md").read_text()) == (True, "old")
        assert (home / ".agents").is_dir()
        (seen / "tmp" / "session.json").write_text("saved")
        assert (folder / "tmp" / "session.json").exists()
        (seen / "new").write_text("new")
        (seen / "new").replace(seen / "projects.json")
        (seen / "policies").mkdir()
        (seen / "policies" / "auto.toml").write_text("new")
        (seen / "settings.json").write_text("{}")

    assert not home.exists()
    assert (folder / "settings.json").read_bytes() == before
    names = ("GEMINI.md", "projects.json", "policies/auto.toml", "tmp/session.json")
    assert [(folder / name).read_text() for name in names] == ["old", "new", "new", "saved"]


def test_a_broken_settings_file_is_named(tmp_path, folder):
    (folder / "settings.json").write_text("{,")
    with (
        pytest.raises(ConfigError, match=r"settings\.json cannot be read"),
        AGENT.temporary_config_files(TARGET, {"GEMINI_CLI_HOME": str(tmp_path)}),
    ):
        pass
