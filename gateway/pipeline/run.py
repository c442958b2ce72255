"""The one way from a request to a model: decode, route, model, capabilities, admission, handler."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gateway.core.context import Context
from gateway.core.errors import GatewayError
from gateway.core.selection import Selection
from gateway.core.settings import Settings
from gateway.core.turn import Turn
from gateway.handlers.stream import Exchange
from gateway.pipeline.admission import admit
from gateway.pipeline.attachments import with_fetched
from gateway.pipeline.reply import Reply
from gateway.protocols.base import Decoded
from gateway.routing.rejected_parts import Attempts
from gateway.routing.route import Route
from gateway.routing.shelves import first_shelf
from gateway.routing.table import Routes
from gateway.transport.fetch import Fetcher

D = TypeVar("D")


class Pipeline:
    def __init__(self, settings: Settings, routes: Routes) -> None:
        self.settings = settings
        self.routes = routes
        self.fetcher = Fetcher()

    def decode(self, decode: Callable[[bytes, frozenset[str]], D], body: bytes) -> D:
        return decode(body, self.settings.ignored_fields)  # 1. Decode, losing nothing.

    async def run(self, request: Decoded, context: Context) -> Reply:
        """Returns once the provider has accepted the request. The reply must then be closed."""
        route, selection = self.select(request.turn.model, context)
        exchange = await self.open(request.turn, route, selection, context)
        return Reply(exchange, request.writer(selection.model.alias, context.omitted), context, stream=request.stream)

    def select(self, model: str | None, context: Context) -> tuple[Route, Selection]:
        route, alias = self.routes.choose(model)  # 2. The route, and 3. the model.
        selection = context.select(route.select(alias, context.api_mode))  # 4. What they can do.
        if context.grant:
            context.grant.permit(alias)
        self.routes.hold(route, context)
        return route, selection

    async def open(self, turn: Turn, route: Route, selection: Selection, context: Context) -> Exchange:
        if context.grant:
            await context.grant.admit(turn, context)
        attempts = Attempts(route.refusals, selection, context.owner)
        while True:
            sent = attempts.prepare(turn)
            plan = admit(sent, selection)  # 5. Admit or refuse.
            if plan.fetches:
                files = partial(first_shelf, self.routes, context)
                with context.brake:
                    turn = await with_fetched(turn, plan.fetches, self.fetcher, files)
                continue
            context.rules, context.omitted = plan.rules, plan.omitted
            if context.grant:
                plan = context.grant.watched(plan, context)
            try:
                with context.brake:
                    exchange = await route.handler.open(plan, context)  # 6. The one handler.
            except GatewayError as error:
                if attempts.retry_after_refusal(error, sent):
                    continue
                raise
            if not attempts.retry_after_acceptance():
                context.on_end.append(partial(attempts.learn_from, sent))
                return exchange
            await exchange.close()
