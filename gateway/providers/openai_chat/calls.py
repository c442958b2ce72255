"""Assembles streamed tool call fragments into calls.

A server may omit the index or the id, give every call the index 0, repeat an id or a name, or send the name late. In
every case, each call starts exactly once, with its name, its own index and a unique id.
"""

from collections.abc import Iterator

import msgspec

from gateway.core.delta import ArgumentsDelta, CallStart, Delta
from gateway.providers.normalize.history import is_json_object
from gateway.providers.openai_chat.frames import CallFragment, Function
from gateway.providers.openai_common.reader import CallIds


class _Call(msgspec.Struct):
    number: int
    id: str | None
    name: str = ""
    fragments: list[str] = []
    name_repeated: bool = False

    def has_complete_arguments(self) -> bool:
        return (
            bool(self.fragments)
            and self.fragments[-1].rstrip().endswith("}")
            and is_json_object("".join(self.fragments))
        )


class CallAssembler:
    def __init__(self, ids: CallIds) -> None:
        self._ids = ids
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[tuple[int | None, str | None], _Call] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def all_named(self) -> bool:
        return all(call.name for call in self._calls)

    def add(self, fragment: CallFragment) -> Iterator[Delta]:
        function = fragment.function or Function()
        name, arguments = function.name or "", function.arguments or ""
        if not isinstance(arguments, str):
            arguments = msgspec.json.encode(arguments).decode()
        if not (fragment.id or name or arguments):
            return
        call = self._find_call(fragment)
        if call is None or _starts_new_call(call, fragment.id, name, arguments):
            name = name or (call.name if call and not fragment.id else "")
            call = _Call(len(self._calls), fragment.id)
            self._calls.append(call)
        elif name and call.name:
            call.name_repeated = True
        call.id = call.id or fragment.id
        self._by_index[fragment.index] = self._by_index[None] = self._by_id[fragment.index, call.id] = call
        if arguments == "null" and not call.fragments:
            arguments = "{}"  # Groq sends `null` for a call without arguments.
        if arguments:
            call.fragments.append(arguments)
        if name and not call.name:
            call.name, arguments = name, "".join(call.fragments)
            yield CallStart(call.number, self._ids.unique(call.id), name)
        if arguments and call.name:
            yield ArgumentsDelta(call.number, arguments)

    def _find_call(self, fragment: CallFragment) -> _Call | None:
        known = self._by_id.get((fragment.index, fragment.id)) if fragment.id else None
        return known or self._by_index.get(fragment.index)


def _starts_new_call(call: _Call, call_id: str | None, name: str, arguments: str) -> bool:
    if call_id and call.id and call_id != call.id:
        # Some servers generate a new id for every fragment of the same call.
        return bool(name) or not arguments or call.has_complete_arguments()
    if name and call.name and name != call.name:
        return True
    return bool(name or call.name_repeated) and arguments.startswith("{") and call.has_complete_arguments()
