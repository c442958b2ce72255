"""Parses a Responses reply into deltas.

Deltas are emitted as they arrive. Content that the server did not stream is taken from `response.output_item.done`
or from the final response, so the same code reads a non-streaming reply.
"""

from collections import deque
from collections.abc import Iterable, Iterator

import msgspec

from gateway.core import delta as d
from gateway.core.envelope import ProviderState
from gateway.core.errors import GatewayError, protocol_error
from gateway.core.selection import Selection
from gateway.core.turn import Tool, ToolCallKind
from gateway.providers import rules
from gateway.providers.openai_common.errors import map_stream_error
from gateway.providers.openai_common.reader import UniqueCallIds, build_usage
from gateway.providers.openai_common.request import OpenAIRequest
from gateway.providers.openai_responses import frames
from gateway.providers.openai_responses.hosted_runs import (
    HOSTED_TOOL_BY_ITEM_TYPE,
    decode_hosted_tool_end,
    search_action_to_replay,
)
from gateway.providers.openai_responses.state import StatePayload, Thought, pack_state
from gateway.providers.reader import Reader, unknown_finish_error
from gateway.providers.token_counts import NULL, decode_counts

DISPLAY_NAME = "The Responses server"

# The type of output item that each delta event belongs to.
_ITEM_TYPE_BY_DELTA_EVENT = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
}
_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")

_decode_delta = msgspec.json.Decoder(frames.DeltaEvent).decode
_decode_item_event = msgspec.json.Decoder(frames.ItemEvent).decode
_decode_terminal = msgspec.json.Decoder(frames.TerminalEvent).decode


class _OutputItem(msgspec.Struct):
    """An output item, and how much of it has been received."""

    kind: str
    item: frames.Item
    number: int
    streamed: bool = False
    done: bool = False
    reasoning_text: list[str] = []  # Raw reasoning. Unlike a summary, it can be sent back.


class ResponsesReader(Reader):
    expects_done = True

    def __init__(self, selection: Selection, request: OpenAIRequest) -> None:
        super().__init__(selection)
        self._custom_tools = request.custom_tools
        self._ids = UniqueCallIds(request.call_ids)
        self._items: list[_OutputItem] = []
        # By output index, or by item id if the server sends no index.
        self._by_key: dict[int | str | None, _OutputItem] = {}
        self._unsaved_reasoning: list[_OutputItem] = []  # Not emitted in a `StateDelta` yet.
        self._paragraph: tuple[int, int] | None = None
        self._hosted_runs: deque[_OutputItem] = deque()
        self._has_unreplayable_run = False  # True after a hosted tool run that is not saved in provider state.
        self._text_length = 0
        self._output_limit = request.body.get("max_output_tokens")
        self._saw_terminal_event = False

    def read(self, event: bytes, data: bytes) -> Iterable[d.Delta]:
        try:
            frame = _decode_delta(data)  # Nearly every frame is one, and is then decoded only once.
        except msgspec.ValidationError:
            frame = frames.DeltaEvent(frames.decode_type(data).type)
        name = frame.type or event.decode()
        if kind := _ITEM_TYPE_BY_DELTA_EVENT.get(name):
            return self._read_delta(name, kind, frame)
        if name in ("response.output_item.added", "response.output_item.done"):
            item_event = _decode_item_event(data)
            kind, item = frames.decode_item(item_event.item)
            key = item.id if item_event.output_index is None else item_event.output_index
            return (
                self._start_item(key, kind, item) if name.endswith("added") else self._read_item_done(key, kind, item)
            )
        if name in _TERMINAL_EVENTS:
            self.saw_end_marker = self._saw_terminal_event = True
            return self._read_final_response(_decode_terminal(data).response, name.removeprefix("response."))
        if name == "error" or (not name and b'"error"' in data):
            raise map_stream_error(DISPLAY_NAME, data)
        return ()

    def read_non_streaming(self, body: bytes) -> Iterable[d.Delta]:
        return self._read_final_response(msgspec.json.decode(body, type=frames.Response), None)

    def accept_frame_after_end(self, event: bytes, data: bytes) -> bool:
        name = frames.decode_type(data).type or event.decode()
        if name.startswith("response.") or name == "error" or (not name and b'"error"' in data):
            return False
        self.tolerate(rules.EMPTY_FRAME)
        return True

    def flush(self) -> Iterable[d.Delta]:
        if self.saw_end_marker and not self._saw_terminal_event and all(entry.done for entry in self._items):
            self.infer_finish_reason(self._output_limit)
        return ()

    def _start_item(self, key: int | str | None, kind: str, item: frames.Item) -> Iterator[d.Delta]:
        entry = self._by_key[key] = _OutputItem(kind, item, len(self._items))
        self._items.append(entry)
        if kind == "reasoning":
            self._unsaved_reasoning.append(entry)
            return
        if self._unsaved_reasoning:
            yield from self._flush_reasoning_state(before=kind)
        if isinstance(item, frames.Message):
            yield d.NewMessage(item.phase if item.phase in ("commentary", "final_answer") else None)
        elif isinstance(item, frames.Call):
            call_id = self._ids.make_unique(item.call_id)
            if kind == "function_call":
                yield d.CallStart(entry.number, call_id, item.name)
            else:
                tool = self._custom_tools.get(item.name) or Tool(ToolCallKind.FREEFORM, item.name, "")
                yield d.CallStart(entry.number, call_id, tool.name, tool.kind, tool.namespace)
        elif kind in HOSTED_TOOL_BY_ITEM_TYPE:
            self._hosted_runs.append(entry)
            yield d.HostedToolStart(HOSTED_TOOL_BY_ITEM_TYPE[kind])

    def _read_delta(self, name: str, kind: str, event: frames.DeltaEvent) -> Iterable[d.Delta]:
        if (text := event.delta) is None:
            raise msgspec.ValidationError
        key = event.item_id if event.output_index is None else event.output_index
        entry = self._by_key.get(key) or (self._items[-1] if self._items else None)
        if entry is None or entry.kind != kind:
            if kind not in ("message", "reasoning"):
                raise protocol_error("arguments came before their call")
            item = frames.Message() if kind == "message" else frames.Reasoning()
            return (*self._start_item(key, kind, item), *self._read_delta(name, kind, event))
        if not text:
            return ()
        entry.streamed = True
        if name == "response.output_text.delta":
            self._text_length += len(text)
            return (d.TextDelta(text),)
        if kind == "message":
            return (d.RefusalDelta(text),)
        if kind == "reasoning":
            if name != "response.reasoning_summary_text.delta":
                entry.reasoning_text.append(text)
            return (self._record_thought_and_make_delta(text, entry, event.summary_index),)
        return (d.ArgumentsDelta(entry.number, text),)

    def _read_item_done(self, key: int | str | None, kind: str, item: frames.Item) -> Iterator[d.Delta]:
        entry = self._by_key.get(key) or next(
            (entry for entry in self._items if entry.kind == kind and not entry.done), None
        )
        if entry is None:
            yield from self._start_item(key, kind, item)
            entry = self._items[-1]
        yield from self._finish_item(entry, kind, item)

    def _finish_item(self, entry: _OutputItem, kind: str, item: frames.Item) -> Iterator[d.Delta]:
        if entry.done or entry.kind != kind:
            return
        entry.item, entry.done = item, True
        match item:
            case frames.Message():
                yield from self._read_message(item.content or [], streamed=entry.streamed)
            case frames.Reasoning():
                entry.reasoning_text = [part.text for part in item.content or () if part.text] or entry.reasoning_text
                for index, part in enumerate(() if entry.streamed else item.summary or item.content or ()):
                    if part.text:
                        yield self._record_thought_and_make_delta(part.text, entry, index)
            case frames.Call() if not entry.streamed:
                yield d.ArgumentsDelta(entry.number, item.arguments or item.input or "")
        # Overlapping hosted tool runs may end in any order. Report them in the order in which they started.
        while self._hosted_runs and self._hosted_runs[0].done:
            run = self._hosted_runs.popleft().item
            yield decode_hosted_tool_end(run)
            # Saved state replaces all hosted tool runs before it, so emit none after a run that was not saved.
            if not self._has_unreplayable_run and (action := search_action_to_replay(run)):
                yield self._state_delta(StatePayload(search=action))
            else:
                self._has_unreplayable_run = True

    def _read_message(self, parts: list[frames.Part], *, streamed: bool) -> Iterator[d.Delta]:
        offset = self._text_length - (sum(len(part.text or "") for part in parts) if streamed else 0)
        for part in parts:
            if part.text and not streamed:
                self._text_length += len(part.text)
                yield d.TextDelta(part.text)
            if part.refusal and not streamed:
                yield d.RefusalDelta(part.refusal)
            for citation in part.annotations or ():
                if citation.url:
                    start, end = offset + (citation.start_index or 0), offset + (citation.end_index or 0)
                    yield d.Citation(citation.url, citation.title or "", start, end)
            offset += len(part.text or "")

    def _record_thought_and_make_delta(self, text: str, entry: _OutputItem, index: int) -> d.ThoughtDelta:
        last, self._paragraph = self._paragraph, (entry.number, index)
        return d.ThoughtDelta(text if last in (None, self._paragraph) else f"\n\n{text}")

    def _flush_reasoning_state(self, before: str) -> Iterator[d.StateDelta]:
        thoughts = []
        for entry in self._unsaved_reasoning:
            # The `encrypted_content` in `response.output_item.added` is incomplete.
            if entry.done and isinstance(entry.item, frames.Reasoning) and entry.item.encrypted_content:
                thoughts.append(Thought(entry.item.encrypted_content))
            elif entry.reasoning_text:
                thoughts.append(Thought(text="".join(entry.reasoning_text), id=entry.item.id))
        self._unsaved_reasoning, self._paragraph = [], None
        if thoughts:
            yield self._state_delta(StatePayload(thoughts=thoughts, before=before))

    def _state_delta(self, state: StatePayload) -> d.StateDelta:
        return d.StateDelta(ProviderState(self.selection.origin, pack_state(state)))

    def _read_final_response(self, response: frames.Response, status: str | None) -> Iterator[d.Delta]:
        if response.usage != NULL and (counts := decode_counts(response.usage, frames.RawUsage, self.tolerate)):
            totals = counts.input_tokens, counts.output_tokens, counts.total_tokens
            self.usage = build_usage(*totals, counts.input_tokens_details, counts.output_tokens_details)
        if response.error or "failed" in (status, response.status):
            # Match only the error. The rest of the response echoes the request, which may match any error pattern.
            raise map_stream_error(DISPLAY_NAME, msgspec.json.encode({"error": response.error}))
        output = response.output or []
        if len(output) > len(self._items) or not all(entry.done for entry in self._items):
            yield from self._read_unstreamed_items(output)
        self.outcome = self._finish_reason_or_error(response, status)

    def _read_unstreamed_items(self, output: list[msgspec.Raw]) -> Iterator[d.Delta]:
        """Match the final items to the streamed ones by type and order, because a server may stream only some types."""
        by_type: dict[str, deque[_OutputItem]] = {}
        for entry in self._items:
            by_type.setdefault(entry.kind, deque()).append(entry)
        for kind, item in map(frames.decode_item, output):
            if not by_type.get(kind):
                yield from self._start_item(None, kind, item)
            yield from self._finish_item(by_type[kind].popleft() if by_type.get(kind) else self._items[-1], kind, item)

    def _finish_reason_or_error(
        self, response: frames.Response, status: str | None
    ) -> d.FinishReason | GatewayError | None:
        if "incomplete" in (status, response.status):
            reason = response.incomplete_details.reason if response.incomplete_details else None
            outcome = self.finish_reason(reason or "")
            return unknown_finish_error(DISPLAY_NAME) if outcome in (None, d.FinishReason.STOP) else outcome
        if (status or response.status) != "completed":
            return None
        has_truncated_call = any(
            isinstance(entry.item, frames.Call) and entry.item.status == "incomplete" for entry in self._items
        )
        return d.FinishReason.LENGTH if has_truncated_call else d.FinishReason.STOP
