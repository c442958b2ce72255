"""A temporary gateway for `launch`. It has a free loopback port, a random key and a log file."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gateway.cli.route_options import route_flags_as_variables
from gateway.config.built_in import default_api_mode
from gateway.config.env_file import process_variables_without_env_file
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.ids import REQUEST_ID

# -P prevents Python from importing a folder named `gateway` in the user's project instead of this package.
_CHILD_ARGUMENTS = ("-P", "-m", "gateway.cli.launch.child_process")
_CREATION_FLAGS = 0
if sys.platform == "win32":
    _CREATION_FLAGS = subprocess.CREATE_NEW_PROCESS_GROUP  # Windows ignores `start_new_session`.
_START_SECONDS = 60
_STOP_SECONDS = 5
# These override the user's settings for `gateway serve`. This gateway uses plain HTTP and stops quickly.
_SETTINGS = {
    "GATEWAY_HOST": "127.0.0.1",
    "GATEWAY_PORT": "0",
    "GATEWAY_WORKERS": "1",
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
    request_ids: list[str] = field(default_factory=list)  # Of the requests in its log, once it has stopped.


@contextmanager
def private_gateway(environment: Environment) -> Iterator[PrivateGateway]:
    """Run a gateway with the variables of this process, including those that were accepted from `.env`."""
    prefix = default_api_mode(environment)
    run_settings = {
        "GATEWAY_API_KEY": secrets.token_urlsafe(32),
        **{name: environment.text(name) or "" for name in (*route_flags_as_variables(None, (), ()), "GATEWAY_CAPTURE")},
    }
    descriptor, name = tempfile.mkstemp(prefix="gateway-", suffix=".log")
    gateway = PrivateGateway("", run_settings["GATEWAY_API_KEY"], Path(name))
    with open(descriptor, "wb") as log:
        # A new session, so that a Ctrl-C meant for the agent does not reach the gateway.
        process = subprocess.Popen(
            [sys.executable, *_CHILD_ARGUMENTS],
            # `.env` must not set PYTHONPATH or the like for a new process.
            env=process_variables_without_env_file(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
            creationflags=_CREATION_FLAGS,
        )
    try:
        port = _send_settings_and_read_port(process, {**os.environ, **_SETTINGS, **run_settings}, gateway.log)
        gateway.url = f"http://127.0.0.1:{port}/{prefix}"
        yield gateway
    finally:
        try:
            process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        with suppress(OSError):
            gateway.request_ids = REQUEST_ID.findall(gateway.log.read_text(errors="replace"))
        if not gateway.keep_log:
            gateway.log.unlink(missing_ok=True)


def _send_settings_and_read_port(process: subprocess.Popen[bytes], variables: dict[str, str], log: Path) -> int:
    """Send the settings and wait for the port. The port is already open when the process reports it."""
    assert process.stdin and process.stdout
    deadline = threading.Timer(_START_SECONDS, process.kill)
    deadline.start()
    try:
        with suppress(BrokenPipeError):  # The process has failed, and its log says why.
            process.stdin.write(json.dumps(variables).encode() + b"\n")
            process.stdin.flush()
        port = process.stdout.readline()
    finally:
        deadline.cancel()
    if not port:
        process.wait()
        raise ConfigError(f"The gateway did not start. {log.read_text(errors='replace')}".strip())
    return int(port)
