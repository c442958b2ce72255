"""Converts deltas to chat completion chunks. A non-streaming reply is built from the same pieces as the chunks."""

import os
import time
from bisect import bisect_left, bisect_right

import msgspec

from gateway.core import delta as d
from gateway.protocols.base import IMAGE_NOTE, Json
from gateway.protocols.chat.call_ids import PackedCallId, PackedThought, pack_call_id
from gateway.protocols.chat.calls import ToolCallWriter

# Markers for two stream lines that are not JSON. They are recognised by `id()`.
_DONE: Json = {}
_HEARTBEAT: Json = {}
_LINES = {id(_DONE): b"data: [DONE]\n\n", id(_HEARTBEAT): b": keep-alive\n\n"}
_SEPARATOR = "\n\n"

_encode = msgspec.json.Encoder().encode


class ChatWriter:
    def __init__(self, alias: str, *, include_usage: bool, legacy_functions: bool) -> None:
        self._common_fields = {"id": f"chatcmpl-{os.urandom(16).hex()}", "created": int(time.time()), "model": alias}
        self._chunk_fields: Json = {**self._common_fields, "object": "chat.completion.chunk"}
        if include_usage:
            self._chunk_fields["usage"] = None
        self._include_usage = include_usage
        self._ready: list[Json] = []
        self._pieces: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning_content": []}
        self._calls = ToolCallWriter(legacy_functions=legacy_functions)
        self._length = 0  # The length of `content` so far.
        self._needs_separator = self._has_image = False
        self._message_boundaries: list[
            int
        ] = []  # Where, in the model's own text, one message ends and the next begins.
        self._citations: list[d.Citation] = []
        self._thought: list[str] = []  # The pieces of the current thought.
        self._thoughts_to_pack: list[PackedThought] = []  # They are packed into the id of the next call.
        self._usage: d.Usage | None = None
        self._finish_reason: str | None = None

    def start(self) -> list[Json]:
        return [self._build_chunk({"role": "assistant"})]

    def heartbeat(self) -> list[Json]:
        return [_HEARTBEAT]

    def write(self, deltas: list[d.Delta]) -> list[Json]:
        for delta in deltas:
            self._write_delta(delta)
        ready, self._ready = self._ready, []
        return ready

    def encode_sse(self, events: list[Json]) -> bytes:
        return b"".join([b"data: %b\n\n" % _encode(event) if event else _LINES[id(event)] for event in events])

    def collect(self) -> Json:
        texts = {field: "".join(pieces) for field, pieces in self._pieces.items() if pieces}
        message = {"role": "assistant", "content": None, "refusal": None, **texts, **self._calls.message_fields()}
        if annotations := self._encode_annotations():
            message["annotations"] = annotations
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": self._finish_reason}
        return {
            **self._common_fields,
            "object": "chat.completion",
            "choices": [choice],
            "usage": _encode_usage(self._usage),
        }

    def _write_delta(self, delta: d.Delta) -> None:
        match delta:
            case d.TextDelta(text) if text:
                self._write_text(text)
            case d.ThoughtDelta(text) if text:
                follows_another = self._pieces["reasoning_content"] and not self._thought
                self._thought.append(text)
                self._emit_text("reasoning_content", _SEPARATOR + text if follows_another else text)
            case d.ArgumentsDelta(index, fragment):
                self._ready += map(self._build_chunk, self._calls.extend(index, fragment))
            case d.RefusalDelta(text) if text:
                self._emit_text("refusal", text)
            case d.NewMessage() | d.HostedToolStart():
                self._needs_separator, self._thought = self._length > 0, []
            case d.HostedToolEnd(file=str()):
                self._has_image = True
            case d.Citation():
                self._citations.append(delta)
            case d.StateDelta(state):
                self._thoughts_to_pack.append(
                    PackedThought(self._length, "".join(self._thought), (state.origin, state.payload))
                )
                self._thought = []
            case d.CallStart(index, call_id, name, kind):
                self._calls.start(
                    index, pack_call_id(PackedCallId(call_id, self._length, self._thoughts_to_pack)), name, kind
                )
                self._thoughts_to_pack, self._thought = [], []
            case d.CallEnd(index):
                self._ready += map(self._build_chunk, self._calls.end(index))
            case d.Usage():
                self._usage = delta
            case d.Finish(reason):
                self._write_finish(reason)
            case d.Failure(error):
                self._ready.append(error.body())

    def _write_text(self, text: str) -> None:
        if self._needs_separator:
            self._message_boundaries.append(self._length - len(_SEPARATOR) * len(self._message_boundaries))
            self._needs_separator, text = False, _SEPARATOR + text
        self._thought.clear()
        self._length += len(text)
        self._emit_text("content", text)

    def _emit_text(self, field: str, text: str) -> None:
        self._pieces[field].append(text)
        self._ready.append(self._build_chunk({field: text}))

    def _write_finish(self, reason: d.FinishReason) -> None:
        if self._has_image:
            self._needs_separator = self._length > 0
            self._write_text(IMAGE_NOTE)
        if not (self._length or self._pieces["refusal"] or self._calls.message_fields()):
            self._emit_text("content", "")  # Clients expect a string in an otherwise empty reply.
        # All annotations go in one chunk, because the SDK's stream helper cannot join two such lists.
        if annotations := self._encode_annotations():
            self._ready.append(self._build_chunk({"annotations": annotations}))
        self._finish_reason = self._calls.finish_reason if reason is d.FinishReason.STOP else reason.value
        self._ready.append(self._build_chunk({}, self._finish_reason))
        if self._include_usage and self._usage:
            self._ready.append({**self._chunk_fields, "choices": [], "usage": _encode_usage(self._usage)})
        self._ready.append(_DONE)

    def _encode_annotations(self) -> list[Json]:
        annotations = []
        for citation in self._citations:
            start = max(citation.start, 0) + len(_SEPARATOR) * bisect_right(self._message_boundaries, citation.start)
            end = citation.end + len(_SEPARATOR) * bisect_left(self._message_boundaries, citation.end)
            if start <= self._length:
                span = {"start_index": start, "end_index": min(max(start, end), self._length)}
                cited = {"url": citation.url, "title": citation.title, **span}
                annotations.append({"type": "url_citation", "url_citation": cited})
        return annotations

    def _build_chunk(self, delta: Json, finish_reason: str | None = None) -> Json:
        return {**self._chunk_fields, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _encode_usage(usage: d.Usage | None) -> Json | None:
    if usage is None:
        return None
    counts: Json = {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
    }
    details = {
        "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
    for name, group in details.items():
        if reported := {key: count for key, count in group.items() if count is not None}:
            counts[name] = reported
    return counts
