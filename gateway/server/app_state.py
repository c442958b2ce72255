"""What endpoints have in common."""

from starlette.requests import HTTPConnection

from gateway.core.context import Context
from gateway.pipeline.run import Pipeline
from gateway.stateful.responses import Stateful


def context_of(connection: HTTPConnection) -> Context:
    context: Context = connection.scope["context"]
    return context


def pipeline_of(connection: HTTPConnection) -> Pipeline:
    pipeline: Pipeline = connection.app.state.pipeline
    return pipeline


def stateful_of(connection: HTTPConnection) -> Stateful:
    stateful: Stateful = connection.app.state.stateful
    return stateful
