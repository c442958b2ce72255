"""Sources of deltas that stages put in the place of an `UpstreamStream`, or around one."""

from collections.abc import Awaitable, Callable

from gateway.core.context import RequestContext
from gateway.core.delta import Delta, Failure
from gateway.core.errors import GatewayError
from gateway.pipeline.reply import DeltaSource


class StaticSource:
    """Deltas that are already known."""

    def __init__(self, deltas: list[Delta]) -> None:
        self.finished = False
        self._deltas = deltas

    async def read(self) -> list[Delta]:
        self.finished = True
        return self._deltas

    async def close(self) -> None:
        self.finished = True


class PrefixedSource:
    """Deltas that are already known, followed by those of another source."""

    def __init__(self, first: list[Delta], source: DeltaSource) -> None:
        self._first = first
        self._source = source

    @property
    def finished(self) -> bool:
        return not self._first and self._source.finished

    async def read(self) -> list[Delta]:
        deltas, self._first = self._first, []
        return deltas or await self._source.read()

    async def close(self) -> None:
        await self._source.close()


class LazySource:
    """Opens another source on the first read. An error while opening becomes a `Failure` in the stream."""

    def __init__(self, open_source: Callable[[], Awaitable[DeltaSource]], context: RequestContext) -> None:
        self._open_source = open_source
        self._context = context
        self._source: DeltaSource | None = None

    @property
    def finished(self) -> bool:
        return self._source is not None and self._source.finished

    async def read(self) -> list[Delta]:
        if self._source is None:
            try:
                self._source = await self._open_source()
            except GatewayError as error:
                self._context.error = self._context.with_explain_hint(error)
                self._source = StaticSource([Failure(self._context.error)])
        return await self._source.read()

    async def close(self) -> None:
        if self._source:
            await self._source.close()
