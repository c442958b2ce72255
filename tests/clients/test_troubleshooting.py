"""From an error in real Codex to a file that is fit to publish, with only the commands that the messages name."""

import json
import re
import shlex
import sys

import pytest

from tests.clients.workstation import EXEC, MCP_SERVER
from tests.simulators import Fault
from tests.simulators.gigachat import GigaChat

pytestmark = [pytest.mark.clients, pytest.mark.clause("E2", "X6")]


def test_one_rejected_tool_among_twenty_is_found_from_the_error_message(workstation):
    servers = {f"post{n}": {"command": sys.executable, "args": ["-S", str(MCP_SERVER), f"find_{n}"]} for n in range(12)}
    workstation.configure_codex("", mcp_servers={name: {**each, "required": True} for name, each in servers.items()})
    with GigaChat() as sim:
        sim.brain = lambda seen: (
            Fault.status(422, "Unprocessable entity, code 7731") if "mcp__post7__find_7" in seen.names else "Hello"
        )

        def run(command):
            return workstation.gateway(*shlex.split(command)[1:], variables=sim.env())

        failed = run(f"gateway launch codex --capture failures -- {shlex.join(EXEC)} 'Where is the zebra parcel?'")
        assert len(sim.requests[0].seen.functions) >= 20 and "7731" not in failed.stdout

        explained = run(re.search(r"gateway explain req_\w+", failed.stdout)[0]).stdout
        assert "Unprocessable entity, code 7731" in explained and explained in failed.stderr

        shrink = re.search(r"`(gateway replay (.*) --shrink)`", explained)
        found = run(f"{shrink[1]} --yes").stdout
        assert re.findall(r"the tool (.*)", found) == ["find_7 of the namespace mcp__post7"], found

        redacted = run(f"gateway capture redact {shrink[2]} -o report.json")

    assert (redacted.returncode, redacted.stderr) == (0, "") and "find_7" in redacted.stdout
    report = (workstation.project / "report.json").read_text()
    assert not [text for text in ("zebra", "Finds a parcel", str(workstation.project), sim.key) if text in report]
    assert json.loads(report)["error"] == "provider_failure"
    assert workstation.gateway("replay", "report.json").returncode == 0
