"""Converts deltas to Gemini's response chunks. A non-streaming reply is built from the same parts as the chunks."""

import os
from collections import deque
from itertools import groupby

import msgspec
from msgspec import Struct

from gateway.core import delta as d
from gateway.core.errors import GatewayError
from gateway.protocols.base import Json
from gateway.protocols.gemini.errors import encode_error
from gateway.protocols.gemini.grounding import SEPARATOR, Grounding
from gateway.protocols.gemini.order import ENDED, EventStateMachine
from gateway.protocols.gemini.state import PackedThought, Signature, encode_signature, make_client_call_id
from gateway.protocols.strict import is_json_object_within_depth

_FINISH_REASONS = {d.FinishReason.STOP: "STOP", d.FinishReason.LENGTH: "MAX_TOKENS", d.FinishReason.FILTER: "SAFETY"}
_MALFORMED_CALL = {
    "finishReason": "MALFORMED_FUNCTION_CALL",
    "finishMessage": "The model wrote a function call whose arguments are not a JSON object. Try again.",
}

_encode = msgspec.json.Encoder().encode


class _Call(Struct):
    id: str
    name: str
    fragments: list[str]
    is_complete: bool = False

    def arguments(self) -> msgspec.Raw | None:
        """None if they are not a JSON object. They are not encoded again, so that numbers keep their exact digits."""
        text = "".join(self.fragments).strip() or "{}"
        if not is_json_object_within_depth(text):
            return None
        return msgspec.Raw(msgspec.json.format(text, indent=-1))  # On one line, as a frame must be.


class GeminiWriter:
    def __init__(self, alias: str, *, include_thoughts: bool, as_array: bool = False) -> None:
        self._common_fields = {"modelVersion": alias, "responseId": os.urandom(16).hex()}
        self._include_thoughts = include_thoughts
        self._as_array = as_array
        self._order = EventStateMachine()
        self._parts: list[Json] = []  # All that are ready for the client.
        self._sent = 0  # How many of them have been written.
        self._calls: dict[int, _Call] = {}
        self._held: list[Json | _Call | PackedThought] = []  # The first call and all after it wait for the finish.
        self._thought: list[str] = []  # The pieces of the current thought.
        self._has_thoughts = False
        self._thoughts_to_pack: list[PackedThought] = []  # They go into the signature of the next part.
        self._text: list[str] = []
        self._length = 0  # Of the model's own text, without separators.
        self._needs_separator = False
        self._refused = False
        self._hosted_tools: deque[str] = deque()  # The open runs.
        self._grounding = Grounding()
        self._usage: d.Usage | None = None
        self._outcome: Json = {}  # The candidate's fields in the last chunk.

    def start(self) -> list[Json]:
        return []

    def heartbeat(self) -> list[Json]:
        return [{}]

    def write(self, deltas: list[d.Delta]) -> list[Json]:
        for delta in deltas:
            if isinstance(delta, d.Failure):
                return [self._build_error_event(delta.error)]
            self._write_delta(delta)
        ready, self._sent = _join_adjacent_text(self._parts[self._sent :]), len(self._parts)
        # Gemini CLI reads only the first part of a chunk that has a thought.
        groups = [list(group) for _, group in groupby(ready, key=lambda part: "thought" in part)]
        if not (deltas and self._order.state == ENDED):
            return [self._build_response(parts) for parts in groups]
        # The Python SDK's chat drops a turn if one of its chunks has no parts.
        last = groups.pop() if groups and "thought" not in groups[-1][0] else [{"text": ""}]
        return [*map(self._build_response, groups), self._build_last_response(last)]

    def encode_sse(self, events: list[Json]) -> bytes:
        return b"".join(map(_encode_sse_frame, events))

    def collect(self) -> Json | list[Json]:
        response = self._build_last_response(_join_adjacent_text(self._parts) or [{"text": ""}])
        return [response] if self._as_array else response

    def _write_delta(self, delta: d.Delta) -> None:
        match delta:
            case d.TextDelta(text) if text:
                self._add_text(text)
                self._length += len(text)
            case d.ThoughtDelta(text) if text:
                self._add_thought(text)
            case d.ArgumentsDelta(index, fragment):
                self._calls[index].fragments.append(fragment)
            case d.RefusalDelta(text) if text:
                self._refused = True
                self._add_text(text)
            case d.NewMessage():
                self._needs_separator, self._thought = bool(self._text), []
            case d.HostedToolStart(tool):
                self._needs_separator, self._thought = bool(self._text), []
                self._hosted_tools.append(tool)
            case d.HostedToolEnd() if self._hosted_tools:
                self._add_hosted_tool_result(self._hosted_tools.popleft(), delta)
            case d.Citation():
                self._grounding.add_citation(delta)
            case d.StateDelta(state):
                thought, self._thought = PackedThought("".join(self._thought), state.origin, state.payload), []
                (self._held if self._calls else self._thoughts_to_pack).append(thought)
            case d.CallStart(index, call_id, name):
                self._calls[index], self._thought = _Call(call_id, name, []), []
                self._held.append(self._calls[index])
            case d.CallEnd(index):
                self._calls[index].is_complete = True
            case d.Usage():
                self._usage = delta
            case d.Finish(reason):
                self._emit_held_parts_and_finish(reason)

    def _add_text(self, text: str) -> None:
        if self._needs_separator:
            self._grounding.record_separator_offset(self._length)
            self._needs_separator, text = False, SEPARATOR + text
        self._thought.clear()
        self._text.append(text)
        self._emit_or_hold_part({"text": text})

    def _add_thought(self, text: str) -> None:
        follows_another = self._has_thoughts and not self._thought
        self._thought.append(text)
        self._has_thoughts = True
        if self._include_thoughts:
            self._order.advance("thought")
            self._parts.append({"text": SEPARATOR + text if follows_another else text, "thought": True})

    def _add_hosted_tool_result(self, tool: str, run: d.HostedToolEnd) -> None:
        if tool == "web_search":
            self._grounding.add_search(run)
        elif tool == "url_content_extraction":
            self._grounding.add_fetch(run)
        elif tool == "code_interpreter":
            outcome = "OUTCOME_OK" if run.ok else "OUTCOME_FAILED"
            self._emit_or_hold_part({"executableCode": {"language": "PYTHON", "code": run.code or ""}})
            self._emit_or_hold_part({"codeExecutionResult": {"outcome": outcome, "output": run.logs or ""}})
        if run.file:
            self._emit_or_hold_part({"inlineData": {"mimeType": run.mime or "image/png", "data": run.file}})

    def _emit_or_hold_part(self, part: Json) -> None:
        if self._calls:
            self._held.append(part)
        else:
            self._emit_part("content", part)

    def _emit_part(self, event: str, part: Json, long_call_id: str | None = None) -> None:
        self._order.advance(event)
        if self._thoughts_to_pack or long_call_id:
            part["thoughtSignature"] = encode_signature(Signature(self._thoughts_to_pack, long_call_id))
            self._thoughts_to_pack = []
        self._parts.append(part)

    def _emit_held_parts_and_finish(self, reason: d.FinishReason) -> None:
        arguments = {id(call): call.arguments() for call in self._calls.values() if call.is_complete}
        # `args` can only be an object. Like Gemini itself, deliver none of the calls if one is malformed.
        is_malformed = any(each is None for each in arguments.values())
        for item in self._held:
            if isinstance(item, PackedThought):
                self._thoughts_to_pack.append(item)
            elif isinstance(item, dict):
                self._emit_part("content", item)
            elif item.is_complete and not is_malformed:
                call_id, long_id = make_client_call_id(item.id, item.name)
                call = {"id": call_id, "name": item.name, "args": arguments[id(item)]}
                self._emit_part("call", {"functionCall": call}, long_id)
        if self._thoughts_to_pack:
            self._emit_part("content", {"text": ""})
        self._order.advance("finish")
        if self._refused and reason is d.FinishReason.STOP:
            reason = d.FinishReason.FILTER
        outcome = _MALFORMED_CALL if is_malformed else {"finishReason": _FINISH_REASONS[reason]}
        self._outcome = outcome | self._grounding.encode_metadata(self._text)

    def _build_error_event(self, error: GatewayError) -> Json:
        """It is written without the parts that came with it: Gemini CLI finds an error only in a read of its own."""
        self._order.advance("error")
        return encode_error(error)[1]

    def _build_response(self, parts: list[Json]) -> Json:
        return {"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0}], **self._common_fields}

    def _build_last_response(self, parts: list[Json]) -> Json:
        response = self._build_response(parts)
        response["candidates"][0] |= self._outcome
        return {**response, "usageMetadata": _encode_usage(self._usage)} if self._usage else response


def _encode_sse_frame(event: Json) -> bytes:
    if not event:
        return b"\n"  # The heartbeat. Gemini's clients fail on an SSE comment.
    if "error" in event:
        return _encode(event) + b"\n"  # As Google sends it. Gemini CLI would take it for success after `data:`.
    line = _encode(event)
    if not line.isascii():
        # The JavaScript SDK matches a frame with a pattern that stops at these line separators.
        line = line.replace(b"\xe2\x80\xa8", rb"\u2028").replace(b"\xe2\x80\xa9", rb"\u2029")
    return b"data: %b\n\n" % line


def _join_adjacent_text(parts: list[Json]) -> list[Json]:
    """Joins adjacent pieces of text, and of a thought. A piece with a signature starts a new part."""
    if len(parts) < 2:
        return parts
    runs: list[list[Json]] = []
    for part in parts:
        previous = runs[-1][0] if runs else {}
        continues = "text" in part and "text" in previous and part.get("thought") == previous.get("thought")
        if continues and "thoughtSignature" not in part:
            runs[-1].append(part)
        else:
            runs.append([part])
    return [{**run[0], "text": "".join([part["text"] for part in run])} if run[1:] else run[0] for run in runs]


def _encode_usage(usage: d.Usage) -> Json:
    """Gemini counts thoughts apart from the rest of the output, and cached tokens as a part of the prompt."""
    counts = {
        "promptTokenCount": usage.input,
        "candidatesTokenCount": max(usage.output - (usage.reasoning or 0), 0),
        "totalTokenCount": usage.input + usage.output,
    }
    details = {"cachedContentTokenCount": usage.cached, "thoughtsTokenCount": usage.reasoning}
    return counts | {name: count for name, count in details.items() if count}
