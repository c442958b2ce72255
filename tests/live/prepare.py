"""Installs llama.cpp and a small real model into `.scratch/llama/`. A step whose result is there is skipped."""

import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
HOME = HERE.parents[1] / ".scratch" / "llama"
SERVER = HOME / "env" / "bin" / "llama-server"
MODEL = HOME / "smollm2-135m.gguf"
TEMPLATE = HERE / "tools.jinja"

_CONVERTER_NEEDS = ("huggingface_hub==2.8.0", "gguf==0.19.0", "safetensors==0.8.0", "ml_dtypes==0.7.0")
_NO_MICROMAMBA = (
    "llama.cpp is installed with micromamba, which is not on the PATH. Get it with `brew install micromamba`, or as "
    "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html says, and run this again."
)


def run(doing, *command):
    print(f"{doing}...", flush=True)
    if subprocess.run(command, check=False).returncode:
        sys.exit(f"{doing} failed, for the reason above. Run this again to go on from that step.")


def install_server():
    micromamba = shutil.which("micromamba") or sys.exit(_NO_MICROMAMBA)
    shutil.rmtree(HOME / "env", ignore_errors=True)  # What an interrupted run left.
    channel = ("--override-channels", "--channel", "conda-forge")
    run("Installing llama.cpp", micromamba, "create", "-qy", "--prefix", HOME / "env", *channel, "llama.cpp=*=cpu*")


def make_model():
    python = HOME / "venv" / "bin" / "python"
    run("Making a virtual environment", sys.executable, "-m", "venv", HOME / "venv")
    run("Installing the converter's packages", python, "-m", "pip", "install", "--quiet", *_CONVERTER_NEEDS)
    # Under its own name only once it is whole.
    unfinished = MODEL.with_suffix(".part")
    run("Fetching and converting the model", python, HERE / "convert.py", HOME / "weights", unfinished)
    unfinished.replace(MODEL)


def main():
    HOME.mkdir(parents=True, exist_ok=True)
    if not SERVER.exists():
        install_server()
    if not MODEL.exists():
        make_model()
    print(f"llama.cpp and {MODEL.name} are ready.")


if __name__ == "__main__":
    main()
