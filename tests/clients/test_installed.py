"""The package as a user gets it: installed in a fresh environment, and run outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.harness.gateway import answer_of
from tests.harness.samples import ROOT
from tests.simulators.gigachat import GigaChat

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]


def run(*command, cwd):
    # A hook's GIT_DIR, or a PYTHONPATH, would lead back to the checkout.
    variables = {name: value for name, value in os.environ.items() if not re.match("PYTHONPATH|GIT_(DIR|INDEX)", name)}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as a commit of its own, so that the test sees changes that are not yet committed."""
    copy = tmp_path / "repository"
    shutil.copytree(ROOT / "gateway", copy / "gateway")
    for file in filter(os.path.isfile, ROOT.iterdir()):
        if file.name not in (".env", ".git"):
            shutil.copy(file, copy)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for step in (["init"], ["add", "."], [*author, "commit", "--message", "Copy"]):
        run("git", *step, cwd=copy)
    return copy


def wheel(repository):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=repository)
    return next(repository.glob("dist/*.whl"))


def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.clause("R4")
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_package_streams_a_turn(source, repository, tmp_path):
    command = tmp_path / "venv" / "bin" / "gateway"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    pip = (sys.executable, "-m", "pip", "--python", command.with_name("python"))
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source(repository), cwd=tmp_path)
    shutil.rmtree(repository)

    # The help imports every command, and so finds a library that only the test environment has.
    assert "launch" in run(command, "--help", cwd=tmp_path)
    with GigaChat() as sim:
        sim.script(["It ", "works."])
        variables = {"HOME": str(tmp_path), **sim.env()}
        with subprocess.Popen(
            [command, "serve", "--port", "0"], cwd=tmp_path, env=variables, stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                banner = server.stderr.readline()
                url = re.search(r"http://\S+/v1", banner)
                assert url, banner + server.stderr.read()
                with httpx.Client(base_url=url[0], timeout=30, trust_env=False) as http:
                    answer = answer_of(
                        http.post("/responses", json={"model": sim.model, "input": "Hi", "stream": True})
                    )
                    catalogue = http.get("/models").json()
            finally:
                server.kill()

    assert (answer.status, answer.text) == ("completed", "It works.")
    assert "apply_patch" in catalogue["models"][0]["base_instructions"]
