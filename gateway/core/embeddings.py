"""A request for embeddings and its reply, in nobody's dialect."""

from msgspec import Struct


class EmbeddingRequest(Struct, frozen=True):
    inputs: list[str] | list[list[int]]  # Texts, or token ids, which only their own tokenizer's server can take.
    dimensions: int | None = None


class Embeddings(Struct, frozen=True):
    vectors: list[list[float]]
    tokens: int | None
