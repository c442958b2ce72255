"""Traits describe how servers differ. A profile can override each of them for a model."""

import msgspec

from gateway.core.profile import ModelInfo


class CommonTraits(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    options: str = ""  # The optional parameters that the server accepts, named as in `Options`.
    default_effort: str | None = None  # The model's reasoning effort if the request sets none.
    samples_while_reasoning: bool = True
    replay_reasoning: bool = True
    strict_tools: bool = False  # The server enforces `strict`, with OpenAI's restrictions on schemas.
    array_items: bool = False  # Every array in a tool's schema needs `items`.
    urls: bool = False  # The server downloads attachment URLs itself.
    file_ids: bool = False
    developer_role: bool = False  # The server accepts a `developer` message anywhere in the history.

    @classmethod
    def defaults(cls) -> ModelInfo:
        return ModelInfo(traits=msgspec.structs.asdict(cls()))
