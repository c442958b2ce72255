"""`CallerPolicy`: what the pipeline asks about the caller. This class allows everything, and `access/` restricts it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.core.context import RequestContext
    from gateway.core.embeddings import EmbeddingRequest
    from gateway.core.plan import Plan
    from gateway.core.turn import Turn


class CallerPolicy:
    def attach_to_request(self, context: "RequestContext") -> None:
        """Sets the request's owner and key, and logs its usage when it ends."""

    def scopes(self) -> dict[str, Sequence[str]]:
        """The key's lists of allowed and denied names, for a capture."""
        return {}

    def can_use_model(self, alias: str) -> bool:
        return True

    def check_model(self, alias: str) -> None:
        """Raises if the key is no longer valid, or may not use this alias."""

    def check_tools_and_files(self, turn: "Turn") -> None:
        """Raises if the key may not offer one of the turn's tools, or may not use a file that the turn names."""

    def reject_if_over_limit(self) -> None:
        """Raises if the key is already past a limit. It counts nothing, and runs before the body is decoded."""

    async def admit_request(
        self, turn: "Turn | None", context: "RequestContext", embedding: "EmbeddingRequest | None" = None
    ) -> None:
        """Checks the turn's tools and files, then counts the request against the key's limits, once."""

    def add_reply_hooks(self, plan: "Plan", context: "RequestContext") -> "Plan":
        """Returns the plan with additions that count tokens for a budget, and check or log tool calls."""
        return plan

    def record_embedded_inputs(self, request: "EmbeddingRequest", context: "RequestContext") -> None:
        """The provider has embedded these inputs. They count against a budget even if it reports no tokens."""


UNIDENTIFIED = CallerPolicy()  # Until a request is authenticated, and for the paths that need no key.
