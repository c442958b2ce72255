"""Sends the same request again, after a failure that `Recovery` says can be fixed without changing it."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from gateway.core.attempts import Attempts
from gateway.core.errors import GatewayError, Recovery
from gateway.core.profile import Retries

T = TypeVar("T")

MAX_DELAY = 10.0  # The client decides about a longer wait. It gets the delay in `Retry-After`.


async def with_retries(send: Callable[[], Awaitable[T]], retries: Retries, attempts: Attempts) -> T:
    # tenacity is set up only after a failure, because that costs a large part of a small request's time.
    try:
        return await send()
    except GatewayError as error:
        failures = [error]
    policy = _RetryPolicy(retries, attempts)
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(policy.try_start_retry), wait=policy.delay, reraise=True
    )
    try:
        async for attempt in retrying:
            with attempt:
                if failures:
                    raise failures.pop()  # The policy handles the first failure like any other.
                result = await send()
    finally:
        # tenacity's objects form a reference cycle, which would keep the last error and so the request's body.
        attempt.retry_state.outcome = None
    return result


class _RetryPolicy:
    def __init__(self, retries: Retries, attempts: Attempts) -> None:
        self._remaining = Counter((Recovery.RECONNECT, Recovery.NEW_TOKEN, Recovery.REUPLOAD_FILES))
        self._remaining[Recovery.WAIT] = retries.times
        self._backoff = tenacity.wait_exponential_jitter(retries.backoff, MAX_DELAY, jitter=retries.backoff)
        self._attempts = attempts
        attempts.max_retries = max(attempts.max_retries, retries.times)

    def try_start_retry(self, error: BaseException) -> bool:
        if not (isinstance(error, GatewayError) and error.recovery):
            return False
        if error.recovery is Recovery.RECONNECT and not self._remaining[error.recovery]:
            error.recovery = Recovery.WAIT
        if not self._remaining[error.recovery]:
            return False
        self._remaining[error.recovery] -= 1
        return (error.retry_after or 0) <= MAX_DELAY and self._attempts.start_retry(error.recovery)

    def delay(self, state: tenacity.RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        if isinstance(error, GatewayError) and error.recovery is Recovery.WAIT:
            return error.retry_after or self._backoff(state)
        return 0
