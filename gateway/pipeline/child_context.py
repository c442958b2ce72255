"""Contexts for work that is not one HTTP request: a WebSocket turn, a background job, a call that requests share."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError, client_disconnected, internal_error
from gateway.telemetry import finish_request
from gateway.telemetry.log import log_fault


def child_context(context: RequestContext, suffix: str | None = None) -> RequestContext:
    """For the same caller. With a suffix its id begins with the caller's `x-request-id`, which then finds it."""
    child = RequestContext(
        context.api_mode, context.owner, traceparent=context.traceparent, tracestate=context.tracestate
    )
    if suffix:
        child.id = f"{context.id}-{suffix}"
    if context.caller:
        context.caller.attach(child)
    return child


@contextmanager
def record_outcome(context: RequestContext, method: str, route: str, *, only_failure: bool = False) -> Iterator[None]:
    """Records the context at the end of the block, which raises nothing but a `GatewayError` or a cancel."""
    try:
        yield
    except asyncio.CancelledError:
        context.error = context.error or client_disconnected()
        finish_request(context, method, route, context.error.status)
        raise
    except Exception as fault:
        if not isinstance(fault, GatewayError):
            log_fault(context, fault)
        context.error = fault if isinstance(fault, GatewayError) else internal_error()
        finish_request(context, method, route, context.error.status)
        raise context.error from None
    if not only_failure:
        finish_request(context, method, route, 200)
