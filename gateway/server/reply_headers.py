"""The gateway's own headers. An HTTP reply carries them as headers, and a WebSocket inside its events."""

from gateway.core.context import RequestContext


def reply_headers(context: RequestContext) -> dict[str, str]:
    if not context.rules:
        return {"x-request-id": context.id}
    return {"x-request-id": context.id, "x-gateway-adjusted": ", ".join([rule.id for rule in context.rules])}
