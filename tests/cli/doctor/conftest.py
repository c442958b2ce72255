import json
import os
import socket
from dataclasses import dataclass
from unittest import mock

import pytest
from click.testing import CliRunner

from gateway.cli import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(self.out)

    def checks(self, route=0):
        return {check["name"]: check["verdict"] for check in self.report["routes"][route]["checks"]}

    def failure(self, route=0):
        """The name and the message of the only check that failed."""
        [check] = [check for check in self.report["routes"][route]["checks"] if check["verdict"] == "fail"]
        return check["name"], check["detail"]

    def cells(self, case):
        return [cell for cell in self.report["matrices"][0]["cells"] if cell["case"] == case]

    def verdict(self, case):
        """The verdict of a case, which must be the same on both protocols."""
        responses, chat = self.cells(case)
        assert responses["verdict"] == chat["verdict"], (responses, chat)
        return chat["verdict"]

    def detail(self, case):
        return " ".join(cell["detail"] for cell in self.cells(case))

    @property
    def verdicts(self):
        return [self.verdict(case) for case in range(1, 9)]

    @property
    def aliases(self):
        return [matrix["alias"] for matrix in self.report["matrices"]]


@pytest.fixture(autouse=True)
def dns_table(monkeypatch):
    """A fake DNS table. No other host name resolves."""
    table = {"127.0.0.1": "127.0.0.1", "localhost": "127.0.0.1"}

    def resolve(host, port, *_, **__):
        if host not in table:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (table[host], port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return table


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    """Runs the command with these variables and no others; with --json, unless `text`."""
    monkeypatch.chdir(tmp_path)

    def run(variables, *arguments, text=False):
        with mock.patch.dict(os.environ, {"HOME": str(tmp_path), **variables}, clear=True):
            result = CliRunner().invoke(
                main, ["doctor", *arguments, *([] if text else ["--json"])], catch_exceptions=False
            )
        return Run(result.exit_code, result.stdout, result.stderr)

    return run
