"""`Idempotency-Key`: requests with the same key and body share one call, and get the same bytes.

In one process they meet in memory. A request that is stored also claims its key in the database, where other replicas
and later starts find it. A failure is given to those who wait for it and then forgotten, so a retry can succeed.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
from cachetools import TTLCache

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError, client_disconnected, invalid
from gateway.core.settings import MEGABYTE
from gateway.pipeline.child_context import child_context, record_outcome
from gateway.pipeline.reply import ReplyStream, stream_with_heartbeats
from gateway.protocols.base import Json
from gateway.stateful.idempotency.buffer import BufferedReply, ReplyBuffer
from gateway.stateful.idempotency.lock import HEADER, LIFETIME, IdempotencyLock, conflict
from gateway.store.response_store import ResponseStore

MAX_KEY = 255
MAX_BYTES = 64 * MEGABYTE

_OVERHEAD = 1000  # What an entry weighs, its reply aside.


@dataclass(frozen=True, slots=True)
class IdempotentRequest:
    """A request that has a key."""

    key: str
    route: str
    body: bytes
    run: Callable[[RequestContext], Awaitable[ReplyStream]]
    stream: bool
    stored_as: str | None  # The id that its response will be stored under.
    background: bool


class IdempotentCalls:
    def __init__(self, archive: ResponseStore, heartbeat: float) -> None:
        self._response_store = archive
        self._heartbeat = heartbeat
        self._in_flight: dict[bytes, _Call] = {}
        self._done = TTLCache[bytes, _Done](MAX_BYTES, LIFETIME, getsizeof=lambda done: done.size)
        self._tasks: set[asyncio.Task[None]] = set()

    async def join(self, asked: IdempotentRequest, context: RequestContext) -> ReplyStream:
        if len(asked.key) > MAX_KEY:
            raise invalid(HEADER, f"It may have up to {MAX_KEY} characters.")
        key = _digest(context.owner, asked.key.encode())
        fingerprint = _digest(f"{context.api_mode} {asked.route}", asked.body)
        self._done.expire()
        call, done = self._in_flight.get(key), self._done.get(key)
        if (known := call or done) and known.fingerprint != fingerprint:
            raise conflict()
        if done and done.recording:
            playback = BufferedReply(done.recording)
        else:
            playback = _Waiter(call or self._start(asked, key, fingerprint, child_context(context, "call")))
        try:
            await playback.begin(context)
        except BaseException:
            await playback.close()
            raise
        return playback

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, asked: IdempotentRequest, key: bytes, fingerprint: bytes, context: RequestContext) -> "_Call":
        claim = IdempotencyLock(self._response_store, context, key, fingerprint) if asked.stored_as else None
        call = self._in_flight[key] = _Call(asked, key, fingerprint, context, claim, self._heartbeat, self._settle)
        self._tasks.add(call.task)
        call.task.add_done_callback(self._tasks.discard)
        return call

    def _settle(self, call: "_Call", *, answered: bool) -> None:
        if self._in_flight.get(call.key) is not call:
            return
        del self._in_flight[call.key]
        if answered and call.key not in self._done:
            # A stored reply is played from the store, so that it goes when its response is deleted.
            recording = None if call.asked.stored_as else call.recording
            size = _OVERHEAD + sum(map(len, recording.pieces if recording else ()))
            if size <= self._done.maxsize:  # The cache raises on a larger value.
                self._done[call.key] = _Done(call.fingerprint, recording, size)


@dataclass(frozen=True, slots=True)
class _Done:
    fingerprint: bytes
    recording: ReplyBuffer | None
    size: int


class _Call:
    def __init__(
        self,
        asked: IdempotentRequest,
        key: bytes,
        fingerprint: bytes,
        context: RequestContext,
        claim: IdempotencyLock | None,
        heartbeat: float,
        settle: Callable[..., None],
    ) -> None:
        self.asked = asked
        self.key = key
        self.fingerprint = fingerprint
        self.recording = ReplyBuffer(stream=asked.stream)
        self.waiters = 0
        self._context = context
        self._claim = claim
        self._heartbeat = heartbeat
        self._settle = settle
        self._reply: ReplyStream | None = None
        self.task = asyncio.create_task(self._run())

    def leave(self) -> None:
        self.waiters -= 1
        # A job outlives its connection, and so must the memory of which key started it.
        # And a reply that is whole is being stored, so a retry must find it and not pay for another.
        whole = self._reply is not None and self._reply.finished
        if not (self.waiters or whole or self.recording.ended or self.asked.background):
            self._settle(self, answered=False)
            self.task.cancel()

    async def _run(self) -> None:
        error: GatewayError | None = client_disconnected()
        try:
            with record_outcome(self._context, "CALL", self.asked.route):
                try:
                    last = await self._last_piece()
                finally:
                    if self._claim:
                        await self._claim.close()
                self.recording.add(last)
            error = self._context.error
        except GatewayError as refusal:
            error = refusal
        finally:
            self._settle(self, answered=error is None)
            self.recording.end(error)

    async def _last_piece(self) -> bytes:
        recording, context = self.recording, self._context
        if self._claim and (earlier := await self._claim.take(recording)):
            return earlier
        reply = self._reply = await self.asked.run(context)
        recording.rules = context.rules

        async def write(events: list[Json]) -> None:
            recording.add(reply.encode_sse(events))

        try:
            if reply.stream:
                last = reply.encode_sse(await stream_with_heartbeats(reply, write, self._heartbeat))
            else:
                last = msgspec.json.encode(await reply.collect())
        finally:
            await reply.close()
        if self._claim and self.asked.stored_as and not context.error:
            await self._claim.keep(self.asked.stored_as, b"".join([*recording.pieces, last]))
        return last


class _Waiter(BufferedReply):
    def __init__(self, call: _Call) -> None:
        super().__init__(call.recording)
        self._call = call
        call.waiters += 1

    async def close(self) -> None:
        self._call.leave()


def _digest(scope: str, data: bytes) -> bytes:
    digest = hashlib.sha256(msgspec.json.encode(scope))
    digest.update(data)
    return digest.digest()
