"""The id of a `tool_use` block: `toolu_gw`, 16 random hex digits, and the reader's own id in base64url.

Some servers use the same id in every reply, and Claude Code then erases the later call from its history. The random
part prevents that. The provider gets its own id back. Clients save these ids, so the format must stay readable.
"""

import base64
import os

_PREFIX = "toolu_gw"
_RANDOM_DIGITS = 16


def to_tool_use_id(call_id: str) -> str:
    encoded = base64.urlsafe_b64encode(call_id.encode()).rstrip(b"=").decode()
    return _PREFIX + os.urandom(_RANDOM_DIGITS // 2).hex() + encoded


def from_tool_use_id(tool_use_id: str) -> str:
    """An id that this gateway did not make, or that is damaged, is returned unchanged."""
    if not tool_use_id.startswith(_PREFIX):
        return tool_use_id
    try:
        return base64.urlsafe_b64decode(tool_use_id[len(_PREFIX) + _RANDOM_DIGITS :] + "==").decode() or tool_use_id
    except ValueError:
        return tool_use_id
