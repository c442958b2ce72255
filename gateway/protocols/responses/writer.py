"""Converts deltas to Responses events. A non-streaming reply is the last event's response, so they cannot differ."""

import time
from collections import deque
from typing import TypeVar

import msgspec

from gateway.core import delta as d
from gateway.core.turn import ToolCallKind
from gateway.protocols.base import Json
from gateway.protocols.responses import output
from gateway.protocols.responses.order import RUNNING

NewItem = TypeVar("NewItem", bound=output.Item)

_CALLS: dict[ToolCallKind, type[output.Call]] = {
    ToolCallKind.FUNCTION: output.FunctionCall,
    ToolCallKind.FREEFORM: output.CustomToolCall,
    ToolCallKind.SEARCH: output.ToolSearchCall,
}
_HOSTED_CALLS: dict[str, type[output.HostedCall]] = {
    "web_search": output.WebSearch,
    "url_content_extraction": output.UrlExtractionCall,
    "code_interpreter": output.CodeInterpreterCall,
    "image_generation": output.ImageGenerationCall,
    "model_3d_generate": output.ImageGenerationCall,
}
_INCOMPLETE = {d.FinishReason.LENGTH: "max_output_tokens", d.FinishReason.FILTER: "content_filter"}

_encode = msgspec.json.Encoder().encode


class ResponseWriter:
    def __init__(self, echo: Json) -> None:
        self._response: Json = {
            **echo,
            "status": "in_progress",
            "output": [],
            "usage": None,
            "error": None,
            "incomplete_details": None,
            "completed_at": None,
        }
        self._events = output.Events()
        self._items: list[output.Item] = []
        self._awaiting_done: deque[output.Item] = deque()
        self._current_item: output.Message | output.Reasoning | None = None
        self._calls: dict[int, output.Call] = {}
        self._hosted_calls: deque[output.HostedCall] = deque()
        self._phase: str | None = None
        self._early_citations: list[d.Citation] = []  # They came before their text, and wait for the message's end.
        self._text_length = 0  # In characters.
        self._usage: d.Usage | None = None

    def start(self) -> list[Json]:
        self._emit_response_event("response.created")
        self._emit_response_event("response.in_progress")
        return self._events.take()

    def heartbeat(self) -> list[Json]:
        # An SSE comment does not reset Codex's idle timeout.
        if self._events.order.state == RUNNING:
            self._emit_response_event("response.in_progress")
        return self._events.take()

    def write(self, deltas: list[d.Delta]) -> list[Json]:
        for delta in deltas:
            self._write_delta(delta)
        return self._events.take()

    def encode_sse(self, events: list[Json]) -> bytes:
        pieces: list[bytes] = []
        for event in events:
            pieces += b"event: ", event["type"].encode(), b"\ndata: ", _encode(event), b"\n\n"
        return b"".join(pieces)

    def collect(self) -> Json:
        return self._response

    def _write_delta(self, delta: d.Delta) -> None:
        events, index = self._events, len(self._items)
        match delta:  # The most frequent kinds come first.
            case d.TextDelta(text):
                self._current_or_new_message().append_text(text, self._text_length)
                self._text_length += len(text)
            case d.ThoughtDelta(text):
                self._current_or_new_reasoning().append_summary_text(text)
            case d.ArgumentsDelta(call, fragment):
                self._calls[call].extend(fragment)
            case d.Usage():
                self._usage = delta
            case d.Finish(reason):
                self._write_finish(reason)
            case d.RefusalDelta(text):
                self._current_or_new_message().append_refusal(text)
            case d.NewMessage(phase):
                self._end_current_item()
                self._phase = phase
            case d.Citation():
                if isinstance(self._current_item, output.Message) and delta.end <= self._text_length:
                    self._current_item.cite(delta, self._text_length)
                else:
                    self._early_citations.append(delta)
            case d.StateDelta(state):
                self._current_or_new_reasoning().state = state
                self._end_current_item()
            case d.CallStart(call):
                self._calls[call] = self._start_item(_CALLS[delta.kind or ToolCallKind.FUNCTION](events, index, delta))
            case d.CallEnd(call):
                self._end_item(self._calls[call])
            case d.HostedToolStart(tool):
                self._hosted_calls.append(self._start_item(_HOSTED_CALLS[tool](events, index)))
            case d.HostedToolEnd(ok=ok) if self._hosted_calls:
                self._hosted_calls[0].result = delta
                self._end_item(self._hosted_calls.popleft(), "completed" if ok else "failed")
            case d.CompactionDelta(summary):
                self._end_item(self._start_item(output.Compaction(events, index, summary)))
            case d.Failure(error):
                # No more `done` events: a client would keep the partial answer and send it with its retry.
                self._end_response("failed", error={"code": error.code.value, "message": error.message})

    def _current_or_new_message(self) -> output.Message:
        if not isinstance(self._current_item, output.Message):
            self._current_item = self._start_item(output.Message(self._events, len(self._items), self._phase))
        return self._current_item

    def _current_or_new_reasoning(self) -> output.Reasoning:
        if not isinstance(self._current_item, output.Reasoning):
            self._current_item = self._start_item(output.Reasoning(self._events, len(self._items)))
        return self._current_item

    def _start_item(self, item: NewItem) -> NewItem:
        self._end_current_item()
        self._items.append(item)
        self._awaiting_done.append(item)
        item.emit_added()
        return item

    def _end_current_item(self, status: str = "completed") -> None:
        item, self._current_item = self._current_item, None
        if isinstance(item, output.Message):
            for citation in self._early_citations:
                item.cite(citation, self._text_length)
            self._early_citations.clear()
        if item:
            self._end_item(item, status)

    def _end_item(self, item: output.Item, status: str = "completed") -> None:
        item.end(status)
        # Codex keeps items in the order of their `done`, so an item after an open call waits for that call.
        while self._awaiting_done and self._awaiting_done[0].status != "in_progress":
            self._awaiting_done.popleft().emit_done()

    def _write_finish(self, reason: d.FinishReason) -> None:
        self._end_current_item("completed" if reason is d.FinishReason.STOP else "incomplete")
        while self._hosted_calls:
            self._end_item(self._hosted_calls.popleft(), "failed")
        # Any item still open is a call that was cut off. The complete items after it now get their `done`.
        for item in self._awaiting_done:
            if item.status != "in_progress":
                item.emit_done()
        if reason is d.FinishReason.STOP:
            self._end_response("completed", completed_at=int(time.time()))
        else:
            self._end_response("incomplete", incomplete_details={"reason": _INCOMPLETE[reason]})

    def _end_response(self, status: str, **fields: object) -> None:
        for item in self._awaiting_done:
            if item.status == "in_progress":
                item.status = "incomplete"
        items = [item.json() for item in self._items]
        self._response = {
            **self._response,
            "status": status,
            "output": items,
            "usage": _encode_usage(self._usage),
            **fields,
        }
        self._emit_response_event(f"response.{status}")

    def _emit_response_event(self, name: str) -> None:
        self._events.emit({"type": name, "response": self._response})


def _encode_usage(usage: d.Usage | None) -> Json | None:
    if usage is None:
        return None
    # Codex fails the turn on a null count, so a detail that was not reported is 0 here.
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached or 0, "cache_write_tokens": usage.cache_written or 0},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning or 0},
        "total_tokens": usage.input + usage.output,
    }
