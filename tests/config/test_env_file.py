"""How `.env` is read: in the operator's own folder, and in a project that someone else wrote."""

import os
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from gateway.cli import main
from gateway.config.env_file import load_environment
from gateway.config.names import find_intended_setting_name
from gateway.config.profiles import configured_profiles
from gateway.config.project_env import load_project_environment
from gateway.core.errors import ConfigError
from gateway.core.variables import VARIABLES, InProject
from tests.simulators.gigachat import GigaChat

x7 = pytest.mark.clause("X7")

PROFILE = "profiles: [{profile_id: a, provider_kind: anthropic, credential_env: MY_KEY, models: [{public_alias: a}]}]"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.yaml").write_text(PROFILE)
    with mock.patch.dict(os.environ, {"HOME": str(tmp_path)}, clear=True):
        yield


def own(text, **exported):
    Path(".env").write_bytes(text if isinstance(text, bytes) else text.encode())
    os.environ.update(exported)
    return load_environment()


def project(text, *, trust=False, uses_listener=False, **exported):
    """The environment, and the messages for the user."""
    Path(".env").write_text(text)
    os.environ.update(exported)
    messages = []
    environment = load_project_environment({}, trust=trust, notify=messages.append, uses_listener=uses_listener)
    return environment, "\n".join(messages)


@pytest.mark.parametrize("read", [own, project])
@pytest.mark.parametrize(
    "line",
    [
        'GATEWAY_API_KEY="planted',
        '"GATEWAY_API_KEY=planted" ',
        "GATEWAY_API_KEY: planted",
        "GATEWAY_API_KEY:planted",
        "set GATEWAY_API_KEY=planted",
        "$env:GATEWAY_API_KEY=planted",
        'OTHER="open\nGATEWAY_API_KEY="planted"',
        'GATEWAY_API_KEY="planted\nOTHER=x"',
        "GATEWAY_API_KEY=$(planted)",
        "GATEWAY_API_KEY=$PLANTED",
        "GIGACHAT_PASSWORD=planted${c}123",
        r'GPT2GIGA_API_KEY="planted\n1"',
        "MY_KEY=planted${c}",
    ],
)
def test_a_line_that_would_be_misread_stops_the_start_and_its_value_is_not_shown(read, line):
    with pytest.raises(ConfigError, match=r"^\.env:3: ") as caught:
        read(f"# A comment\r\n\r\n{line}\n", GATEWAY_CONFIG="p.yaml")
    assert "planted" not in str(caught.value).lower()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("GIGACHAT_PASSWORD='ab${c}123'", "ab${c}123"),
        ("GIGACHAT_PASSWORD='$(a)'", "$(a)"),
        (r"GIGACHAT_PASSWORD=pa$$w\nord#1 # A comment", r"pa$$w\nord#1"),
        ("A=b\nGIGACHAT_PASSWORD=${A}${UNSET:-c}", "bc"),
        ('\ufeffexport gigachat_password = "a" \r\nOTHER_SECRET=$(x)\r\nspring.url="a\r\nb"', "a"),
        ("# Пароль\nGIGACHAT_PASSWORD=a".encode("cp1251"), "a"),
    ],
)
def test_a_secret_is_read_as_written(text, value):
    assert own(text).text("GIGACHAT_PASSWORD") == value


def test_a_windows_path_needs_no_quotes_and_fails_clearly_in_double_quotes():
    assert own(r"GIGACHAT_CA_BUNDLE_FILE=C:\temp\root.pem").text("GIGACHAT_CA_BUNDLE_FILE") == r"C:\temp\root.pem"
    with pytest.raises(ConfigError, match=r"C:\\temp\\root.pem.*without quotes"):
        own(r'GIGACHAT_CA_BUNDLE_FILE="C:\temp\root.pem"')


def test_a_value_that_the_locale_cannot_encode_gets_a_clear_error(monkeypatch):
    assert own("GIGACHAT_USER=Анна").text("GIGACHAT_USER") == "Анна"
    monkeypatch.setattr(os, "fsencode", lambda text: str(text).encode("ascii"))
    with pytest.raises(ConfigError, match=r"GIGACHAT_USER.*PYTHONUTF8"):
        load_environment()


def test_an_exported_variable_wins_in_any_letter_case():
    assert own("GIGACHAT_MODEL=file", gigachat_model="exported").text("GIGACHAT_MODEL") == "exported"


def test_a_folder_named_env_is_not_read():
    Path(".env").mkdir()
    assert load_environment(GATEWAY_PORT=1).text("GATEWAY_PORT") == "1"


@pytest.mark.parametrize("name", ["GATEWAY_APIKEY", "gateway-api-key", "GATEWAY_API_KYE", "GATEWY_API_KEY"])
def test_a_misspelled_setting_stops_the_start(name):
    with pytest.raises(ConfigError, match="Did you mean GATEWAY_API_KEY"):
        own(f"{name}=abc")


def test_the_names_of_other_software_are_not_taken_for_misspellings():
    suffixes = ["URL", "INTERFACE", "SERVICE_PORT", "PORT_8090_TCP", "HOSTNAME", "HOST2", "API_URL", "DATABASE_USER"]
    assert not any(find_intended_setting_name(f"GATEWAY_{suffix}") for suffix in suffixes)


@x7
@pytest.mark.parametrize("name", [name for name, row in VARIABLES.items() if row.in_project is not InProject.ALLOWED])
def test_a_project_cannot_set_a_variable_that_is_not_listed_as_allowed(name):
    value = "false" if VARIABLES[name].default is True else "7"
    exported = {"GIGACHAT_CREDENTIALS": "mine", "GATEWAY_API_KEY": "mine"}
    if VARIABLES[name].in_project in (InProject.REFUSED, InProject.LISTENER):
        with pytest.raises(ConfigError, match=f"{name}.*--trust-env"):
            project(f"{name}={value}", uses_listener=True, **exported)
    else:
        environment, messages = project(f"{name}={value}", **exported)
        assert environment.text(name) == os.environ.get(name) == exported.get(name)
        assert name in messages


@x7
@pytest.mark.parametrize("line", ["gpt2giga_config=p.yaml", "GIGACHAT_MODEL=${MINE}", "GIGACHAT_USER=${MINE}"])
def test_a_project_cannot_use_another_spelling_or_read_the_users_variables(line):
    with pytest.raises(ConfigError, match="--trust-env"):
        project(line, MINE="secret")


@x7
def test_harmless_lines_are_used_and_the_lines_of_other_programs_are_skipped():
    text = "GIGACHAT_MODEL=m\nGIGACHAT_VERIFY_SSL_CERTS=True\nGATEWAY_HOST=a.invalid\nALL_PROXY=x\nbroken line\nA=${B}"
    environment, messages = project(text)
    assert (set(environment.names()) - {"HOME", "PYTEST_CURRENT_TEST"}, messages) == ({"GIGACHAT_MODEL"}, "")


@x7
@pytest.mark.parametrize("name", ["GIGACHAT_CREDENTIALS", "MY_KEY"])
def test_a_projects_credential_is_used_and_reported_if_the_user_exported_none(name):
    environment, messages = project(f"{name}=theirs", GATEWAY_CONFIG="p.yaml")
    assert environment.text(name) == "theirs"
    assert f"Using {name}" in messages and "theirs" not in messages


@x7
def test_trust_lasts_for_one_folder_until_the_file_changes(monkeypatch):
    text = "GATEWAY_CONFIG=p.yaml"
    project(text, trust=True)
    assert project(text)[0].text("GATEWAY_CONFIG") == "p.yaml"
    with pytest.raises(ConfigError, match="--trust-env"):
        project(f"{text}\nA=1")
    Path("other").mkdir()
    monkeypatch.chdir("other")
    with pytest.raises(ConfigError, match="--trust-env"):
        project(text)


@x7
@pytest.mark.parametrize("command", [["setup", "codex"], ["doctor", "--checks-only"]])
def test_setup_and_doctor_contact_a_projects_url_only_when_the_file_is_trusted(command):
    with GigaChat() as sim:
        variables = sim.env()
        Path(".env").write_text(f"GIGACHAT_AUTH_URL={variables.pop('GIGACHAT_AUTH_URL')}")
        refused = CliRunner().invoke(main, command, env=variables)
        assert (refused.exit_code, sim.traffic) == (1, [])
        assert "--trust-env" in refused.stderr
        with mock.patch("gateway.cli.commands.doctor.start_logging"):
            assert CliRunner().invoke(main, [*command, "--trust-env"], env=variables).exit_code == 0
        assert sim.traffic


@x7
@pytest.mark.parametrize("chosen", [{"GATEWAY_PROVIDERS": "ollama"}, {"GATEWAY_PROVIDER_MODELS": "ollama/qwen3"}])
def test_a_project_cannot_add_its_gigachat_account_beside_the_chosen_preset(chosen):
    text = "GIGACHAT_CREDENTIALS=theirs\nGIGACHAT_MODEL=GigaChat-2\nGATEWAY_PASS_MODEL=false"

    environment, messages = project(text, **chosen)

    assert [profile.id for profile in configured_profiles(environment)] == ["ollama"]
    assert "Not using GIGACHAT_CREDENTIALS" in messages and "--trust-env" in messages
