import json
import re
import textwrap

import certifi
import pytest
from click.testing import CliRunner
from jsonschema import validate
from yaml import safe_load

from gateway.cli import main
from gateway.config.ignored import warnings_for_ignored_settings
from gateway.config.profile_file.document import ProfileError
from gateway.config.profile_file.load import load_profiles_and_pools
from gateway.config.profiles import configured_profiles
from gateway.core.environment import Environment
from gateway.core.profile import Feature, NetworkPolicy, Policy, Support
from gateway.routing.table import load_routes
from tests.harness.samples import ROOT

clause = pytest.mark.clause

KEYS = dict.fromkeys(
    ("GIGACHAT_CREDENTIALS", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY", "DEEPSEEK_API_KEY"), "k"
)
CLEAN = """\
profiles:
  - profile_id: claude
    provider_kind: anthropic
    credential_env: ANTHROPIC_API_KEY
    on_loss: reject
    models:
      - public_alias: быстрый
        upstream_model: claude-haiku-4-5
"""
GPT2GIGA = """\
schema_version: gpt2giga.provider-profiles.{version}
profiles:
  - profile_id: main
    provider_kind: gigachat
    base_url: https://api.giga.chat/v1
    credential_env: GIGACHAT_CREDENTIALS
    network_policy_ref: public-gigachat
    tls_policy_ref: system-default
    {inventory}
    models:
      - {{public_alias: max, upstream_model: GigaChat-2-Max, capability_profile: any-label, support_status: stable}}
      - {{public_alias: old, upstream_model: Giga, capability_profile: x, support_status: blocked, deprecated: true}}
      - {{public_alias: gone, upstream_model: GigaChat, capability_profile: x, support_status: stable, enabled: false}}
  - profile_id: dev
    provider_kind: openai_compatible
    base_url: http://localhost:8080/v1/
    credential_env: OPENAI_API_KEY
    network_policy_ref: loopback-development
    tls_policy_ref: system-default
    allow_loopback: true
    models:
      - {{public_alias: dev/a, upstream_model: a, capability_profile: x, support_status: technical_preview}}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        file = tmp_path / "profiles.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        before = file.read_bytes()
        profiles = load_profiles_and_pools(file, Environment(KEYS)).profiles
        assert file.read_bytes() == before
        return profiles

    return load


@clause("R10")
@pytest.mark.parametrize(("version", "inventory"), [("v1", ""), ("v2", "model_inventory: dynamic")])
def test_gpt2gigas_files_load_unchanged(load, version, inventory):
    main, dev = load(GPT2GIGA.format(version=version, inventory=inventory))
    assert [(model.alias, model.status) for model in main.models] == [("max", "stable"), ("old", "blocked")]
    assert (main.dynamic, main.concurrency, main.network) == (bool(inventory), 1, NetworkPolicy.PUBLIC)
    assert (dev.base_url, dev.network) == ("http://localhost:8080/v1", NetworkPolicy.LOOPBACK)


@pytest.mark.parametrize("file", sorted((ROOT / "profiles").glob("*.yaml")), ids=lambda file: file.stem)
def test_each_example_loads_and_fits_the_published_schema(file):
    assert load_routes(Environment({**KEYS, "GATEWAY_CONFIG": str(file)})).all
    validate(safe_load(file.read_text()), json.loads((ROOT / "contracts/profiles.schema.json").read_text()))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "---\n# A comment\n" + CLEAN.replace("\n", " \t\n\n").replace(": ", ":   "),
        CLEAN.replace("anthropic", '" Anthropic "').replace("on_loss: reject", "On_Loss: REJECT\n    timeout:"),
        "x-shared: &shared {on_loss: adjust, provider_kind: anthropic}\n"
        + CLEAN.replace("provider_kind: anthropic", "<<: *shared"),
        json.dumps(safe_load(CLEAN), indent="\t"),
    ],
    ids=["windows", "spaces", "letter case", "anchors", "json"],
)
def test_encoding_spacing_and_letter_case_do_not_change_the_result(load, text):
    assert load(text) == load(CLEAN)


def test_a_model_inherits_the_policy_and_overrides_the_known_facts(tmp_path):
    file = tmp_path / "profiles.yaml"
    file.write_text(CLEAN + "        context_window: 9000\n        capabilities: {image: false, audio: unknown}\n")
    selection = load_routes(Environment({**KEYS, "GATEWAY_CONFIG": str(file)})).all[0].select("быстрый", None)
    assert (selection.context_window, selection.output_limit, selection.model.policy.on_loss) == (
        9000,
        64_000,
        "reject",
    )
    assert [selection.capabilities[each] for each in (Feature.FUNCTIONS, Feature.IMAGE, Feature.AUDIO)] == list(Support)


def with_line(line):
    """The clean file with one more line in its profile, which is then line 5."""
    return CLEAN.replace("on_loss: reject", line)


SCHEMA, DESTINATION = "invalid_profile_schema", "invalid_destination"
BAD_FILES = [
    (with_line("credental_env: A"), SCHEMA, 5, "Did you mean credential_env?"),
    (with_line("on_loss: rejekt"), SCHEMA, 5, "Did you mean reject?"),
    (with_line("timeout: 30s"), SCHEMA, 5, "digits only"),
    (with_line("concurrency: 0"), SCHEMA, 5, "from 1"),
    (with_line("profile_id: again"), SCHEMA, 5, "given twice"),
    (with_line("api_key: sk-planted"), SCHEMA, 5, "must not be written here"),
    (with_line("sk-planted123: x"), SCHEMA, 5, "Unknown key"),
    (CLEAN.replace("ANTHROPIC_API_KEY", "sk-planted"), SCHEMA, 4, "must not be written here"),
    (with_line("x: *planted"), SCHEMA, 5, "not valid YAML"),
    (CLEAN.replace("    on_loss", "\ton_loss"), SCHEMA, 5, "tabs"),
    (with_line("on_loss:\xa0reject"), SCHEMA, 6, "no-break space"),
    (f"```yaml\n{CLEAN}```", SCHEMA, 1, "fence"),
    (CLEAN.replace("claude\n", "клод\n"), SCHEMA, 2, "Latin letters"),
    (with_line("scope: GIGACHAT_API_CORP"), SCHEMA, 5, "Only a gigachat profile"),
    (with_line("dialect: groq"), SCHEMA, 5, "has none"),
    (CLEAN + "        traits: {novelty: 1}\n", SCHEMA, 9, "Unknown key novelty"),
    (CLEAN + "        traits: {cache: 2h}\n", SCHEMA, 9, "one of 1h, 5m, none"),
    (CLEAN + "        capabilities: {imagge: true}\n", SCHEMA, 9, "Did you mean image?"),
    (CLEAN + "        capabilities: {image: planted}\n", SCHEMA, 9, "true or false"),
    (CLEAN + "        traits: {cache: [planted]}\n", SCHEMA, 9, "At traits"),
    (CLEAN + "        traits: {1: planted}\n", SCHEMA, 9, "At traits"),
    (with_line('on_loss: "planted - at `$.x`"'), SCHEMA, 5, "one of adjust, reject"),
    (with_line("timeout: .nan"), SCHEMA, 5, "above 0"),
    (CLEAN.replace("claude-haiku-4-5", "4.1"), SCHEMA, 8, "quote"),
    (CLEAN.replace("    provider_kind: anthropic\n", ""), SCHEMA, 2, "provider_kind is missing"),
    (CLEAN.partition("    models")[0], SCHEMA, 2, "has no models"),
    ("", SCHEMA, 1, "`profiles`"),
    ("[" * 5000, SCHEMA, 1, "deep nesting"),
    (CLEAN.encode("utf-16"), SCHEMA, 1, "UTF-8"),
    (CLEAN + CLEAN.partition("\n")[2], "duplicate_profile_id", 9, "Rename"),
    (CLEAN + "      - public_alias: быстрый\n", "duplicate_model_alias", 9, "Rename"),
    (with_line("base_url: http://provider.invalid/v1"), DESTINATION, 5, "must use https"),
    (with_line("base_url: https://user:planted@provider.invalid"), DESTINATION, 5, "no user"),
    (with_line("base_url: https://provider.invalid/?key=planted"), DESTINATION, 5, "query"),
    (with_line("base_url: https://127.1/v1"), DESTINATION, 5, "allow_loopback"),
    (with_line("base_url: https://10.0.0.1/v1"), DESTINATION, 5, "private-network"),
    (
        with_line("base_url: http://169.254.169.254\n    network_policy_ref: private-network"),
        DESTINATION,
        5,
        "every policy",
    ),
    (with_line("allow_loopback: true"), DESTINATION, 2, "must name this machine"),
    (with_line("auth_url: https://10.0.0.1").replace("anthropic", "gigachat"), DESTINATION, 5, "private-network"),
    (with_line("network_policy_ref: anywhere"), "invalid_policy_reference", 5, "public-*"),
    (with_line("tls_policy_ref: insecure"), "invalid_policy_reference", 5, "system-default"),
    (CLEAN.replace("ANTHROPIC_API_KEY", "OTHER_KEY"), "credential_unavailable", 4, "OTHER_KEY is not set"),
    (CLEAN.replace("ANTHROPIC_API_KEY", "PLANTED0123456789ABCDEF"), "credential_unavailable", 4, "is not set"),
    (with_line("ca_bundle_file: missing.pem"), "credential_unavailable", 5, "cannot be read"),
]


@clause("X2", "X5")
@pytest.mark.parametrize(
    ("text", "code", "line", "hint"), BAD_FILES, ids=[f"{n}-{row[1]}" for n, row in enumerate(BAD_FILES)]
)
def test_the_error_for_a_bad_file_has_a_code_a_line_and_a_hint_but_no_secret(load, text, code, line, hint):
    with pytest.raises(ProfileError) as caught:
        load(text)
    message = str(caught.value).rpartition("profiles.yaml")[2]
    assert message.startswith(f":{line}: {code}: ")
    assert hint in message
    assert "planted" not in message.lower()


def test_anchors_that_expand_to_too_many_values_are_refused(load):
    text = f"""\
        x-level: &levels [{"a, " * 99}a]
        x-model: &model {{public_alias: a, reasoning_levels: *levels}}
        x-profile: &profile {{profile_id: a, provider_kind: gemini, models: [{"*model, " * 99}*model]}}
        profiles: [{"*profile, " * 99}*profile]
    """
    with pytest.raises(ProfileError, match="anchors"):
        load(textwrap.dedent(text))


@clause("R7")
def test_a_blocked_alias_is_published_and_refused(lab):
    sim, gateway = lab.site("anthropic", model_keys={"support_status": "blocked"})
    assert gateway.http.get("/bridge/models").json()["models"][0]["support_status"] == "blocked"
    assert gateway.http.get("/models").json()["data"] == []
    assert (gateway.ask().error["code"], sim.traffic) == ("unsupported_semantic", [])


def test_config_check_reads_the_env_file_and_serves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", {})
    (tmp_path / "profiles.yaml").write_text(CLEAN)
    failed = CliRunner().invoke(main, ["config", "check", "profiles.yaml"])
    assert (failed.exit_code, failed.output.partition(": The")[0]) == (
        1,
        "Error: profiles.yaml:4: credential_unavailable",
    )
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfexport anthropic_api_key = "k" \r\n')
    passed = CliRunner().invoke(main, ["config", "check", "--config", "profiles.yaml"])
    assert passed.exit_code == 0
    assert "быстрый: claude-haiku-4-5, 200000 tokens, technical_preview" in passed.output


def profiles_with(tmp_path, text, **variables):
    """The profiles, and the warnings about ignored variables."""
    (tmp_path / "profiles.yaml").write_text(text)
    environment = Environment({**KEYS, **variables, "GATEWAY_CONFIG": str(tmp_path / "profiles.yaml")})
    profiles = configured_profiles(environment)
    return profiles, warnings_for_ignored_settings(environment, profiles)


def test_policy_variables_are_the_defaults_of_every_route_and_a_profile_overrides_them(tmp_path):
    variables = {"GATEWAY_ON_LOSS": "reject", "GATEWAY_ON_UNKNOWN": "reject", "GATEWAY_VALIDATE_TOOL_CALLS": "true"}
    [built_in] = configured_profiles(Environment(variables))
    [profile], _ = profiles_with(tmp_path, with_line("on_unknown: attempt"), **variables)
    assert built_in.policy == Policy(on_loss="reject", on_unknown="reject", validate_tool_calls=True)
    assert profile.models[0].policy == Policy(on_loss="reject", on_unknown="attempt", validate_tool_calls=True)


ACCOUNTS = """\
profiles:
  - {profile_id: a, provider_kind: gigachat, credential_env: GIGACHAT_CREDENTIALS, models: [{public_alias: a}]}
  - {profile_id: b, provider_kind: gigachat, credential_env: OPENAI_API_KEY, models: [{public_alias: b}]}
  - {profile_id: c, provider_kind: gigachat, credential_env: GIGACHAT_CREDENTIALS, models: [{public_alias: c}],
     scope: GIGACHAT_API_B2B}
"""


def test_account_variables_are_defaults_for_a_profile_that_reads_gigachat_credentials(tmp_path):
    account = {
        "GIGACHAT_SCOPE": "GIGACHAT_API_CORP",
        "GIGACHAT_AUTH_URL": "https://auth.invalid/oauth",
        "GIGACHAT_CA_BUNDLE_FILE": certifi.where(),
    }
    (a, b, c), warnings = profiles_with(tmp_path, ACCOUNTS, **account, GIGACHAT_TIMEOUT="5")
    assert (a.gigachat.scope, a.gigachat.auth_url, a.tls.ca_file, a.concurrency) == (*account.values(), 10)
    assert (b.gigachat.scope, b.tls.ca_file, c.gigachat.scope) == ("GIGACHAT_API_PERS", None, "GIGACHAT_API_B2B")
    assert [re.split("[,:]", warning)[0] for warning in warnings] == [
        "Ignoring GIGACHAT_TIMEOUT",
        *(f"Profile b ignores {name}" for name in account),
    ]


def test_an_inherited_auth_url_must_fit_the_network_policy_and_the_error_names_the_variable(tmp_path):
    with pytest.raises(ProfileError, match=r"must use https.*GIGACHAT_AUTH_URL"):
        profiles_with(tmp_path, ACCOUNTS, GIGACHAT_AUTH_URL="http://auth.invalid/oauth")
