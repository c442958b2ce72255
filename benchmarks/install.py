"""Give each subject a virtual environment of its own, and keep it for later runs."""

import functools
import re
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

from benchmarks.errors import Disqualified

CHECKOUT = Path(__file__).resolve().parent.parent
SCRATCH = CHECKOUT / ".scratch"
CONSTRAINTS = CHECKOUT / "constraints.txt"
INSTALL_SECONDS = 900


@functools.cache
def scripts_for(requirement: str | None) -> Path:
    """The folder that holds the requirement's commands or, with no requirement, those of the working tree."""
    if requirement is None:
        return _install_ourselves()

    # The name holds the version, so that a new pin gets a new environment.
    venv = SCRATCH / "peers" / re.sub(r"[^\w.]+", "-", requirement)
    finished = venv / ".installed"
    if not finished.exists():
        print(f"Installing {requirement}", file=sys.stderr)
        _make(venv)
        _pip_install(venv, requirement)
        finished.touch()
    return venv / "bin"


def _install_ourselves() -> Path:
    """As a user would: a wheel, compiled, and with none of the libraries that only development needs."""
    print("Installing the working tree", file=sys.stderr)
    venv = SCRATCH / "gateway"
    needs = sha256((CHECKOUT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes()).hexdigest()
    finished = venv / f".installed-{needs[:16]}"
    if not finished.exists():
        _make(venv)
    _pip_install(venv, "--constraint", CONSTRAINTS, CHECKOUT)  # pip builds and installs a folder anew each time.
    finished.touch()
    return venv / "bin"


def _make(venv: Path) -> None:
    _run(sys.executable, "-m", "venv", "--clear", venv)


def _pip_install(venv: Path, *arguments: str | Path) -> None:
    _run(venv / "bin" / "python", "-m", "pip", "install", "--quiet", *arguments)


def _run(*command: str | Path) -> None:
    try:
        subprocess.run(command, stdout=sys.stderr, check=True, timeout=INSTALL_SECONDS)
    except subprocess.SubprocessError as error:
        raise Disqualified(f"did not install: {error}") from error
