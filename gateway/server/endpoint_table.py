"""`EndpointTable`: finds a request's endpoint before authentication, which needs its protocol and its key scope."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from starlette.routing import Match, Route, WebSocketRoute
from starlette.types import Scope

from gateway.core.profile import ApiMode
from gateway.protocols.base import InboundProtocol
from gateway.server.protocols import DEFAULT_PROTOCOL


class Endpoint(Struct, frozen=True):
    route: Route | WebSocketRoute  # Its path has no prefix.
    key_scope: str  # One of `KEY_SCOPES`, or `EVERY_KEY` or `OPERATOR_ONLY`.
    protocol: InboundProtocol = DEFAULT_PROTOCOL
    # For a path that several protocols share: whether a request is for this one. See `ModelListing.is_requested`.
    accepts: Callable[[str, Mapping[bytes, bytes], bytes], bool] | None = None


class EndpointTable:
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self.routes = [endpoint.route for endpoint in endpoints]
        prefixes = {prefix for endpoint in endpoints for prefix in endpoint.protocol.prefixes}
        # Each prefix with its slash and its endpoints, the longest first.
        self._prefixes = [
            (f"{prefix}/", [endpoint for endpoint in endpoints if prefix in endpoint.protocol.prefixes])
            for prefix in sorted(prefixes, key=len, reverse=True)
        ]

    def match_and_strip_prefix(self, scope: Scope) -> tuple[Endpoint | None, ApiMode | None]:
        """Returns the endpoint and the API mode that the prefix selects. It removes the prefix from the scope's path.

        If only the method is wrong, the endpoint is still returned, and its route answers 405.
        """
        path = scope["path"]
        for start, endpoints in self._prefixes:
            if path.startswith(start):
                prefix, scope["path"] = start[:-1], path[len(start) - 1 :]
                if endpoint := _find_endpoint(endpoints, scope, prefix):
                    scope["route"] = endpoint.route
                    return endpoint, endpoint.protocol.prefixes[prefix]
        scope["path"] = path
        return None, None

    def allowed_methods(self, scope: Scope) -> list[str]:
        """For a request that `match_and_strip_prefix` has found, but with the wrong method."""
        routes = (
            route for route in self.routes if isinstance(route, Route) and route.matches(scope)[0] is not Match.NONE
        )
        return sorted({method for route in routes for method in route.methods or ()})


def _find_endpoint(endpoints: Sequence[Endpoint], scope: Scope, prefix: str) -> Endpoint | None:
    wrong_method = None
    for endpoint in endpoints:
        match, child_scope = endpoint.route.matches(scope)
        if match is Match.NONE or (
            endpoint.accepts and not endpoint.accepts(prefix, dict(scope["headers"]), scope["query_string"])
        ):
            continue
        if match is Match.FULL:
            scope.update(child_scope)
            return endpoint
        wrong_method = wrong_method or endpoint
    return wrong_method
