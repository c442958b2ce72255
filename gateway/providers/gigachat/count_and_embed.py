"""Token counts and embeddings at GigaChat."""

from msgspec import Struct

from gateway.core.embeddings import EmbeddingRequest
from gateway.core.errors import unsupported
from gateway.core.plan import UpstreamRequest
from gateway.core.turn import Text
from gateway.providers.gigachat.frames import Count
from gateway.providers.gigachat.rules import TEXT_COUNTED
from gateway.providers.plan_builder import PlanBuilder
from gateway.providers.reader import parse_reply


class _Counted(Struct):
    tokens: Count


def count_request(upstream_request: UpstreamRequest, builder: PlanBuilder) -> UpstreamRequest:
    """GigaChat counts bare texts. What tools and files would add cannot be counted, so it is refused."""
    turn, why = builder.turn, "GigaChat counts only plain text, and the gateway never estimates."
    if turn.tools or turn.options.output_format:
        raise unsupported("tools" if turn.tools else turn.path_of("output_format"), why)
    for message in turn.messages:
        if not all(isinstance(part, Text) for part in message.parts):
            raise unsupported(message.path, why)
    builder.apply(TEXT_COUNTED, "messages")
    contents = [message["content"] for message in upstream_request.body["messages"]]
    texts = [content if isinstance(content, str) else content[0]["text"] for content in contents]
    return UpstreamRequest(
        f"{builder.selection.profile.base_url}/tokens/count", {"model": upstream_request.body["model"], "input": texts}
    )


def read_count(body: bytes) -> int:
    return sum(text.tokens for text in parse_reply(body, list[_Counted]))


def embedding_request(wanted: EmbeddingRequest, builder: PlanBuilder) -> UpstreamRequest:
    if not isinstance(wanted.inputs[0], str):
        raise unsupported("input", "GigaChat takes texts, not OpenAI's token ids.")
    if wanted.dimensions not in (None, builder.selection.traits.get("dimensions")):
        raise unsupported("dimensions", "GigaChat's vectors have one size for each model. Leave it out.")
    body = {"model": builder.selection.model.upstream, "input": wanted.inputs}
    return UpstreamRequest(f"{builder.selection.profile.base_url}/embeddings", body)
