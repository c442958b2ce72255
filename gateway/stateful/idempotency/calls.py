"""`Idempotency-Key`: requests with the same key and body share one call, and get the same bytes.

Within one process, the call is shared in memory. A stored request also locks its key in the database, for other
replicas and for restarts. A failure is sent to the waiting requests, and is not kept, so a retry can succeed.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
from cachetools import TTLCache

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError, client_disconnected_error, invalid
from gateway.core.settings import MEGABYTE
from gateway.pipeline.child_context import child_context, finish_request_on_exit
from gateway.pipeline.reply import ReplyStream, stream_with_heartbeats
from gateway.protocols.base import Json
from gateway.stateful.idempotency.buffer import BufferedReply, ReplyBuffer
from gateway.stateful.idempotency.lock import HEADER, LIFETIME, IdempotencyLock, conflict
from gateway.store.response_store import ResponseStore

MAX_KEY_LENGTH = 255
MAX_BYTES = 64 * MEGABYTE

_ENTRY_OVERHEAD = 1000  # The size of a cache entry without its reply, in bytes.


@dataclass(frozen=True, slots=True)
class IdempotentRequest:
    """A request with an `Idempotency-Key` header."""

    key: str
    route: str
    body: bytes
    run: Callable[[RequestContext], Awaitable[ReplyStream]]
    stream: bool
    stored_as: str | None  # The id that its response will be stored under.
    background: bool


class IdempotentCalls:
    def __init__(self, response_store: ResponseStore, heartbeat: float) -> None:
        self._response_store = response_store
        self._heartbeat = heartbeat
        self._in_flight: dict[bytes, _SharedCall] = {}
        self._finished = TTLCache[bytes, _FinishedCall](MAX_BYTES, LIFETIME, getsizeof=lambda finished: finished.size)
        self._tasks: set[asyncio.Task[None]] = set()

    async def join(self, request: IdempotentRequest, context: RequestContext) -> ReplyStream:
        if len(request.key) > MAX_KEY_LENGTH:
            raise invalid(HEADER, f"The key is too long. Use at most {MAX_KEY_LENGTH} characters.")
        key = _hash_with_scope(context.owner, request.key.encode())
        fingerprint = _hash_with_scope(f"{context.api_mode} {request.route}", request.body)
        self._finished.expire()
        call, finished = self._in_flight.get(key), self._finished.get(key)
        if (known := call or finished) and known.fingerprint != fingerprint:
            raise conflict()
        if finished and finished.buffer:
            reply = BufferedReply(finished.buffer)
        else:
            if not (call and call.buffer.can_replay):
                call = self._start_call(request, key, fingerprint, child_context(context, "call"))
            reply = _SharedCallReader(call)
        try:
            await reply.begin(context)
        except BaseException:
            await reply.close()
            raise
        return reply

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start_call(
        self, request: IdempotentRequest, key: bytes, fingerprint: bytes, context: RequestContext
    ) -> "_SharedCall":
        lock = IdempotencyLock(self._response_store, context, key, fingerprint) if request.stored_as else None
        call = self._in_flight[key] = _SharedCall(
            request, key, fingerprint, context, lock, self._heartbeat, self._on_call_end
        )
        self._tasks.add(call.task)
        call.task.add_done_callback(self._tasks.discard)
        return call

    def _on_call_end(self, call: "_SharedCall", *, succeeded: bool) -> None:
        if self._in_flight.get(call.key) is not call:
            return
        del self._in_flight[call.key]
        if succeeded and call.key not in self._finished:
            # A stored reply is replayed from the database, so that deleting its response also deletes the reply.
            buffer = None if call.request.stored_as else call.buffer
            size = _ENTRY_OVERHEAD + (buffer.size if buffer else 0)
            if size <= self._finished.maxsize:  # The cache raises on a larger value.
                self._finished[call.key] = _FinishedCall(call.fingerprint, buffer, size)


@dataclass(frozen=True, slots=True)
class _FinishedCall:
    fingerprint: bytes
    buffer: ReplyBuffer | None
    size: int


class _SharedCall:
    def __init__(
        self,
        request: IdempotentRequest,
        key: bytes,
        fingerprint: bytes,
        context: RequestContext,
        lock: IdempotencyLock | None,
        heartbeat: float,
        on_end: Callable[..., None],
    ) -> None:
        self.request = request
        self.key = key
        self.fingerprint = fingerprint
        self.buffer = ReplyBuffer(MAX_BYTES, stream=request.stream)
        self.waiters = 0
        self._context = context
        self._lock = lock
        self._heartbeat = heartbeat
        self._on_call_end = on_end
        self._reply: ReplyStream | None = None
        self.task = asyncio.create_task(self._run())

    def leave(self) -> None:
        self.waiters -= 1
        # A background job continues after a disconnect, so its key must be kept too.
        # A complete reply is being stored, so a retry must find it and not pay for a second call.
        is_complete = self._reply is not None and self._reply.finished
        if not (self.waiters or is_complete or self.buffer.ended or self.request.background):
            self._on_call_end(self, succeeded=False)
            self.task.cancel()

    async def _run(self) -> None:
        error: GatewayError | None = client_disconnected_error()
        try:
            with finish_request_on_exit(self._context, "CALL", self.request.route):
                try:
                    last = await self._buffer_reply_and_return_last_chunk()
                finally:
                    if self._lock:
                        await self._lock.close()
                self.buffer.add(last)
            error = self._context.error
        except GatewayError as refusal:
            error = refusal
        finally:
            self._on_call_end(self, succeeded=error is None)
            self.buffer.end(error)

    async def _buffer_reply_and_return_last_chunk(self) -> bytes:
        buffer, context = self.buffer, self._context
        if self._lock and (earlier := await self._lock.acquire(buffer)):
            return earlier
        reply = self._reply = await self.request.run(context)
        buffer.rules = context.rules

        async def write(events: list[Json]) -> None:
            buffer.add(reply.encode_sse(events))
            await buffer.wait_for_readers_and_drop_excess_chunks()

        try:
            if reply.stream:
                last = reply.encode_sse(await stream_with_heartbeats(reply, write, self._heartbeat))
            else:
                last = msgspec.json.encode(await reply.collect())
        finally:
            await reply.close()
        if self._lock and self.request.stored_as and not context.error and buffer.size + len(last) <= MAX_BYTES:
            await self._lock.save_reply(self.request.stored_as, b"".join([*buffer.chunks.values(), last]))
        return last


class _SharedCallReader(BufferedReply):
    def __init__(self, call: _SharedCall) -> None:
        super().__init__(call.buffer)
        self._call = call
        call.waiters += 1

    async def close(self) -> None:
        await super().close()
        self._call.leave()


def _hash_with_scope(scope: str, data: bytes) -> bytes:
    digest = hashlib.sha256(msgspec.json.encode(scope))
    digest.update(data)
    return digest.digest()
