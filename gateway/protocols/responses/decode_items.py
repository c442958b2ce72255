"""Converts the items of `input` to the messages of a `Turn`."""

from collections.abc import Sequence

import msgspec

from gateway.core import rules
from gateway.core.envelope import PREFIX, decode_state, decode_state_from_call_id, decode_summary_from_envelope
from gateway.core.errors import invalid
from gateway.core.turn import (
    CompactionSummary,
    HostedTool,
    HostedToolRun,
    Media,
    MediaKind,
    Message,
    Part,
    Role,
    Text,
    Thought,
    Tool,
    ToolCall,
    ToolCallKind,
    ToolResult,
    UnsupportedField,
)
from gateway.protocols.responses.decode_tools import SEARCH_NAME, decode_tools
from gateway.protocols.responses.wire import content as parts
from gateway.protocols.responses.wire import items as wire
from gateway.protocols.strict import to_compact_json

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_METADATA_FIELDS = frozenset({"type", "id", "call_id", "container_id", "caller", *wire.BaseItem.__struct_fields__}) - {
    "status"
}


class DecodedItems:
    """The content of a list of items: mostly messages, but also tools, options and a request to compact."""

    def __init__(
        self, items: Sequence[wire.Item], unsupported_fields: list[UnsupportedField], parent: str = "input"
    ) -> None:
        self.messages: list[Message] = []
        self.tools: list[Tool | HostedTool] = []
        self.updates: list[tuple[str, wire.ConfigurationUpdate]] = []
        self.compact = False
        self.has_references = False  # References to stored items, which the caller must still resolve.
        self._unsupported_fields = unsupported_fields
        for index, item in enumerate(items):
            path = f"{parent}[{index}]"
            if role_and_parts := self._decode_item(item, path):
                role, content = role_and_parts
                self.messages.append(Message(role, content, path))
            elif isinstance(item, wire.CompactionTrigger):
                if index < len(items) - 1:
                    raise invalid(path, "A compaction_trigger must be the last item.")
                self.compact = True

    def _decode_item(self, item: wire.Item, path: str) -> tuple[Role, list[Part]] | None:
        if isinstance(item, wire.BaseItem) and item.internal_chat_message_metadata_passthrough:
            self._unsupported_fields.append(UnsupportedField(path, rules.CLIENT_METADATA))
        # Calls and their results are most of a history, and `isinstance` costs less than a pattern.
        if isinstance(item, wire.FunctionCall):
            state = decode_state_from_call_id(item.call_id)
            return "assistant", [
                ToolCall(ToolCallKind.FUNCTION, item.call_id, item.name, item.arguments, item.namespace, state)
            ]
        if isinstance(item, wire.Output):
            output = item.output
            content: list[Text | Media]
            content = [Text(output)] if isinstance(output, str) else self._decode_content(output, f"{path}.output")
            return "tool", [ToolResult(item.call_id, content, item.name, None, item.call_id and "call_id")]
        match item:
            case wire.Message():
                return _ROLES[item.role], self._decode_message(item, path)
            case wire.Reasoning():
                text = "\n\n".join(part.text for part in item.summary or item.content or ())
                return "assistant", [
                    Thought(text, decode_state(item.encrypted_content) if item.encrypted_content else None)
                ]
            case wire.CustomToolCall():
                state = decode_state_from_call_id(item.call_id)
                return "assistant", [
                    ToolCall(ToolCallKind.FREEFORM, item.call_id, item.name, item.input, item.namespace, state)
                ]
            case wire.ToolSearchCall():
                call_id, arguments = (
                    item.call_id or SEARCH_NAME,
                    to_compact_json(item.arguments or {}, f"{path}.arguments"),
                )
                state = decode_state_from_call_id(call_id)
                return "assistant", [
                    ToolCall(ToolCallKind.SEARCH, call_id, SEARCH_NAME, arguments.decode(), None, state)
                ]
            case wire.ToolSearchOutput():
                tools = list(decode_tools(item.tools, f"{path}.tools", self._unsupported_fields, discovered=True))
                self.tools += (tool for tool in tools if isinstance(tool, HostedTool))
                found = [tool for tool in tools if isinstance(tool, Tool)]
                return "tool", [
                    ToolResult(item.call_id or SEARCH_NAME, [], SEARCH_NAME, found, item.call_id and "call_id")
                ]
            case wire.AgentMessage():
                heading = Text(f"Message from the agent {item.author} to {item.recipient}:")
                return "user", [heading, *self._decode_content(item.content, f"{path}.content")]
            case wire.Compaction():
                return "user", [_decode_compaction_summary(item.encrypted_content or "")]
            case wire.HostedCall():
                return "assistant", [HostedToolRun(item.type, _item_as_text(item, path))]
            case wire.ContextItem():
                self._unsupported_fields.append(UnsupportedField(path, rules.ITEM_AS_TEXT))
                return "user", [Text(f"[{_item_as_text(item, path)}]")]
            case wire.AdditionalTools():
                self.tools += decode_tools(item.tools, f"{path}.tools", self._unsupported_fields)
            case wire.ConfigurationUpdate():
                self.updates.append((path, item))
            case wire.ItemReference():
                self.has_references = True
            case wire.OpenAIOnlyItem():
                self._unsupported_fields.append(
                    UnsupportedField(path, f"Items of type {item.type} are not supported. Remove it from the history.")
                )
        return None

    def _decode_message(self, message: wire.Message, path: str) -> list[Part]:
        content: list[Part] = [*self._decode_content(message.content, f"{path}.content", message.phase)]
        if message.role == "assistant":
            for part in content:
                if isinstance(part, Media):
                    raise invalid(part.path, "An assistant message can contain only text. Move this to a user message.")
        return content

    def _decode_content(
        self, content: str | list[parts.Part], parent: str, phase: str | None = None
    ) -> list[Text | Media]:
        if isinstance(content, str):
            return [Text(content, phase)]
        decoded: list[Text | Media] = []
        for index, part in enumerate(content):
            if isinstance(part, parts.Input) and part.prompt_cache_breakpoint:
                self._unsupported_fields.append(
                    UnsupportedField(f"{parent}[{index}].prompt_cache_breakpoint", rules.CACHE_HINT)
                )
            match part:
                case parts.InputText(text=text) | parts.OutputText(text=text):
                    decoded.append(Text(text, phase))
                case parts.Refusal(refusal=text) | parts.AgentText(encrypted_content=text):
                    decoded.append(Text(text, phase))
                case parts.InputImage():
                    decoded.append(
                        _decode_media(
                            "image", f"{parent}[{index}]", "image_url", part.image_url, part.file_id, part.detail
                        )
                    )
                case parts.InputFile():
                    decoded.append(_decode_document(part, f"{parent}[{index}]"))
                case parts.InputAudio():
                    decoded.append(
                        _decode_media("audio", f"{parent}[{index}]", "audio_url", part.audio_url, part.file_id)
                    )
                case _:
                    self._unsupported_fields.append(
                        UnsupportedField(f"{parent}[{index}]", "Video is not supported. Send frames as images.")
                    )
        return decoded


def _decode_compaction_summary(envelope: str) -> CompactionSummary:
    if envelope.startswith(PREFIX):
        return CompactionSummary(decode_summary_from_envelope(envelope))
    return CompactionSummary(None, envelope or None)


def _decode_media(
    kind: MediaKind,
    path: str,
    url_field: str,
    url: str | None,
    file_id: str | None,
    detail: str | None = None,
    filename: str | None = None,
) -> Media:
    if bool(url) == bool(file_id):
        raise invalid(path, f"Send exactly one of {url_field} and file_id.")
    return Media(kind, f"{path}.{url_field if url else 'file_id'}", url or None, file_id or None, filename, detail)


def _decode_document(part: parts.InputFile, path: str) -> Media:
    if part.file_data and part.file_url:
        raise invalid(path, "Send exactly one of file_data, file_url and file_id.")
    url_field, url = ("file_url", part.file_url) if part.file_url else ("file_data", part.file_data)
    if part.file_data and not part.file_data.startswith("data:"):
        url = f"data:;base64,{part.file_data}"  # The type is then taken from the file name.
    return _decode_media("document", path, url_field, url, part.file_id, part.detail, part.filename)


def _item_as_text(item: wire.BaseItem, path: str) -> str:
    fields = {
        key: value
        for key, value in msgspec.json.decode(to_compact_json(item, path)).items()
        if key not in _METADATA_FIELDS
    }
    # As text, one image would fill the context window.
    if item.type == "image_generation_call":
        fields.pop("result", None)
    if isinstance(outputs := fields.get("outputs"), list):
        fields["outputs"] = [output for output in outputs if isinstance(output, dict) and "url" not in output]
    return f"{item.type}: {msgspec.json.encode(fields).decode()}"
