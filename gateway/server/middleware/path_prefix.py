"""Base URLs such as `/api/v1` and `/v1/v1`, which gpt2giga takes and its users' clients therefore have."""

import re

from starlette.types import ASGIApp, Receive, Scope, Send

_VERSIONS = ("v1", "v2")
# The gateway's own roots are among them, or `/conversations/models` would be taken for `/models`.
_ROOT = re.compile(r"v[12]|responses|chat|embeddings|models|files|conversations|bridge|health|ping|ready|metrics|ui")


class PathPrefixMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope["path"] = without_prefix(scope["path"])
        await self._app(scope, receive, send)


def without_prefix(path: str) -> str:
    steps = path.split("/")
    start = next((index for index, step in enumerate(steps) if _ROOT.fullmatch(step)), None)
    if start is None:
        return path
    rest = next((index for index in range(start + 1, len(steps)) if steps[index] not in (*_VERSIONS, "")), len(steps))
    # Of several versions, the first is the one that the operator wrote. The client added the others.
    return "/" + "/".join([steps[start], *steps[rest if steps[start] in _VERSIONS else start + 1 :]])
