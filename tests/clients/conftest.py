import os

import pytest

from tests.clients.desk import BIN, Desk


@pytest.fixture
def desk(tmp_path):
    if not all((BIN / client).exists() for client in ("codex", "opencode")):
        reason = "the real clients are not installed: npm install --prefix tests/clients --no-package-lock"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return Desk(tmp_path)
