"""Fitting a history into the model's window, as the client asked: by a summary, or by dropping its oldest turns."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from msgspec.structs import replace

from gateway.core.context import RequestContext
from gateway.core.delta import CompactionDelta, Delta, Failure, Usage
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.selection import Selection
from gateway.core.turn import CompactionSummary, Media, Message, Part, Text, Turn, UnsupportedField
from gateway.pipeline.reply import DeltaSource
from gateway.pipeline.run import Pipeline
from gateway.pipeline.sources import LazySource, PrefixedSource, add_usage
from gateway.pipeline.stages.history_parts import HistoryParts
from gateway.pipeline.stages.rules import SUPERSEDED, TRUNCATED
from gateway.pipeline.stages.weights import messages_weight, parts_weight, turn_weight
from gateway.protocols.responses.wire.request import Request
from gateway.routing.route import Route

_ROOMY = 0.8  # Of the window: what a history may fill, leaving room for the answer and for our error.
_SHRINK = 0.7  # What is left of a history after each overflow.
_MAX_OVERFLOWS = 8
_PART_SHARE = 0.6  # Of the window, or of what has just overflowed it: the size of one part of a long history.
_MAX_PARTS = 64
_VERBATIM = "\n\nThe user's latest message, word for word:\n\n"


class Fitting:
    def __init__(
        self, pipeline: Pipeline, request: Request, route: Route, selection: Selection, context: RequestContext
    ):
        self._pipeline = pipeline
        self._request = request
        self._route = route
        self._selection = selection
        self._context = context

    async def open(self, turn: Turn) -> DeltaSource:
        if not self._request.context_management:
            return await self._open(turn)
        turn = _since_summary(turn)
        thresholds = [wish.compact_threshold for wish in self._request.context_management if wish.compact_threshold]
        threshold = min(thresholds, default=self._selection.context_window * _ROOMY)
        if turn.compact or turn_weight(turn) < threshold or not any(each.role == "assistant" for each in turn.messages):
            return await self._open(turn)

        # The compaction follows this turn's input in the chain, and clients may drop all that precedes it.
        # So it must hold that input too, and what the user has just said is too important to paraphrase.
        summary, spent = await self.summary(turn)
        rules = self._context.rules
        latest = [part for message in _latest(turn.messages) for part in message.parts]
        if said := "\n\n".join(part.text for part in latest if isinstance(part, Text)):
            summary += _VERBATIM + said
        standing = [message for message in turn.messages if message.role == "system"]
        parts: list[Part] = [CompactionSummary(summary), *(part for part in latest if isinstance(part, Media))]
        source = await self._open(replace(turn, messages=[*standing, Message("user", parts, "input")]))
        self._context.rules = tuple(dict.fromkeys((*rules, *self._context.rules)))
        return PrefixedSource([CompactionDelta(summary)], source, self._context, spent)

    async def summary(self, turn: Turn) -> tuple[str, Usage | None]:
        # The client's limit is for the answer.
        source = await self._open(replace(turn, compact=True, options=replace(turn.options, max_output_tokens=None)))
        return await self._read_summary(source), self._context.usage

    async def _read_summary(self, source: DeltaSource) -> str:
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
        raise self._context.error or GatewayError(ErrorCode.PROVIDER_FAILURE, message)

    async def _open_summary(self, turn: Turn) -> DeltaSource:
        """A summary is the cure for an overflow, so it must not fail of one, and it must leave no turn unread."""
        weight, window = messages_weight(turn.messages), self._selection.context_window
        # Past the window it is not tried whole, because some servers cut a long input and report nothing.
        if weight <= window:
            try:
                return await self._open_if_it_fits(turn)
            except GatewayError as error:
                if error.code is not ErrorCode.CONTEXT_LENGTH_EXCEEDED:
                    raise
                self._context.error = None
        elif self._context.caller:
            await self._context.caller.check_limits(
                turn, self._context
            )  # A refusal must come before the stream starts.
        # Deferred, so that a stream starts and gets its heartbeats while the parts are summarised.
        return LazySource(partial(self._open_summary_in_parts, turn, min(weight, window)), self._context)

    async def _open_summary_in_parts(self, turn: Turn, too_heavy: float) -> DeltaSource:
        """Reads the summaries of all the parts but the last, and opens that one."""
        context, parts = self._context, HistoryParts(turn.messages)
        part_weight = max(too_heavy - parts.instructions_weight, too_heavy / 10) * _PART_SHARE
        options = replace(turn.options, max_output_tokens=None)
        spent: Usage | None = None
        rules, overflows, parts_left = context.rules, 0, _MAX_PARTS
        while overflows < _MAX_OVERFLOWS and not parts.all_taken and parts.unread_weight <= parts_left * part_weight:
            part = replace(turn, messages=parts.next_part(part_weight), options=options)
            context.usage = None
            try:
                source = await self._open_if_it_fits(part)
                if parts.all_taken:
                    return PrefixedSource([], source, context, spent)
                parts.accept(await self._read_summary(source))
                parts_left -= 1
            except GatewayError as error:
                if error.code is not ErrorCode.CONTEXT_LENGTH_EXCEEDED:
                    raise
                part_weight = min(part_weight, parts.put_back()) * _PART_SHARE
                overflows, context.error = overflows + 1, None
            finally:
                # The parts are paid for even if a later one fails.
                if context.usage:
                    spent = add_usage(spent, context.usage) if spent else context.usage
                context.usage = spent
                context.rules = rules = tuple(dict.fromkeys((*rules, *context.rules)))
        message = (
            f"The history does not fit the model's window, even when it is summarised in {_MAX_PARTS} parts. "
            "Shorten the instructions, or choose a model with a larger window."
        )
        raise GatewayError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message)

    async def _open(self, turn: Turn) -> DeltaSource:
        if turn.compact:
            return await self._open_summary(turn)
        if self._request.truncation != "auto":
            return await self._pipeline.open(turn, self._route, self._selection, self._context)
        for _ in range(_MAX_OVERFLOWS):
            try:
                return await self._open_if_it_fits(turn)
            except GatewayError as error:
                if error.code is not ErrorCode.CONTEXT_LENGTH_EXCEEDED or not (shorter := self._shortened(turn)):
                    raise
                turn, self._context.error = shorter, None
        return await self._open_if_it_fits(turn)

    async def _open_if_it_fits(self, turn: Turn) -> DeltaSource:
        """Some providers accept a request, and tell of the overflow in its first frames."""
        exchange = await self._pipeline.open(turn, self._route, self._selection, self._context)
        try:
            while not (deltas := await exchange.read()):
                pass
        except BaseException:
            await exchange.close()
            raise
        if isinstance(failure := deltas[0], Failure) and failure.error.code is ErrorCode.CONTEXT_LENGTH_EXCEEDED:
            raise failure.error
        return PrefixedSource(deltas, exchange, self._context)

    def _shortened(self, turn: Turn) -> Turn | None:
        weight = turn_weight(turn)
        excess = weight - min(weight * _SHRINK, self._selection.context_window * _ROOMY)
        dropped: set[int] = set()
        for span in _droppable(turn.messages):
            indexes = [index for index in span if not _is_kept(turn.messages[index])]
            dropped.update(indexes)
            excess -= sum(parts_weight(turn.messages[index].parts) for index in indexes)
            if excess <= 0:
                break
        if not dropped:
            return None
        messages = [message for index, message in enumerate(turn.messages) if index not in dropped]
        return replace(
            turn,
            messages=messages,
            unsupported_fields=[*turn.unsupported_fields, UnsupportedField("truncation", TRUNCATED)],
        )


def _since_summary(turn: Turn) -> Turn:
    """A client that keeps its own history may send all of it, with our compaction in the middle."""
    start = max((index for index, message in enumerate(turn.messages) if _is_summary(message)), default=0)
    # A summary in the input says nothing of the stored chain that the input continues.
    source = turn.messages[start].path.partition("[")[0] if start else ""
    kept = [each for each in turn.messages[:start] if each.role == "system" or not each.path.startswith(source)]
    if len(kept) == start:
        return turn
    asides = [*turn.unsupported_fields, UnsupportedField("context_management", SUPERSEDED)]
    return replace(turn, messages=kept + turn.messages[start:], unsupported_fields=asides)


def _latest(messages: Sequence[Message]) -> list[Message]:
    """What the user has said since the model last spoke."""
    spoke = max(index for index, message in enumerate(messages) if message.role == "assistant")
    return [message for message in messages[spoke:] if message.role == "user"]


def _droppable(messages: Sequence[Message]) -> Iterator[range]:
    """Each turn but the last, oldest first. Then, for an agent's one long turn, each of its steps but the last."""
    roles = [(index, message.role) for index, message in enumerate(messages) if message.role != "system"]
    changes = [(index, before, role) for (_, before), (index, role) in pairwise(roles) if before != role]
    turns = [0, *(index for index, _, role in changes if role == "user")]
    steps = [index for index, _, role in changes if role == "assistant" and index > turns[-1]]
    for starts in (turns, steps):
        for start, end in pairwise(starts):
            yield range(start, end)


def _is_kept(message: Message) -> bool:
    return message.role == "system" or _is_summary(message)


def _is_summary(message: Message) -> bool:
    return any(isinstance(part, CompactionSummary) and part.text is not None for part in message.parts)
