"""Converts Chat `messages` to the messages of a `Turn`."""

from collections.abc import Iterator, Sequence

from gateway.core import rules
from gateway.core.envelope import ProviderState, decode_state_from_call_id
from gateway.core.errors import invalid
from gateway.core.turn import (
    Media,
    Message,
    Part,
    Role,
    Text,
    Thought,
    ToolCall,
    ToolCallKind,
    ToolResult,
    UnsupportedField,
)
from gateway.protocols.chat import wire
from gateway.protocols.chat.call_ids import PackedCallId, unpack_call_id


class MessageDecoder:
    def __init__(self, unsupported_fields: list[UnsupportedField]) -> None:
        self._unsupported_fields = unsupported_fields
        self._unpacked_ids: dict[str, str] = {}  # Maps a packed call id to the id inside it.
        self._legacy_call_id: str | None = None  # The id generated for the last `function_call`, which has none.

    def decode(self, messages: list[wire.Message]) -> list[Message]:
        decoded = []
        for index, message in enumerate(messages):
            path = f"messages[{index}]"
            if message.cache_control:
                self._unsupported_fields.append(UnsupportedField(f"{path}.cache_control", rules.CACHE_HINT))
            role, parts = self._decode_message(message, index, path)
            decoded.append(Message(role, parts, path, None if role == "tool" else message.name or None))
        return decoded

    def _decode_message(self, message: wire.Message, index: int, path: str) -> tuple[Role, list[Part]]:
        content = self._decode_content(message.content, f"{path}.content")
        match message:
            case wire.AssistantMessage():
                return "assistant", self._decode_assistant_parts(message, content, index, path)
            case wire.ToolMessage(tool_call_id=call_id):
                return "tool", [
                    ToolResult(self._unpacked_ids.get(call_id, call_id), content, message.name, None, "tool_call_id")
                ]
            case wire.FunctionMessage():
                return "tool", [ToolResult(self._legacy_call_id, content, message.name)]
        return "user" if isinstance(message, wire.UserMessage) else "system", [*content]

    def _decode_assistant_parts(
        self, message: wire.AssistantMessage, content: list[Text | Media], index: int, path: str
    ) -> list[Part]:
        if message.audio:
            self._unsupported_fields.append(
                UnsupportedField(f"{path}.audio", "Earlier audio replies are stored at OpenAI. Send the transcript.")
            )
        if message.images:
            self._unsupported_fields.append(UnsupportedField(f"{path}.images", rules.FOREIGN_FIELD))
        if message.prefix:
            self._unsupported_fields.append(
                UnsupportedField(
                    f"{path}.prefix", "Continuing a given start of the answer is not supported. Remove it."
                )
            )
        texts = [part for part in content if isinstance(part, Text)]
        if message.refusal:
            texts.append(Text(message.refusal))
        calls = [
            self._decode_tool_call(call, f"{path}.tool_calls[{position}]")
            for position, call in enumerate(message.tool_calls or ())
        ]
        if function_call := message.function_call:
            self._legacy_call_id = f"call_{index}"
            calls.append(
                (
                    ToolCall(
                        ToolCallKind.FUNCTION, self._legacy_call_id, function_call.name, function_call.arguments or ""
                    ),
                    None,
                )
            )
        if any(packed for _, packed in calls):
            # The call ids contain the reasoning, so `reasoning_content` is only a copy.
            return list(parts_in_original_order("".join([part.text for part in texts]), calls))
        thought = message.reasoning_content or message.reasoning
        return [*([Thought(thought)] if thought else ()), *texts, *(call for call, _ in calls)]

    def _decode_tool_call(
        self, call: wire.FunctionCall | wire.CustomCall, path: str
    ) -> tuple[ToolCall, PackedCallId | None]:
        if call.cache_control:
            self._unsupported_fields.append(UnsupportedField(f"{path}.cache_control", rules.CACHE_HINT))
        if call.extra_content:
            self._unsupported_fields.append(UnsupportedField(f"{path}.extra_content", rules.FOREIGN_STATE))
        call_id = call.id
        if packed := unpack_call_id(call_id):
            call_id = self._unpacked_ids[call.id] = packed.id
        if isinstance(call, wire.FunctionCall):
            kind, name, arguments = ToolCallKind.FUNCTION, call.function.name, call.function.arguments
        else:
            kind, name, arguments = ToolCallKind.FREEFORM, call.custom.name, call.custom.input
        return ToolCall(kind, call_id, name, arguments or "", None, decode_state_from_call_id(call_id)), packed

    def _decode_content(self, content: str | Sequence[wire.Part] | None, parent: str) -> list[Text | Media]:
        if isinstance(content, str):
            return [Text(content)] if content else []
        decoded = []
        for index, part in enumerate(content or ()):
            if part.cache_control or part.prompt_cache_breakpoint:
                self._unsupported_fields.append(UnsupportedField(f"{parent}[{index}]", rules.CACHE_HINT))
            decoded.append(_decode_part(part, f"{parent}[{index}]"))
        return decoded


def parts_in_original_order(text: str, calls: list[tuple[ToolCall, PackedCallId | None]]) -> Iterator[Part]:
    """A reply's parts in the order in which the model wrote them."""
    positioned: list[tuple[int, Part]] = []
    for call, packed in calls:
        if packed:
            positioned += [
                (thought.offset, Thought(thought.text, ProviderState(*thought.state))) for thought in packed.thoughts
            ]
        positioned.append((packed.offset if packed else len(text), call))
    # The client may have edited the text. Whatever is left of it comes before the last call.
    positioned[-1] = (len(text), positioned[-1][1])
    emitted = 0
    for offset, part in positioned:
        if emitted < offset and emitted < len(text):
            yield Text(text[emitted:offset])
            emitted = offset
        yield part


def _decode_part(part: wire.Part, path: str) -> Text | Media:
    match part:
        case wire.TextPart(text=text) | wire.RefusalPart(refusal=text):
            return Text(text)
        case wire.ImagePart(image_url=image):
            return Media("image", f"{path}.image_url.url", image.url, detail=image.detail)
        case wire.AudioPart(input_audio=audio):
            return Media("audio", f"{path}.input_audio.data", f"data:audio/{audio.format};base64,{audio.data}")
        case wire.FilePart(file=file):
            return _decode_document(file, f"{path}.file")


def _decode_document(file: wire.File, path: str) -> Media:
    if bool(file.file_data) == bool(file.file_id):
        raise invalid(path, "Send exactly one of file_data and file_id.")
    if not (data := file.file_data):
        return Media("document", f"{path}.file_id", file_id=file.file_id, filename=file.filename)
    # Bare base64 has no type, so the type is taken from the file name.
    url = data if data.startswith(("data:", "http://", "https://")) else f"data:;base64,{data}"
    return Media("document", f"{path}.file_data", url, filename=file.filename)
