"""What the provider says, in each wire format. To add a format, add its paths to `DIALECTS` and `DOCUMENTS`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec.json import encode

from benchmarks.subjects import GEMINI_MODEL, MODEL


class Dialect(Protocol):
    def frames(self, phrases: Sequence[str]) -> list[bytes]:
        """The frames of a streamed reply: one a phrase, then those that close it. Its opening goes with the first."""


@dataclass(frozen=True)
class ChatCompletions:
    """GigaChat v1 and OpenAI's Chat Completions, which for plain text differ only around the choice."""

    reply_fields: dict[str, Any]
    frame_fields: dict[str, Any]
    usage: dict[str, int]

    def whole(self, text: str) -> bytes:
        """The body of a reply that is not streamed, which only the peers ask for."""
        choice = {"message": {"content": text, "role": "assistant"}, "index": 0, "finish_reason": "stop"}
        return encode({"choices": [choice], **self.reply_fields, "usage": self.usage})

    def frames(self, phrases: Sequence[str]) -> list[bytes]:
        first, *rest = phrases
        return [
            self._frame({"delta": {"content": first, "role": "assistant"}}),
            *(self._frame({"delta": {"content": phrase}}) for phrase in rest),
            self._frame({"delta": {"content": ""}, "finish_reason": "stop"}, usage=self.usage),
            b"data: [DONE]\n\n",
        ]

    def _frame(self, choice: dict[str, Any], **more: Any) -> bytes:
        return b"data: %b\n\n" % encode({"choices": [{**choice, "index": 0}], **self.frame_fields, **more})


class Anthropic:
    def frames(self, phrases: Sequence[str]) -> list[bytes]:
        usage = {"input_tokens": 120, "cache_read_input_tokens": 0, "output_tokens": 1}
        message = {"id": "msg_benchmark", "type": "message", "role": "assistant", "content": [], "usage": usage}
        opening = _event("message_start", message=message) + _event(
            "content_block_start", index=0, content_block={"type": "text", "text": ""}
        )
        first, *rest = (
            _event("content_block_delta", index=0, delta={"type": "text_delta", "text": phrase}) for phrase in phrases
        )
        return [
            opening + first,
            *rest,
            _event("content_block_stop", index=0),
            _event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 40}),
            _event("message_stop"),
        ]


class Gemini:
    def frames(self, phrases: Sequence[str]) -> list[bytes]:
        return [*map(self._frame, phrases), self._frame("", finishReason="STOP")]

    def _frame(self, text: str, **more: str) -> bytes:
        chunk = {
            "candidates": [{"content": {"parts": [{"text": text}], "role": "model"}, **more, "index": 0}],
            "usageMetadata": {"promptTokenCount": 120, "candidatesTokenCount": 40, "totalTokenCount": 160},
            "modelVersion": GEMINI_MODEL,
            "responseId": "benchmark",
        }
        return b"data: %b\r\n\r\n" % encode(chunk)


class OpenAIResponses:
    def frames(self, phrases: Sequence[str]) -> list[bytes]:
        place = {"item_id": "msg_benchmark", "output_index": 0, "content_index": 0}
        part = {"type": "output_text", "annotations": [], "text": "".join(phrases)}
        item = {"id": "msg_benchmark", "type": "message", "role": "assistant", "status": "in_progress", "content": []}
        response = {"id": "resp_benchmark", "object": "response", "status": "in_progress", "output": []}
        done = item | {"status": "completed", "content": [part]}
        usage = {"input_tokens": 120, "output_tokens": 40, "total_tokens": 160}
        opening = (
            _event("response.created", response=response)
            + _event("response.in_progress", response=response)
            + _event("response.output_item.added", output_index=0, item=item)
            + _event("response.content_part.added", **place, part=part | {"text": ""})
        )
        first, *rest = (
            _event("response.output_text.delta", sequence_number=number, **place, delta=phrase, logprobs=[])
            for number, phrase in enumerate(phrases, start=4)
        )
        return [
            opening + first,
            *rest,
            _event("response.output_text.done", **place, text=part["text"]),
            _event("response.content_part.done", **place, part=part),
            _event("response.output_item.done", output_index=0, item=done),
            _event("response.completed", response=response | {"status": "completed", "output": [done], "usage": usage}),
        ]


def _event(kind: str, **fields: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), encode({"type": kind, **fields}))


_NOW = int(time.time())
_USAGE = {"prompt_tokens": 120, "completion_tokens": 40, "total_tokens": 160}
_GIGACHAT = {"created": _NOW, "model": f"{MODEL}:2.0.28.2", "object": "chat.completion"}
_OPENAI = {"id": "chatcmpl-benchmark", "created": _NOW, "model": MODEL, "object": "chat.completion"}
_MODELS = {"object": "list", "data": [{"id": MODEL, "object": "model", "owned_by": "salutedevices", "type": "chat"}]}

GIGACHAT_CHAT = "/gigachat/v1/chat/completions"

DIALECTS: dict[str, Dialect] = {
    GIGACHAT_CHAT: ChatCompletions(_GIGACHAT, _GIGACHAT, _USAGE | {"precached_prompt_tokens": 0}),
    "/openai/v1/chat/completions": ChatCompletions(_OPENAI, _OPENAI | {"object": "chat.completion.chunk"}, _USAGE),
    "/openai/v1/responses": OpenAIResponses(),
    "/anthropic/v1/messages": Anthropic(),
    f"/gemini/v1beta/models/{GEMINI_MODEL}:streamGenerateContent": Gemini(),
}

# Answers that do not depend on the request.
DOCUMENTS: dict[str, object] = {
    # The token outlives any run, so that no subject is measured while it renews one.
    "/gigachat/oauth": {"access_token": "benchmark-token", "expires_at": (_NOW + 24 * 3600) * 1000},
    "/gigachat/v1/models": _MODELS,
    "/openai/v1/models": _MODELS,
}
