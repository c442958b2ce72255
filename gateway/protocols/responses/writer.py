"""From deltas to the events of a response. A plain reply is the last event's response, so the two cannot differ."""

import time
from collections import deque
from typing import TypeVar

import msgspec

from gateway.core import delta as d
from gateway.core.turn import CallKind
from gateway.protocols.base import Json
from gateway.protocols.responses import output
from gateway.protocols.responses.order import RUNNING

NewItem = TypeVar("NewItem", bound=output.Item)

_CALLS: dict[CallKind, type[output.Call]] = {
    CallKind.FUNCTION: output.FunctionCall,
    CallKind.FREEFORM: output.CustomToolCall,
    CallKind.SEARCH: output.ToolSearchCall,
}
_STEPS: dict[str, type[output.HostedCall]] = {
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
        self._undone: deque[output.Item] = deque()
        self._writing: output.Message | output.Reasoning | None = None
        self._calls: dict[int, output.Call] = {}
        self._steps: deque[output.HostedCall] = deque()
        self._phase: str | None = None
        self._written = 0  # Characters of text.
        self._usage: d.Usage | None = None

    def start(self) -> list[Json]:
        self._announce("response.created")
        self._announce("response.in_progress")
        return self._events.take()

    def heartbeat(self) -> list[Json]:
        # Codex does not count an SSE comment as a sign of life.
        if self._events.order.state == RUNNING:
            self._announce("response.in_progress")
        return self._events.take()

    def write(self, deltas: list[d.Delta]) -> list[Json]:
        for delta in deltas:
            self._write(delta)
        return self._events.take()

    def encode_sse(self, events: list[Json]) -> bytes:
        return b"".join([b"event: %b\ndata: %b\n\n" % (event["type"].encode(), _encode(event)) for event in events])

    def collect(self) -> Json:
        return self._response

    def _write(self, delta: d.Delta) -> None:
        events, index = self._events, len(self._items)
        match delta:
            case d.TextDelta(text):
                self._message().text(text, self._written)
                self._written += len(text)
            case d.ThoughtDelta(text):
                self._reasoning().think(text)
            case d.ArgumentsDelta(call, fragment):
                self._calls[call].extend(fragment)
            case d.RefusalDelta(text):
                self._message().refuse(text)
            case d.NewMessage(phase):
                self._stop_writing()
                self._phase = phase
            case d.Citation():
                if isinstance(self._writing, output.Message):
                    self._writing.cite(delta, self._written)
            case d.StateDelta(state):
                self._reasoning().state = state
                self._stop_writing()
            case d.CallStart(call):
                self._calls[call] = self._add(_CALLS[delta.kind or CallKind.FUNCTION](events, index, delta))
            case d.CallEnd(call):
                self._end(self._calls[call])
            case d.HostedToolStart(tool):
                self._steps.append(self._add(_STEPS[tool](events, index)))
            case d.HostedToolEnd(ok=ok) if self._steps:
                self._steps[0].result = delta
                self._end(self._steps.popleft(), "completed" if ok else "failed")
            case d.CompactionDelta(summary):
                self._end(self._add(output.Compaction(events, index, summary)))
            case d.Usage():
                self._usage = delta
            case d.Finish(reason):
                self._finish(reason)
            case d.Failure(error):
                # Nothing more gets its `done`: a client would keep half an answer, and send it with its retry.
                self._conclude("failed", error={"code": error.code.value, "message": error.message})

    def _message(self) -> output.Message:
        if not isinstance(self._writing, output.Message):
            self._writing = self._add(output.Message(self._events, len(self._items), self._phase))
        return self._writing

    def _reasoning(self) -> output.Reasoning:
        if not isinstance(self._writing, output.Reasoning):
            self._writing = self._add(output.Reasoning(self._events, len(self._items)))
        return self._writing

    def _add(self, item: NewItem) -> NewItem:
        self._stop_writing()
        self._items.append(item)
        self._undone.append(item)
        item.add()
        return item

    def _stop_writing(self, status: str = "completed") -> None:
        item, self._writing = self._writing, None
        if item:
            self._end(item, status)

    def _end(self, item: output.Item, status: str = "completed") -> None:
        item.end(status)
        # Codex keeps items in the order of their `done`, so one that follows an open call waits for it.
        while self._undone and self._undone[0].status != "in_progress":
            self._undone.popleft().done()

    def _finish(self, reason: d.FinishReason) -> None:
        self._stop_writing("completed" if reason is d.FinishReason.STOP else "incomplete")
        while self._steps:
            self._end(self._steps.popleft(), "failed")
        # What is still open is a call that was cut off. The whole items behind it wait no longer.
        for item in self._undone:
            if item.status != "in_progress":
                item.done()
        if reason is d.FinishReason.STOP:
            self._conclude("completed", completed_at=int(time.time()))
        else:
            self._conclude("incomplete", incomplete_details={"reason": _INCOMPLETE[reason]})

    def _conclude(self, status: str, **fields: object) -> None:
        for item in self._undone:
            if item.status == "in_progress":
                item.status = "incomplete"
        items = [item.json() for item in self._items]
        self._response = {**self._response, "status": status, "output": items, "usage": _usage(self._usage), **fields}
        self._announce(f"response.{status}")

    def _announce(self, name: str) -> None:
        self._events.emit({"type": name, "response": self._response})


def _usage(usage: d.Usage | None) -> Json | None:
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
