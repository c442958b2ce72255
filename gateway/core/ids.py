"""Ids that the gateway makes up."""

import os


def new_id(prefix: str) -> str:
    # Codex keeps an item's id only if it is shaped `prefix_rest`.
    return f"{prefix}_{os.urandom(16).hex()}"
