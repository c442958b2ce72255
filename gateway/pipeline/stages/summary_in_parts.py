"""The stage that summarises a history which exceeds the context window. It sends the history in parts."""

from functools import partial

from msgspec.structs import replace

from gateway.core.context import RequestContext
from gateway.core.delta import CompactionDelta, Delta
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.turn import Turn
from gateway.pipeline.reply import DeltaSource
from gateway.pipeline.sources import LazySource
from gateway.pipeline.stages import overflow
from gateway.pipeline.stages.base import CallModel
from gateway.pipeline.stages.history_parts import HistoryParts
from gateway.pipeline.stages.token_estimates import estimate_messages_tokens

MAX_PARTS = 64
_PART_SHARE = 0.6  # The size of a part, as a share of the window or of the input that has just overflowed it.


async def summarise_in_parts_if_needed(call: CallModel, context: RequestContext, turn: Turn) -> DeltaSource:
    """A client asks for a summary to recover from an overflow, so the summary itself must not fail with one."""
    if not turn.compact:
        return await call(turn)
    tokens, window = estimate_messages_tokens(turn.messages), overflow.context_window(context)
    # A history past the window is not tried whole, because some servers cut a long input and report nothing.
    if tokens <= window:
        try:
            return await overflow.call_and_raise_early_overflow(call, turn)
        except GatewayError as error:
            if not (overflow.is_overflow(error) and overflow.start_retry(context)):
                raise
    else:
        await context.caller.admit_request(turn, context)  # A refusal must come before the stream starts.
    # Lazy, so that the stream starts and gets its heartbeats while the parts are summarised.
    return LazySource(partial(_summarise_parts_and_open_last, call, context, turn, min(tokens, window)), context)


async def read_summary(source: DeltaSource, context: RequestContext) -> str:
    """Reads the reply to a turn that has `compact` set, and closes the source."""
    deltas: list[Delta] = []
    try:
        while not source.finished:
            deltas += await source.read()
    finally:
        await source.close()
    for delta in deltas:
        if isinstance(delta, CompactionDelta):
            return delta.summary
    message = "The model's summary was cut short, so nothing was compacted. Try again, or choose another model."
    raise context.error or GatewayError(ErrorCode.PROVIDER_FAILURE, message)


async def _summarise_parts_and_open_last(
    call: CallModel, context: RequestContext, turn: Turn, overflow_tokens: float
) -> DeltaSource:
    """Reads the summary of every part except the last, and returns the open reply for the last."""
    parts = HistoryParts(turn.messages)
    part_tokens = max(overflow_tokens - parts.instruction_tokens, overflow_tokens / 10) * _PART_SHARE
    options = replace(turn.options, max_output_tokens=None)
    overflows, parts_left = 0, MAX_PARTS
    while overflows < overflow.MAX_OVERFLOWS and not parts.all_messages_taken:
        if parts.unread_tokens > parts_left * part_tokens:
            break
        part = replace(turn, messages=parts.next_part(part_tokens), options=options)
        try:
            source = await overflow.call_and_raise_early_overflow(call, part)
            if parts.all_messages_taken:
                return source
            parts.accept(await read_summary(source, context))
            parts_left -= 1
        except GatewayError as error:
            if not (overflow.is_overflow(error) and overflow.start_retry(context)):
                raise
            part_tokens = min(part_tokens, parts.put_back()) * _PART_SHARE
            overflows += 1
    message = (
        f"The history does not fit the model's window, even when it is summarised in {MAX_PARTS} parts. "
        "Shorten the instructions, or choose a model with a larger window."
    )
    raise GatewayError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message)
