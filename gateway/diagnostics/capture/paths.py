"""Where captures are kept."""

import os
from pathlib import Path

from gateway.core.environment import Environment
from gateway.core.variables import Var
from gateway.store.settings import read_store_settings


def capture_folder(environment: Environment) -> Path:
    folder = Var.GATEWAY_CAPTURE_DIR.read(environment)
    return Path(folder).expanduser().absolute() if folder else read_store_settings(environment).folder / "captures"


def capture_file(environment: Environment, request_id: str) -> Path | None:
    path = capture_folder(environment) / f"{request_id}.json"
    return path if os.path.isfile(path) else None
