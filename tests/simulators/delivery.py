"""Putting a reply on the socket, with its pace and its faults."""

import asyncio

from aiohttp import web

from .wire import Stream, dumps, encode, fragments

JSON = "application/json; charset=utf-8"


def json_response(value, status=200, headers=None, end=""):
    return web.Response(
        body=encode(dumps(value) + end), status=status, headers={"Content-Type": JSON, **(headers or {})}
    )


def proxy_page(status):
    page = f"<html>\r\n<head><title>{status}</title></head>\r\n<body><center>nginx</center></body>\r\n</html>\r\n"
    return web.Response(text=page, status=status, content_type="text/html")


async def deliver(request, answer, reply):
    """Sends a `Stream` or a JSON value."""
    kind = reply.fault and reply.fault.kind
    streamed = isinstance(answer, Stream)
    frames = _frames(answer, reply.fault) if streamed else _body(answer, kind)
    content_type = (reply.fault and reply.fault.content_type) or (answer.content_type if streamed else JSON)
    response = web.StreamResponse(headers={"Content-Type": content_type})
    await response.prepare(request)
    for index, frame in enumerate(map(encode, frames)):
        # Pauses come before a write, never after: the last byte must find the request's slot about to be freed.
        if index and reply.pace:
            await asyncio.sleep(reply.pace)
        for chunk in fragments(frame, reply.cut_bytes or len(frame)):
            if reply.cut_bytes:
                await asyncio.sleep(0)
            await response.write(chunk)
    if kind == "stall":
        await asyncio.Event().wait()
    if kind == "cut" and request.transport:
        request.transport.close()
    return response


def _frames(stream, fault):
    whole = stream.content + stream.ending
    if fault is None:
        return whole
    at = len(stream.content) if fault.after is None else fault.after
    match fault.kind:
        case "cut" | "stall" | "no_terminal":
            return whole[:at]
        case "malformed":
            return [*whole[:at], stream.malformed, *whole[at:]]
        case "error":
            return whole[:at] + stream.error
        case "edited":
            return fault.edit(whole)
        case "second_terminal":
            return whole + stream.ending
        case "after_terminal":
            return [*whole, stream.stray]
    return whole


def _body(value, kind):
    text = dumps(value)
    return [text[: len(text) // 2] if kind in ("cut", "stall", "no_terminal", "malformed") else text]
