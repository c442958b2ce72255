"""`Handler`: one profile's connections and queue, and the way from a plan to an accepted request."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import httpx
import msgspec

from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.plan import Plan, UpstreamRequest
from gateway.core.profile import Profile
from gateway.core.selection import HandlerKind
from gateway.handlers.stream import UpstreamStream
from gateway.providers import provider_for
from gateway.providers.errors import ErrorResponse
from gateway.transport.concurrency import ConcurrencyLimiter
from gateway.transport.http import HttpTransport, read_body
from gateway.transport.retry import with_retries
from gateway.transport.tls import tls_context

JSON = {"content-type": "application/json"}
_MAX_ERROR_BODY = 64 * 1024


class Handler(ABC):
    kind: HandlerKind
    trust_hint = "If it uses a private CA, give that as the profile's ca_bundle_file."

    def __init__(self, profile: Profile, environment: Environment) -> None:
        self.profile = profile
        self.provider = provider_for(profile.kind)
        self.queue = ConcurrencyLimiter(profile.concurrency) if profile.concurrency else None
        self.model_queues = {
            model.alias: ConcurrencyLimiter(model.concurrency) for model in profile.models if model.concurrency
        }
        self._environment = environment
        self._new_exchange: Callable[..., UpstreamStream] = UpstreamStream
        self._tls = tls_context(profile.tls, environment.text(profile.tls.key_password_env))
        self._upstreams: list[HttpTransport] = []
        self._api = self._connect(profile.base_url)

    @abstractmethod
    def missing_credential(self) -> str | None:
        """What to set, if the profile has no credential."""

    @abstractmethod
    async def request(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, timeout: float | None = None
    ) -> httpx.Response:
        """One attempt, with the credential. It gives an accepted request, or raises."""

    async def open(self, plan: Plan, context: RequestContext) -> UpstreamStream:
        """Returns once the provider has accepted the request. The exchange must then be closed."""
        model = plan.selection.model
        send = partial(self._send_with_retries, timeout=model.timeout)
        held: list[ConcurrencyLimiter] = []
        try:
            waited = time.monotonic()
            # The model's queue comes first, so that waiting in it holds none of the account's slots.
            for queue in (self.model_queues.get(model.alias), self.queue):
                if queue:
                    await queue.acquire()
                    held.append(queue)
            context.queue_seconds += time.monotonic() - waited
            response = await send(plan.upstream_request)
            return self._new_exchange(plan, response, context, send=send, leave=partial(_leave, held))
        except BaseException:
            _leave(held)
            raise

    async def call(self, method: str, url: str, headers: Mapping[str, str], content: bytes | None = None) -> bytes:
        """A small request, whose reply is read whole. It takes its turn in the queue like any other."""
        if self.queue:
            await self.queue.acquire()
        try:
            attempt = partial(self.request, method, url, headers, content)
            return await read_body(await with_retries(attempt, self.profile.retries))
        finally:
            if self.queue:
                self.queue.release()

    async def list_models(self) -> list[str]:
        """The names of the models that the account can use."""
        return self.provider.read_models(await self.call("GET", self.provider.models_url(self.profile), {}))

    async def close(self) -> None:
        for upstream in self._upstreams:
            await upstream.close()

    async def _send_with_retries(self, outbound: UpstreamRequest, timeout: float | None) -> httpx.Response:
        return await with_retries(partial(self._send, outbound, timeout), self.profile.retries)

    async def _send(
        self, outbound: UpstreamRequest, timeout: float | None, file_id: Callable[[Any], str] | None = None
    ) -> httpx.Response:
        content = msgspec.json.encode(outbound.body, enc_hook=file_id)
        return await self.request("POST", outbound.url, {**JSON, **outbound.headers}, content, timeout)

    async def _attempt(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, timeout: float | None
    ) -> httpx.Response:
        response = await self._api.send(method, url, headers, content, timeout=timeout or self.profile.timeout)
        if response.status_code != 200:
            raise self.provider.map_error(await read_error_response(response))
        return response

    def _connect(self, url: str) -> HttpTransport:
        title, network = self.provider.display_name, self.profile.network
        self._upstreams.append(
            HttpTransport(url, name=title, network=network, tls=self._tls, trust_hint=self.trust_hint)
        )
        return self._upstreams[-1]


def _leave(queues: list[ConcurrencyLimiter]) -> None:
    while queues:
        queues.pop().release()


async def read_error_response(response: httpx.Response) -> ErrorResponse:
    try:
        body = await read_body(response, _MAX_ERROR_BODY)
    except GatewayError:
        body = b""  # The status still tells most of it.
    return ErrorResponse(response.status_code, body, response.headers)


def header_secret(environment: Environment, name: str | None) -> str | None:
    secret = environment.text(name)
    if secret and not (secret.isascii() and secret.isprintable()):
        message = f"{name} holds a line break or a character outside ASCII. Paste the key again, on one line."
        raise GatewayError(ErrorCode.CREDENTIAL_UNAVAILABLE, message)
    return secret
