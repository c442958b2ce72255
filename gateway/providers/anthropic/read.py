"""Anthropic's replies, read into deltas."""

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
from gateway.core.profile import ProviderKind
from gateway.core.selection import Selection
from gateway.providers.anthropic import steps
from gateway.providers.anthropic.errors import DISPLAY_NAME, ERROR_PATTERNS, STATUS_BY_TYPE
from gateway.providers.anthropic.frames import Block, Error, Event, Message, RawDelta, RawUsage
from gateway.providers.anthropic.state import InjectedMessage, Redacted, StatePayload, Step, Thinking
from gateway.providers.errors import ErrorResponse, match_error
from gateway.providers.finish_reasons import finish_reasons_of
from gateway.providers.reader import unknown_finish_error
from gateway.providers.resuming import ResumingReader
from gateway.providers.state_payload import encode_payload

_REASONS = finish_reasons_of(ProviderKind.ANTHROPIC)

_event = msgspec.json.Decoder(Event).decode
_message = msgspec.json.Decoder(Message).decode
_object = msgspec.json.Decoder(dict[str, Any]).decode


class _Open(msgspec.Struct):
    """A block that is being written."""

    block: Block
    number: int  # In the whole reply, while Anthropic's index starts again after a pause.
    start: int  # Characters of text before it.
    pieces: list[str] = []


class MessagesReader(ResumingReader):
    def __init__(self, selection: Selection, upstream_request: UpstreamRequest) -> None:
        super().__init__(selection, upstream_request)
        self._blocks: list[Block] = []
        self._open: dict[int, _Open] = {}
        self._steps: dict[str | None, Block] = {}  # The hosted calls that have not ended, and their results so far.
        self._results: dict[str | None, Block] = {}
        self._call_ids: set[str] = set()
        self._written = 0
        self._spoke = False
        self._max_uses = next(
            (tool["max_uses"] for tool in upstream_request.body.get("tools", ()) if "max_uses" in tool), None
        )
        self._counts = RawUsage()
        self._stop_reason: str | None = None

    def begin(self, content_type: str) -> None:
        super().begin(content_type)
        self._open, self._counts, self._stop_reason = {}, RawUsage(), None

    def is_padding(self, data: bytes) -> bool:
        return not data or (self.saw_end_marker and b'"ping"' in data[:20])

    def read(self, event: bytes, data: bytes) -> Iterable[Delta]:
        frame = _event(data)
        if self._stop_reason and frame.type.startswith("content_block"):
            raise protocol_error("content came after the finish reason")
        match frame.type:
            case "content_block_delta" if frame.delta and frame.index in self._open:
                return self._extend(self._open[frame.index], frame.delta)
            case "content_block_start" if frame.content_block and frame.index not in self._open:
                return self._start(frame.index, frame.content_block)
            case "content_block_stop" if frame.index in self._open:
                return self._stop(self._open.pop(frame.index))
            case "content_block_delta" | "content_block_start" | "content_block_stop":
                raise protocol_error("the events of a block are out of order")
            case "message_start" if frame.message and frame.message.usage:
                self._counts = frame.message.usage
            case "message_delta":
                self._conclude(frame.delta.stop_reason if frame.delta else None, frame.usage)
            case "message_stop":
                self.saw_end_marker = True
            case "error":
                raise _failure(frame.error, data)
        return ()

    def read_plain(self, body: bytes) -> Iterator[Delta]:
        message = _message(body)
        if message.error:
            raise _failure(message.error, body)
        for block in message.content:
            yield from self._start(0, block)
            yield from self._stop(self._open.pop(0))
        self._conclude(message.stop_reason, message.usage)

    def flush(self) -> Iterator[Delta]:
        match self._stop_reason:
            case None:
                return
            case "pause_turn":
                self._resume()
            case "schema_enforcement_failed":
                message = f"{DISPLAY_NAME} could not hold the model to a schema, so its output is void. Try again."
                self.outcome = GatewayError(ErrorCode.PROVIDER_FAILURE, message)
            case reason:
                self.outcome = _REASONS.get(reason) or unknown_finish_error(DISPLAY_NAME)
        if self.outcome is FinishReason.STOP and self._open:
            raise protocol_error("it finished in the middle of a block")
        if isinstance(self.outcome, FinishReason):
            yield from (steps.end_of(call, self._results.get(id)) for id, call in self._steps.items())

    def _start(self, index: int, block: Block) -> Iterator[Delta]:
        opened = self._open[index] = _Open(block, len(self._blocks), self._written)
        self._blocks.append(block)
        if block.type == "tool_use":
            call_id = block.id if block.id and block.id not in self._call_ids else new_id("call")
            self._call_ids.add(call_id)
            yield CallStart(opened.number, call_id, block.name or "")
        elif block.type == "server_tool_use":
            self._steps[block.id] = block
            yield HostedToolStart(steps.tool_of(block))
        yield from self._extend(opened, RawDelta(text=block.text, thinking=block.thinking))

    def _extend(self, opened: _Open, change: RawDelta) -> Iterable[Delta]:
        block = opened.block
        if text := change.text:
            opened.pieces.append(text)
            if self.fence_stripper and not (text := self.fence_stripper(text)):
                return ()
            self._written += len(text)
            return (TextDelta(text),)
        if change.thinking:
            opened.pieces.append(change.thinking)
            return (ThoughtDelta(change.thinking),)
        if change.partial_json:
            opened.pieces.append(change.partial_json)
            return (ArgumentsDelta(opened.number, change.partial_json),) if block.type == "tool_use" else ()
        if change.signature:
            block.signature = (block.signature or "") + change.signature
        elif change.citation:
            block.citations = block.citations or []
            block.citations.append(change.citation)
        return ()

    def _stop(self, opened: _Open) -> Iterator[Delta]:
        block, whole = opened.block, "".join(opened.pieces)
        match block.type:
            case "text":
                block.text = whole
                self._spoke |= bool(whole.strip())
                # A citation holds for its whole block. Several may quote one page.
                pages = {str(each["url"]): each.get("title") for each in block.citations or () if each.get("url")}
                yield from (
                    Citation(url, str(title or url), opened.start, self._written) for url, title in pages.items()
                )
            case "thinking":
                block.thinking = whole
                if block.signature:
                    yield self._keep(StatePayload(Thinking(whole, block.signature)))
            case "redacted_thinking" if block.data:
                yield self._keep(StatePayload(Redacted(block.data)))
            case "tool_use":
                self._spoke = True
                if block.input and not whole:
                    yield ArgumentsDelta(opened.number, msgspec.json.encode(block.input).decode())
            case "server_tool_use":
                try:
                    block.input = _object(whole) if whole else block.input or {}
                except msgspec.DecodeError:
                    block.input = {}  # The limit cut it, as the finish reason will say.
            case _ if block.tool_use_id in self._steps:
                self._results[block.tool_use_id] = block
                if len(self._results) == len(self._steps):
                    yield from self._end_steps()

    def _end_steps(self) -> Iterator[Delta]:
        """Steps that ran side by side end together, since only whole pairs can be sent back."""
        calls, results, self._steps, self._results = self._steps, self._results, {}, {}
        yield from (steps.end_of(call, results[id]) for id, call in calls.items())
        blocks = (*calls.values(), *results.values())
        yield self._keep(
            StatePayload(steps=[Step(b.type, b.id, b.name, b.input, b.tool_use_id, b.content) for b in blocks])
        )

    def _keep(self, kept: StatePayload) -> StateDelta:
        last = self.upstream_request.body["messages"][-1]
        kept.opens, kept.asked = not self._spoke, last.content if isinstance(last, InjectedMessage) else None
        return StateDelta(ProviderState(self.selection.origin, encode_payload(kept)))

    def _conclude(self, stop_reason: str | None, later: RawUsage | None) -> None:
        self._stop_reason = self._stop_reason or stop_reason
        # The figures at the start are provisional, and stand only where the end gives none.
        given = {name: count for name, count in asdict(later).items() if count is not None} if later else {}
        counts = self._counts = RawUsage(**(asdict(self._counts) | given))
        if counts.input_tokens is not None and counts.output_tokens is not None and later:
            read, written = counts.cache_read_input_tokens, counts.cache_creation_input_tokens
            thought = counts.output_tokens_details.thinking_tokens if counts.output_tokens_details else None
            # Anthropic's input count leaves the cache out.
            total = counts.input_tokens + (read or 0) + (written or 0)
            self.count(Usage(total, counts.output_tokens, read, written, thought))

    def _resume(self) -> None:
        body = self.upstream_request.body
        left = body["max_tokens"] - (self.usage.output if self.usage else 0)
        if left <= body.get("thinking", {}).get("budget_tokens", 0):
            self.outcome = FinishReason.LENGTH
            return
        said = [block for block in self._blocks if block.type != "text" or (block.text or "").strip()]
        changes = {"max_tokens": left, "messages": [*body["messages"], {"role": "assistant", "content": said}]}
        if body.get("tool_choice", {}).get("type") in ("any", "tool"):
            # The call has been made. Forced again, the model could never answer.
            kept = {key: value for key, value in body["tool_choice"].items() if key != "name"}
            changes["tool_choice"] = kept | {"type": "auto"}
        if cap := self._max_uses:
            # Anthropic counts a tool's uses for each request, while the client's limit is for the whole reply.
            uses_left = cap - sum(block.type == "server_tool_use" for block in self._blocks) + len(self._steps)
            if uses_left > 0:
                changes["tools"] = [
                    tool | {"max_uses": uses_left} if "max_uses" in tool else tool for tool in body["tools"]
                ]
            else:
                changes["tool_choice"] = {"type": "none"}
        self.resume(changes if said else {})


def _failure(error: Error | None, frame: bytes) -> GatewayError:
    return match_error(
        DISPLAY_NAME, ErrorResponse(STATUS_BY_TYPE.get(error.type if error else "", 200), frame), ERROR_PATTERNS
    )
