"""Converts the `system` and `messages` of a Messages request to the messages of a `Turn`."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from gateway.core import rules
from gateway.core.envelope import decode_state, decode_state_from_call_id
from gateway.core.turn import (
    HostedToolRun,
    Media,
    MediaKind,
    Message,
    Part,
    Text,
    Thought,
    ToolCall,
    ToolCallKind,
    ToolResult,
    UnsupportedField,
)
from gateway.protocols.messages import call_ids, wire
from gateway.protocols.messages.decode_tools import ToolDecoder
from gateway.protocols.messages.rules import DOCUMENT_CITATIONS, SYSTEM_CLEARED
from gateway.protocols.strict import to_compact_json

B = TypeVar("B", bound=wire.Block)

# Claude Code starts its system prompt with this line. It differs between conversations, and would defeat every cache.
_BILLING_LINE = "x-anthropic-billing-header:"


class MessageDecoder:
    def __init__(self, tools: ToolDecoder, unsupported_fields: list[UnsupportedField]) -> None:
        self._tools = tools
        self._unsupported_fields = unsupported_fields

    def decode(self, request: wire.Request) -> list[Message]:
        messages = list(self._decode_system_prompt(request.system or ""))
        roles = [type(message) for message in request.messages]
        last_user = len(roles) - 1 - roles[::-1].index(wire.UserMessage) if wire.UserMessage in roles else -1
        for index, message in enumerate(request.messages):
            path = f"messages[{index}]"
            if isinstance(message, wire.UserMessage):
                messages += self._decode_user_and_tool_messages(message, path)
            elif isinstance(message, wire.AssistantMessage):
                messages.append(Message("assistant", list(self._decode_assistant_parts(message, path)), path))
            else:
                messages += self._decode_system_message(message, path, before_user=index < last_user)
        return messages

    def _decode_system_prompt(self, system: str | list[wire.TextBlock]) -> Iterator[Message]:
        for block, path in self._iter_blocks_and_report_cache_hints(system, "system"):
            text = block.text
            if text.startswith(_BILLING_LINE):
                self._unsupported_fields.append(UnsupportedField(path, rules.CLIENT_METADATA))
                text = text.partition("\n")[2].lstrip("\n")
            if text:
                yield Message("system", [Text(text)], path)

    def _decode_system_message(self, message: wire.SystemMessage, path: str, *, before_user: bool) -> Iterator[Message]:
        blocks = self._iter_blocks_and_report_cache_hints(message.content, f"{path}.content")
        texts: list[Part] = [Text(block.text) for block, _ in blocks if isinstance(block, wire.TextBlock)]
        if message.clear_at == "next_user_message" and before_user:
            self._unsupported_fields.append(UnsupportedField(f"{path}.clear_at", SYSTEM_CLEARED))
        elif texts:
            yield Message("system", texts, path)

    def _decode_user_and_tool_messages(self, message: wire.UserMessage, path: str) -> Iterator[Message]:
        parts: list[Part] = []
        for block, block_path in self._iter_blocks_and_report_cache_hints(message.content, f"{path}.content"):
            if isinstance(block, wire.ToolResultBlock):
                yield Message("tool", [self._decode_tool_result(block, block_path)], block_path)
            else:
                parts += self._decode_content_block(block, block_path)
        if parts:
            yield Message("user", parts, path)

    def _decode_tool_result(self, result: wire.ToolResultBlock, path: str) -> ToolResult:
        content: list[Text | Media] = []
        names: list[str] = []
        for block, block_path in self._iter_blocks_and_report_cache_hints(result.content or "", f"{path}.content"):
            if isinstance(block, wire.ToolReference):
                names.append(block.tool_name)
            else:
                content += self._decode_content_block(block, block_path)
        # A tool that an old search found may be gone, for example because its MCP server has stopped.
        found = [tool for name in names if (tool := self._tools.find(name))] if names else None
        is_error = bool(result.is_error) or result.status == "failed"
        return ToolResult(call_ids.from_tool_use_id(result.tool_use_id), content, None, found, "tool_use_id", is_error)

    def _decode_assistant_parts(self, message: wire.AssistantMessage, path: str) -> Iterator[Part]:
        hosted_calls: dict[str, tuple[str, str]] = {}
        for block, block_path in self._iter_blocks_and_report_cache_hints(message.content, f"{path}.content"):
            match block:
                case wire.TextBlock():
                    yield Text(block.text)
                case wire.ServerToolUseBlock():
                    hosted_calls[block.id] = block.name, _arguments_as_json_text(block, block_path)
                case wire.ToolUseBlock():
                    call_id, arguments = call_ids.from_tool_use_id(block.id), _arguments_as_json_text(block, block_path)
                    yield ToolCall(
                        ToolCallKind.FUNCTION, call_id, block.name, arguments, None, decode_state_from_call_id(call_id)
                    )
                case wire.ThinkingBlock():
                    yield Thought(block.thinking, decode_state(block.signature) if block.signature else None)
                case wire.RedactedThinkingBlock():
                    yield Thought("", decode_state(block.data))
                case wire.ServerToolResult():
                    name, arguments = hosted_calls.get(block.tool_use_id, ("a hosted tool", "{}"))
                    result = to_compact_json(_replace_pages_with_urls(block.content), f"{block_path}.content").decode()
                    yield HostedToolRun(name, f"Earlier, {name} ran with {arguments} and returned {result}")

    def _decode_content_block(self, block: wire.Content, path: str) -> Iterator[Text | Media]:
        if isinstance(block, wire.TextBlock):
            yield Text(block.text)
            return
        if isinstance(block, wire.ImageBlock):
            yield _decode_media("image", block.source, f"{path}.source")
            return
        if block.citations and block.citations.enabled:
            self._unsupported_fields.append(UnsupportedField(f"{path}.citations", DOCUMENT_CITATIONS))
        if isinstance(block, wire.SearchResultBlock):
            yield Text(f"[Search result: {block.title} ({block.source})]")
            yield from (Text(each.text) for each in block.content)
        else:
            yield from self._decode_document(block, path)

    def _decode_document(self, document: wire.DocumentBlock, path: str) -> Iterator[Text | Media]:
        source = document.source
        if document.context:
            yield Text(f"[About the next document: {document.context}]")
        if not isinstance(source, wire.TextSource | wire.ContentSource):
            yield _decode_media("document", source, f"{path}.source", document.title)
            return
        # Sent as text, so that a model that reads no files can read it too.
        yield Text(f"[Document: {document.title}]" if document.title else "[Document]")
        content = source.data if isinstance(source, wire.TextSource) else source.content
        for block, block_path in self._iter_blocks_and_report_cache_hints(content, f"{path}.source.content"):
            yield from self._decode_content_block(block, block_path)
        yield Text("[End of the document]")

    def _iter_blocks_and_report_cache_hints(
        self, content: str | Sequence[B], parent: str
    ) -> Iterator[tuple[B | wire.TextBlock, str]]:
        """Each block with its path. A string is the same as one text block: Claude Code changes between the two."""
        if isinstance(content, str):
            if content:
                yield wire.TextBlock(text=content), parent
            return
        for index, block in enumerate(content):
            path = f"{parent}[{index}]"
            if block.cache_control:
                self._unsupported_fields.append(UnsupportedField(f"{path}.cache_control", rules.CACHE_HINT))
            yield block, path


def _arguments_as_json_text(call: wire.ToolUseBlock, path: str) -> str:
    return "{}" if call.input is None else to_compact_json(call.input, f"{path}.input").decode()


def _replace_pages_with_urls(content: Any) -> Any:
    """A hosted tool's result without the encrypted page texts of a web search, which only Anthropic can read."""
    if not isinstance(content, list):
        return content
    return [page["url"] if isinstance(page, dict) and "url" in page else page for page in content]


def _decode_media(
    kind: MediaKind, source: wire.Base64Source | wire.UrlSource | wire.FileSource, path: str, title: str | None = None
) -> Media:
    match source:
        case wire.Base64Source():
            return Media(kind, f"{path}.data", f"data:{source.media_type};base64,{source.data}", filename=title)
        case wire.UrlSource():
            return Media(kind, f"{path}.url", source.url, filename=title)
        case wire.FileSource():
            return Media(kind, f"{path}.file_id", file_id=source.file_id, filename=title)
