"""`Reply`: an accepted request, read as its protocol's events."""

from gateway.core.context import Context
from gateway.core.delta import Failure
from gateway.core.errors import internal_error
from gateway.handlers.exchange import Exchange
from gateway.protocols.base import Json, Writer
from gateway.telemetry.log import log_fault


class Reply:
    def __init__(self, exchange: Exchange, writer: Writer, context: Context, *, stream: bool) -> None:
        self.writer = writer
        self.context = context
        self.stream = stream
        self.finished = False
        self._exchange = exchange

    def start(self) -> list[Json]:
        return self.writer.start()

    async def read(self) -> list[Json]:
        """The events of one read from the provider, which may be none. Call it until `finished`."""
        try:
            events = self.writer.write(await self._exchange.read())
            self.finished = self._exchange.finished
        except Exception as fault:
            # A fault of ours, too, ends the stream with its one terminal event.
            log_fault(self.context, fault)
            self.finished, self.context.error = True, internal_error()
            events = self.writer.write([Failure(self.context.error)])
        return events

    async def fold(self) -> Json:
        """The plain reply. No byte has left yet, so a failure is raised and gets a real status."""
        self.start()
        while not self.finished:
            await self.read()
        if self.context.error:
            raise self.context.error
        return self.writer.fold()

    async def close(self) -> None:
        await self._exchange.close()
