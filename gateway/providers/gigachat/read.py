"""GigaChat's replies, read into deltas."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from gateway.core.delta import (
    ArgumentsDelta,
    CallStart,
    Delta,
    FinishReason,
    StateDelta,
    TextDelta,
    ThoughtDelta,
    Usage,
)
from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Feature
from gateway.core.selection import Selection
from gateway.providers.errors import ErrorResponse, build_error_from_patterns
from gateway.providers.gigachat.errors import DISPLAY_NAME, ERROR_PATTERNS
from gateway.providers.gigachat.frames import Execution, FunctionCall, V1Frame, V2Frame, V2Part
from gateway.providers.gigachat.hosted import HostedToolParser
from gateway.providers.gigachat.restore import restore_arguments
from gateway.providers.gigachat.schema import changes_to_undo_in_arguments
from gateway.providers.gigachat.state import encode_hosted_run_state, pack_ids_into_call_id
from gateway.providers.normalize.conversation import Function
from gateway.providers.reader import DONE, Reader, malformed_call_error, unknown_finish_error
from gateway.providers.think_tags import ThinkTagSplitter

_v1_frame = msgspec.json.Decoder(V1Frame).decode
_v2_frame = msgspec.json.Decoder(V2Frame).decode


class ReducedSchemaRequest(UpstreamRequest, frozen=True):
    functions: Sequence[Function] = ()  # With the client's own schemas.


class _GigaChatReader(Reader):
    tolerates_oddities = False

    def __init__(self, selection: Selection, upstream_request: UpstreamRequest, *, hosted: bool) -> None:
        super().__init__(selection)
        self._reduced_functions = (
            upstream_request.functions if isinstance(upstream_request, ReducedSchemaRequest) else ()
        )
        self._hosted_parser = HostedToolParser(files_in_text=selection.api_mode == "v1") if hosted else None
        self._think_tags = ThinkTagSplitter() if selection.can(Feature.REASONING) else None
        self._calls: list[FunctionCall] = []
        self._state_id: str | None = None

    def flush(self) -> Iterator[Delta]:
        if self._think_tags:
            yield from self._parse_hosted_markers_in_text(
                self._think_tags.flush(needs_answer=self.outcome is FinishReason.STOP and not self._calls)
            )
        if self._hosted_parser:
            yield from self._hosted_parser.flush()
            if self._hosted_parser.seen and self._state_id and not self._calls:
                yield StateDelta(encode_hosted_run_state(self.selection.origin, self._state_id))
        # Calls are emitted last: a call's id must contain the state id, which may come in a later frame.
        taken: set[str | None] = set()
        called = {call.name for call in self._calls}
        changes = {
            function.name: changes_to_undo_in_arguments(function.schema)
            for function in self._reduced_functions
            if function.name in called
        }
        for index, call in enumerate(self._calls):
            given = None if call.id in taken else call.id  # A client tells results apart by id alone.
            taken.add(given)
            yield CallStart(index, pack_ids_into_call_id(self.selection.origin, self._state_id, given), call.name)
            arguments, changed = _arguments_as_json_text(call), changes.get(call.name)
            yield ArgumentsDelta(index, restore_arguments(arguments, changed) if changed else arguments)

    def _read_text(self, text: str) -> Iterable[Delta]:
        if self.outcome:
            raise protocol_error("text came after the finish reason")
        deltas = self._think_tags.split(text) if self._think_tags else (TextDelta(text),)
        return self._parse_hosted_markers_in_text(deltas) if self._hosted_parser else deltas

    def _parse_hosted_markers_in_text(self, deltas: Iterable[Delta]) -> Iterator[Delta]:
        for delta in deltas:
            if self._hosted_parser and isinstance(delta, TextDelta):
                yield from self._hosted_parser.read_text(delta.text)
            else:
                yield delta

    def _set_usage(self, uncached: int | None, cached: int | None, output: int | None) -> None:
        if uncached is not None and output is not None:
            # GigaChat's input count leaves the cached tokens out.
            self.usage = Usage(uncached + (cached or 0), output, cached)

    def _read_finish_reason(self, reason: str, *, malformed: str) -> None:
        if self.outcome:
            return
        # A hosted tool's run may also end with `function_call`.
        has_call = self._calls or (self._hosted_parser and self._hosted_parser.seen)
        if reason == malformed or (reason == "function_call" and not has_call):
            self.outcome = malformed_call_error(DISPLAY_NAME)
        elif reason == "error":
            self.outcome = GatewayError(
                ErrorCode.PROVIDER_FAILURE, f"{DISPLAY_NAME} failed while it answered. Try again."
            )
        else:
            self.outcome = self.finish_reason(reason) or unknown_finish_error(DISPLAY_NAME)


class V1Reader(_GigaChatReader):
    def read(self, event: bytes, data: bytes) -> list[Delta]:
        deltas: list[Delta] = []
        if data == DONE:
            self.saw_end_marker = True
            return deltas
        frame = _v1_frame(data)
        if usage := frame.usage:
            self._set_usage(usage.prompt_tokens, usage.precached_prompt_tokens, usage.completion_tokens)
        elif frame.choices is None:
            raise _map_stream_error(frame.status, data)
        for choice in frame.choices or ():
            message = choice.delta or choice.message
            if message and message.role == "function_in_progress":
                # Its `content` is the remaining time, and is not part of the answer.
                if self._hosted_parser:
                    deltas += self._hosted_parser.read_execution(Execution(message.name or ""))
            elif message:
                if message.reasoning_content:
                    deltas.append(ThoughtDelta(message.reasoning_content))
                if message.content:
                    deltas += self._read_text(message.content)
                if message.function_call:
                    self._calls.append(message.function_call)
                if message.functions_state_id:
                    self._state_id = message.functions_state_id
            if choice.finish_reason:
                self._read_finish_reason(choice.finish_reason, malformed="error")
        return deltas


class V2Reader(_GigaChatReader):
    def accept_frame_after_end(self, event: bytes, data: bytes) -> bool:
        return data == DONE

    def read(self, event: bytes, data: bytes) -> Iterator[Delta]:
        if data == DONE:
            return
        frame = _v2_frame(data)
        if frame.status or event.endswith(b"error"):
            raise _map_stream_error(frame.status, data)
        self._state_id = frame.tools_state_id or self._state_id
        finish_reason = frame.finish_reason
        if self._hosted_parser and frame.tool_execution:
            parts = (part for message in frame.messages or () for part in message.parts())
            if all(part.tool_execution != frame.tool_execution for part in parts):
                yield from self._hosted_parser.read_execution(frame.tool_execution)
        for message in frame.messages or ():
            state_id = message.tool_state_id or message.tools_state_id or message.functions_state_id
            self._state_id = state_id or self._state_id
            finish_reason = frame.finish_reason or message.finish_reason or finish_reason
            for part in message.parts():
                if self._hosted_parser:
                    yield from _read_hosted_part(part, self._hosted_parser)
                if part.text and message.role == "reasoning":
                    yield ThoughtDelta(part.text)
                elif part.text:
                    yield from self._read_text(part.text)
                if part.function_call:
                    self._calls.append(part.function_call)
        if usage := frame.usage:
            details = usage.input_tokens_details
            self._set_usage(usage.input_tokens, details.cached_tokens if details else None, usage.output_tokens)
        if finish_reason == "error" and frame.error_details:
            raise _map_stream_error(None, msgspec.json.encode({"error": frame.error_details}))
        if finish_reason:
            self._read_finish_reason(finish_reason, malformed="function_call_error")
        self.saw_end_marker = event == b"response.message.done"


def _read_hosted_part(part: V2Part, parser: HostedToolParser) -> Iterator[Delta]:
    if part.tool_execution:
        yield from parser.read_execution(part.tool_execution)
    if part.inline_data and part.inline_data.sources:
        yield from parser.read_sources(part.inline_data.sources)
    for file in part.files or ():
        yield from parser.read_file(file)


def _arguments_as_json_text(call: FunctionCall) -> str:
    """The arguments as JSON text. GigaChat sends an object, whose numbers must keep all digits, or a string."""
    raw = bytes(call.arguments)
    if raw.startswith(b'"') or raw == b"null":
        return msgspec.json.decode(raw) or ""
    return msgspec.json.format(raw, indent=-1).decode()


def _map_stream_error(status: int | None, frame: bytes) -> GatewayError:
    if status is None and b"error" not in frame:
        return protocol_error("a frame has neither choices nor usage")
    return build_error_from_patterns(DISPLAY_NAME, ErrorResponse(status or 200, frame), ERROR_PATTERNS)
