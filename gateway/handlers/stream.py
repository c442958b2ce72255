"""An accepted request at a provider, read until its reply ends. It holds a connection and concurrency slots."""

import asyncio
from collections.abc import Awaitable, Callable

from gateway.core.context import RequestContext
from gateway.core.delta import CallStart, Delta, Failure, Finish, Usage
from gateway.core.errors import GatewayError
from gateway.core.plan import Plan, UpstreamRequest
from gateway.transport.base import UpstreamResponse

END_OF_BODY_WAIT = 0.5  # Seconds to wait for the end of the body after the provider's end marker.


class UpstreamStream:
    def __init__(
        self,
        plan: Plan,
        response: UpstreamResponse,
        context: RequestContext,
        *,
        send: Callable[[UpstreamRequest], Awaitable[UpstreamResponse]],
        release_slots: Callable[[], None],
    ) -> None:
        """`send` posts a continuation, for a provider that pauses in the middle of an answer."""
        self.finished = False
        self._reader = plan.reader
        self._postprocessors = plan.postprocessors
        self._reply_rules = plan.reply_rules
        self._context = context
        self._earlier_usage = context.usage  # Of this request's earlier calls, such as the one for a summary.
        self._send = send
        self._release_slots: Callable[[], None] | None = release_slots
        self._continuation: UpstreamRequest | None = None
        self._start_reading_response(response)

    async def read(self) -> list[Delta]:
        """The deltas of one read, which may be none. Call it until `finished`."""
        try:
            deltas = await self._read_next_deltas()
        except GatewayError as error:
            deltas = [Failure(error)]
        if deltas:
            if self._context.on_provider_error and isinstance(last := deltas[-1], Failure):
                deltas[-1] = Failure(self._context.apply_provider_error_hook(last.error))
            for postprocess in self._postprocessors:
                deltas = postprocess(deltas)
            self._update_context_and_sum_usage(deltas)
        if self._reply_rules:
            self._context.add_rules(self._reply_rules)
            self._reply_rules.clear()
        if self.finished:
            # The next request can take the slot while a slow client still reads this reply.
            await self.close()
        return deltas

    async def close(self) -> None:
        release_slots, self._release_slots = self._release_slots, None
        if release_slots:
            try:
                await self._response.close()
            finally:
                release_slots()

    def _start_reading_response(self, response: UpstreamResponse) -> None:
        self._response = response
        self._deadline: float | None = None
        self._reader.begin(response.headers.get("content-type", ""))

    async def _read_next_deltas(self) -> list[Delta]:
        if self._continuation:
            request, self._continuation = self._continuation, None
            await self._response.close()
            with self._context.cancel_scope:
                self._start_reading_response(await self._send(request))
        if self._reader.saw_end_marker:
            chunk = await self._read_briefly_after_end_marker()
        else:
            with self._context.cancel_scope:
                chunk = await self._response.read_chunk()
        deltas = self._reader.feed(chunk) if chunk else []
        # The end of a body usually arrives with its last frame. Handling both now saves a write to the client.
        if chunk and (not self._response.at_eof or (deltas and isinstance(deltas[-1], Failure))):
            return deltas
        deltas += self._reader.end(abandoned=chunk is None)
        self._continuation = self._reader.continuation()
        return deltas

    async def _read_briefly_after_end_marker(self) -> bytes | None:
        """The reply is complete unless more data follows, so a timeout or a broken connection here gives None."""
        now = asyncio.get_running_loop().time()
        self._deadline = self._deadline or now + END_OF_BODY_WAIT
        if now >= self._deadline:
            return None  # A read that finds data ready does not wait, so it would never time out.
        try:
            async with asyncio.timeout_at(self._deadline):
                return await self._response.read_chunk()
        except (TimeoutError, GatewayError):
            return None

    def _update_context_and_sum_usage(self, deltas: list[Delta]) -> None:
        context = self._context
        if context.first_token is None:
            context.first_token = context.elapsed()
        for index, delta in enumerate(deltas):
            match delta:
                case CallStart():
                    context.tool_calls.append(delta.name)
                case Usage():
                    deltas[index] = context.usage = self._earlier_usage + delta if self._earlier_usage else delta
                case Finish(reason):
                    context.finish, self.finished = reason, True
                case Failure(error):
                    context.error, self.finished = context.with_explain_hint(error), True
                    deltas[index] = Failure(context.error)
