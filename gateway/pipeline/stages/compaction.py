"""The stages that replace a history with a summary: for `context_management`, and for `/responses/compact`."""

from collections.abc import Sequence

from msgspec.structs import replace

from gateway.core.context import RequestContext
from gateway.core.delta import CompactionDelta, Finish, FinishReason
from gateway.core.turn import CompactionSummary, Media, Message, Part, Text, Turn, UnsupportedField
from gateway.pipeline.reply import DeltaSource
from gateway.pipeline.sources import PrefixedSource, StaticSource
from gateway.pipeline.stages import overflow
from gateway.pipeline.stages.base import CallModel
from gateway.pipeline.stages.rules import SUPERSEDED
from gateway.pipeline.stages.summary_in_parts import read_summary
from gateway.pipeline.stages.token_estimates import estimate_turn_tokens

_LATEST_MESSAGE_LABEL = "\n\nThe user's latest message, word for word:\n\n"


async def summarise_only(call: CallModel, context: RequestContext, turn: Turn) -> DeltaSource:
    summary = await _generate_summary(call, context, turn)
    usage = [context.usage] if context.usage else []
    return StaticSource([CompactionDelta(summary), *usage, Finish(FinishReason.STOP)])


async def compact_above_threshold(
    threshold: int | None, call: CallModel, context: RequestContext, turn: Turn
) -> DeltaSource:
    """If the turn has about `threshold` tokens or more, calls the model for a summary and then for the answer."""
    turn = _drop_history_before_last_summary(turn)
    limit = threshold or overflow.context_window(context) * overflow.USABLE_SHARE
    if (
        turn.compact
        or estimate_turn_tokens(turn) < limit
        or not any(each.role == "assistant" for each in turn.messages)
    ):
        return await call(turn)

    # The compaction item follows this turn's input, and a client may drop everything before that item.
    # So the summary must include the input, and the user's latest message is too important to paraphrase.
    summary = await _generate_summary(call, context, turn)
    latest = [part for message in _new_user_messages(turn.messages) for part in message.parts]
    if text := "\n\n".join(part.text for part in latest if isinstance(part, Text)):
        summary += _LATEST_MESSAGE_LABEL + text
    instructions = [message for message in turn.messages if message.role == "system"]
    parts: list[Part] = [CompactionSummary(summary), *(part for part in latest if isinstance(part, Media))]
    answer = await call(replace(turn, messages=[*instructions, Message("user", parts, "input")]))
    return PrefixedSource([CompactionDelta(summary)], answer)


async def _generate_summary(call: CallModel, context: RequestContext, turn: Turn) -> str:
    options = replace(turn.options, max_output_tokens=None)  # The client's limit is for the answer.
    return await read_summary(await call(replace(turn, compact=True, options=options)), context)


def _drop_history_before_last_summary(turn: Turn) -> Turn:
    """A client that keeps its own history may send all of it, with our compaction item in the middle."""
    start = max((index for index, message in enumerate(turn.messages) if overflow.has_summary(message)), default=0)
    # A summary in `input` does not cover the stored history that the input continues.
    source = turn.messages[start].path.partition("[")[0] if start else ""
    kept = [each for each in turn.messages[:start] if each.role == "system" or not each.path.startswith(source)]
    if len(kept) == start:
        return turn
    unsupported_fields = [*turn.unsupported_fields, UnsupportedField("context_management", SUPERSEDED)]
    return replace(turn, messages=kept + turn.messages[start:], unsupported_fields=unsupported_fields)


def _new_user_messages(messages: Sequence[Message]) -> list[Message]:
    """The user's messages after the model's last one."""
    last_reply = max(index for index, message in enumerate(messages) if message.role == "assistant")
    return [message for message in messages[last_reply:] if message.role == "user"]
