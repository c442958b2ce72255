"""`Handler`: sends one profile's requests. It waits for a concurrency slot, authenticates, sends and retries."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import msgspec

from gateway.core.attempts import Attempts
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.core.plan import Plan, UpstreamRequest
from gateway.core.profile import Model, Profile
from gateway.core.secrets import register_secret
from gateway.core.selection import HandlerKind
from gateway.handlers.auth.base import UpstreamAuth, read_extra_headers
from gateway.handlers.error_response import read_error_response
from gateway.handlers.stream import UpstreamStream
from gateway.providers import provider_for
from gateway.providers.model_list import ModelList
from gateway.transport.base import Transport, UpstreamResponse, WrapTransport, read_body
from gateway.transport.concurrency import ConcurrencyLimiter
from gateway.transport.http import HttpTransport
from gateway.transport.retry import with_retries
from gateway.transport.tls import create_tls_context

_JSON = {"content-type": "application/json"}


class Handler(ABC):
    kind: HandlerKind
    trust_hint = "If it uses a private CA, set the profile's ca_bundle_file to that CA's certificate."

    def __init__(self, profile: Profile, environment: Environment, wrap_transport: WrapTransport | None) -> None:
        self.profile = profile
        self.provider = provider_for(profile.kind)
        self.queue = ConcurrencyLimiter(profile.concurrency) if profile.concurrency else None
        self.model_queues = {
            model.alias: ConcurrencyLimiter(model.concurrency) for model in profile.models if model.concurrency
        }
        self._create_stream: Callable[..., UpstreamStream] = UpstreamStream
        self._tls = create_tls_context(profile.tls, environment.text(profile.tls.key_password_env))
        self._environment = environment
        self._wrap_transport = wrap_transport
        self._transports: list[Transport] = []
        self._api = self._create_transport(profile.base_url)
        self.auth = self._create_auth(environment)
        for name in profile.secret_variables():
            register_secret(environment.text(name))

    @abstractmethod
    def _create_auth(self, environment: Environment) -> UpstreamAuth: ...

    def start(self) -> None:  # noqa: B027
        """Starts the handler's background work, if it has any. A second call does nothing."""

    async def open(self, plan: Plan, context: RequestContext) -> UpstreamStream:
        """Returns when the provider has accepted the request. The stream must then be closed."""
        model = plan.selection.model
        send = partial(self._post_with_retries, model, context.attempts)
        slots = await self._acquire_slots(model, context)
        try:
            response = await send(plan.upstream_request)
            return self._create_stream(plan, response, context, send=send, release_slots=partial(_release_slots, slots))
        except BaseException:
            _release_slots(slots)
            raise

    async def post(self, request: UpstreamRequest, model: Model, context: RequestContext) -> bytes:
        """Like `open`, for a reply that is read whole: a token count or embeddings."""
        send = partial(self._post_with_retries, model, context.attempts, request)
        try:
            with context.cancel_scope:
                return await self._send_in_slot_and_read_body(send, model, context)
        except GatewayError as error:
            raise context.apply_provider_error_hook(error) from None

    async def call_non_model_endpoint(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None = None
    ) -> bytes:
        """A request that reaches no model, such as one for a file. It too takes one of the account's slots."""
        send = partial(self.request, method, url, headers, content)
        return await self._send_in_slot_and_read_body(
            partial(with_retries, send, self.profile.retries, Attempts()), None, None
        )

    async def list_models(self, previous: ModelList) -> ModelList:
        """The models that the account can use. `previous` is the last result."""
        return await self.provider.list_models(
            self.profile, lambda url, body: self.call_non_model_endpoint(*_json_request_arguments(url, body)), previous
        )

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, timeout: float | None = None
    ) -> UpstreamResponse:
        """One authenticated attempt, with no slot and no retry. Raises unless the status is 200."""
        credential = await self.auth.headers()
        extra = read_extra_headers(self.profile, self._environment)
        headers = {**self.provider.headers, **credential, **headers, **extra}
        if query := self.profile.query:
            url += f"&{query}" if "?" in url else f"?{query}"
        response = await self._api.send(method, url, headers, content, timeout=timeout or self.profile.timeout)
        if response.status_code != 200:
            raise await self._map_error_response(response, credential, content)
        return response

    async def close(self) -> None:
        self.auth.close()
        for transport in self._transports:
            await transport.close()

    async def _acquire_slots(self, model: Model | None, context: RequestContext | None) -> list[ConcurrencyLimiter]:
        started, slots = time.monotonic(), []
        try:
            # The model's queue comes first, so that a request that waits there holds none of the account's slots.
            for queue in (self.model_queues.get(model.alias) if model else None, self.queue):
                if queue:
                    await queue.acquire()
                    slots.append(queue)
        except BaseException:
            _release_slots(slots)
            raise
        if context:
            context.queue_seconds += time.monotonic() - started
        return slots

    async def _send_in_slot_and_read_body(
        self, send: Callable[[], Awaitable[UpstreamResponse]], model: Model | None, context: RequestContext | None
    ) -> bytes:
        slots = await self._acquire_slots(model, context)
        try:
            return await read_body(await send())
        finally:
            _release_slots(slots)

    async def _post_with_retries(self, model: Model, attempts: Attempts, request: UpstreamRequest) -> UpstreamResponse:
        async def attempt() -> UpstreamResponse:
            started = time.monotonic()
            try:
                response = await self._post_once(request, model.timeout)
            except GatewayError as error:
                attempts.record(request.url, time.monotonic() - started, error.provider_status, error)
                raise
            attempts.record(request.url, time.monotonic() - started, response.status_code, None)
            return response

        attempts.bodies.append(request.body)
        return await with_retries(attempt, self.profile.retries, attempts)

    async def _post_once(
        self, request: UpstreamRequest, timeout: float | None, file_id_of: Callable[[Any], str] | None = None
    ) -> UpstreamResponse:
        if request.preflight:
            request = await request.preflight(request, partial(self._fetch_within_attempt, timeout))
        content = msgspec.json.encode(request.body, enc_hook=file_id_of)
        return await self.request("POST", request.url, {**_JSON, **request.headers}, content, timeout)

    async def _fetch_within_attempt(self, timeout: float | None, url: str, body: dict[str, Any] | None) -> bytes:
        """A part of the current attempt, which has a slot already and is retried as a whole."""
        return await read_body(await self.request(*_json_request_arguments(url, body), timeout))

    async def _map_error_response(
        self, response: UpstreamResponse, credential: Mapping[str, str], content: bytes | None
    ) -> GatewayError:
        error = self.provider.map_error(await read_error_response(response, content))
        error.provider_status = response.status_code
        if response.status_code == 401 and self.auth.invalidate_credential(credential):
            error.recovery = Recovery.NEW_TOKEN
        if error.code is ErrorCode.CREDENTIAL_UNAVAILABLE:
            error.message = f"{error.message.removesuffix('.')}. {self.auth.describe_credential_source()}"
        return error

    def _create_transport(self, url: str, name: str | None = None) -> Transport:
        name, network = name or self.provider.display_name, self.profile.network
        transport: Transport = HttpTransport(url, name=name, network=network, tls=self._tls, trust_hint=self.trust_hint)
        if self._wrap_transport:
            transport = self._wrap_transport(self.profile, transport)
        self._transports.append(transport)
        return transport


def _json_request_arguments(url: str, body: dict[str, Any] | None) -> tuple[str, str, Mapping[str, str], bytes | None]:
    return ("GET", url, {}, None) if body is None else ("POST", url, _JSON, msgspec.json.encode(body))


def _release_slots(slots: list[ConcurrencyLimiter]) -> None:
    while slots:
        slots.pop().release()
