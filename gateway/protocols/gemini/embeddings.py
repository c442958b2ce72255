"""The bodies and the replies of `:embedContent` and `:batchEmbedContents`."""

from gateway.core.embeddings import EmbeddingRequest, Embeddings
from gateway.core.errors import invalid, unsupported
from gateway.core.turn import Text, UnsupportedField
from gateway.protocols.base import InboundRequest, Json
from gateway.protocols.embeddings import MAX_INPUTS
from gateway.protocols.gemini import wire
from gateway.protocols.gemini.decode_contents import ContentDecoder
from gateway.protocols.lenient import LenientDecoder

REQUEST = LenientDecoder(wire.EmbedRequest)
BATCH_REQUEST = LenientDecoder(wire.BatchEmbedRequest)

DecodedEmbedding = tuple[EmbeddingRequest, list[UnsupportedField]]


def decode_one(request: InboundRequest) -> DecodedEmbedding:
    body, unsupported_fields = REQUEST.decode(request.body, request.ignored_fields)
    return _build_embedding_request(request.params["model"], {"": body}, unsupported_fields), unsupported_fields


def decode_batch(request: InboundRequest) -> DecodedEmbedding:
    body, unsupported_fields = BATCH_REQUEST.decode(request.body, request.ignored_fields)
    if not 0 < len(body.requests) <= MAX_INPUTS:
        raise invalid("requests", f"Send from 1 to {MAX_INPUTS} requests.")
    requests = {f"requests[{index}].": each for index, each in enumerate(body.requests)}
    return _build_embedding_request(request.params["model"], requests, unsupported_fields), unsupported_fields


def encode_one(embeddings: Embeddings) -> Json:
    return {"embedding": {"values": embeddings.vectors[0]}, **_encode_usage(embeddings)}


def encode_batch(embeddings: Embeddings) -> Json:
    return {"embeddings": [{"values": vector} for vector in embeddings.vectors], **_encode_usage(embeddings)}


def _build_embedding_request(
    model: str, requests: dict[str, wire.EmbedRequest], unsupported_fields: list[UnsupportedField]
) -> EmbeddingRequest:
    """`requests` has each request under the start of its paths."""
    contents = ContentDecoder(unsupported_fields)
    texts, titles, settings = [], [], set()
    for root, request in requests.items():
        if request.model not in (None, model, f"models/{model}"):
            raise invalid(f"{root}model", "This model differs from the model in the URL. Use the same name in both.")
        config = request.embed_content_config or request
        task = (config.task_type or request.task_type or "").strip().upper().replace("TASK_TYPE_UNSPECIFIED", "")
        settings.add((config.output_dimensionality or request.output_dimensionality, task or None))
        if len(settings) > 1:
            advice = "A batch must have one taskType and one outputDimensionality. Send a separate batch for each."
            raise unsupported(root.removesuffix("."), advice)
        parts = contents.decode_input_parts(request.content, f"{root}content")
        if not all(isinstance(part, Text) for part in parts):
            raise unsupported(f"{root}content", "Only text can be embedded. Remove the other parts.")
        if not parts:
            raise invalid(f"{root}content", "Send a text that is not empty.")
        texts.append("\n".join([part.text for part in parts if isinstance(part, Text)]))
        titles.append(config.title or request.title)
    dimensions, task_type = settings.pop()
    return EmbeddingRequest(texts, dimensions, task_type, titles if any(titles) else None)


def _encode_usage(embeddings: Embeddings) -> Json:
    return {} if embeddings.tokens is None else {"usageMetadata": {"promptTokenCount": embeddings.tokens}}
