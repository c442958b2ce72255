"""Contexts for work that is not one HTTP request: a WebSocket turn, a background job, an idempotent call."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.core.context import RequestContext
from gateway.core.errors import client_disconnected_error
from gateway.core.recording import current_recording
from gateway.telemetry import finish_request
from gateway.telemetry.log import as_gateway_error


def child_context(context: RequestContext, suffix: str | None = None) -> RequestContext:
    """A context for the same caller. With a suffix, its id begins with the parent's, so one search finds both."""
    child = RequestContext(
        context.api_mode, context.owner, traceparent=context.traceparent, tracestate=context.tracestate
    )
    child.keep_failure = context.keep_failure
    if suffix:
        child.body_size = context.body_size
        child.id = f"{context.id}-{suffix}"
    context.caller.attach_to_request(child)
    if recording := current_recording.get():
        recording.contexts.append(child)
    return child


@contextmanager
def finish_request_on_exit(
    context: RequestContext, method: str, route: str, *, only_failure: bool = False
) -> Iterator[None]:
    """Finishes the request at the end of the block. Any exception except a cancellation becomes a `GatewayError`."""
    try:
        yield
    except asyncio.CancelledError:
        context.error = context.error or client_disconnected_error()
        finish_request(context, method, route, context.error.status)
        raise
    except Exception as exception:
        context.error = as_gateway_error(exception, context)
        finish_request(context, method, route, context.error.status)
        raise context.error from None
    if not only_failure:
        finish_request(context, method, route, 200)
