"""A request for embeddings and its reply, independent of any API."""

from msgspec import Struct

SEND_TEXT = "Send the input as text. In LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False."


class EmbeddingRequest(Struct, frozen=True):
    inputs: list[str] | list[list[int]]  # Texts or token ids. Ids work only on a server with the same tokenizer.
    dimensions: int | None = None
    task_type: str | None = None  # What the vectors are for, such as `RETRIEVAL_QUERY`.
    titles: list[str | None] | None = None  # One for each input.


class Embeddings(Struct, frozen=True):
    vectors: list[list[float]]
    tokens: int | None
