"""Names for functions that a provider takes: legal, stable, free of collisions, and still readable."""

import re
from hashlib import sha256

from msgspec import Struct

from gateway.core.turn import CallKind

# Codex's name for the top level.
_NO_NAMESPACE = (None, "", "functions")

Key = tuple[str | None, str, bool]


class NameRules(Struct, frozen=True):
    illegal: re.Pattern[str] = re.compile(r"[^A-Za-z0-9_-]")
    max_length: int = 64
    reserved: frozenset[str] = frozenset()


def key_of(namespace: str | None, name: str, kind: CallKind = CallKind.FUNCTION) -> Key:
    return None if namespace in _NO_NAMESPACE else namespace, name, kind is CallKind.SEARCH


class ToolNameMap:
    """A name depends only on the names asked for before it, so a longer history never renames an earlier call."""

    def __init__(self, rules: NameRules) -> None:
        self._rules = rules
        self._given: dict[Key, str] = {}
        self._taken: set[str] = set()

    def __getitem__(self, key: Key) -> str:
        name = self._given.get(key)
        if name is None:
            name = self._given[key] = self._choose(key)
            self._taken.add(name)
        return name

    def _choose(self, key: Key) -> str:
        namespace, own, _ = key
        plain = self._rules.illegal.sub("_", f"{namespace}__{own}" if namespace else own)
        if not plain[:1].isalpha() or plain in self._rules.reserved:
            plain = f"fn_{plain}"
        name, seed = plain, repr(key)
        while name in self._taken or len(name) > self._rules.max_length:
            seed = sha256(seed.encode()).hexdigest()
            name = self._marked(plain, seed[:6])
        return name

    def _marked(self, name: str, mark: str) -> str:
        room = self._rules.max_length - len(mark) - 2
        if len(name) <= room:
            return f"{name}_{mark}"
        # The middle goes: the start tells the server, and the end tells the tool.
        return f"{name[: room // 2]}_{mark}_{name[-(room // 2) :]}"
