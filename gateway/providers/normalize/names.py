"""Function names for the provider: valid, stable, unique and still readable."""

import re
from hashlib import sha256

from msgspec import Struct

from gateway.core.turn import ToolCallKind

# Codex's name for the top level.
_NO_NAMESPACE = (None, "", "functions")
_SEARCH = ToolCallKind.SEARCH  # Reading a member from its enum is slow in Python 3.11.

Key = tuple[str | None, str, bool]


class NameRules(Struct, frozen=True):
    illegal: re.Pattern[str] = re.compile(r"[^A-Za-z0-9_-]")
    max_length: int = 64
    reserved: frozenset[str] = frozenset()


def tool_key(namespace: str | None, name: str, kind: ToolCallKind = ToolCallKind.FUNCTION) -> Key:
    return None if namespace in _NO_NAMESPACE else namespace, name, kind is _SEARCH


class ToolNameMap:
    """Maps a client's tool to its name at the provider.

    A name depends only on the names that were requested before it, so a longer history never renames an earlier call.
    """

    def __init__(self, rules: NameRules) -> None:
        self._rules = rules
        self._names: dict[Key, str] = {}
        self._taken: set[str] = set()

    def __getitem__(self, key: Key) -> str:
        name = self._names.get(key)
        if name is None:
            name = self._names[key] = self._choose_upstream_name(key)
            self._taken.add(name)
        return name

    def _choose_upstream_name(self, key: Key) -> str:
        namespace, tool_name, _ = key
        plain = self._rules.illegal.sub("_", f"{namespace}__{tool_name}" if namespace else tool_name)
        if not plain[:1].isalpha() or plain in self._rules.reserved:
            plain = f"fn_{plain}"
        name, seed = plain, ""
        while name in self._taken or len(name) > self._rules.max_length:
            seed = sha256((seed or repr(key)).encode()).hexdigest()
            name = self._shorten_with_hash(plain, seed[:6])
        return name

    def _shorten_with_hash(self, name: str, digest: str) -> str:
        room = self._rules.max_length - len(digest) - 2
        if len(name) <= room:
            return f"{name}_{digest}"
        # Cut the middle: the start usually names the MCP server, and the end names the tool.
        return f"{name[: room // 2]}_{digest}_{name[-(room // 2) :]}"
