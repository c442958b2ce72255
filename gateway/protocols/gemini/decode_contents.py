"""Converts Gemini's `contents` to the messages of a `Turn`."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from gateway.core import rules
from gateway.core.envelope import UNREADABLE_STATE, decode_state_from_call_id
from gateway.core.errors import invalid, unsupported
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
from gateway.protocols.gemini import wire
from gateway.protocols.gemini.paths import with_paths
from gateway.protocols.gemini.state import Signature, decode_signature, restore_provider_call_id
from gateway.protocols.strict import to_compact_json

Parts = list[tuple[wire.Part, str]]  # Each with its path.

_ROLES = {"": "user", "user": "user", "function": "user", "tool": "user", "model": "model", "assistant": "model"}
_MEDIA_KINDS: dict[str, MediaKind] = {"image": "image", "audio": "audio"}
_DATA_FIELDS = (
    *("inline_data", "file_data", "function_call", "function_response"),
    *("executable_code", "code_execution_result", "tool_call", "tool_response"),
)
_get_data_fields = attrgetter(*_DATA_FIELDS)
_GENERATED_ID = "call_unnamed_"  # The start of the id for a call that has none.
_UNKNOWN_CONTENT = "This kind of content is not known. Send text, inlineData, fileData or a function call or response."


class ContentDecoder:
    def __init__(self, unsupported_fields: list[UnsupportedField], *, is_whole_history: bool = True) -> None:
        self._unsupported_fields = unsupported_fields
        self._is_whole_history = is_whole_history
        # The unknown fields have been removed from the parts. One of them may have been a part's whole content.
        self._unknown_fields = {
            field.path.rpartition(".")[0]: field.path
            for field in unsupported_fields
            if field.path and field.rule_or_reason is rules.UNKNOWN_FIELD
        }
        self._long_ids: dict[str, str] = {}  # The provider's ids that were kept in signatures, by the client's id.
        self._call_ids: set[str] = set()  # Of the last model turn.
        self._unanswered: dict[str, deque[str]] = {}  # The ids of that turn's calls, by function name.
        self._answered: set[str] = set()
        self._generated_ids = 0

    def decode_system_instruction(self, instruction: wire.Content | str | None, path: str) -> list[Message]:
        if not isinstance(instruction, wire.Content):
            return [Message("system", [Text(instruction)], path)] if instruction else []
        parts = self.decode_input_parts(instruction, path)
        return [Message("system", [*parts], path)] if parts else []

    def decode_input_parts(self, content: wire.Content, path: str) -> list[Text | Media]:
        """For a content that may have only text and files."""
        return [
            each
            for part, at in self._validated_parts_with_paths(content, path)
            for each in self._decode_input_part(part, at)
        ]

    def decode(self, contents: list[wire.Content] | wire.Content, path: str) -> list[Message]:
        messages: list[Message] = []
        # An SDK saves each chunk of a stream as a content of its own, so the model's consecutive contents are joined.
        model_parts: Parts = []
        model_path = None
        for content, at in with_paths(contents, path):
            if (_ROLES.get(content.role or "") or _decode_misspelled_role(content, at)) == "model":
                model_parts += self._validated_parts_with_paths(content, at)
                model_path = model_path or at
                continue
            if model_path:
                messages.append(Message("assistant", self._decode_model_parts(model_parts), model_path))
                model_parts, model_path = [], None
            messages += self._decode_user_and_tool_messages(self._validated_parts_with_paths(content, at), at)
        if model_path:
            messages.append(Message("assistant", self._decode_model_parts(model_parts), model_path))
        return messages

    def _validated_parts_with_paths(self, content: wire.Content, path: str) -> Parts:
        parts = with_paths(content.parts, f"{path}.parts")
        for part, at in parts:
            kinds = bool(part.text) + len(_DATA_FIELDS) - _get_data_fields(part).count(None)
            if kinds > 1:
                raise invalid(at, "A part holds one kind of content. Send each in a part of its own.")
            if not kinds and part.text is None and at in self._unknown_fields:
                raise unsupported(self._unknown_fields[at], _UNKNOWN_CONTENT)
            if part.part_metadata:
                self._unsupported_fields.append(UnsupportedField(f"{at}.partMetadata", rules.CLIENT_METADATA))
        return parts

    def _decode_user_and_tool_messages(self, parts: Parts, path: str) -> Iterator[Message]:
        result: ToolResult | None = None
        own: list[Part] = []
        for part, at in parts:
            if part.function_response:
                result = self._decode_tool_result(part.function_response, f"{at}.functionResponse")
                yield Message("tool", [result], at)
            elif result and not part.text:
                # Gemini CLI puts the files that a tool returned directly after the tool's response.
                result.content.extend(self._decode_input_part(part, at))
            else:
                own += self._decode_input_part(part, at)
                result = None
        if own:
            yield Message("user", own, path)

    def _decode_input_part(self, part: wire.Part, path: str) -> list[Text | Media]:
        if part.text:
            return [Text(part.text)]
        if part.inline_data or part.file_data:
            return [self._decode_media(part, path)]
        if any(value is not None for value in _get_data_fields(part)):
            raise invalid(path, "This kind of part is not allowed here. Check the role of its content.")
        return []

    def _decode_media(self, part: wire.MediaPart, path: str) -> Media:
        if part.media_resolution:
            self._unsupported_fields.append(UnsupportedField(f"{path}.mediaResolution", rules.MEDIA_DETAIL))
        if part.video_metadata:
            reason = "Video is not supported. Send single frames as images."
            self._unsupported_fields.append(UnsupportedField(f"{path}.videoMetadata", reason))
        if blob := part.inline_data:
            data = blob.data.replace("-", "+").replace("_", "/")  # The Python SDK sends URL-safe base64.
            url = f"data:{blob.mime_type.partition(',')[0]};base64,{data}"
            return Media(_media_kind(blob.mime_type), f"{path}.inlineData", url, filename=blob.display_name)
        if file := part.file_data:
            return Media(_media_kind(file.mime_type), f"{path}.fileData", file.file_uri, filename=file.display_name)
        raise unsupported(self._unknown_fields.get(path, path), _UNKNOWN_CONTENT)

    def _decode_tool_result(self, response: wire.FunctionResponse, path: str) -> ToolResult:
        data = {} if response.response is None else response.response
        only_key = next(iter(data)) if isinstance(data, dict) and len(data) == 1 else None
        if only_key in ("output", "error") and isinstance(text := data[only_key], str):
            is_error = only_key == "error"
        else:
            text = to_compact_json(data, f"{path}.response").decode()
            is_error = only_key == "error" and bool(data["error"])
        content: list[Text | Media] = [Text(text)] if text else []
        for index, part in enumerate(response.parts or ()):
            content.append(self._decode_media(part, f"{path}.parts[{index}]"))
        return ToolResult(
            self._take_answered_call_id(response),
            content,
            response.name,
            id_field="functionResponse" if self._is_whole_history else None,
            is_error=is_error,
        )

    def _take_answered_call_id(self, response: wire.FunctionResponse) -> str | None:
        """Ids are optional in this API. Without one, a response answers the first open call of the same name."""
        if response.id:
            call_id = restore_provider_call_id(response.id, response.name)
            call_id = self._long_ids.get(call_id, call_id)
            if call_id in self._call_ids:
                self._answered.add(call_id)
            if call_id in self._call_ids or not self._next_open_call_has_generated_id(response.name):
                return call_id
        calls = self._unanswered_call_ids(response.name)
        return calls.popleft() if calls else None

    def _unanswered_call_ids(self, name: str | None) -> deque[str]:
        calls = self._unanswered.get(name or "", deque())
        while calls and calls[0] in self._answered:
            calls.popleft()
        return calls

    def _next_open_call_has_generated_id(self, name: str | None) -> bool:
        calls = self._unanswered_call_ids(name)
        return bool(calls) and calls[0].startswith(_GENERATED_ID)

    def _decode_model_parts(self, parts: Parts) -> list[Part]:
        self._call_ids, self._unanswered, self._answered = set(), {}, set()
        signatures: dict[str, Signature] = {}  # By the part's path.
        has_state = False  # If the signatures contain the reasoning, the thought parts are only a copy.
        for part, path in parts:
            if part.thought_signature and (signature := decode_signature(part.thought_signature)):
                signatures[path] = signature
                has_state |= any(each.origin != UNREADABLE_STATE.origin for each in signature.thoughts)
        decoded: list[Part] = []
        for part, path in parts:
            if signature := signatures.get(path):
                decoded += signature.unpacked_thoughts()
            if part.function_call:
                decoded.append(self._decode_tool_call(part.function_call, signature, f"{path}.functionCall"))
            elif part.thought:
                if part.text and not has_state:
                    decoded.append(Thought(part.text))
            elif part.text:
                decoded.append(Text(part.text))
            elif part.function_response:
                raise invalid(path, "A function's response belongs in a content with the role `user`.")
            elif run := _decode_hosted_tool_run(part, path):
                decoded.append(run)
        return list(_join_streamed_pieces(decoded)) if len(decoded) > 1 else decoded

    def _decode_tool_call(self, call: wire.FunctionCall, signature: Signature | None, path: str) -> ToolCall:
        if call.id:
            call_id = restore_provider_call_id(call.id, call.name)
        else:
            # It depends only on the position, so it is the same in every later request.
            self._generated_ids += 1
            call_id = f"{_GENERATED_ID}{self._generated_ids}"
        if signature and signature.call_id:
            self._long_ids[call_id] = signature.call_id
            call_id = signature.call_id
        self._call_ids.add(call_id)
        self._unanswered.setdefault(call.name, deque()).append(call_id)
        arguments = to_compact_json(call.args or {}, f"{path}.args").decode()
        return ToolCall(ToolCallKind.FUNCTION, call_id, call.name, arguments, None, decode_state_from_call_id(call_id))


def _decode_misspelled_role(content: wire.Content, path: str) -> str:
    if (role := _ROLES.get((content.role or "").strip().lower())) is None:
        raise invalid(f"{path}.role", "Use `user` or `model`. A system prompt goes in systemInstruction.")
    return role


def _media_kind(mime_type: str) -> MediaKind:
    return _MEDIA_KINDS.get(mime_type.partition("/")[0].strip().lower(), "document")


def _decode_hosted_tool_run(part: wire.Part, path: str) -> HostedToolRun | None:
    if part.inline_data or part.file_data:
        return HostedToolRun("image_generation", "A file was generated here. It is not sent again.")
    for name, tool, data in (
        ("executableCode", "code_interpreter", part.executable_code),
        ("codeExecutionResult", "code_interpreter", part.code_execution_result),
        ("toolCall", "web_search", part.tool_call),
        ("toolResponse", "web_search", part.tool_response),
    ):
        if data is not None:
            return HostedToolRun(tool, f"{name}: {to_compact_json(dict(sorted(data.items())), path).decode()}")
    return None


def _join_streamed_pieces(parts: list[Part]) -> Iterator[Part]:
    """Joins the pieces in which a text or a thought was streamed."""
    for kind, group in groupby(
        parts, key=lambda part: None if isinstance(part, Thought) and part.state else type(part)
    ):
        if kind is Text or kind is Thought:
            text = "".join([part.text for part in group if isinstance(part, Text | Thought)])
            yield Text(text) if kind is Text else Thought(text)
        else:
            yield from group
