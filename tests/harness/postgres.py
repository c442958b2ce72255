"""A throw-away PostgreSQL on loopback. Import the fixtures into a test module or a conftest:

from tests.harness.postgres import postgres, store_variables  # noqa: F401
"""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest


class Postgres:
    def __init__(self):
        self._bin = _binaries()
        self._user = "postgres" if os.geteuid() == 0 else None  # It will not run as root.
        self._names = (f"test{number}" for number in itertools.count())

    def __enter__(self):
        # Not under pytest's own folder, which only its owner may enter.
        self._folder = tempfile.mkdtemp(prefix="gateway-postgres-")
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=gateway", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()
        return self

    def __exit__(self, *_):
        if Path(self._folder, "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", f"--log={self._folder}/log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers on them."""
        server = psutil.Process(int(Path(self._folder, "postmaster.pid").read_text().split()[0]))
        server.suspend()
        children = server.children()
        try:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
            yield
        finally:
            for process in (*children, server):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def new_database(self):
        """The URL of an empty database."""
        import psycopg

        server, name = f"postgresql://gateway@127.0.0.1:{self.port}", next(self._names)
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._bin / program, f"--pgdata={self._folder}", *arguments]
        done = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stdout + done.stderr


def _binaries():
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if found is None:
        reason = "PostgreSQL is not installed: no pg_ctl on PATH or under /usr/lib/postgresql"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return Path(found).resolve().parent


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store_variables(request, tmp_path):
    """The settings of an empty store, of each kind."""
    if request.param == "sqlite":
        return {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    return {"GATEWAY_DATABASE_URL": request.getfixturevalue("postgres").new_database()}
