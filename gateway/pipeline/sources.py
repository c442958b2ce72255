"""Sources of deltas other than one plain exchange."""

from collections.abc import Awaitable, Callable

from msgspec.structs import astuple

from gateway.core.context import RequestContext
from gateway.core.delta import Delta, Failure, Usage
from gateway.core.errors import GatewayError
from gateway.pipeline.reply import DeltaSource


class StaticSource:
    """A reply that needs no model, or no more of one."""

    def __init__(self, deltas: list[Delta]) -> None:
        self.finished = False
        self._deltas = deltas

    async def read(self) -> list[Delta]:
        self.finished = True
        return self._deltas

    async def close(self) -> None:
        self.finished = True


class PrefixedSource:
    """Deltas at hand, and then those of a source. What was `spent` on the first is added to the usage of the second."""

    def __init__(
        self, first: list[Delta], source: DeltaSource, context: RequestContext, spent: Usage | None = None
    ) -> None:
        self._first = first
        self._source = source
        self._context = context
        self._spent = spent

    @property
    def finished(self) -> bool:
        return not self._first and self._source.finished

    async def read(self) -> list[Delta]:
        deltas, self._first = self._first, []
        if deltas:
            return deltas
        deltas = await self._source.read()
        for index, delta in enumerate(deltas):
            if self._spent and isinstance(delta, Usage):
                deltas[index] = self._context.usage = add_usage(self._spent, delta)
        return deltas

    async def close(self) -> None:
        await self._source.close()


class LazySource:
    """Opens its source on the first read, so that even a refusal is told in the stream."""

    def __init__(self, opening: Callable[[], Awaitable[DeltaSource]], context: RequestContext) -> None:
        self._opening = opening
        self._context = context
        self._source: DeltaSource | None = None

    @property
    def finished(self) -> bool:
        return self._source is not None and self._source.finished

    async def read(self) -> list[Delta]:
        if self._source is None:
            try:
                self._source = await self._opening()
            except GatewayError as error:
                self._source, self._context.error = StaticSource([Failure(error)]), error
        return await self._source.read()

    async def close(self) -> None:
        if self._source:
            await self._source.close()


def add_usage(first: Usage, second: Usage) -> Usage:
    details = zip(astuple(first)[2:], astuple(second)[2:], strict=True)
    sums = (None if one is None and other is None else (one or 0) + (other or 0) for one, other in details)
    return Usage(first.input + second.input, first.output + second.output, *sums)
