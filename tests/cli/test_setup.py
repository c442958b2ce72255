"""`gateway setup`: what it prints, and how it treats the user's file."""

import codecs
import json
import os
import tomllib

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from gateway.cli import main
from gateway.coding_agents import jsonc
from tests.harness.sites import Lab
from tests.simulators.gigachat import GigaChat

CODEX = """\
# Мои настройки
model = "gpt-5"  # the usual one
approval_policy = "never"

[model_providers.other]
name = "Other"

# Keep this server.
[mcp_servers.docs]
command = "docs"
"""
OPENCODE = """\
// Мои настройки
{
\t"theme": "a // b /* c */ ,}", /* dark */
\t"model": "other/big", // the usual one
\t"enabled_providers": ["other"],
\t"provider": {
\t\t"other": {"name": "Other",} // Keep this one.
\t},
}
"""
FILES = {"codex": (".codex/config.toml", CODEX), "opencode": (".config/opencode/opencode.jsonc", OPENCODE)}
READERS = {"codex": tomllib.loads, "opencode": jsonc.loads}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab.built_in()[1].url


@pytest.fixture
def setup(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.upper().startswith(("GATEWAY_", "GIGACHAT_", "CODEX_", "OPENCODE_", "XDG_")):
            monkeypatch.delenv(name)

    def setup(*arguments, **variables):
        variables = {"HOME": str(tmp_path), "PATH": str(tmp_path), **variables}
        return CliRunner().invoke(main, ["setup", *arguments], env=variables, catch_exceptions=False)

    return setup


@pytest.fixture(params=list(FILES))
def client(request):
    return request.param


@pytest.fixture
def file(client, tmp_path):
    file = tmp_path / FILES[client][0]
    file.parent.mkdir(parents=True)
    file.write_text(FILES[client][1], encoding="utf-8")
    return file


def test_setup_prints_the_config_for_the_local_settings_without_a_running_gateway(setup, tmp_path):
    settings = {"GATEWAY_PORT": "9001", "GATEWAY_HOST": "0.0.0.0", "GATEWAY_GIGACHAT_API_MODE": "v2"}
    with GigaChat(models=["GigaChat-2", "GigaChat-3-Pro"]) as sim:
        result = setup(
            "codex", "--websocket", **sim.env(), **settings, GATEWAY_API_KEY="secret", GIGACHAT_MODEL="GigaChat-3-Pro"
        )

    assert tomllib.loads(result.stdout) == {
        "model": "GigaChat-3-Pro",
        "model_provider": "gateway",
        "model_providers": {
            "gateway": {
                "name": "Responses Gateway",
                "base_url": "http://127.0.0.1:9001/v2",
                "model_catalog_url": "http://127.0.0.1:9001/v2/models",
                "env_key": "GATEWAY_API_KEY",
                "supports_websockets": True,
            }
        },
    }
    assert "secret" not in result.output
    assert "npm install --global @openai/codex" in result.stderr
    assert not (tmp_path / ".codex").exists()


def test_opencode_gets_each_chat_model_with_its_limits(setup, lab):
    _, small = lab.profile("gigachat-v1", alias="small", model="GigaChat-2", model_keys={"context_window": 8000})
    _, seeing = lab.profile("gigachat-v2", alias="team/seeing")
    _, blocked = lab.profile("gigachat-v2", alias="blocked", model_keys={"support_status": "blocked"})

    config = json.loads(setup("opencode", **lab.variables(small, seeing, blocked)).stdout)

    models = config["provider"]["gateway"]["models"]
    assert config["model"] == "gateway/small"
    assert {name: (model["limit"], "image" in model["modalities"]["input"]) for name, model in models.items()} == {
        "small": ({"context": 8000, "output": 2000}, False),
        "team/seeing": ({"context": 128_000, "output": 8192}, True),
    }


@pytest.mark.parametrize(("start", "line_end"), [(b"", b"\n"), (codecs.BOM_UTF8, b"\r\n")], ids=["unix", "windows"])
def test_write_keeps_the_users_lines_and_a_backup_and_is_idempotent(setup, url, client, file, start, line_end):
    old = start + file.read_bytes().replace(b"\n", line_end)
    file.write_bytes(old)
    file.chmod(0o640)

    assert setup(client, "--write", "--url", url).exit_code == 0
    new = file.read_bytes()
    again = setup(client, "--write", "--url", url)

    text = new.decode("utf-8-sig")
    assert new.startswith(start + old.removeprefix(start)[:1]) and new.count(b"\n") == new.count(line_end)
    assert all(comment in text for comment in ("Мои настройки", "the usual one", "Keep this"))
    before, after = READERS[client](FILES[client][1]), READERS[client](text)
    providers = "model_providers" if client == "codex" else "provider"
    assert url in str(after[providers].pop("gateway"))
    ours = {
        "codex": {"model": "GigaChat-2-Max", "model_provider": "gateway"},
        "opencode": {
            "model": "gateway/GigaChat-2-Max",
            "small_model": "gateway/GigaChat-2-Max",
            "enabled_providers": ["other", "gateway"],
        },
    }
    assert after == before | ours[client]
    assert "already" in again.stderr
    assert {each.name: (each.read_bytes(), each.stat().st_mode & 0o777) for each in file.parent.iterdir()} == {
        file.name: (new, 0o640),
        f"{file.name}.bak": (old, 0o640),
    }


def test_a_second_change_keeps_the_first_backup_and_a_link_stays_a_link(setup, url, client, file, tmp_path):
    real = file.rename(tmp_path / "dotfile")
    file.symlink_to(real)

    setup(client, "--write", "--url", url)
    setup(client, "--write", "--url", url, "--model", "GigaChat-3-Pro")

    assert file.is_symlink()
    assert READERS[client](real.read_text(encoding="utf-8"))["model"].endswith("GigaChat-3-Pro")
    first, second = (backup.read_text(encoding="utf-8") for backup in sorted(file.parent.glob("*.bak*")))
    assert first == FILES[client][1] and "GigaChat-2-Max" in second


@pytest.mark.parametrize(
    ("client", "variable", "name"),
    [("codex", "CODEX_HOME", "config.toml"), ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json")],
)
def test_a_missing_file_is_created_where_the_agent_reads_it(setup, url, client, variable, name, tmp_path):
    setup(client, "--write", "--url", url, **{variable: str(tmp_path / "elsewhere")})

    assert (tmp_path / "elsewhere" / name).read_text() == setup(client, "--url", url).stdout


@pytest.mark.parametrize("client", ["codex"])
@pytest.mark.parametrize(
    "text",
    [
        'model_providers = { other = { name = "Other" } }',
        'model_providers.other.name = "Other"\nsandbox_mode = "read-only"\n',
        '[model_providers]\nother = { name = "Other" }\ngateway = { name = "Old", request_max_retries = 1 }\n',
        '[model_providers]\nother.name = "Other"\ngateway.name = "Old"\n',
        '[model_providers.other]\nname = "Other"\n[tui]\nx = 1\n[model_providers.gateway.capabilities]\na = "b"',
    ],
)
def test_the_provider_is_added_to_every_form_of_toml_table(setup, url, file, text):
    file.write_text(text)

    assert setup("codex", "--write", "--url", url).exit_code == 0

    config = tomllib.loads(file.read_text())
    assert config["model_providers"]["other"] == {"name": "Other"}
    assert (config["model_provider"], config["model_providers"]["gateway"]["base_url"]) == ("gateway", url)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\n\n{ model = ", "line 3"), ("# мой".encode("cp1251"), "UTF-8"), (b"[" * 99_999, "")],
    ids=["broken", "cp1251", "deep"],
)
def test_a_file_that_cannot_be_read_is_not_changed(setup, url, client, file, content, cause):
    file.write_bytes(content + b"!")

    result = setup(client, "--write", "--url", url)

    assert result.exit_code == 1
    assert "is unchanged" in result.stderr and cause in result.stderr
    assert [each.read_bytes() for each in file.parent.iterdir()] == [content + b"!"]


def test_a_full_disk_leaves_the_file_unchanged(setup, url, client, file, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)

    assert "No space left" in setup(client, "--write", "--url", url).stderr
    assert [each.read_text(encoding="utf-8") for each in file.parent.iterdir()] == [FILES[client][1]]


def test_each_error_says_how_to_fix_it(setup, url, lab):
    keyed = lab.built_in({"GATEWAY_API_KEY": "right"})[1].url

    assert "GigaChat-2-Max" in setup("codex", "--url", url, "--model", "gigachat-2-max").stderr
    assert "Put yours in GATEWAY_API_KEY" in setup("codex", "--url", keyed, GATEWAY_API_KEY="wrong").stderr
    assert "HTTP 404" in setup("codex", "--url", f"{url}/responses/x/y").stderr
    assert "--url takes a URL" in setup("codex", "--url", "localhost:8090").stderr
    assert "does not apply" in setup("opencode", "--url", url, "--websocket").stderr
    assert "absent.yaml" in setup("codex", "--config", "absent.yaml").stderr


def provider_config(client, name, url, *, with_header):
    if client == "codex":
        header = 'http_headers = {x-key = "planted"}' if with_header else ""
        return f'[model_providers.gateway]\nname = "{name}"\nbase_url = "{url}"\n{header}\n'
    options = {"baseURL": url} | ({"headers": {"x-key": "planted"}} if with_header else {})
    return json.dumps({"provider": {"gateway": {"name": name, "options": options}}})


@pytest.mark.parametrize(("name", "with_header"), [("Mine", False), ("Mine", True), ("Responses Gateway", True)])
def test_write_does_not_point_the_users_provider_or_headers_at_a_new_server(
    setup, url, client, file, name, with_header
):
    file.write_text(text := provider_config(client, name, "https://old.invalid/v1", with_header=with_header))

    result = setup(client, "--write", "--url", url)

    assert (result.exit_code, file.read_text()) == (1, text)
    assert "`gateway`" in result.stderr and "planted" not in result.stderr


@pytest.mark.parametrize("same_server", [True, False])
def test_write_updates_our_own_provider_and_prints_the_url(setup, url, client, file, same_server):
    old_url = url if same_server else "https://old.invalid/v1"
    file.write_text(provider_config(client, "Responses Gateway", old_url, with_header=same_server))

    result = setup(client, "--write", "--url", url)

    assert url in result.stderr and url in file.read_text()
    assert ("planted" in file.read_text()) == same_server


@pytest.mark.parametrize("client", ["opencode"])
@pytest.mark.parametrize(("old", "new"), [("other/mini", "gateway/GigaChat-2-Max"), ("gateway/GigaChat-2",) * 2])
def test_write_moves_opencodes_background_models_to_the_gateway(setup, url, file, old, new):
    file.write_text(json.dumps({"small_model": old, "agent": {"title": {"model": old}, "review": {"model": old}}}))

    setup("opencode", "--write", "--url", url)

    config = json.loads(file.read_text())
    assert (config["small_model"], config["agent"]) == (new, {"title": {"model": new}, "review": {"model": old}})


STRINGS = st.text('ab/*,"\\]}[{\n я', max_size=4)
VALUES = st.recursive(
    STRINGS | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(STRINGS, inner, max_size=2),
    max_leaves=6,
)
OBJECTS = st.dictionaries(st.sampled_from("abc"), VALUES | st.dictionaries(st.sampled_from("abc"), VALUES))


def deep_merge(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: deep_merge(old.get(key), value) for key, value in new.items()}


@given(OBJECTS, OBJECTS, st.sampled_from(["\n", "", ' // a ", }\n', "/* { \n */", "// b\r"]), st.booleans())
def test_a_jsonc_merge_gives_the_merged_value_wherever_the_comments_are(old, new, gap, trailing):
    def as_jsonc(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        members = [f"{gap}{json.dumps(key)}{gap}:{gap}{as_jsonc(each)}{gap}" for key, each in value.items()]
        return f"{{{','.join(members)}{',' if trailing and members else ''}{gap}}}"

    text = gap + as_jsonc(old) + gap
    merged = jsonc.merged(text, new)

    assert jsonc.loads(merged) == deep_merge(old, new)
    assert jsonc.merged(merged, new) == merged
    assert jsonc.merged(text, old) == text


def test_writing_again_removes_our_keys_that_are_no_longer_needed(setup, url, tmp_path):
    file = tmp_path / FILES["codex"][0]
    for flags, wanted in ((["--websocket"], True), ([], False)):
        assert setup("codex", "--write", "--url", url, *flags).exit_code == 0
        assert ("supports_websockets" in tomllib.loads(file.read_text())["model_providers"]["gateway"]) == wanted
