"""A gateway for one command: on a free loopback port, with a key of its own and its log in a file."""

import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gateway.config.built_in import default_api_mode
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError

# -P keeps a folder named `gateway` in the user's project from being imported in our place.
_SERVE = (
    "-P",
    "-m",
    "gateway.cli.launch.child_process",
    "serve",
    "--host",
    "127.0.0.1",
    "--port",
    "0",
    "--workers",
    "1",
)
_BANNER = re.compile(r" is at (http://127\.0\.0\.1:\d+)/")
_START_SECONDS = 60
_STOP_SECONDS = 5
# Whatever a lasting gateway is set to do, this one speaks plain HTTP and is quick to stop.
_SETTINGS = {
    "GATEWAY_TLS_CERT_FILE": "",
    "GATEWAY_TLS_KEY_FILE": "",
    "GPT2GIGA_USE_HTTPS": "false",
    "GATEWAY_GRACE_SECONDS": "1",
    "GATEWAY_DELETE_EXPIRED": "false",  # The database may belong to a gateway with other settings.
}


@dataclass
class PrivateGateway:
    url: str
    key: str = field(repr=False)
    log: Path
    keep_log: bool = False


@contextmanager
def private_gateway(environment: Environment, inherited: Mapping[str, str]) -> Iterator[PrivateGateway]:
    """`inherited` is our environment without `.env`, which must not set such as PYTHONPATH for a new process."""
    prefix = default_api_mode(environment)
    own = {"GATEWAY_API_KEY": secrets.token_urlsafe(32), "GATEWAY_CONFIG": environment.text("GATEWAY_CONFIG") or ""}
    handle, name = tempfile.mkstemp(prefix="gateway-", suffix=".log")
    gateway = PrivateGateway("", own["GATEWAY_API_KEY"], Path(name))
    with open(handle, "wb") as log:
        # In a session of its own, where a Ctrl-C that is meant for the client does not reach it.
        process = subprocess.Popen(
            [sys.executable, *_SERVE],
            env={**inherited, **_SETTINGS, **own},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        gateway.url = f"{_origin(process, gateway.log)}/{prefix}"
        yield gateway
    finally:
        try:
            process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        if not gateway.keep_log:
            gateway.log.unlink(missing_ok=True)


def _origin(process: subprocess.Popen[bytes], log: Path) -> str:
    """The port is open by the time of the banner, so a request may follow at once."""
    deadline = time.monotonic() + _START_SECONDS
    while True:
        given_up = process.poll() is not None or time.monotonic() > deadline
        said = log.read_text(errors="replace")
        if given_up:
            raise ConfigError(f"The gateway did not start. {said.removeprefix('Error: ')}".strip())
        if found := _BANNER.search(said):
            return found[1]
        time.sleep(0.02)
