"""Assembles streamed tool call fragments into calls.

A server may omit the index or the id, give every call the index 0, repeat an id or a name, or send the name late. In
every case, each call starts exactly once, with its name, its own index and a unique id.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from gateway.core.delta import ArgumentsDelta, CallStart, Delta
from gateway.providers.normalize.history import is_json_object
from gateway.providers.openai_chat.frames import CallFragment, Function
from gateway.providers.openai_common.reader import UniqueCallIds
from gateway.providers.repeated_arguments import EMPTY_OBJECT, is_same_json


class _Call(msgspec.Struct):
    number: int
    id: str | None
    name: str = ""
    fragments: list[str] = []
    name_repeated: bool = False
    public_id: str = ""

    def has_complete_arguments(self) -> bool:
        return (
            bool(self.fragments)
            and self.fragments[-1].rstrip().endswith("}")
            and is_json_object("".join(self.fragments))
        )


class CallAssembler:
    def __init__(self, ids: UniqueCallIds) -> None:
        self.extra_content: dict[str, dict[str, Any]] = {}  # By public call id. The reader takes it from here.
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
        if not (fragment.id or name or arguments or fragment.extra_content):
            return
        call = self._find_call(fragment)
        if call and _restates_arguments(call, fragment, name, arguments):
            call.fragments = []  # `RepeatedArgumentsFilter` removes the extra object from the deltas.
        elif call is None or _starts_new_call(call, fragment.id, name, arguments):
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
            call.public_id = self._ids.make_unique(call.id)
            yield CallStart(call.number, call.public_id, name)
        if isinstance(fragment.extra_content, dict) and call.name:
            self.extra_content[call.public_id] = fragment.extra_content
        if arguments and call.name:
            yield ArgumentsDelta(call.number, arguments)

    def _find_call(self, fragment: CallFragment) -> _Call | None:
        known = self._by_id.get((fragment.index, fragment.id)) if fragment.id else None
        return known or self._by_index.get(fragment.index)


def _restates_arguments(call: _Call, fragment: CallFragment, name: str, arguments: str) -> bool:
    """Whether the fragment repeats the call's arguments, or replaces `{}`. It would look like a new call otherwise."""
    if not (arguments.startswith("{") and call.name and name in ("", call.name) and call.has_complete_arguments()):
        return False
    if fragment.id and fragment.id != call.id:
        return False
    earlier = "".join(call.fragments)
    if fragment.id and EMPTY_OBJECT.fullmatch(earlier):
        return True
    return bool(fragment.id or fragment.index is not None) and is_same_json(earlier, arguments)


def _starts_new_call(call: _Call, call_id: str | None, name: str, arguments: str) -> bool:
    if call_id and call.id and call_id != call.id:
        # Some servers generate a new id for every fragment of the same call.
        return bool(name) or not arguments or call.has_complete_arguments()
    if name and call.name and name != call.name:
        return True
    return bool(name or call.name_repeated) and arguments.startswith("{") and call.has_complete_arguments()
