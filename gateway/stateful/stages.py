"""Which pipeline stages a Responses request needs, and the stages that only this API has."""

from collections.abc import Awaitable, Callable
from functools import partial

from gateway.core.context import RequestContext
from gateway.core.delta import Finish, FinishReason
from gateway.core.turn import Turn
from gateway.pipeline.admission import build_plan
from gateway.pipeline.reply import DeltaSource
from gateway.pipeline.run import record_plan_in_context
from gateway.pipeline.sources import LazySource, StaticSource
from gateway.pipeline.stages.base import CallModel, RequestStage
from gateway.pipeline.stages.compaction import compact_above_threshold, summarise_only
from gateway.pipeline.stages.summary_in_parts import summarise_in_parts_if_needed
from gateway.pipeline.stages.truncation import truncate_on_overflow
from gateway.protocols.responses.decode import CompactionRequest, ResponsesRequest, is_warm_up
from gateway.stateful.storing import PendingResponse


def optional_stages(decoded: ResponsesRequest) -> list[RequestStage]:
    """The stages, outermost first. Most requests need none."""
    request = decoded.request
    if isinstance(decoded, CompactionRequest):
        return [summarise_only, summarise_in_parts_if_needed]
    if is_warm_up(request):
        return [warm_up]
    stages: list[RequestStage] = []
    if request.background:
        stages.append(defer_model_call)
    if request.context_management:
        thresholds = [entry.compact_threshold for entry in request.context_management if entry.compact_threshold]
        stages.append(partial(compact_above_threshold, min(thresholds, default=None)))
    if request.context_management or decoded.turn.compact:
        stages.append(summarise_in_parts_if_needed)
    if request.truncation == "auto":
        stages.append(truncate_on_overflow)
    return stages


class HistoryLoader:
    """Puts the earlier items before the request's own. Afterwards `pending` has what is needed to store the reply."""

    pending: PendingResponse

    def __init__(self, load: Callable[[RequestContext], Awaitable[tuple[Turn, PendingResponse]]]) -> None:
        self._load = load

    async def __call__(self, context: RequestContext) -> Turn:
        turn, self.pending = await self._load(context)
        return turn


async def defer_model_call(call: CallModel, context: RequestContext, turn: Turn) -> DeltaSource:
    """For `background: true`. It checks the turn now, so that a refusal is an HTTP error and not a failed job."""
    assert context.selection
    await context.caller.admit_request(turn, context)
    record_plan_in_context(build_plan(turn, context.selection), context)
    return LazySource(partial(call, turn), context)


async def warm_up(call: CallModel, context: RequestContext, turn: Turn) -> DeltaSource:
    """For `generate: false`. The turn becomes part of the history, and the model is not called."""
    context.caller.check_tools_and_files(turn)
    return StaticSource([Finish(FinishReason.STOP)])
