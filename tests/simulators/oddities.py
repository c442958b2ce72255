"""Edits of a Chat Completions stream that break its format and keep its meaning. Each is for `Fault.edited`."""

import json

from .faults import Fault
from .wire import DONE, sse


def _chunks(frames):
    return [json.loads(frame.removeprefix("data: ")) for frame in frames if frame.startswith("data: {")]


def _arguments(text):
    return {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": text}}]}}]}


def with_empty_frames(frames):
    spaced = [each for frame in frames for each in ("data: : keepalive\n\n", frame)]
    return [*spaced, sse({"choices": [], "cost": "0"}), DONE]


def with_impossible_count(frames):
    usage = {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": -3}}
    return [*(sse(chunk) for chunk in _chunks(frames) if chunk["choices"]), sse(usage), DONE]


def without_finish_reason(frames):
    """A reply with a call keeps its finish reason."""
    if any('"tool_calls":' in frame for frame in frames):
        return frames
    return [frame for frame in frames if '"finish_reason":"' not in frame]


def with_repeated_arguments(frames):
    """The arguments of the only call follow a `{}`, and are sent again whole."""
    chunks = _chunks(frames)
    positions = [at for at, chunk in enumerate(chunks) if any("tool_calls" in c["delta"] for c in chunk["choices"])]
    if positions:
        whole = "".join(chunks[at]["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"] for at in positions)
        chunks.insert(positions[-1] + 1, _arguments(whole))
        chunks.insert(positions[0] + 1, _arguments("{}"))
    return [*map(sse, chunks), DONE]


ALL = Fault.edited(
    lambda frames: with_empty_frames(without_finish_reason(with_impossible_count(with_repeated_arguments(frames)))),
    content_type="application/json",
)
