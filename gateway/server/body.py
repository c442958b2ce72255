"""Reads a request body and decompresses it. The same size limit applies before and after decompression."""

import asyncio
import gzip
import io
import sys
import zlib

from starlette.requests import ClientDisconnect, Request

from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.core.settings import MEGABYTE

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPENERS = {"gzip": gzip.open, "x-gzip": gzip.open, "zstd": zstd.open}


async def read_body(request: Request, limit: int) -> bytes:
    coding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if coding != "identity" and coding not in _OPENERS:
        message = "The body's Content-Encoding is not supported. Use gzip, zstd or no compression."
        raise GatewayError(ErrorCode.INVALID_REQUEST, message, status=415)
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    chunks, size, more = [], 0, True
    while more:
        part = await request.receive()
        if part["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(part.get("body", b""))
        size, more = size + len(chunks[-1]), part.get("more_body", False)
        if size > limit:
            raise _too_large(limit)
    body = b"".join(chunks)
    return body if coding == "identity" else await asyncio.to_thread(_decompress, body, coding, limit)


def _decompress(body: bytes, coding: str, limit: int) -> bytes:
    try:
        with _OPENERS[coding](io.BytesIO(body)) as file:  # type: ignore[operator]
            decompressed: bytes = file.read(limit + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise invalid(None, f"The body is not valid {coding}. Check the Content-Encoding header.") from None
    if len(decompressed) > limit:
        raise _too_large(limit)
    return decompressed


def _too_large(limit: int) -> GatewayError:
    message = f"The body is larger than {limit // MEGABYTE} MB. Compact the conversation, or raise GATEWAY_MAX_BODY_MB."
    return GatewayError(ErrorCode.INVALID_REQUEST, message, status=413)
