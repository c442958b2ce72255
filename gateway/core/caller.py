"""`CallerPolicy`: what a caller may do, as the pipeline asks it. `gateway.access` answers."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from gateway.core.context import RequestContext
    from gateway.core.embeddings import EmbeddingRequest
    from gateway.core.plan import Plan
    from gateway.core.turn import Turn


class CallerPolicy(Protocol):
    def attach(self, context: "RequestContext") -> None:
        """Makes a new request this caller's: its owner, its key, its grant and its row in the usage log."""

    def check_path(self, path: str) -> None:
        """Raises unless the key has this path's endpoint in its scope."""

    def can_use_model(self, alias: str) -> bool: ...

    def check_model(self, alias: str) -> None:
        """Raises unless the key still holds, and has this alias in its scope."""

    def check_tools_and_files(self, turn: "Turn") -> None:
        """Raises unless the turn's tools are in scope, and the files that it names can be the caller's."""

    async def check_limits(self, turn: "Turn | None", context: "RequestContext") -> None:
        """Checks the turn, and raises unless the limits leave room. A request counts once."""

    def observe_plan(self, plan: "Plan", context: "RequestContext") -> "Plan":
        """The plan, with what counts tokens for a budget and, if the operator asked for that, notes calls."""

    def note_embedded(self, wanted: "EmbeddingRequest", context: "RequestContext") -> None:
        """The provider has embedded these inputs. They count against a budget even if it reports no tokens."""
