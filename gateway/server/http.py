"""What endpoints have in common."""

from typing import Any

import msgspec
from starlette.requests import HTTPConnection
from starlette.responses import Response

from gateway.core.context import Context
from gateway.pipeline import Pipeline


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


def context_of(connection: HTTPConnection) -> Context:
    context: Context = connection.scope["context"]
    return context


def pipeline_of(connection: HTTPConnection) -> Pipeline:
    pipeline: Pipeline = connection.app.state.pipeline
    return pipeline
