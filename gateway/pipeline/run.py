"""The steps of a request. Every endpoint that reaches a model runs them."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError
from gateway.core.plan import Plan
from gateway.core.recording import current_recording
from gateway.core.selection import Selection
from gateway.core.turn import Turn
from gateway.handlers.stream import UpstreamStream
from gateway.pipeline.admission import build_plan, with_cache_key
from gateway.pipeline.attachments import resolve_attachments
from gateway.pipeline.reply import Reply
from gateway.pipeline.stages.ask_again import ask_again_after_mistake
from gateway.pipeline.stages.base import CallModel, RequestStage
from gateway.protocols.base import Decoded
from gateway.routing.rejected_parts import RejectionRecovery
from gateway.routing.route import Route
from gateway.routing.table import RouteTable
from gateway.transport.fetch import Fetcher
from gateway.transport.recording import RecordingFetcher

# Sends a plan to the provider. `gateway doctor` passes its own, which observes the calls.
SendPlan = Callable[[Route, Plan, RequestContext], Awaitable[UpstreamStream]]
LoadTurn = Callable[[RequestContext], Awaitable[Turn]]


def send_to_route(route: Route, plan: Plan, context: RequestContext) -> Awaitable[UpstreamStream]:
    return route.handler.open(plan, context)


class Pipeline:
    def __init__(self, routes: RouteTable, send_plan: SendPlan = send_to_route) -> None:
        self.routes = routes
        self._send_plan = send_plan
        self.fetcher = Fetcher()

    async def run(
        self,
        request: Decoded,
        context: RequestContext,
        stages: Sequence[RequestStage] = (),
        load_turn: LoadTurn | None = None,
    ) -> Reply:
        """Returns when the provider has accepted the request. The reply must then be closed.

        `stages` wrap the call to the model, and the first is the outermost. `load_turn` gives the turn with its
        stored history.
        """
        turn = request.turn
        if load_turn and turn.model in self.routes.pools:  # A pool's choice depends on how the history starts.
            turn, load_turn = await load_turn(context), None
        route, selection = self.select(turn, context)
        call: CallModel = partial(self._call_model, route, selection, context)
        # Only a turn that offers tools is asked again. A stored history or another stage may still add tools.
        if selection.model.policy.recover_replies and (turn.offers_client_tools or load_turn or stages):
            stages = (*stages, ask_again_after_mistake)
        for stage in reversed(stages):
            call = partial(stage, call, context)
        source = await call(await load_turn(context) if load_turn else turn)
        return Reply(source, request.writer(selection.alias, context.omitted), context, stream=request.stream)

    def select(self, turn: Turn, context: RequestContext) -> tuple[Route, Selection]:
        """Chooses the route and the model. They never change for this request."""
        if pool := self.routes.pools.get(turn.model or ""):
            route, selection = pool.choose(turn, context)
        else:
            route, alias = self.routes.resolve(turn.model)
            selection = route.select(alias, context.api_mode)
        context.set_selection(selection)
        context.caller.check_model(selection.alias)
        self.routes.track(route, context)
        return route, selection

    async def _call_model(
        self, route: Route, selection: Selection, context: RequestContext, turn: Turn
    ) -> UpstreamStream:
        await context.caller.admit_request(turn, context)
        turn = with_cache_key(turn, selection, context.owner)
        recovery = RejectionRecovery(route.rejected_parts, route.tool_history_formats, selection, context)
        while True:
            await context.yield_if_large()
            sent = recovery.without_rejected_parts(turn)
            # It raises if the route cannot serve the turn.
            plan = await context.run_on_thread_if_large(build_plan, sent, selection, recovery.tool_history_format)
            if plan.pending_downloads:
                turn = await self.download_and_convert_attachments(turn, plan, context)
                continue
            try:
                with context.cancel_scope:
                    await context.yield_if_large()
                    stream = await self._send_plan(route, context.caller.add_reply_hooks(plan, context), context)
            except GatewayError as error:
                if recovery.should_retry_after_rejection(error, sent):
                    continue
                record_plan_in_context(plan, context)
                raise context.apply_provider_error_hook(error) from None
            if not recovery.should_retry_after_acceptance(sent):
                record_plan_in_context(plan, context)
                context.on_end.append(partial(recovery.remember_parts_rejected_in_stream, sent))
                return stream
            await stream.close()

    async def download_and_convert_attachments(self, turn: Turn, plan: Plan, context: RequestContext) -> Turn:
        with context.cancel_scope:
            find_files = partial(self.routes.file_store, context)
            recording = current_recording.get()
            fetcher = RecordingFetcher(self.fetcher, recording) if recording else self.fetcher
            return await resolve_attachments(turn, plan.pending_downloads, fetcher, find_files)


def record_plan_in_context(plan: Plan, context: RequestContext) -> None:
    """Records what the plan ignored or left out, for the reply and the log."""
    context.add_rules(plan.rules)
    context.omitted, context.plan = plan.omitted, plan
