"""`gateway launch`, with a script that replaces the coding agent."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.harness.gateway import eventually
from tests.harness.samples import ROOT
from tests.simulators import Fault
from tests.simulators.anthropic import Anthropic
from tests.simulators.gigachat import GigaChat
from tests.simulators.openai_chat import OpenAIChat

# Prints its arguments and variables, then sends a request for each input line. It reports Ctrl-C and keeps running.
FAKE_AGENT = """
import json, os, signal, sys, urllib.request

signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\\n"))
print(json.dumps({"arguments": sys.argv[1:], "variables": dict(os.environ)}), flush=True)
provider = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT", "{}")).get("provider")
for line in sys.stdin:
    if line.strip().isdigit():
        sys.exit(int(line))
    request = urllib.request.Request(
        provider["gateway"]["options"]["baseURL"] + "/responses",
        json.dumps({"model": "GigaChat-2", "input": "Hi", "store": False}).encode(),
        {"authorization": "Bearer " + os.environ["GATEWAY_API_KEY"], "content-type": "application/json"},
    )
    print(json.load(urllib.request.urlopen(request))["status"], flush=True)
"""
ON_A_TERMINAL = "import os, sys; os.open(sys.argv[1], os.O_RDWR); os.execv(sys.argv[2], sys.argv[2:])"


@pytest.fixture
def sim():
    with GigaChat() as sim:
        yield sim


@pytest.fixture
def launch(tmp_path):
    for name in ("codex", "opencode"):
        (tmp_path / name).write_text(f"#!{sys.executable}{FAKE_AGENT}")
        (tmp_path / name).chmod(0o755)
    started = []

    def launch(*arguments, before=(), **variables):
        scratch = dict.fromkeys(("HOME", "PATH", "TMPDIR"), str(tmp_path))
        process = subprocess.Popen(
            [*before, sys.executable, "-P", "-m", "gateway", "launch", *arguments],
            cwd=tmp_path,
            env={**scratch, "PYTHONPATH": str(ROOT), **variables},
            text=True,
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        started.append(process)
        return process

    yield launch
    for process in started:
        with process:
            process.kill()


def read_startup_report(process):
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return json.loads(line)


def send_line(process, line):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def url_of(report):
    return json.loads(report["variables"]["OPENCODE_CONFIG_CONTENT"])["provider"]["gateway"]["options"]["baseURL"]


def is_closed(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) != 0


def test_the_gateway_runs_until_the_agent_exits_and_prints_nothing(launch, sim, tmp_path):
    (tmp_path / "gateway.py").write_text("raise SystemExit('the project has a module of that name')")
    (tmp_path / ".env").write_text("PYTHONHOME=/nowhere\nGATEWAY_TLS_CERT_FILE=permanent.pem\nGATEWAY_WORKERS=2")
    inline = '{"theme": "dark"}'
    process = launch("opencode", "--model", "GigaChat-2", **sim.env(), OPENCODE_CONFIG_CONTENT=inline)
    report = read_startup_report(process)

    assert send_line(process, "ask") == "completed"
    assert process.communicate("0\n", timeout=30) == ("", "")
    assert process.returncode == 0
    config = json.loads(report["variables"]["OPENCODE_CONFIG_CONTENT"])
    assert (config["theme"], config["model"]) == ("dark", "gateway/GigaChat-2")
    assert is_closed(url_of(report))
    assert not list(tmp_path.glob("*.log"))


@pytest.mark.clause("X6")
def test_the_last_failure_is_explained_when_the_agent_exits_with_it(launch, sim):
    sim.script(Fault.status(422, "Something odd"))
    process = launch("opencode", "--capture", "failures", **sim.env())

    _, errors = process.communicate("ask\n", timeout=60)

    assert re.search(r"The last request that failed:.*Provider said [^\n]*Something odd", errors, re.DOTALL)
    assert Path(re.search(r"^Capture +(.*)", errors, re.MULTILINE)[1]).is_file()


@pytest.mark.clause("X5")
def test_the_agent_gets_its_arguments_and_no_provider_credential(launch, lab, tmp_path):
    sim, profile = lab.profile(
        "gigachat-v1", alias='team/"big"', profile={"extra_headers": {"x-proxy-key": {"env": "CORP_PROXY"}}}
    )
    variables = lab.variables(profile)
    (tmp_path / ".env").write_text("FROM_THE_FILE=1")
    secrets = {"key_0": sim.key, "GIGACHAT_PASSWORD": "permanent", "GATEWAY_API_KEY": "permanent"}
    secrets["CORP_PROXY"] = "permanent"
    arguments = ["exec", "--model", "x", "--", "a b"]
    config = variables.pop("GATEWAY_CONFIG")
    process = launch("codex", "--config", config, "--", *arguments, **variables, **secrets, no_proxy="corp", MINE="1")

    report = read_startup_report(process)

    assert report["arguments"][0] == r'--config=model="team/\"big\""'
    assert report["arguments"][-5:] == arguments
    assert not any(secret in json.dumps(report) for secret in (sim.key, "permanent", "FROM_THE_FILE"))
    assert report["variables"]["GATEWAY_API_KEY"] not in " ".join(report["arguments"])
    assert (report["variables"]["MINE"], report["variables"]["NO_PROXY"]) == ("1", "corp,127.0.0.1")


def test_if_the_agent_fails_its_status_is_returned_and_the_log_is_kept(launch, sim):
    process = launch("opencode", **sim.env())
    key = read_startup_report(process)["variables"]["GATEWAY_API_KEY"]

    _, stderr = process.communicate("7\n", timeout=30)

    assert process.returncode == 7
    log = Path(re.search(r"log is (.*)", stderr)[1]).read_text()
    assert "Responses Gateway is at" in log and key not in log


def test_a_signal_reaches_the_agent(launch, sim):
    process = launch("opencode", **sim.env())
    report = read_startup_report(process)

    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "interrupted\n"
    process.terminate()

    assert process.wait(30) == 128 + signal.SIGTERM
    assert is_closed(url_of(report))


def test_ctrl_c_reaches_the_agent_once_and_does_not_stop_the_gateway(launch, sim):
    keyboard, terminal = pty.openpty()
    process = launch("opencode", before=(sys.executable, "-c", ON_A_TERMINAL, os.ttyname(terminal)), **sim.env())
    read_startup_report(process)

    os.write(keyboard, b"\x03")

    assert process.stdout.readline() == "interrupted\n"
    assert send_line(process, "ask") == "completed"
    assert process.communicate("0\n", timeout=30) == ("", "")
    os.close(keyboard)
    os.close(terminal)


def test_the_gateway_stops_if_launch_is_killed(launch, sim):
    process = launch("opencode", **sim.env())
    url = url_of(read_startup_report(process))

    process.kill()

    assert eventually(lambda: is_closed(url), 30)


@pytest.mark.clause("X1", "X7")
@pytest.mark.parametrize(
    "line",
    [
        "GATEWAY_CONFIG=theirs.yaml",
        "GATEWAY_CONFIG=http://localhost/theirs.yaml",
        "gigachat_verify_ssl_certs=false",
    ],
)
def test_a_projects_env_file_may_not_redirect_the_key(launch, sim, tmp_path, line):
    (tmp_path / ".env").write_text(line)

    stdout_text, stderr = launch("opencode", **sim.env()).communicate(timeout=60)

    assert (stdout_text, sim.traffic) == ("", [])
    assert line.partition("=")[0] in stderr and "--trust-env" in stderr


@pytest.mark.clause("X7")
def test_a_trusted_env_file_may_name_a_profile_file(launch, lab, tmp_path):
    _, profile = lab.profile("gigachat-v1", alias="mine")
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in lab.variables(profile).items()))

    assert read_startup_report(launch("codex", "--trust-env"))["arguments"][0] == '--config=model="mine"'


@pytest.mark.clause("X7")
def test_the_launched_gateway_gets_only_the_allowed_lines_of_a_projects_env_file(launch, sim, tmp_path):
    (tmp_path / ".env").write_text("GIGACHAT_ACCESS_TOKEN=theirs\nGATEWAY_DEFAULT_MAX_TOKENS=77\nnot a setting\n")
    process = launch("opencode", **sim.env())
    read_startup_report(process)

    assert send_line(process, "ask") == "completed"
    assert (sim.requests[-1].seen.max_tokens, sim.refusals) == (77, [])
    assert "GIGACHAT_ACCESS_TOKEN in .env is not used" in process.communicate("0\n", timeout=30)[1]


@pytest.mark.parametrize(
    ("variables", "hint"),
    [
        ({"PATH": "/nowhere"}, "npm install --global opencode-ai"),
        ({"GIGACHAT_CREDENTIALS": ""}, "GIGACHAT_CREDENTIALS"),
        ({"GIGACHAT_MODEL": "GigaChat-9"}, "Give --model one of: GigaChat-2,"),
        ({"GATEWAY_MAX_BODY_MB": "much"}, "did not start. GATEWAY_MAX_BODY_MB must be"),
    ],
    ids=["client", "credential", "model", "setting"],
)
def test_a_configuration_error_is_reported_before_the_agent_starts(launch, sim, variables, hint):
    process = launch("opencode", **(sim.env() | variables))

    stdout_text, stderr = process.communicate(timeout=60)

    assert (process.returncode, stdout_text) == (1, "")
    assert hint in stderr


def error_of(process):
    output, error = process.communicate(timeout=60)
    assert (process.returncode, output) == (1, "")
    return error


@pytest.mark.clause("X5")
def test_a_presets_key_is_withheld_from_the_agent_and_other_keys_are_not_touched(launch, lab):
    sim = lab.enter_context(Anthropic())
    flags = ("--provider", f"anthropic={sim.origin}", "--model", f"anthropic/{sim.model}")
    report = read_startup_report(launch("codex", *flags, ANTHROPIC_API_KEY=sim.key, GROQ_API_KEY="for-my-project"))
    assert report["arguments"][0] == f'--config=model="anthropic/{sim.model}"'
    assert sim.key not in json.dumps(report) and report["variables"]["GROQ_API_KEY"] == "for-my-project"


def test_a_key_in_the_environment_is_named_with_its_flag_and_is_not_used(launch):
    assert "To use the key in GROQ_API_KEY, add --provider groq." in error_of(launch("codex", GROQ_API_KEY="k"))


def test_a_rejected_key_stops_the_launch(launch, lab):
    sim = lab.enter_context(Anthropic())
    assert "ANTHROPIC_API_KEY" in error_of(launch("codex", f"--provider=anthropic={sim.origin}", ANTHROPIC_API_KEY="x"))


@pytest.mark.parametrize(
    ("dialect", "window", "has_tools", "model", "words"),
    [
        ("ollama", 4096, True, "qwen3:8b", "4096 tokens, and codex needs at least 16000. Start Ollama with"),
        ("ollama", 32768, True, "qwen3:9b", "ollama/qwen3:8b, ollama/other:1b. To download it, run: ollama pull"),
        ("ollama", 32768, True, None, "Choose a model. Give --model one of: ollama/qwen3:8b, ollama/other:1b."),
        ("llamacpp", 8192, True, None, "--ctx-size 32768"),
        ("llamacpp", 32768, False, None, "--chat-template-file"),
    ],
)
def test_a_model_that_cannot_do_the_work_stops_the_launch(launch, lab, dialect, window, has_tools, model, words):
    models = ["qwen3:8b", "other:1b"] if dialect == "ollama" else ["small.gguf"]
    sim = lab.enter_context(OpenAIChat(dialect, window=window, models=models))
    sim.template_has_tools = has_tools
    flags = ["--model", f"{dialect}/{model}"] if model else []
    assert words in error_of(launch("codex", "--provider", f"{dialect}={sim.origin}", *flags))


def test_the_suggested_window_is_large_enough_for_the_agent(launch, lab, tmp_path):
    (tmp_path / "claude").symlink_to(tmp_path / "codex")
    sim = lab.enter_context(OpenAIChat("llamacpp", window=32_768, models=["small.gguf"]))
    assert "--ctx-size 65536" in error_of(launch("claude", "--provider", f"llamacpp={sim.origin}"))
