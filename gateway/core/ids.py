"""Ids that the gateway generates."""

import os


def new_id(prefix: str) -> str:
    # Codex keeps an item's id only if it has the form `prefix_rest`.
    return f"{prefix}_{os.urandom(16).hex()}"
