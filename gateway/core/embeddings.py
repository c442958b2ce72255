"""A request for embeddings and its reply, independent of any API."""

from msgspec import Struct


class EmbeddingRequest(Struct, frozen=True):
    inputs: list[str] | list[list[int]]  # Texts or token ids. Ids work only on a server with the same tokenizer.
    dimensions: int | None = None


class Embeddings(Struct, frozen=True):
    vectors: list[list[float]]
    tokens: int | None
