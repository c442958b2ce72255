"""Reads a request body and decompresses it. The same size limit applies before and after decompression."""

import asyncio

from starlette.requests import ClientDisconnect, Request

from gateway.core.content_encoding import CODINGS, decompress_body, read_content_encoding
from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.core.recording import current_recording
from gateway.core.settings import MEGABYTE
from gateway.protocols.base import InboundRequest
from gateway.server.services import context_of, header_of, services_of


async def read_inbound(request: Request) -> InboundRequest:
    """Reads all that a protocol's decoder may need."""
    settings, query = services_of(request).settings, request.scope["query_string"]
    body = await read_body(request, settings.max_body)
    return InboundRequest(body, request.path_params, request.headers, settings.ignored_fields, query)


async def read_body(request: Request, limit: int) -> bytes:
    coding = read_content_encoding(header_of(request, b"content-encoding"))
    if coding and coding not in CODINGS:
        message = "The body's Content-Encoding is not supported. Use gzip, zstd or no compression."
        raise GatewayError(ErrorCode.INVALID_REQUEST, message, status=415)
    if int(header_of(request, b"content-length") or 0) > limit:
        raise _too_large_error(limit)
    chunks, size, more = [], 0, True
    while more:
        part = await request.receive()
        if part["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(part.get("body", b""))
        size, more = size + len(chunks[-1]), part.get("more_body", False)
        if size > limit:
            raise _too_large_error(limit)
    body = b"".join(chunks)
    if coding:
        body = await asyncio.to_thread(_decompress, body, coding, limit)
    if recording := current_recording.get():
        recording.request.chunks = [body]
    context_of(request).body_size = len(body)
    return body


def _decompress(body: bytes, coding: str, limit: int) -> bytes:
    try:
        decompressed = decompress_body(body, coding, limit)
    except ValueError:
        raise invalid(None, f"The body is not valid {coding}. Check the Content-Encoding header.") from None
    if len(decompressed) > limit:
        raise _too_large_error(limit)
    return decompressed


def _too_large_error(limit: int) -> GatewayError:
    message = f"The body is larger than {limit // MEGABYTE} MB. Compact the conversation, or raise GATEWAY_MAX_BODY_MB."
    return GatewayError(ErrorCode.INVALID_REQUEST, message, status=413)
