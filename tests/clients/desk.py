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

BIN = Path(__file__).parent / "node_modules" / ".bin"
MCP_SERVER = Path(__file__).with_name("mcp_server.py")

QUIET_CODEX = {
    "check_for_update_on_startup": False,
    "approval_policy": "never",
    "analytics": {"enabled": False},
    "features": {"plugins": False},
}
QUIET_OPENCODE = {
    "npm_config_offline": "true",
    **{
        f"OPENCODE_DISABLE_{what}": "1"
        for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    },
}
# Codex's own sandbox needs user namespaces, which many containers lack. All that it runs here is scripted.
EXEC = ("exec", "--json", "--skip-git-repo-check", "--sandbox", "danger-full-access")


class Desk:
    def __init__(self, folder):
        self.home, self.project = folder / "home", folder / "project"
        self.codex_config = self.home / ".codex" / "config.toml"
        self.codex_config.parent.mkdir(parents=True)
        self.project.mkdir()
        self.configure_codex("")

    def configure_codex(self, text, **more):
        self.codex_config.write_text(tomlkit.dumps(_merged(tomlkit.parse(text).unwrap(), QUIET_CODEX, more)))

    def run(self, *command, variables=None, seconds=120):
        """Runs it to its end, and then ends whatever it left behind."""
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


class CodexRun:
    """What `codex exec --json` told of a turn that succeeded."""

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


def readme_config(port):
    """The README's lines for Codex, with nothing changed but the port."""
    block = re.search(r"```toml\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    return block.replace(":8090/", f":{port}/")


def _merged(*tables):
    merged = {}
    for table in tables:
        for key, value in table.items():
            merged[key] = _merged(merged.get(key, {}), value) if isinstance(value, dict) else value
    return merged
