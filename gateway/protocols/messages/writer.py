"""Converts deltas to the events of a Messages stream. A non-streaming reply has the same blocks.

Claude Code runs a tool as soon as its block stops, even if the stream then fails. So everything from the first tool
call on is held until the reply has finished, and then only the complete calls are written.
"""

from collections import deque

import msgspec

from gateway.core import delta as d
from gateway.core.envelope import encode_state
from gateway.core.ids import new_id
from gateway.protocols.base import IMAGE_NOTE, Json, next_state
from gateway.protocols.messages import call_ids, order
from gateway.protocols.messages.errors import encode_error
from gateway.protocols.strict import is_json_object_within_depth

_STOP_REASONS = {d.FinishReason.LENGTH: "max_tokens", d.FinishReason.FILTER: "refusal"}

_encode = msgspec.json.Encoder().encode


class MessagesWriter:
    def __init__(self, alias: str) -> None:
        self._message: Json = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": alias}
        self._stop: Json = {"stop_reason": None, "stop_sequence": None}
        self._state = order.NEW
        self._ready: list[Json] = []
        self._blocks: list[Json] = []  # The last one is open if the state is "text" or "thinking".
        self._pieces: list[str] = []  # The text of the open block.
        self._held: list[d.Delta] = []
        self._arguments: dict[int, list[str]] = {}
        self._complete_calls: set[int] = set()
        self._hosted_tools: deque[str] = deque()  # The hosted tools that are running.
        self._searches = 0
        self._refused = False
        self._usage: d.Usage | None = None

    def start(self) -> list[Json]:
        self._emit({"type": "message_start", "message": {**self.collect(), "content": []}})
        return self._take_ready_events()

    def heartbeat(self) -> list[Json]:
        if "ping" in order.STATES[self._state]:
            self._emit({"type": "ping"})
        return self._take_ready_events()

    def write(self, deltas: list[d.Delta]) -> list[Json]:
        for delta in deltas:
            match delta:
                case d.TextDelta() | d.ThoughtDelta() if not self._held:
                    self._write_content(delta)
                case d.ArgumentsDelta(index, fragment):
                    self._arguments.setdefault(index, []).append(fragment)
                case d.CallEnd(index):
                    self._complete_calls.add(index)
                case d.Usage():
                    self._usage = delta
                case d.Finish():
                    self._write_held_deltas_and_finish(delta)
                case d.Failure(error):
                    self._emit(encode_error(error)[1])
                case _ if self._held or isinstance(delta, d.CallStart):
                    self._held.append(delta)
                case _:
                    self._write_content(delta)
        return self._take_ready_events()

    def encode_sse(self, events: list[Json]) -> bytes:
        return b"".join([b"event: %b\ndata: %b\n\n" % (event["type"].encode(), _encode(event)) for event in events])

    def collect(self) -> Json:
        return {
            **self._message,
            "content": self._blocks,
            **self._stop,
            "usage": _encode_usage(self._usage, self._searches),
        }

    def _write_content(self, delta: d.Delta) -> None:
        match delta:
            case d.TextDelta(text) if text:
                self._append_to_block("text", text)
            case d.ThoughtDelta(text) if text:
                self._append_to_block("thinking", text)
            case d.RefusalDelta(text) if text:
                self._refused = True
                self._append_to_block("text", text)
            case d.StateDelta(state):
                self._ensure_block_open("thinking")
                self._blocks[-1]["signature"] = signature = encode_state(state)
                self._emit_delta({"type": "signature_delta", "signature": signature})
                self._close_block()
            case d.NewMessage():
                self._close_block()
            case d.Citation():
                self._write_citation(delta)
            case d.CallStart(index, call_id, name) if index in self._complete_calls:
                arguments = _wrap_unless_json_object("".join(self._arguments.get(index, ())))
                self._write_call({"type": "tool_use", "id": call_ids.to_tool_use_id(call_id), "name": name}, arguments)
            case d.HostedToolStart(tool):
                self._hosted_tools.append(tool)
            case d.HostedToolEnd() if self._hosted_tools.popleft() == "web_search":
                self._write_web_search_blocks(delta)
            case d.HostedToolEnd(file=str()):
                self._close_block()
                self._append_to_block("text", IMAGE_NOTE)
                self._close_block()

    def _append_to_block(self, kind: str, text: str) -> None:
        self._ensure_block_open(kind)
        self._pieces.append(text)
        self._emit_delta({"type": f"{kind}_delta", kind: text})

    def _write_citation(self, source: d.Citation) -> None:
        # `cited_text` is a passage of the page, which providers do not give.
        citation = {"url": source.url, "title": source.title, "cited_text": "", "encrypted_index": ""}
        citation["type"] = "web_search_result_location"
        self._ensure_block_open("text")
        self._blocks[-1].setdefault("citations", []).append(citation)
        self._emit_delta({"type": "citations_delta", "citation": citation})

    def _write_call(self, block: Json, arguments: str) -> None:
        self._start_block({**block, "input": {}})
        self._blocks[-1]["input"] = msgspec.Raw(arguments)
        self._emit_delta({"type": "input_json_delta", "partial_json": arguments})
        self._close_block()

    def _write_web_search_blocks(self, search: d.HostedToolEnd) -> None:
        self._searches += 1
        call_id, arguments = new_id("srvtoolu"), _encode({"query": "; ".join(search.queries)}).decode()
        self._write_call({"type": "server_tool_use", "id": call_id, "name": "web_search"}, arguments)
        pages = [
            {"type": "web_search_result", "url": url, "title": url, "encrypted_content": ""} for url in search.sources
        ]
        content = pages if search.ok else {"type": "web_search_tool_result_error", "error_code": "unavailable"}
        self._start_block({"type": "web_search_tool_result", "tool_use_id": call_id, "content": content})
        self._close_block()

    def _write_held_deltas_and_finish(self, finish: d.Finish) -> None:
        for delta in self._held:
            self._write_content(delta)
        self._close_block()
        if finish.reason in _STOP_REASONS:
            self._stop["stop_reason"] = _STOP_REASONS[finish.reason]
        elif self._complete_calls:
            self._stop["stop_reason"] = "tool_use"
        elif finish.stop_sequence is not None:
            self._stop = {"stop_reason": "stop_sequence", "stop_sequence": finish.stop_sequence}
        else:
            self._stop["stop_reason"] = "refusal" if self._refused else "end_turn"
        self._emit({"type": "message_delta", "delta": self._stop, "usage": _encode_usage(self._usage, self._searches)})
        self._emit({"type": "message_stop"})

    def _ensure_block_open(self, kind: str) -> None:
        if self._state != kind:
            self._start_block({"type": kind, kind: "", **({"signature": ""} if kind == "thinking" else {})})

    def _start_block(self, block: Json) -> None:
        self._close_block()
        self._emit({"type": "content_block_start", "index": len(self._blocks), "content_block": block}, block["type"])
        self._blocks.append(dict(block))

    def _close_block(self) -> None:
        if self._state == order.BETWEEN_BLOCKS:
            return
        if self._pieces:
            block = self._blocks[-1]
            block[block["type"]], self._pieces = "".join(self._pieces), []
        self._emit({"type": "content_block_stop", "index": len(self._blocks) - 1})

    def _emit_delta(self, delta: Json) -> None:
        self._emit({"type": "content_block_delta", "index": len(self._blocks) - 1, "delta": delta}, delta["type"])

    def _emit(self, event: Json, name: str | None = None) -> None:
        self._state = next_state(order.STATES, self._state, name or event["type"])
        self._ready.append(event)

    def _take_ready_events(self) -> list[Json]:
        ready, self._ready = self._ready, []
        return ready


def _wrap_unless_json_object(arguments: str) -> str:
    """`input` must be an object. Anything else is wrapped in one, so that the agent can tell the model its mistake."""
    if is_json_object_within_depth(arguments):
        return arguments
    return _encode({"invalid_arguments": arguments} if arguments.strip() else {}).decode()


def _encode_usage(usage: d.Usage | None, searches: int) -> Json:
    """At Anthropic, `input_tokens` does not include cached tokens. The two required counts are 0 if not reported."""
    usage = usage or d.Usage(0, 0)
    counts: Json = {
        "input_tokens": max(usage.input - (usage.cached or 0) - (usage.cache_written or 0), 0),
        "cache_creation_input_tokens": usage.cache_written or 0,
        "cache_read_input_tokens": usage.cached or 0,
        "output_tokens": usage.output,
    }
    if usage.reasoning is not None:
        counts["output_tokens_details"] = {"thinking_tokens": usage.reasoning}
    if searches:
        counts["server_tool_use"] = {"web_search_requests": searches, "web_fetch_requests": 0}
    return counts
