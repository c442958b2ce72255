"""The one way from a request to a model: decode, route, model, capabilities, admission, handler."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError
from gateway.core.selection import Selection
from gateway.core.settings import Settings
from gateway.core.turn import Turn
from gateway.handlers.stream import UpstreamStream
from gateway.pipeline.admission import build_plan
from gateway.pipeline.attachments import resolve_attachments
from gateway.pipeline.reply import Reply
from gateway.protocols.base import Decoded
from gateway.routing.rejected_parts import Attempts
from gateway.routing.route import Route
from gateway.routing.shelves import first_shelf
from gateway.routing.table import RouteTable
from gateway.transport.fetch import Fetcher

D = TypeVar("D")


class Pipeline:
    def __init__(self, settings: Settings, routes: RouteTable) -> None:
        self.settings = settings
        self.routes = routes
        self.fetcher = Fetcher()

    def decode(self, decode: Callable[[bytes, frozenset[str]], D], body: bytes) -> D:
        return decode(body, self.settings.ignored_fields)  # 1. Decode, losing nothing.

    async def run(self, request: Decoded, context: RequestContext) -> Reply:
        """Returns once the provider has accepted the request. The reply must then be closed."""
        route, selection = self.select(request.turn.model, context)
        exchange = await self.open(request.turn, route, selection, context)
        return Reply(exchange, request.writer(selection.model.alias, context.omitted), context, stream=request.stream)

    def select(self, model: str | None, context: RequestContext) -> tuple[Route, Selection]:
        route, alias = self.routes.resolve(model)  # 2. The route, and 3. the model.
        selection = context.select(route.select(alias, context.api_mode))  # 4. What they can do.
        if context.caller:
            context.caller.check_model(alias)
        self.routes.track(route, context)
        return route, selection

    async def open(self, turn: Turn, route: Route, selection: Selection, context: RequestContext) -> UpstreamStream:
        if context.caller:
            await context.caller.check_limits(turn, context)
        attempts = Attempts(route.refusals, selection, context.owner)
        while True:
            sent = attempts.prepare(turn)
            plan = build_plan(sent, selection)  # 5. Admit or refuse.
            if plan.pending_downloads:
                files = partial(first_shelf, self.routes, context)
                with context.cancel_scope:
                    turn = await resolve_attachments(turn, plan.pending_downloads, self.fetcher, files)
                continue
            context.rules, context.omitted = plan.rules, plan.omitted
            if context.caller:
                plan = context.caller.observe_plan(plan, context)
            try:
                with context.cancel_scope:
                    exchange = await route.handler.open(plan, context)  # 6. The one handler.
            except GatewayError as error:
                if attempts.retry_after_refusal(error, sent):
                    continue
                raise
            if not attempts.retry_after_acceptance():
                context.on_end.append(partial(attempts.learn_from, sent))
                return exchange
            await exchange.close()
