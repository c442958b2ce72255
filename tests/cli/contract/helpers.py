import json
import socket

from click.testing import CliRunner

from gateway.cli import main
from tests.harness.sites import ALIAS

KEY = "sk-contract-test-0123456789abcdef"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def gateway_for_the_script(lab, port, kind="openai_compatible"):
    """A gateway whose only route leads to the command's scripted provider."""
    profile = {
        "profile_id": "scripted",
        "provider_kind": kind,
        "base_url": f"http://127.0.0.1:{port}/v1",
        "allow_loopback": True,
        "credential_env": "PROVIDER_KEY",
        "retry_backoff": 0.001,
        "models": [{"public_alias": ALIAS, "upstream_model": "upstream"}],
        **({"auth_url": f"http://127.0.0.1:{port}/oauth"} if kind == "gigachat" else {}),
    }
    return lab.gateway({**lab.variables(profile), "PROVIDER_KEY": "YTpi", "GATEWAY_API_KEY": KEY})


def contract(url, *arguments, model=ALIAS, key=KEY):
    arguments = ["contract", url, "--model", model, "--key-env", "SERVER_KEY", *map(str, arguments)]
    return CliRunner().invoke(main, arguments, env={"SERVER_KEY": key}, catch_exceptions=False)


def clauses_with(verdict, result):
    assert result.exit_code in (0, 1), result.output
    report = json.loads(result.stdout)
    return {each["clause"]: each["evidence"] for each in report["clauses"] if each["verdict"] == verdict}
