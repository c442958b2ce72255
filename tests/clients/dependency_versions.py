"""The package with the lowest and with the newest versions that `pyproject.toml` allows.

pytest collects this file only by name: `make test-lowest`, `make test-newest`.
"""

import json
import re
import subprocess
import sys
import tomllib

import httpx
import pytest
from packaging.requirements import Requirement
from websockets.sync.client import connect

from tests.clients.test_installed import run
from tests.harness.gateway import answer_of
from tests.harness.samples import ROOT, WEATHER, image, picture, user
from tests.simulators import Call, Reply
from tests.simulators.gigachat import GigaChat

pytestmark = pytest.mark.timeout(900)

EXTRAS = ("otlp", "postgres")


def floors():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (line for name in EXTRAS for line in project["optional-dependencies"][name])
    for requirement in map(Requirement, (*project["dependencies"], *extras)):
        [floor] = (each.version for each in requirement.specifier if each.operator == ">=")
        yield f"{requirement.name}=={floor}"


@pytest.mark.parametrize("versions", ["lowest", "newest"])
def test_it_installs_and_serves(versions, tmp_path, collector):
    command, constraints = tmp_path / "venv" / "bin" / "gateway", tmp_path / "constraints.txt"
    constraints.write_text("\n".join(floors()) if versions == "lowest" else "")
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    pip = (sys.executable, "-m", "pip", "--python", command.with_name("python"))
    run(*pip, "install", "--no-compile", "--constraint", constraints, f"{ROOT}[{','.join(EXTRAS)}]", cwd=tmp_path)
    assert "launch" in run(command, "--help", cwd=tmp_path)  # The help imports every command.

    with GigaChat() as sim:
        variables = {"HOME": str(tmp_path), **collector.variables, **sim.env()}
        with subprocess.Popen(
            [command, "serve", "--port", "0"], cwd=tmp_path, env=variables, stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                banner = server.stderr.readline()
                url = re.search(r"http://\S+/v1", banner)
                assert url, banner + server.stderr.read()
                use_each_library(sim, url[0])
            finally:
                server.terminate()
            log = server.stderr.read()
    assert "Traceback" not in log, log
    assert collector.spans


def use_each_library(sim, url):
    body = {"model": sim.model, "input": "Hi", "stream": True}
    with httpx.Client(base_url=url, timeout=30, trust_env=False) as http:
        sim.script(["It ", "works."])
        answer = answer_of(http.post("/responses", json=body))
        assert (answer.status, answer.text) == ("completed", "It works.")
        assert http.get(f"/responses/{answer.response['id']}").json()["status"] == "completed"

        # A picture that must be converted, and a call that must be checked against a pattern.
        sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
        schema = {**WEATHER["parameters"], "properties": {"city": {"type": "string", "pattern": "^O"}}}
        tools = [{**WEATHER, "parameters": schema, "strict": True}]
        shown = [user(image(picture("WEBP"), "image/webp"))]
        assert answer_of(http.post("/responses", json={**body, "input": shown, "tools": tools})).status == "completed"

        assert http.post("/files", files={"file": ("a.txt", b"a")}, data={"purpose": "user_data"}).status_code == 200
        assert "gateway_" in http.get("/metrics").text
    with connect(f"{url.replace('http', 'ws')}/responses", proxy=None) as socket:
        socket.send(json.dumps({"type": "response.create", "model": sim.model, "input": "Hi"}))
        assert json.loads(socket.recv(30))["type"] == "response.created"
