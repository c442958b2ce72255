"""`Handler`: one profile's connections and queue, and the way from a plan to an accepted request."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import httpx
import msgspec

from gateway.core.context import Context
from gateway.core.environment import Environment
from gateway.core.errors import Code, GatewayError
from gateway.core.plan import Outbound, Plan
from gateway.core.profile import Profile
from gateway.core.selection import HandlerKind
from gateway.handlers.stream import Exchange
from gateway.providers import provider_for
from gateway.providers.errors import Rejection
from gateway.transport.concurrency import Queue
from gateway.transport.http import Upstream, read_body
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
        self.queue = Queue(profile.concurrency) if profile.concurrency else None
        self.model_queues = {model.alias: Queue(model.concurrency) for model in profile.models if model.concurrency}
        self._environment = environment
        self._new_exchange: Callable[..., Exchange] = Exchange
        self._tls = tls_context(profile.tls, environment.text(profile.tls.key_password_env))
        self._upstreams: list[Upstream] = []
        self._api = self._connect(profile.base_url)

    @abstractmethod
    def missing_credential(self) -> str | None:
        """What to set, if the profile has no credential."""

    @abstractmethod
    async def request(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, patience: float | None = None
    ) -> httpx.Response:
        """One attempt, with the credential. It gives an accepted request, or raises."""

    async def open(self, plan: Plan, context: Context) -> Exchange:
        """Returns once the provider has accepted the request. The exchange must then be closed."""
        model = plan.selection.model
        send = partial(self._send_with_retries, patience=model.timeout)
        held: list[Queue] = []
        try:
            waited = time.monotonic()
            # The model's queue comes first, so that waiting in it holds none of the account's slots.
            for queue in (self.model_queues.get(model.alias), self.queue):
                if queue:
                    await queue.enter()
                    held.append(queue)
            context.queued += time.monotonic() - waited
            response = await send(plan.outbound)
            return self._new_exchange(plan, response, context, send=send, leave=partial(_leave, held))
        except BaseException:
            _leave(held)
            raise

    async def call(self, method: str, url: str, headers: Mapping[str, str], content: bytes | None = None) -> bytes:
        """A small request, whose reply is read whole. It takes its turn in the queue like any other."""
        if self.queue:
            await self.queue.enter()
        try:
            attempt = partial(self.request, method, url, headers, content)
            return await read_body(await with_retries(attempt, self.profile.retries))
        finally:
            if self.queue:
                self.queue.leave()

    async def list_models(self) -> list[str]:
        """The names of the models that the account can use."""
        return self.provider.read_models(await self.call("GET", self.provider.models_url(self.profile), {}))

    async def close(self) -> None:
        for upstream in self._upstreams:
            await upstream.close()

    async def _send_with_retries(self, outbound: Outbound, patience: float | None) -> httpx.Response:
        return await with_retries(partial(self._send, outbound, patience), self.profile.retries)

    async def _send(
        self, outbound: Outbound, patience: float | None, file_id: Callable[[Any], str] | None = None
    ) -> httpx.Response:
        content = msgspec.json.encode(outbound.body, enc_hook=file_id)
        return await self.request("POST", outbound.url, {**JSON, **outbound.headers}, content, patience)

    async def _attempt(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, patience: float | None
    ) -> httpx.Response:
        response = await self._api.send(method, url, headers, content, patience=patience or self.profile.timeout)
        if response.status_code != 200:
            raise self.provider.explain(await rejection_of(response))
        return response

    def _connect(self, url: str) -> Upstream:
        title, network = self.provider.title, self.profile.network
        self._upstreams.append(Upstream(url, name=title, network=network, tls=self._tls, trust_hint=self.trust_hint))
        return self._upstreams[-1]


def _leave(queues: list[Queue]) -> None:
    while queues:
        queues.pop().leave()


async def rejection_of(response: httpx.Response) -> Rejection:
    try:
        body = await read_body(response, _MAX_ERROR_BODY)
    except GatewayError:
        body = b""  # The status still tells most of it.
    return Rejection(response.status_code, body, response.headers)


def header_secret(environment: Environment, name: str | None) -> str | None:
    secret = environment.text(name)
    if secret and not (secret.isascii() and secret.isprintable()):
        message = f"{name} holds a line break or a character outside ASCII. Paste the key again, on one line."
        raise GatewayError(Code.CREDENTIAL_UNAVAILABLE, message)
    return secret
