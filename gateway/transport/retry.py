"""Repeating a request after a failure that waiting may cure."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from gateway.core.errors import GatewayError, Recovery
from gateway.core.profile import Retries

T = TypeVar("T")

MAX_DELAY = 10.0  # A longer wait is the client's to decide on: it gets the delay in `Retry-After`.


async def with_retries(attempt: Callable[[], Awaitable[T]], retries: Retries) -> T:
    # The first attempt goes bare, since setting tenacity up costs a good part of a small request.
    try:
        return await attempt()
    except GatewayError as error:
        if not (retries.times and _curable(error)):
            raise
        await asyncio.sleep(error.retry_after or retries.backoff)

    backoff = tenacity.wait_exponential_jitter(2 * retries.backoff, MAX_DELAY, jitter=retries.backoff)

    def delay(state: tenacity.RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        return (isinstance(error, GatewayError) and error.retry_after) or backoff(state)

    async for again in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(_curable),
        stop=tenacity.stop_after_attempt(retries.times),
        wait=delay,
        reraise=True,
    ):
        with again:
            result = await attempt()
    return result


def _curable(error: BaseException) -> bool:
    return isinstance(error, GatewayError) and error.recovery is Recovery.WAIT and (error.retry_after or 0) <= MAX_DELAY
