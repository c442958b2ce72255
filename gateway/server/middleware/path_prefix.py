"""Removes extra path segments from base URLs such as `/api/v1` and `/v1/v1`, which gpt2giga accepts."""

from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.server.endpoint_table import EndpointTable

_VERSIONS = ("v1", "v2")


class PathPrefixMiddleware:
    def __init__(self, app: ASGIApp, endpoints: EndpointTable) -> None:
        self._app = app
        # The first segment of every path. Without them all, `/conversations/models` would be read as `/models`.
        self._roots = frozenset({*_VERSIONS, "v1beta", *(route.path.split("/")[1] for route in endpoints.routes)})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = self.without_extra_prefix(scope["path"])
        await self._app(scope, receive, send)

    def without_extra_prefix(self, path: str) -> str:
        segments = path.split("/")
        start = next((index for index, segment in enumerate(segments) if segment in self._roots), None)
        if start is None:
            return path
        rest = start + 1
        # If there are several versions, the operator wrote the first, and the client added the others.
        while segments[start] in _VERSIONS and rest < len(segments) and segments[rest] in (*_VERSIONS, ""):
            rest += 1
        return "/" + "/".join([segments[start], *segments[rest:]])
