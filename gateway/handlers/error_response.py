"""Reads the start of a response that has an error status."""

from gateway.core.errors import GatewayError
from gateway.providers.errors import ErrorResponse
from gateway.transport.base import UpstreamResponse, read_body

MAX_ERROR_BODY = 64 * 1024


async def read_error_response(response: UpstreamResponse, request_body: bytes | None = None) -> ErrorResponse:
    try:
        body = await read_body(response, MAX_ERROR_BODY)
    except GatewayError:
        body = b""  # The status alone is usually enough to classify the error.
    return ErrorResponse(response.status_code, body, response.headers, request_body or b"")
