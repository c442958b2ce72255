"""The stage for `truncation: "auto"`: after an overflow it drops the oldest turns and calls the model again."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError
from gateway.core.turn import Message, Turn, UnsupportedField
from gateway.pipeline.reply import DeltaSource
from gateway.pipeline.stages import overflow
from gateway.pipeline.stages.base import CallModel
from gateway.pipeline.stages.rules import TRUNCATED
from gateway.pipeline.stages.token_estimates import estimate_parts_tokens, estimate_turn_tokens

_KEPT_SHARE = 0.7  # The share of a history that is kept after each overflow.


async def truncate_on_overflow(call: CallModel, context: RequestContext, turn: Turn) -> DeltaSource:
    if turn.compact:
        return await call(turn)  # A summary must cover the whole history.
    for _ in range(overflow.MAX_OVERFLOWS):
        try:
            return await overflow.call_and_raise_early_overflow(call, turn)
        except GatewayError as error:
            shorter = overflow.is_overflow(error) and _drop_oldest_messages(turn, overflow.context_window(context))
            if not (shorter and overflow.start_retry(context)):
                raise
            turn = shorter
    return await overflow.call_and_raise_early_overflow(call, turn)


def _drop_oldest_messages(turn: Turn, window: int) -> Turn | None:
    """Returns None if nothing more can be dropped."""
    tokens = estimate_turn_tokens(turn)
    excess = tokens - min(tokens * _KEPT_SHARE, window * overflow.USABLE_SHARE)
    dropped: set[int] = set()
    for span in _droppable_message_ranges(turn.messages):
        indexes = [index for index in span if not _is_always_kept(turn.messages[index])]
        dropped.update(indexes)
        excess -= sum(estimate_parts_tokens(turn.messages[index].parts) for index in indexes)
        if excess <= 0:
            break
    if not dropped:
        return None
    messages = [message for index, message in enumerate(turn.messages) if index not in dropped]
    unsupported_fields = [*turn.unsupported_fields, UnsupportedField("truncation", TRUNCATED)]
    return replace(turn, messages=messages, unsupported_fields=unsupported_fields)


def _droppable_message_ranges(messages: Sequence[Message]) -> Iterator[range]:
    """Every user turn except the last, oldest first. Then every step of the last turn except its last step."""
    roles = [(index, message.role) for index, message in enumerate(messages) if message.role != "system"]
    changes = [(index, role) for (_, before), (index, role) in pairwise(roles) if before != role]
    turns = [0, *(index for index, role in changes if role == "user")]
    steps = [index for index, role in changes if role == "assistant" and index > turns[-1]]
    for starts in (turns, steps):
        for start, end in pairwise(starts):
            yield range(start, end)


def _is_always_kept(message: Message) -> bool:
    return message.role == "system" or overflow.has_summary(message)
