"""Finds the smallest part of a request that the provider still rejects. It does no I/O.

It works on a `Turn`, so every protocol's request is handled alike, and the encoder keeps each smaller request valid.
"""

import json
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from gateway.core.turn import Message, Options, Text, Tool, ToolChoice, Turn
from gateway.core.unicode import escape_unprintable
from gateway.diagnostics.references import describe_message, describe_tool

T = TypeVar("T")

GREETING = Message("user", [Text("Hi")], "")  # Stands in for the history, because a request needs one message.
_MAX_SHOWN = 600
_LOCAL_REFERENCE = re.compile(r'"\$ref":"#/([^"]*)"')


class Shrinker:
    def __init__(self, turn: Turn, is_rejected: Callable[[Turn], Awaitable[bool]]) -> None:
        """`is_rejected` may raise to stop the search. `turn` is then the smallest rejected request so far."""
        self.turn = turn
        self._is_rejected = is_rejected

    async def run(self) -> None:
        # One request each for the three large parts, before any of them is searched.
        await self._keep_if_still_rejected(replace(self.turn, messages=[GREETING], compact=False))
        await self._keep_if_still_rejected(replace(self.turn, tools=[], choice=ToolChoice()))
        await self._keep_if_still_rejected(replace(self.turn, options=Options(), choice=ToolChoice()))
        await self._keep_if_still_rejected(replace(self.turn, choice=ToolChoice()))
        await self._remove_unneeded_items(self.turn.tools, lambda tools: replace(self.turn, tools=tools))
        if self.turn.messages != [GREETING]:
            await self._remove_unneeded_items(
                self.turn.messages, lambda messages: replace(self.turn, messages=messages or [GREETING])
            )
        await self._remove_unneeded_items(
            list(_given_options(self.turn).items()),
            lambda kept: replace(self.turn, options=Options(**dict(kept))),
        )
        for index, tool in enumerate(self.turn.tools):
            if isinstance(tool, Tool):
                await self._reduce_tool(index, tool)
        if (output := self.turn.options.output_format) and output.schema:
            await self._reduce_schema(output.schema, self._with_output_schema)
        for index, message in enumerate(self.turn.messages):
            if len(message.parts) > 1:
                await self._remove_unneeded_items(message.parts, partial(self._with_parts, index))

    async def _keep_if_still_rejected(self, turn: Turn | None) -> bool:
        if turn is None or not (turn == self.turn or await self._is_rejected(turn)):
            return False
        self.turn = turn
        return True

    async def _remove_unneeded_items(self, items: Sequence[T], build: Callable[[list[T]], Turn | None]) -> list[T]:
        """Tries to remove all the items, then each half, then each quarter, and so on."""
        kept, size = list(items), len(items)
        while size:
            start = 0
            while start < len(kept):
                candidate = kept[:start] + kept[start + size :]
                if await self._keep_if_still_rejected(build(candidate)):
                    kept = candidate
                else:
                    start += size
            size = min((size + 1) // 2, len(kept)) if size > 1 else 0
        return kept

    async def _reduce_tool(self, index: int, tool: Tool) -> None:
        await self._keep_if_still_rejected(
            self._with_tool(index, description="", namespace_description="", strict=False)
        )
        if tool.schema:
            await self._reduce_schema(tool.schema, lambda schema: self._with_tool(index, schema=schema))

    async def _reduce_schema(self, schema: bytes, build: Callable[[bytes], Turn]) -> None:
        """Reduces each object and list of the schema, from the root down."""
        root = json.loads(schema)
        pending = [root]
        while pending:
            node = pending.pop(0)
            if not isinstance(node, dict | list):
                continue
            entries = list(node.items() if isinstance(node, dict) else enumerate(node))
            # A schema without these would be rejected for a new reason.
            fixed = [(key, value) for key, value in entries if _is_required_schema_key(key, value)]

            def with_entries(kept: list[Any], node: Any = node, fixed: list[Any] = fixed) -> Turn | None:
                _replace_entries(node, fixed + kept)
                text = json.dumps(_without_dangling_required_names(root), separators=(",", ":"))
                is_valid = (kept or isinstance(node, dict)) and all(
                    _reference_resolves(root, path) for path in _LOCAL_REFERENCE.findall(text)
                )
                return build(text.encode()) if is_valid else None

            kept = fixed + await self._remove_unneeded_items(
                [entry for entry in entries if entry not in fixed], with_entries
            )
            _replace_entries(node, kept)
            pending += [value for _, value in kept]

    def _with_tool(self, index: int, **changes: Any) -> Turn:
        tools = [*self.turn.tools]
        tools[index] = replace(tools[index], **changes)
        return replace(self.turn, tools=tools)

    def _with_parts(self, index: int, parts: list[Any]) -> Turn | None:
        messages = [*self.turn.messages]
        messages[index] = replace(messages[index], parts=parts)
        return replace(self.turn, messages=messages) if parts else None

    def _with_output_schema(self, schema: bytes) -> Turn:
        options = self.turn.options
        assert options.output_format
        return replace(self.turn, options=replace(options, output_format=replace(options.output_format, schema=schema)))


def describe_remaining_parts(turn: Turn) -> Iterator[str]:
    """The parts of a request that are left, in the client's own terms."""
    for tool in turn.tools:
        if isinstance(tool, Tool):
            yield escape_unprintable(f"{tool.path}: {describe_tool(tool)}")
            if tool.description:
                yield f"  description: {_shorten_for_display(tool.description)}"
            if tool.strict:
                yield "  strict: true"
            if tool.schema:
                yield f"  schema: {_shorten_for_display(tool.schema.decode())}"
        else:
            yield escape_unprintable(f"{tool.path}: the hosted tool {tool.name}")
    for message in turn.messages:
        if message is not GREETING:
            yield escape_unprintable(f"{message.path}: {describe_message(message)}")
            for part in message.parts:
                yield f"  {_shorten_for_display(part.text if isinstance(part, Text) else repr(part))}"
    if turn.choice != ToolChoice():
        yield f"{turn.path_of('choice')}: {turn.choice.mode}"
    for name, value in _given_options(turn).items():
        schema = getattr(value, "schema", None)
        yield f"{turn.path_of(name)}: {_shorten_for_display((schema or msgspec.json.encode(value)).decode())}"


def _given_options(turn: Turn) -> dict[str, Any]:
    return {name: value for name, value in msgspec.structs.asdict(turn.options).items() if value is not None}


def _is_required_schema_key(key: object, value: Any) -> bool:
    return (key == "type" and not isinstance(value, dict)) or key in ("properties", "items")


def _replace_entries(node: dict[str, Any] | list[Any], entries: list[tuple[Any, Any]]) -> None:
    node.clear()
    if isinstance(node, dict):
        node.update(entries)
    else:
        node.extend(value for _, value in entries)


def _without_dangling_required_names(node: Any) -> Any:
    """A copy in which `required` names no property that was removed."""
    if isinstance(node, list):
        return [_without_dangling_required_names(child) for child in node]
    if not isinstance(node, dict):
        return node
    result = {key: _without_dangling_required_names(child) for key, child in node.items()}
    if isinstance(node.get("required"), list) and isinstance(node.get("properties"), dict):
        result["required"] = [name for name in node["required"] if isinstance(name, str) and name in node["properties"]]
    return result


def _reference_resolves(node: Any, path: str) -> bool:
    for step in path.split("/"):
        if not isinstance(node, dict):
            return True
        if step not in node:
            return False
        node = node[step]
    return True


def _shorten_for_display(text: str) -> str:
    return escape_unprintable(text[:_MAX_SHOWN]) + (f"… ({len(text)} characters)" if len(text) > _MAX_SHOWN else "")
