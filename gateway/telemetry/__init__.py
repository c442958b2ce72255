"""What the gateway tells its operator. Nothing here is given a prompt, a reply or a secret."""

from gateway.core.context import Context
from gateway.telemetry.log import log_fault, log_request


def record(context: Context, method: str, route: str, status: int) -> None:
    """The end of a request, a WebSocket turn or a background job. `method` and `route` are never a caller's text."""
    if context.duration is not None:
        return
    context.method, context.route, context.status, context.duration = method, route, status, context.elapsed()
    for step in (*context.on_end, log_request):
        try:
            step(context)
        except Exception as fault:
            # The others must still run: one of them gives a key's slot back.
            log_fault(context, fault)
