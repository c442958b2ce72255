"""Give each peer a virtual environment of its own, and keep it for later runs."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.errors import Disqualified

CHECKOUT = Path(__file__).resolve().parent.parent
SCRATCH = CHECKOUT / ".scratch"
INSTALL_SECONDS = 900


def scripts_for(requirement: str | None) -> Path:
    """The folder that holds the requirement's commands, or our own if there is no requirement."""
    if requirement is None:
        return Path(sysconfig.get_path("scripts"))

    # The name holds the version, so that a new pin gets a new environment.
    venv = SCRATCH / "peers" / re.sub(r"[^\w.]+", "-", requirement)
    finished = venv / ".installed"
    if not finished.exists():
        print(f"Installing {requirement}", file=sys.stderr)
        _run(sys.executable, "-m", "venv", "--clear", venv)
        _run(venv / "bin" / "python", "-m", "pip", "install", "--quiet", requirement)
        finished.touch()
    return venv / "bin"


def _run(*command: str | Path) -> None:
    try:
        subprocess.run(command, stdout=sys.stderr, check=True, timeout=INSTALL_SECONDS)
    except subprocess.SubprocessError as error:
        raise Disqualified(f"did not install: {error}") from error
