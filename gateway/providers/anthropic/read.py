"""Parses Anthropic's replies into deltas."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import asdict

from gateway.core.delta import (
    ArgumentsDelta,
    CallStart,
    Citation,
    Delta,
    FinishReason,
    HostedToolStart,
    StateDelta,
    TextDelta,
    ThoughtDelta,
    Usage,
)
from gateway.core.envelope import ProviderState
from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.ids import new_id
from gateway.core.plan import UpstreamRequest
from gateway.core.selection import Selection
from gateway.providers import rules
from gateway.providers.anthropic import hosted_runs
from gateway.providers.anthropic.errors import DISPLAY_NAME, ERROR_PATTERNS, STATUS_BY_TYPE
from gateway.providers.anthropic.frames import Block, Container, Event, Message, RawDelta, RawUsage
from gateway.providers.anthropic.state import (
    HostedBlock,
    InjectedMessage,
    Redacted,
    StatePayload,
    Thinking,
    has_code_execution_tool,
)
from gateway.providers.errors import ErrorResponse, build_error_from_patterns, parse_stream_error
from gateway.providers.reader import unknown_finish_error
from gateway.providers.resuming import ResumingReader
from gateway.providers.state_payload import encode_payload
from gateway.providers.token_counts import NULL, decode_counts

_decode_event = msgspec.json.Decoder(Event).decode
_decode_message = msgspec.json.Decoder(Message).decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class _OpenBlock(msgspec.Struct):
    """A content block that has started and has not stopped yet."""

    block: Block
    number: int  # Position in the whole reply. Anthropic's own index restarts after `pause_turn`.
    start: int  # The number of text characters before this block.
    fragments: list[str] = []


class MessagesReader(ResumingReader):
    def __init__(self, selection: Selection, upstream_request: UpstreamRequest) -> None:
        super().__init__(selection, upstream_request)
        self._blocks: list[Block] = []
        self._open_blocks: dict[int, _OpenBlock] = {}
        self._hosted_calls: dict[str | None, Block] = {}  # Unfinished hosted tool calls, by id.
        self._hosted_results: dict[str | None, Block] = {}
        self._call_ids: set[str] = set()
        self._text_length = 0
        self._has_text_or_call = False
        self._max_uses = next(
            (tool["max_uses"] for tool in upstream_request.body.get("tools", ()) if "max_uses" in tool), None
        )
        self._raw_usage = RawUsage()
        self._container: Container | None = None
        self._stop_reason: str | None = None

    def begin(self, content_type: str) -> None:
        super().begin(content_type)
        self._open_blocks, self._raw_usage, self._stop_reason = {}, RawUsage(), None

    def read(self, event: bytes, data: bytes) -> Iterable[Delta]:
        frame = _decode_frame(event, data)
        if self._stop_reason and frame.type.startswith("content_block"):
            raise protocol_error("content came after the finish reason")
        match frame.type:
            case "content_block_delta" if frame.delta and frame.index in self._open_blocks:
                return self._extend_block(self._open_blocks[frame.index], frame.delta)
            case "content_block_start" if frame.content_block and frame.index not in self._open_blocks:
                return self._start_block(frame.index, frame.content_block)
            case "content_block_stop" if frame.index in self._open_blocks:
                return self._finish_block(self._open_blocks.pop(frame.index))
            case "content_block_delta" | "content_block_start" | "content_block_stop":
                raise protocol_error("the events of a block are out of order")
            case "message_start" if frame.message:
                self._raw_usage = self._decode_usage(frame.message.usage) or RawUsage()
                self._container = frame.message.container or self._container
            case "message_delta":
                self.stop_sequence = self.stop_sequence or (frame.delta.stop_sequence if frame.delta else None)
                self._container = (frame.delta and frame.delta.container) or self._container
                self._read_stop_reason_and_usage(frame.delta.stop_reason if frame.delta else None, frame.usage)
            case "message_stop":
                self.saw_end_marker = True
            case "error":
                raise _map_stream_error(frame.error, data)
        return ()

    def accept_frame_after_end(self, event: bytes, data: bytes) -> bool:
        kind = _decode_frame(event, data).type
        if kind.startswith(("content_block", "message", "error")):
            return False
        if kind != "ping":
            self.tolerate(rules.EMPTY_FRAME)
        return True

    def read_non_streaming(self, body: bytes) -> Iterator[Delta]:
        message = _decode_message(body)
        if message.error:
            raise _map_stream_error(message.error, body)
        for block in message.content or ():
            yield from self._start_block(0, block)
            yield from self._finish_block(self._open_blocks.pop(0))
        self.stop_sequence, self._container = message.stop_sequence, message.container or self._container
        self._read_stop_reason_and_usage(message.stop_reason, message.usage)

    def flush(self) -> Iterator[Delta]:
        match self._stop_reason:
            case None:
                if self.saw_end_marker and not (self._open_blocks or self._hosted_calls):
                    self.infer_finish_reason(self.upstream_request.body.get("max_tokens"))
            case "pause_turn":
                self._resume_unless_at_output_limit()
            case "schema_enforcement_failed":
                message = f"{DISPLAY_NAME} could not make the model's output match the schema. Try again."
                self.outcome = GatewayError(ErrorCode.PROVIDER_FAILURE, message)
            case reason:
                self.outcome = self.finish_reason(reason) or unknown_finish_error(DISPLAY_NAME)
        if self.outcome is FinishReason.STOP and self._open_blocks:
            raise protocol_error("it finished in the middle of a block")
        if isinstance(self.outcome, FinishReason):
            yield from (
                hosted_runs.decode_hosted_tool_end(call, self._hosted_results.get(id))
                for id, call in self._hosted_calls.items()
            )
            if self._container and has_code_execution_tool(self.upstream_request.body):
                yield self._state_delta(StatePayload(container=self._container))

    def _start_block(self, index: int, block: Block) -> Iterator[Delta]:
        open_block = self._open_blocks[index] = _OpenBlock(block, len(self._blocks), self._text_length)
        self._blocks.append(block)
        if block.type == "tool_use":
            call_id = block.id if block.id and block.id not in self._call_ids else new_id("call")
            self._call_ids.add(call_id)
            yield CallStart(open_block.number, call_id, block.name or "")
        elif block.type == "server_tool_use":
            self._hosted_calls[block.id] = block
            yield HostedToolStart(hosted_runs.hosted_tool_name(block))
        yield from self._extend_block(open_block, RawDelta(text=block.text, thinking=block.thinking))

    def _extend_block(self, open_block: _OpenBlock, delta: RawDelta) -> Iterable[Delta]:
        block = open_block.block
        if text := delta.text:
            open_block.fragments.append(text)
            if self.fence_stripper and not (text := self.fence_stripper(text)):
                return ()
            self._text_length += len(text)
            return (TextDelta(text),)
        if delta.thinking:
            open_block.fragments.append(delta.thinking)
            return (ThoughtDelta(delta.thinking),)
        if delta.partial_json:
            open_block.fragments.append(delta.partial_json)
            return (ArgumentsDelta(open_block.number, delta.partial_json),) if block.type == "tool_use" else ()
        if delta.signature:
            block.signature = (block.signature or "") + delta.signature
        elif delta.citation:
            block.citations = block.citations or []
            block.citations.append(delta.citation)
        return ()

    def _finish_block(self, open_block: _OpenBlock) -> Iterator[Delta]:
        block, joined = open_block.block, "".join(open_block.fragments)
        match block.type:
            case "text":
                block.text = joined
                self._has_text_or_call |= bool(joined.strip())
                # A citation applies to its whole block. Several citations may refer to the same page.
                pages = {str(each["url"]): each.get("title") for each in block.citations or () if each.get("url")}
                yield from (
                    Citation(url, str(title or url), open_block.start, self._text_length)
                    for url, title in pages.items()
                )
            case "thinking":
                block.thinking = joined
                if block.signature:
                    yield self._state_delta(StatePayload(Thinking(joined, block.signature)))
            case "redacted_thinking" if block.data:
                yield self._state_delta(StatePayload(Redacted(block.data)))
            case "tool_use":
                self._has_text_or_call = True
                if block.input and not joined:
                    yield ArgumentsDelta(open_block.number, msgspec.json.encode(block.input).decode())
            case "server_tool_use":
                try:
                    block.input = _decode_object(joined) if joined else block.input or {}
                except msgspec.DecodeError:
                    block.input = {}  # Truncated by the output limit, which the finish reason reports.
            case _ if block.tool_use_id in self._hosted_calls:
                self._hosted_results[block.tool_use_id] = block
                if len(self._hosted_results) == len(self._hosted_calls):
                    yield from self._end_hosted_runs()

    def _end_hosted_runs(self) -> Iterator[Delta]:
        """End parallel hosted tool runs together, because Anthropic accepts a call back only with its result."""
        calls, results, self._hosted_calls, self._hosted_results = self._hosted_calls, self._hosted_results, {}, {}
        yield from (hosted_runs.decode_hosted_tool_end(call, results[id]) for id, call in calls.items())
        blocks = (*calls.values(), *results.values())
        yield self._state_delta(
            StatePayload(
                steps=[
                    HostedBlock(block.type, block.id, block.name, block.input, block.tool_use_id, block.content)
                    for block in blocks
                ]
            )
        )

    def _state_delta(self, state: StatePayload) -> StateDelta:
        last = self.upstream_request.body["messages"][-1]
        state.before_text, state.injected_text = (
            not self._has_text_or_call,
            last.content if isinstance(last, InjectedMessage) else None,
        )
        return StateDelta(ProviderState(self.selection.origin, encode_payload(state)))

    def _decode_usage(self, raw: msgspec.Raw) -> RawUsage | None:
        return None if raw == NULL else decode_counts(raw, RawUsage, self.tolerate)

    def _read_stop_reason_and_usage(self, stop_reason: str | None, raw_usage: msgspec.Raw) -> None:
        self._stop_reason = self._stop_reason or stop_reason
        final_usage = self._decode_usage(raw_usage)
        # The counts in `message_start` are provisional. Use them only where `message_delta` has none.
        final_counts = (
            {name: count for name, count in asdict(final_usage).items() if count is not None} if final_usage else {}
        )
        usage = self._raw_usage = RawUsage(**(asdict(self._raw_usage) | final_counts))
        if usage.input_tokens is not None and usage.output_tokens is not None and final_usage:
            cache_read, cache_write = usage.cache_read_input_tokens, usage.cache_creation_input_tokens
            thinking_tokens = usage.output_tokens_details.thinking_tokens if usage.output_tokens_details else None
            # Anthropic's `input_tokens` does not include cached tokens.
            total = usage.input_tokens + (cache_read or 0) + (cache_write or 0)
            self.set_usage_of_current_request(
                Usage(total, usage.output_tokens, cache_read, cache_write, thinking_tokens)
            )

    def _resume_unless_at_output_limit(self) -> None:
        body = self.upstream_request.body
        tokens_left = body["max_tokens"] - (self.usage.output if self.usage else 0)
        if tokens_left <= body.get("thinking", {}).get("budget_tokens", 0):
            self.outcome = FinishReason.LENGTH
            return
        assistant_blocks = [block for block in self._blocks if block.type != "text" or (block.text or "").strip()]
        changes = {
            "max_tokens": tokens_left,
            "messages": [*body["messages"], {"role": "assistant", "content": assistant_blocks}],
        }
        if self._container:
            changes["container"] = self._container.id
        if body.get("tool_choice", {}).get("type") in ("any", "tool"):
            # The forced call was already made. If it were forced again, the model could never answer.
            choice = {key: value for key, value in body["tool_choice"].items() if key != "name"}
            changes["tool_choice"] = choice | {"type": "auto"}
        if max_uses := self._max_uses:
            # Anthropic applies `max_uses` to each request, but the client's limit applies to the whole reply.
            uses_left = (
                max_uses - sum(block.type == "server_tool_use" for block in self._blocks) + len(self._hosted_calls)
            )
            if uses_left > 0:
                changes["tools"] = [
                    tool | {"max_uses": uses_left} if "max_uses" in tool else tool for tool in body["tools"]
                ]
            else:
                changes["tool_choice"] = {"type": "none"}
        self.resume(changes if assistant_blocks else {})


def _decode_frame(event: bytes, data: bytes) -> Event:
    frame = _decode_event(data)
    if not frame.type:
        frame.type = "error" if frame.error else event.decode()
        if not frame.type and (frame.delta or frame.content_block or frame.message):
            raise protocol_error("an event has no type")
    return frame


def _map_stream_error(error: object, frame: bytes) -> GatewayError:
    status = STATUS_BY_TYPE.get(str(error.get("type"))) if isinstance(error, dict) else None
    response = ErrorResponse(status, frame) if status else parse_stream_error(frame)
    return build_error_from_patterns(DISPLAY_NAME, response, ERROR_PATTERNS)
