"""Run a subject as a process, and read what it has used."""

import os
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from string import Template

import psutil

from benchmarks.errors import Disqualified
from benchmarks.install import scripts_for
from benchmarks.provider import Provider
from benchmarks.subjects import Subject

START_SECONDS = 90
STOP_SECONDS = 5


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    origin: str
    start_seconds: float

    def cpu_seconds(self) -> float:
        """User and system time of the whole process tree, with that of children who have ended."""
        total = 0.0
        for member in _tree(self.process):
            with suppress(psutil.NoSuchProcess):
                spent = member.cpu_times()
                total += spent.user + spent.system + spent.children_user + spent.children_system
        return total

    def resident_bytes(self) -> int:
        total = 0
        for member in _tree(self.process):
            with suppress(psutil.NoSuchProcess):
                total += member.memory_info().rss
        return total


@contextmanager
def serving(subject: Subject, provider: Provider, home: Path, *, remote: bool = False) -> Iterator[Server]:
    """Start the subject in `home`, wait until it is healthy, and stop it afterwards. Its output goes to `home/log`."""
    port, origin = _free_port(), provider.remote_origin if remote else provider.origin

    def fill(text: str) -> str:
        return Template(text).substitute(port=port, provider=origin, ca=provider.ca_file, home=home)

    program, *arguments = map(fill, shlex.split(subject.command))
    command = [scripts_for(subject.requirement) / program, *arguments]
    env = _bare_environment(home) | {name: fill(value) for name, value in subject.env.items()}
    for name, text in subject.files.items():
        (home / name).write_text(fill(text))

    with (home / "log").open("ab") as log:
        began = time.perf_counter()
        try:
            process = psutil.Popen(command, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except OSError as error:
            raise Disqualified(f"did not start: {error}") from error
    try:
        _wait_until_healthy(process, port, subject.health)
        yield Server(process, f"http://127.0.0.1:{port}", time.perf_counter() - began)
    finally:
        _stop(process)


def _bare_environment(home: Path) -> dict[str, str]:
    """Nothing is inherited: a developer's real key, URL or proxy must not reach a subject."""
    return {
        "PATH": os.defpath,
        "HOME": str(home),
        "TMPDIR": str(home),
        "LANG": "C.UTF-8",
        "DO_NOT_TRACK": "1",
        # python-dotenv looks upwards from a peer's code, and would find the checkout's `.env`.
        "PYTHON_DOTENV_DISABLED": "1",
    }


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_until_healthy(process: psutil.Popen, port: int, path: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        if (code := process.poll()) is not None:
            raise Disqualified(f"exited with code {code} at the start")
        with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", path)
            if connection.getresponse().status == 200:
                return
        time.sleep(0.005)
    raise Disqualified(f"did not answer GET {path} within {START_SECONDS} s")


def _stop(process: psutil.Process) -> None:
    alive = _tree(process)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for member in alive:
            with suppress(psutil.NoSuchProcess):
                end(member)
        _, alive = psutil.wait_procs(alive, timeout=STOP_SECONDS)


def _tree(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []
