import logging

import pytest


@pytest.fixture(autouse=True)
def log_level():
    """`replay` and `capture redact` set the level, and the tests run them in this process."""
    log = logging.getLogger("gateway")
    level = log.level
    yield
    log.setLevel(level)
