"""`InProcessGateway`: the real app, in this process and on no socket, serving one alias at a time."""

import dataclasses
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
from gateway.core.plan import DeltaStage, Plan
from gateway.core.profile import Model, Profile
from gateway.core.selection import Selection
from gateway.handlers.auth.base import UpstreamAuth
from gateway.handlers.base import Handler
from gateway.handlers.stream import UpstreamStream
from gateway.pipeline.run import Pipeline
from gateway.routing.route import Route
from gateway.routing.table import RouteTable
from gateway.server.app import App


class ModelUnderTest(Struct, frozen=True):
    """An alias under trial. Its profile and model may differ from the route's, whose connections and token it uses."""

    route: Route
    profile: Profile
    model: Model
    selection: Selection  # As the operator has it.

    @classmethod
    def of(cls, route: Route, alias: str) -> "ModelUnderTest":
        selection = route.select(alias, None)
        policy = replace(selection.model.policy, validate_tool_calls=True)
        return cls(route, route.profile, replace(selection.model, policy=policy), selection)


class InProcessGateway:
    def __init__(
        self, pipeline: Pipeline, http: httpx.AsyncClient, environment: Environment, counts: RequestCounts
    ) -> None:
        self._pipeline = pipeline
        self._http = http
        self._environment = environment
        self._counts = counts

    async def send(
        self,
        target: ModelUnderTest,
        client: Client,
        request: CheckRequest,
        *,
        first: DeltaStage | None = None,
        mend: bool = True,
    ) -> CheckReply:
        """`first` runs ahead of the gateway's own stages. Without `mend`, refused state is not dropped and retried."""
        alias, profile = target.model.alias, replace(target.profile, models=(target.model,), dynamic=False)
        routes = self._pipeline.routes = RouteTable([profile], self._environment)
        routes.all[0].handler = _Tap(target.route.handler, self._counts, first, mend)
        request = replace(
            request, max_tokens=min(request.max_tokens, target.selection.output_limit or request.max_tokens)
        )
        return client.read(alias, request, await self._http.post(client.path, json=client.body(alias, request)))


@asynccontextmanager
async def start_gateway(environment: Environment, counts: RequestCounts) -> AsyncIterator[InProcessGateway]:
    with TemporaryDirectory() as folder:
        # The app gets none of the operator's variables, so it does not need their key or touch their database.
        # It has a key of its own, because an app with no key accepts only connections from a real local socket.
        key = secrets.token_hex()
        own = Environment({"GATEWAY_DATA_DIR": folder, "GATEWAY_API_KEY": key})
        app = App(own, read_settings(own), RouteTable([], environment))
        http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost", trust_env=False)
        http.headers["authorization"] = f"Bearer {key}"
        async with app.running(), http:
            yield InProcessGateway(app.services.pipeline, http, environment, counts)


class _Tap(Handler):
    """Stands before a route's handler, and counts what is sent through it."""

    def __init__(self, handler: Handler, counts: RequestCounts, first: DeltaStage | None, mend: bool) -> None:
        self.kind, self.profile, self.provider, self.queue = handler.kind, handler.profile, handler.provider, None
        self._handler = handler
        self._counts = counts
        self._first = (first,) if first else ()
        self._mend = mend

    def _create_auth(self, environment: Environment) -> UpstreamAuth:
        return self._handler.auth

    async def open(self, plan: Plan, context: RequestContext) -> UpstreamStream:
        self._counts.sent += 1
        try:
            return await self._handler.open(dataclasses.replace(plan, stages=(*self._first, *plan.stages)), context)
        except GatewayError as error:
            if not self._mend:
                error.recovery = None
            raise

    async def close(self) -> None:
        """The handler is its own route's to close."""
