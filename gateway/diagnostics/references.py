"""Finds the client's own tool or item behind a position that a provider names, such as `functions[7]`."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Raw, Struct

from gateway.core.plan import Plan
from gateway.core.turn import CompactionSummary, Media, Message, Text, Thought, Tool, ToolCall, ToolResult
from gateway.diagnostics.quotes import as_builtins, split_into_words

# As in `tools[7]`, `tools.7`, `tools/7` and `"loc": ["tools", 7]`.
_INDEX = r"(?:\[|\.|/|[\"'], ?)(\d{1,6})\]?"
_POSITION = re.compile(
    rf"\b(tools|functions|messages|contents|input){_INDEX}(?:\.(function_?declarations|functions\.specifications){_INDEX})?",
    re.IGNORECASE,
)
_MAX_REFERENCES = 8
_MAX_COMPARED = 400  # Characters from the start of each text.


class Reference(Struct, frozen=True):
    provider_path: str
    kind: Literal["tool", "item"]
    client_path: str
    description: str


def find_references(error_text: str, plan: Plan) -> list[Reference]:
    found: dict[str, Reference | None] = {}
    for match in _POSITION.finditer(error_text):
        field, index, inner_field, inner_index = match.groups()
        path = f"{field}[{index}]" + (f".{inner_field}[{inner_index}]" if inner_field else "")
        if path not in found and len(found) < _MAX_REFERENCES:
            if field.lower() in ("tools", "functions"):
                found[path] = _find_tool_reference(
                    path, plan, int(index), None if inner_index is None else int(inner_index)
                )
            else:
                found[path] = _find_message_reference(
                    path, plan, _item_at_index(plan.upstream_request.body.get(field.lower()), int(index))
                )
    return [reference for reference in found.values() if reference]


def describe_tool(tool: Tool) -> str:
    return f"the tool {tool.name}" + (f" of the namespace {tool.namespace}" if tool.namespace else "")


def describe_message(message: Message) -> str:
    match message.parts:
        case [ToolCall(name=name), *_]:
            return f"a call of {name}"
        case [ToolResult(), *_]:
            return "a tool result"
    return f"{'an' if message.role == 'assistant' else 'a'} {message.role} message"


def _find_tool_reference(path: str, plan: Plan, index: int, inner_index: int | None) -> Reference | None:
    body = plan.upstream_request.body
    groups = [list(_tool_names(entry)) for entry in as_builtins(body.get("functions") or body.get("tools") or [])]
    if inner_index is not None:
        name = _item_at_index(_item_at_index(groups, index), inner_index)
    elif path.lower().startswith("functions"):  # GigaChat's v2 API has all functions inside one entry of `tools`.
        name = _item_at_index([name for group in groups for name in group], index)
    else:
        group = _item_at_index(groups, index) or []
        name = group[0] if len(group) == 1 else None
    tool = plan.tools_by_name.get(name)
    return Reference(path, "tool", tool.path, describe_tool(tool)) if tool else None


def _tool_names(value: Any) -> Iterator[str]:
    value = as_builtins(value)
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        yield value["name"]
    elif isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _tool_names(child)


def _find_message_reference(path: str, plan: Plan, item: Any) -> Reference | None:
    """Encoders join, split and add messages, so positions differ. The client's message is found by its text."""
    sent = [f" {' '.join(split_into_words(text))} " for text in _iter_strings(item)]
    is_from_model = isinstance(fields := as_builtins(item), dict) and (
        fields.get("role") in ("assistant", "model") or str(fields.get("type")).endswith("_call")
    )
    scores = [
        sum(len(piece) for piece in _iter_search_phrases(message) if any(piece in text for text in sent))
        if (message.role == "assistant") == is_from_model
        else 0
        for message in plan.turn.messages
    ]
    if not (best := max(scores, default=0)):
        return None
    matches = [message for message, score in zip(plan.turn.messages, scores, strict=True) if score == best]
    paths = list(dict.fromkeys(message.path for message in matches))
    return Reference(
        path, "item", " or ".join(paths[:3]) + " or later" * (len(paths) > 3), describe_message(matches[0])
    )


def _iter_search_phrases(message: Message) -> Iterator[str]:
    texts: list[str | None] = []
    for part in message.parts:
        for each in (part, *part.content) if isinstance(part, ToolResult) else (part,):
            match each:
                case Text(text=text) | Thought(text=text) | CompactionSummary(text=text) | Media(url=text):
                    texts.append(text)
                case ToolCall():
                    texts += (each.id, each.name, each.arguments)
                case ToolResult():
                    texts.append(each.call_id)
    for text in filter(None, texts):
        words = split_into_words(text[:_MAX_COMPARED])
        if words := words[:-1] if len(text) > _MAX_COMPARED else words:
            yield f" {' '.join(words)} "


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Raw):
        yield bytes(value).decode(errors="replace")
    elif isinstance(children := as_builtins(value), dict | list | tuple):
        for child in children.values() if isinstance(children, dict) else children:
            yield from _iter_strings(child)


def _item_at_index(items: Any, index: int) -> Any:
    return items[index] if isinstance(items, list | tuple) and index < len(items) else None
