"""`Services`: the long-lived parts of the gateway that endpoints use."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection

from gateway.access import AccessControl
from gateway.core.context import RequestContext
from gateway.core.recording import StartRecording
from gateway.core.settings import Settings
from gateway.diagnostics.failure_log import FailureLog
from gateway.pipeline.run import Pipeline
from gateway.stateful.responses import ResponsesService
from gateway.store.database import Database


@dataclass(frozen=True, slots=True)
class Services:
    settings: Settings
    pipeline: Pipeline
    database: Database
    responses: ResponsesService
    access: AccessControl
    failures: FailureLog
    start_recording: StartRecording | None  # None unless capture is on.


def services_of(connection: HTTPConnection) -> Services:
    services: Services = connection.scope["services"]
    return services


def context_of(connection: HTTPConnection) -> RequestContext:
    context: RequestContext = connection.scope["context"]
    return context


def header_of(connection: HTTPConnection, name: bytes) -> str:
    """The header's first value, or an empty string. Starlette's `headers.get` searches in Python."""
    value: bytes = dict(reversed(connection.scope["headers"])).get(name, b"")
    return value.decode("latin-1")
