"""What the provider says, in each wire format. To add a format, add its paths to `DIALECTS` and `DOCUMENTS`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec.json import encode

from benchmarks.subjects import MODEL


class Dialect(Protocol):
    def whole(self, text: str) -> bytes:
        """The body of a reply that is not streamed."""

    def frames(self, phrases: Sequence[str]) -> list[bytes]:
        """The frames of a streamed reply: one a phrase, then those that close it."""


@dataclass(frozen=True)
class ChatCompletions:
    """GigaChat v1 and OpenAI's Chat Completions, which for plain text differ only around the choice."""

    reply_fields: dict[str, Any]
    frame_fields: dict[str, Any]
    usage: dict[str, int]

    def whole(self, text: str) -> bytes:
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


_NOW = int(time.time())
_USAGE = {"prompt_tokens": 120, "completion_tokens": 40, "total_tokens": 160}
_GIGACHAT = {"created": _NOW, "model": f"{MODEL}:2.0.28.2", "object": "chat.completion"}
_OPENAI = {"id": "chatcmpl-benchmark", "created": _NOW, "model": MODEL, "object": "chat.completion"}
_MODELS = {"object": "list", "data": [{"id": MODEL, "object": "model", "owned_by": "salutedevices", "type": "chat"}]}

GIGACHAT_CHAT = "/gigachat/v1/chat/completions"

DIALECTS: dict[str, Dialect] = {
    GIGACHAT_CHAT: ChatCompletions(_GIGACHAT, _GIGACHAT, _USAGE | {"precached_prompt_tokens": 0}),
    "/openai/v1/chat/completions": ChatCompletions(_OPENAI, _OPENAI | {"object": "chat.completion.chunk"}, _USAGE),
}

# Answers that do not depend on the request.
DOCUMENTS: dict[str, object] = {
    # The token outlives any run, so that no subject is measured while it renews one.
    "/gigachat/oauth": {"access_token": "benchmark-token", "expires_at": (_NOW + 24 * 3600) * 1000},
    "/gigachat/v1/models": _MODELS,
    "/openai/v1/models": _MODELS,
}
