"""`LiveProvider`: sends the requests of `--shrink` through the operator's own route, and counts them."""

import re
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from gateway.config.profiles import configured_profiles
from gateway.core.context import RequestContext
from gateway.core.delta import Delta, Failure
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, ErrorCode, GatewayError
from gateway.core.plan import Plan
from gateway.core.profile import ApiMode, Profile, Retries
from gateway.core.turn import Turn
from gateway.diagnostics.provider_text import message_with_provider_text, provider_text
from gateway.pipeline.admission import build_plan
from gateway.routing.table import RouteTable
from gateway.telemetry import finish_request
from gateway.transport.base import Transport, UpstreamResponse
from gateway.transport.recording import is_token_url

MAX_REQUESTS = 40
_REJECTION_STATUSES = (None, 400, 404, 413, 415, 422, 500)  # None is for an error inside a stream.
_MIN_SHARED_WORDS = 0.6


class SearchStopped(Exception):
    """Its text says why."""


class LiveProvider:
    def __init__(
        self, environment: Environment, alias: str, api_mode: ApiMode | None, tool_history_format: str | None
    ) -> None:
        self._tool_history_format = tool_history_format
        self.sent = 0
        self.searching = True
        self.rejection: GatewayError | None = None  # Of the smallest request so far.
        self._answers: dict[bytes, bool] = {}
        profiles = [replace(profile, retries=Retries(times=0)) for profile in configured_profiles(environment)]
        self._routes = RouteTable(
            profiles, environment, lambda profile, inner: _RequestLimitTransport(self, profile, inner)
        )
        try:
            self._route, alias = self._routes.resolve(alias)
        except GatewayError:
            raise ConfigError(
                "Your routes do not have the capture's model. Give --config, --provider or --model."
            ) from None
        if missing := self._route.handler.auth.missing_credential_message():
            raise ConfigError(missing)
        self.selection = self._route.select(alias, api_mode)

    async def is_rejected(self, turn: Turn) -> bool:
        """Whether the provider rejects the turn for the same reason as the first one that it rejected."""
        try:
            plan = build_plan(turn, self.selection, self._tool_history_format)
        except GatewayError as error:
            if self.rejection is None:
                raise SearchStopped(f"The gateway itself refuses the request on this route. {error.message}") from None
            return False
        if plan.pending_downloads:
            raise SearchStopped("This route needs an attachment in another form. Use the route of the capture.")
        key = msgspec.json.encode(plan.upstream_request.body, enc_hook=lambda upload: hash(upload.data))
        if key not in self._answers:
            self._answers[key] = self._record_if_same_rejection(await self._send_and_get_error(plan))
        return self._answers[key]

    async def close(self) -> None:
        self.searching = False  # The requests that delete uploads are not counted.
        for route in self._routes.all:
            await route.handler.close()

    async def _send_and_get_error(self, plan: Plan) -> GatewayError | None:
        """The reply is closed at its first output, so an accepted request costs little more than its input."""
        context = RequestContext()
        deltas: list[Delta] = []
        try:
            stream = await self._route.handler.open(plan, context)
            try:
                while not (deltas or stream.finished):
                    deltas = await stream.read()
            finally:
                await stream.close()
        except GatewayError as error:
            return error
        finally:
            finish_request(context, "POST", "-", 0)
        return next((each.error for each in deltas if isinstance(each, Failure) and each.error.provider_body), None)

    def _record_if_same_rejection(self, error: GatewayError | None) -> bool:
        if error is None:
            return False
        is_about_request = error.provider_status in _REJECTION_STATUSES and error.provider_body is not None
        if not is_about_request or error.code is ErrorCode.CREDENTIAL_UNAVAILABLE or error.status in (402, 429):
            raise SearchStopped(message_with_provider_text(error))
        if first := self.rejection:
            old, new = _words_without_ids(first), _words_without_ids(error)
            if first.provider_status != error.provider_status or len(old & new) < _MIN_SHARED_WORDS * len(old | new):
                return False
        self.rejection = error
        return True


class _RequestLimitTransport:
    def __init__(self, owner: LiveProvider, profile: Profile, transport: Transport) -> None:
        self._owner = owner
        self._profile = profile
        self._transport = transport

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> UpstreamResponse:
        if self._owner.searching and not is_token_url(self._profile, url):
            if self._owner.sent >= MAX_REQUESTS:
                raise SearchStopped(f"The search reached its limit of {MAX_REQUESTS} requests.")
            self._owner.sent += 1
        return await self._transport.send(method, url, headers, content, timeout=timeout)

    async def close(self) -> None:
        await self._transport.close()


def _words_without_ids(error: GatewayError) -> set[str]:
    """Without numbers and ids, which change as the request shrinks."""
    return set(re.findall(r"\b[^\W\d]+\b", provider_text(error.provider_body or b"")))
