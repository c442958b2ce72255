"""Helpers for the stages that handle an overflow: a history that exceeds the model's context window."""

from gateway.core.context import RequestContext
from gateway.core.delta import Delta, Failure, Usage
from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.core.turn import CompactionSummary, Message, Turn
from gateway.pipeline.reply import DeltaSource
from gateway.pipeline.sources import PrefixedSource
from gateway.pipeline.stages.base import CallModel

MAX_OVERFLOWS = 8  # Retries of one stage.
USABLE_SHARE = 0.8  # The share of the window that a history may fill. The rest is for the answer and estimation error.


def context_window(context: RequestContext) -> int:
    assert context.selection, "stages run after the model is selected"
    return context.selection.context_window


async def call_and_raise_early_overflow(call: CallModel, turn: Turn) -> DeltaSource:
    """Also raises if the provider accepts the request, and then reports the overflow in its first frames."""
    source = await call(turn)
    try:
        deltas: list[Delta] = []
        while all(isinstance(delta, Usage) for delta in deltas):  # The usage may come before the error.
            deltas += await source.read()
    except BaseException:
        await source.close()
        raise
    first = next(delta for delta in deltas if not isinstance(delta, Usage))
    if isinstance(first, Failure) and is_overflow(first.error):
        raise first.error
    return PrefixedSource(deltas, source)


def is_overflow(error: GatewayError) -> bool:
    return error.code is ErrorCode.CONTEXT_LENGTH_EXCEEDED


def start_retry(context: RequestContext) -> bool:
    """Counts a retry after an overflow. Returns False if the request has no retries left."""
    if not context.attempts.start_retry(Recovery.SHORTEN_HISTORY):
        return False
    context.error = None
    return True


def has_summary(message: Message) -> bool:
    return any(isinstance(part, CompactionSummary) and part.text is not None for part in message.parts)
