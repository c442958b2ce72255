"""Ids that the gateway generates."""

import os
import re

REQUEST_ID = re.compile(r"req_[0-9a-f]{32}")


def new_id(prefix: str) -> str:
    # Codex keeps an item's id only if it has the form `prefix_rest`.
    return f"{prefix}_{os.urandom(16).hex()}"
