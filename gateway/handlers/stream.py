"""An accepted request at a provider, read until its reply ends. It holds a connection and concurrency slots."""

import asyncio
from collections.abc import Awaitable, Callable

import httpx

from gateway.core.context import RequestContext
from gateway.core.delta import CallStart, Delta, Failure, Finish, Usage
from gateway.core.errors import GatewayError
from gateway.core.plan import Plan, UpstreamRequest
from gateway.transport.http import NETWORK_ERRORS, at_eof, content_type, map_read_error, read_some, release

GRACE = 0.5  # How long the end of the body may lag behind the terminal marker.


class UpstreamStream:
    def __init__(
        self,
        plan: Plan,
        response: httpx.Response,
        context: RequestContext,
        *,
        send: Callable[[UpstreamRequest], Awaitable[httpx.Response]],
        leave: Callable[[], None],
    ) -> None:
        self.finished = False
        self._reader = plan.reader
        self._stages = plan.stages
        self._reply_rules = plan.reply_rules
        self._context = context
        self._send = send
        self._leave: Callable[[], None] | None = leave
        self._continuation: UpstreamRequest | None = None
        self._begin(response)

    async def read(self) -> list[Delta]:
        """The deltas of one read, which may be none. Call it until `finished`."""
        try:
            deltas = await self._next()
        except GatewayError as error:
            deltas = [Failure(error)]
        if deltas:
            for stage in self._stages:
                deltas = stage(deltas)
            self._note(deltas)
        if self._reply_rules:
            self._context.rules = tuple(dict.fromkeys((*self._context.rules, *self._reply_rules)))
            self._reply_rules.clear()
        if self.finished:
            # The slot is free for the next request while a slow client still reads this one.
            await self.close()
        return deltas

    async def close(self) -> None:
        leave, self._leave = self._leave, None
        if leave:
            try:
                await release(self._response)
            finally:
                leave()

    def _begin(self, response: httpx.Response) -> None:
        self._response = response
        self._deadline: float | None = None
        self._reader.begin(content_type(response))

    async def _next(self) -> list[Delta]:
        if self._continuation:
            sequel, self._continuation = self._continuation, None
            await release(self._response)
            with self._context.cancel_scope:
                self._begin(await self._send(sequel))
        try:
            if self._reader.saw_end_marker:
                chunk = await self._read_tail()
            else:
                with self._context.cancel_scope:
                    chunk = await read_some(self._response)
        except NETWORK_ERRORS as error:
            raise map_read_error(error) from None
        deltas = self._reader.feed(chunk) if chunk else []
        # A body's end mostly comes with its last frame. Taking them together saves a round, and a write to the client.
        if chunk and (not at_eof(self._response) or (deltas and isinstance(deltas[-1], Failure))):
            return deltas
        deltas += self._reader.end()
        self._continuation = self._reader.continuation()
        return deltas

    async def _read_tail(self) -> bytes:
        """The reply is whole by now, unless more follows. So a cut or a silence here loses nothing."""
        self._deadline = self._deadline or asyncio.get_running_loop().time() + GRACE
        try:
            async with asyncio.timeout_at(self._deadline):
                return await read_some(self._response)
        except NETWORK_ERRORS:
            return b""

    def _note(self, deltas: list[Delta]) -> None:
        context = self._context
        if context.first_token is None:
            context.first_token = context.elapsed()
        for delta in deltas:
            match delta:
                case CallStart():
                    context.tool_calls.append(delta.name)
                case Usage():
                    context.usage = delta
                case Finish(reason):
                    context.finish, self.finished = reason, True
                case Failure(error):
                    context.error, self.finished = error, True
