import os

import pytest

from tests.clients.workstation import BIN, Workstation


@pytest.fixture
def workstation(tmp_path):
    if not all((BIN / client).exists() for client in ("codex", "opencode", "claude", "gemini")):
        reason = "the real clients are not installed: npm install --prefix tests/clients --no-package-lock"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return Workstation(tmp_path)
