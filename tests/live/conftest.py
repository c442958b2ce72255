"""A gateway in front of each real model that can be had: llama.cpp here, and any provider whose key is set."""

import os
import socket
import subprocess
import time

import httpx
import pytest

from tests.harness.sites import ALIAS
from tests.live.prepare import MODEL, SERVER, TEMPLATE

WINDOW = 2048

LOCAL = {
    "llamacpp": {"provider_kind": "openai_compatible", "dialect": "llamacpp"},
    "llamacpp-no-dialect": {"provider_kind": "openai_compatible"},
    "llamacpp-responses": {"provider_kind": "openai_responses"},
}
# The variable of the key, the kind, the dialect, and a cheap model. LIVE_MODEL_<NAME> names another.
REMOTE = {
    "gigachat": ("GIGACHAT_CREDENTIALS", "gigachat", None, "GigaChat-2"),
    "anthropic": ("ANTHROPIC_API_KEY", "anthropic", None, "claude-haiku-4-5"),
    "gemini": ("GEMINI_API_KEY", "gemini", None, "gemini-flash-latest"),
    "openai": ("OPENAI_API_KEY", "openai_responses", None, "gpt-5.4-mini"),
    "openai_chat": ("OPENAI_API_KEY", "openai_compatible", "openai", "gpt-4.1-mini"),
    "deepseek": ("DEEPSEEK_API_KEY", "openai_compatible", "deepseek", "deepseek-flash"),
    "groq": ("GROQ_API_KEY", "openai_compatible", "groq", "openai/gpt-oss-20b"),
    "mistral": ("MISTRAL_API_KEY", "openai_compatible", "mistral", "mistral-small-latest"),
    "openrouter": ("OPENROUTER_API_KEY", "openai_compatible", "openrouter", "anthropic/claude-haiku-4.5"),
}
_GIGACHAT_KEYS = {"scope": "GIGACHAT_SCOPE", "ca_bundle_file": "GIGACHAT_CA_BUNDLE_FILE"}


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    if not (SERVER.exists() and MODEL.exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no local model: run python -m tests.live.prepare")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home = tmp_path_factory.mktemp("llama")
    log = home / "server.log"
    # One thread: two wait on each other for most of the time when the cores are shared.
    options = f"--host 127.0.0.1 --port {port} --ctx-size {WINDOW} --threads 1 --parallel 1 --predict 64 --temp 0"
    command = [SERVER, "--model", MODEL, "--chat-template-file", TEMPLATE, "--no-webui", *options.split()]
    with log.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=out, env={"HOME": str(home)}) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_ready(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_ready(url):
    try:
        return httpx.get(url, trust_env=False, verify=False).status_code == 200
    except httpx.TransportError:
        return False


def serve(lab, keys, model, secrets=None):
    profile = {"profile_id": "live", "models": [{"public_alias": ALIAS, "upstream_model": model}], **keys}
    variables = lab.variables({key: value for key, value in profile.items() if value})
    if folder := os.environ.get("LIVE_CAPTURE_DIR"):
        variables |= {"GATEWAY_CAPTURE": "all", "GATEWAY_CAPTURE_DIR": folder}
    return lab.gateway({**variables, **(secrets or {})}, model=ALIAS)


def serve_local(request, lab):
    where = {"base_url": request.getfixturevalue("llama_url"), "allow_loopback": True}
    return serve(lab, {**LOCAL[request.param], **where}, MODEL.stem)


@pytest.fixture(params=LOCAL)
def local_gateway(request, lab):
    return serve_local(request, lab)


@pytest.fixture(params=[*LOCAL, *REMOTE])
def gateway(request, lab):
    if request.param in LOCAL:
        return serve_local(request, lab)
    variable, kind, dialect, model = REMOTE[request.param]
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    keys = {"provider_kind": kind, "dialect": dialect, "credential_env": variable}
    if kind == "gigachat":
        keys |= {key: os.environ.get(name) for key, name in _GIGACHAT_KEYS.items()}
    model = os.environ.get(f"LIVE_MODEL_{request.param.upper()}", model)
    return serve(lab, keys, model, {variable: os.environ[variable]})
