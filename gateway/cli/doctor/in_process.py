"""`InProcessGateway`: the real app, run inside the doctor's process without a socket. It serves one alias at a time."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryDirectory

import httpx
from msgspec import Struct
from msgspec.structs import replace

from gateway.cli.doctor.client import CheckReply, CheckRequest, Client
from gateway.cli.doctor.report import RequestCounts
from gateway.config.settings import read_settings
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import GatewayError
from gateway.core.plan import Plan, Postprocessor
from gateway.core.profile import Model, Profile
from gateway.core.selection import Selection
from gateway.diagnostics.provider_text import message_with_provider_text
from gateway.handlers.base import Handler
from gateway.handlers.stream import UpstreamStream
from gateway.routing.route import Route
from gateway.routing.table import RouteTable
from gateway.server.app import App


class ModelUnderTest(Struct, frozen=True):
    """An alias to test. `profile` and `model` may differ from the configured ones, to try other settings."""

    route: Route  # The configured route. Requests use its connections and its token.
    profile: Profile
    model: Model
    selection: Selection  # As configured.

    @classmethod
    def of(cls, route: Route, alias: str) -> "ModelUnderTest":
        selection = route.select(alias, None)
        # The doctor reports what the model does, so a recovery must not hide a mistake.
        policy = replace(selection.model.policy, validate_tool_calls=True, recover_replies=False)
        return cls(route, route.profile, replace(selection.model, policy=policy), selection)


class _PipelineOverrides(Struct, frozen=True):
    handler: Handler
    first_postprocessor: Postprocessor | None
    recover: bool


class InProcessGateway:
    _options: _PipelineOverrides  # For the current request. The doctor sends one request at a time.
    _context: RequestContext | None

    def __init__(self, environment: Environment, counts: RequestCounts, data_dir: str) -> None:
        self._environment = environment
        self._counts = counts
        self._routes = RouteTable([], environment)
        # The app gets none of the operator's variables, so it does not need their key or touch their database.
        # It has a key of its own, because an app with no key accepts only connections from a real local socket.
        key = secrets.token_hex()
        app_environment = Environment(
            {"GATEWAY_DATA_DIR": data_dir, "GATEWAY_API_KEY": key, "GATEWAY_FAILURE_RETENTION_DAYS": "0"}
        )
        self.app = App(app_environment, read_settings(app_environment), self._routes, send_plan=self._send_plan)
        self.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(self.app),
            base_url="http://localhost",
            headers={"authorization": f"Bearer {key}"},
            trust_env=False,
        )

    async def send(
        self,
        target: ModelUnderTest,
        client: Client,
        request: CheckRequest,
        *,
        first_postprocessor: Postprocessor | None = None,
        recover: bool = True,
    ) -> CheckReply:
        """`first_postprocessor` runs before the gateway's own postprocessors.

        If `recover` is false, a request whose state the provider rejects is not sent again without that state.
        """
        alias, profile = target.model.alias, replace(target.profile, models=(target.model,), dynamic=False)
        # An unchanged route would remember what the provider rejected, and one case would affect the next.
        self._routes.replace([], self._environment)
        self._routes.replace([profile], self._environment)
        self._options = _PipelineOverrides(target.route.handler, first_postprocessor, recover)
        max_tokens = min(request.max_tokens, target.selection.output_limit or request.max_tokens)
        body = client.body(alias, replace(request, max_tokens=max_tokens))
        self._context = None
        reply = client.read(alias, request, await self.http.post(client.path, json=body))
        if reply.error and self._context and self._context.error:
            reply.error.message = message_with_provider_text(self._context.error)
        return reply

    async def _send_plan(self, route: Route, plan: Plan, context: RequestContext) -> UpstreamStream:
        """Sends through the configured route and not through `route`, so that the whole run needs only one token."""
        options, self._context = self._options, context
        if options.first_postprocessor:
            plan = replace(plan, postprocessors=(options.first_postprocessor, *plan.postprocessors))
        self._counts.sent += 1
        try:
            return await options.handler.open(plan, context)
        except GatewayError as error:
            if not options.recover:
                error.recovery = None
            raise


@asynccontextmanager
async def run_in_process_gateway(environment: Environment, counts: RequestCounts) -> AsyncIterator[InProcessGateway]:
    with TemporaryDirectory() as data_dir:
        gateway = InProcessGateway(environment, counts, data_dir)
        async with gateway.app.running(), gateway.http:
            yield gateway
