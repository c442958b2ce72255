"""A user's machine in a scratch folder: a home, a project, and the real clients, with updates and analytics off."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import tomlkit

from tests.harness.samples import ROOT
from tests.simulators import Call, Reply

BIN = Path(__file__).parent / "node_modules" / ".bin"
MCP_SERVER = Path(__file__).with_name("mcp_server.py")

QUIET_CODEX = {
    "check_for_update_on_startup": False,
    "approval_policy": "never",
    # Codex's default provider is on loopback too, in case our settings are not applied.
    "openai_base_url": "http://127.0.0.1:9/v1",
    "chatgpt_base_url": "http://127.0.0.1:9/",
    "analytics": {"enabled": False},
    "features": dict.fromkeys(("plugins", "remote_plugin", "daemon_updates", "in_app_updates"), False),
}
QUIET_OPENCODE = {
    "npm_config_offline": "true",
    **{
        f"OPENCODE_DISABLE_{what}": "1"
        for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    },
}
QUIET_OPENCODE_CONFIG = """\
{
  "$schema": "https://opencode.ai/config.json",
  "autoupdate": false, // A comment of the user's.
  "share": "disabled",
  "enabled_providers": ["none"],
}
"""
# Codex's own sandbox needs user namespaces, which many containers lack. Every command here is scripted.
EXEC = ("exec", "--json", "--skip-git-repo-check", "--sandbox", "danger-full-access")
RUN = ("run", "--format", "json", "--title", "Test")

BEFORE, AFTER = 'print("Hi")\n', 'print("Привет\\t!")\n'
PATCH = f"*** Begin Patch\n*** Update File: app.py\n@@\n-{BEFORE}+{AFTER}*** End Patch\n"


class Workstation:
    def __init__(self, folder):
        self.home, self.project = folder / "home", folder / "project"
        self.codex_config = self.home / ".codex" / "config.toml"
        self.codex_config.parent.mkdir(parents=True)
        self.project.mkdir()
        self.app = self.project / "app.py"
        self.app.write_text(BEFORE)
        self.configure_codex("")
        # OpenCode has no other provider to fall back on, in case our settings are not applied.
        self.opencode_config = self.home / ".config" / "opencode" / "opencode.jsonc"
        self.opencode_config.parent.mkdir(parents=True)
        self.opencode_config.write_text(QUIET_OPENCODE_CONFIG)

    @property
    def is_edited(self):
        return self.app.read_text(encoding="utf-8") == AFTER

    def configure_codex(self, text, **more):
        self.codex_config.write_text(tomlkit.dumps(_merged(tomlkit.parse(text).unwrap(), QUIET_CODEX, more)))

    def run(self, *command, variables=None, seconds=120):
        """Run the command until it exits, then kill any child processes that remain."""
        path = os.pathsep.join([str(BIN), os.environ["PATH"]])
        variables = {"HOME": str(self.home), "PATH": path, **QUIET_OPENCODE, **(variables or {})}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            command, cwd=self.project, env=variables, encoding="utf-8", start_new_session=True, **pipes
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=seconds)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def gateway(self, *arguments, variables=None):
        variables = {"PYTHONPATH": str(ROOT), **(variables or {})}
        return self.run(sys.executable, "-m", "gateway", *arguments, variables=variables)

    def codex(self, *arguments, variables=None):
        return CodexRun(self.run("codex", *EXEC, *arguments, variables=variables))

    def opencode(self, *arguments):
        return OpenCodeRun(self.run("opencode", *RUN, *arguments))

    def set_up(self, client, url, *flags, variables=None):
        done = self.gateway("setup", client, "--write", "--url", url, *flags, variables=variables)
        assert done.returncode == 0, done.stderr


class CodexRun:
    """The output of `codex exec --json` for a successful turn."""

    def __init__(self, process):
        assert process.returncode == 0, process.stdout + process.stderr
        self.events = [json.loads(line) for line in process.stdout.splitlines()]
        assert self.events[-1]["type"] == "turn.completed"

    def items(self, kind):
        done = [event["item"] for event in self.events if event["type"] == "item.completed"]
        return [item for item in done if item["type"] == kind]

    @property
    def answer(self):
        return self.items("agent_message")[-1]["text"]

    @property
    def warnings(self):
        errors = [event for event in self.events if event["type"] == "error"]
        return [each["message"] for each in (*errors, *self.items("error"))]


class OpenCodeRun:
    """The output of `opencode run --format json`."""

    def __init__(self, process):
        self.status, self.said = process.returncode, process.stdout + process.stderr
        self.events = [json.loads(line) for line in process.stdout.splitlines()]

    def parts(self, kind):
        return [event["part"] for event in self.events if event["type"] == kind]

    @property
    def answer(self):
        assert self.parts("text"), self.said
        return self.parts("text")[-1]["text"]


def calling(name, usage="estimated", **arguments):
    return Reply(calls=[Call(name, arguments)], usage=usage)


def readme_config(port):
    """The manual's lines for Codex, with nothing changed but the port."""
    block = re.search(r"```toml\n(.*?)```", (ROOT / "docs/clients.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    return block.replace(":8090/", f":{port}/")


def _merged(*tables):
    merged = {}
    for table in tables:
        for key, value in table.items():
            merged[key] = _merged(merged.get(key, {}), value) if isinstance(value, dict) else value
    return merged
