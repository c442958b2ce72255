"""The body and the reply of `POST /embeddings`."""

import base64
import struct
from typing import Annotated, Any, Literal

from msgspec import Meta

from gateway.core.embeddings import EmbeddingRequest, Embeddings
from gateway.core.errors import invalid
from gateway.protocols.base import Json
from gateway.protocols.strict import StrictDecoder, StrictStruct

MAX_INPUTS = 2048
MAX_VALUES = 500_000  # OpenAI accepts 300,000 tokens in a request, and a client may send them as numbers.


class Request(StrictStruct, kw_only=True):
    input: str | list[Any]
    model: str | None = None
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Annotated[int, Meta(ge=1, le=2**20)] | None = None
    user: str | None = None


REQUEST = StrictDecoder(Request, MAX_VALUES)


def to_embedding_request(request: Request) -> EmbeddingRequest:
    inputs = request.input
    if isinstance(inputs, str) or _are_token_ids(inputs):
        inputs = [inputs]
    if not 0 < len(inputs) <= MAX_INPUTS:
        raise invalid("input", f"Send from 1 to {MAX_INPUTS} inputs.")
    if not (all(isinstance(text, str) and text for text in inputs) or all(map(_are_token_ids, inputs))):
        raise invalid("input", "Send either strings or lists of token ids. None of them may be empty.")
    return EmbeddingRequest(inputs, request.dimensions)


def encode_reply(request: Request, alias: str, embeddings: Embeddings) -> Json:
    def encode_vector(vector: list[float]) -> object:
        as_base64 = request.encoding_format == "base64"
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() if as_base64 else vector

    data = [
        {"object": "embedding", "index": index, "embedding": encode_vector(vector)}
        for index, vector in enumerate(embeddings.vectors)
    ]
    # The schema requires integers, so the count is 0 if the provider did not report it.
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), embeddings.tokens or 0)
    return {"object": "list", "model": alias, "data": data, "usage": usage}


def _are_token_ids(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is int for item in value)
