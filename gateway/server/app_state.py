"""What endpoints have in common."""

from starlette.requests import HTTPConnection

from gateway.core.context import RequestContext
from gateway.pipeline.run import Pipeline
from gateway.stateful.responses import ResponsesService


def context_of(connection: HTTPConnection) -> RequestContext:
    context: RequestContext = connection.scope["context"]
    return context


def pipeline_of(connection: HTTPConnection) -> Pipeline:
    pipeline: Pipeline = connection.app.state.pipeline
    return pipeline


def stateful_of(connection: HTTPConnection) -> ResponsesService:
    stateful: ResponsesService = connection.app.state.stateful
    return stateful
