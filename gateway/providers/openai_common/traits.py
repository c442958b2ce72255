"""Traits: the ways in which servers differ, as data that a profile can override."""

import msgspec

from gateway.core.profile import ModelInfo


class CommonTraits(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    options: str = ""  # The optional parameters that the server takes, by their names in `Options`.
    default_effort: str | None = None  # How hard the model reasons when it is not told.
    samples_while_reasoning: bool = True
    replay_reasoning: bool = True
    strict_tools: bool = False  # The server has OpenAI's `strict`, with its demands on a schema.
    urls: bool = False  # The server fetches attachments by itself.
    file_ids: bool = False
    developer_role: bool = False  # The server takes a `developer` message anywhere in a history.

    @classmethod
    def defaults(cls) -> ModelInfo:
        return ModelInfo(traits=msgspec.structs.asdict(cls()))
