"""What the simulators share: the script, the record, and the path of a chat request."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from contextlib import asynccontextmanager

from aiohttp import web

from .brain import obedient
from .delivery import deliver, json_response, proxy_page
from .exchange import Exchange, Refusal, require
from .replies import Reply
from .server import Server, settle
from .shapes import Misfit
from .wire import loads

EXCHANGE = web.RequestKey("exchange", Exchange)


class Simulator(ABC):
    prefix = "/v1"
    key = "simulated-key"
    variables = None  # the prefix of the environment variables that clients read
    model = None  # one that it serves, for a test that does not care which
    models = ()  # those that it lists
    family = None  # a pattern for other names that it serves, unless it was given its `models`
    window = 128_000
    finishes = None  # each `Reply.finish` that it can give, with its word for it
    hosts = ()  # the hosted steps that it can play

    def __init__(self, *, tls=None, port=0, models=None, window=None):
        if models:
            self.models, self.family = list(models), None
            self.model = self.model if self.model in self.models else self.models[0]
        self.window = window or self.window
        self.brain = obedient
        self.requests, self.refusals, self.traffic = [], [], []
        self.in_flight = self.peak_in_flight = 0
        self._tls, self._port = tls, port
        self._script, self._disturbances, self._crashes = deque(), defaultdict(deque), []

    def __enter__(self):
        app = web.Application(middlewares=[self._record], client_max_size=128 * 2**20)
        app.add_routes(self.routes())
        app.on_response_prepare.append(self._on_headers)
        self._server = Server(app, self._port, self._tls)
        self.origin = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.port}"
        self.base_url = self.origin + self.prefix
        return self

    def __exit__(self, *_):
        self._server.stop()
        if self._crashes:
            raise self._crashes.pop(0)

    def script(self, *replies):
        self._script.extend(map(Reply.of, replies))

    def disturb(self, path_end, *replies):
        self._disturbances[path_end].extend(map(Reply.of, replies))

    def env(self):
        return {f"{self.variables}_BASE_URL": self.base_url, f"{self.variables}_API_KEY": self.key}

    def serves(self, model):
        return model in self.models or bool(self.family and re.match(self.family, model))

    # What a provider fills in.

    @abstractmethod
    def routes(self):
        """Its aiohttp routes."""

    @abstractmethod
    def authorize(self, request):
        """Raises a `Refusal` unless the request may go on."""

    @abstractmethod
    def read(self, exchange):
        """Holds a chat request to the rules, and returns it as a `Seen`."""

    @abstractmethod
    def write(self, exchange, reply):
        """A reply in the provider's terms: a `Stream`, a JSON value, or an error response."""

    @abstractmethod
    def misfit(self, misfit):
        """The `Refusal` for a body of the wrong shape."""

    @abstractmethod
    def overflow(self, tokens):
        """The `Refusal` for a prompt over the window."""

    @abstractmethod
    def failure(self, status, retry_after):
        """The `Refusal` that a scripted status stands for."""

    @abstractmethod
    def error(self, refusal):
        """The HTTP response for a `Refusal`."""

    def headers(self, request):
        """Headers for every response."""
        return {}

    def admit(self):  # noqa: B027
        """Raises a `Refusal` if there is no room for one more request in flight."""

    # The path of a request.

    async def chat(self, request):
        exchange = request[EXCHANGE]
        async with self.slot():
            seen = exchange.seen = self.read(exchange)
            if seen.tokens > self.window:
                raise self.overflow(seen.tokens)
            reply = self._script.popleft() if self._script else Reply.of(self.brain(seen))
            for step in reply.hosted:
                require(
                    step in seen.hosted, f"The script has a hosted {step} step, but the request offers no such tool"
                )
            if (response := await self._preempt(reply, seen.stream)) is not None:
                return response
            answer = self.write(exchange, reply.fitted(seen))
            return answer if isinstance(answer, web.Response) else await deliver(request, answer, reply)

    @asynccontextmanager
    async def slot(self):
        if self.in_flight:
            # A client that hangs up and asks again at once has not overlapped its requests.
            await settle()
        self.admit()
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            yield
        finally:
            self.in_flight -= 1

    def endpoint(self, answer):
        """A handler for a small endpoint. `answer` takes the body and the path's variables, and returns JSON."""

        async def handle(request):
            return json_response(answer(request[EXCHANGE].body, **request.match_info))

        return handle

    async def _preempt(self, reply, streamed=False):
        """Waits out the delay. Returns the response of a fault that takes the reply's place."""
        if reply.delay:
            await asyncio.sleep(reply.delay)
        fault = reply.fault
        match fault and fault.kind:
            case "status":
                refusal = self.failure(fault.code, fault.retry_after)
                refusal.message = fault.message or refusal.message
                return self.error(refusal)
            case "error" if not streamed:
                return self.error(self.failure(500, None))
            case "overflow":
                return self.error(self.overflow(self.window + 1000))
            case "not_json":
                return proxy_page(fault.code)
            case "redirect":
                return web.Response(status=fault.code, headers={"Location": fault.location})
        return None

    @web.middleware
    async def _record(self, request, handler):
        exchange = request[EXCHANGE] = Exchange(request.method, request.path, request.query, request.headers)
        self.traffic.append(exchange)
        if request.match_info.handler == self.chat:
            self.requests.append(exchange)
        try:
            return await self._handle(request, handler, exchange)
        except (Refusal, Misfit) as broken:
            refusal = self.misfit(broken) if isinstance(broken, Misfit) else broken
            exchange.status, exchange.refusal = refusal.status, refusal.message
            self.refusals.append(exchange)
            return self.error(refusal)
        except asyncio.CancelledError:
            exchange.closed_at = time.monotonic()
            raise
        except ConnectionError:
            exchange.closed_at = time.monotonic()
            raise asyncio.CancelledError from None
        except Exception as crash:
            self._crashes.append(crash)
            return web.Response(status=500, text=f"The simulator crashed: {crash!r}")

    async def _handle(self, request, handler, exchange):
        try:
            if request.content_type != "multipart/form-data":
                exchange.raw = await request.read()
                exchange.body = loads(exchange.raw)
            if request.match_info.http_exception:
                raise request.match_info.http_exception
            self.authorize(request)
            for path_end, queue in list(self._disturbances.items()):
                due = queue and request.path.endswith(path_end)
                if due and (response := await self._preempt(queue.popleft())) is not None:
                    return response
            return await handler(request)
        except web.HTTPClientError as error:
            raise Refusal(error.status, error.reason) from None

    async def _on_headers(self, request, response):
        response.headers.update(self.headers(request))
        if EXCHANGE in request:
            request[EXCHANGE].status = response.status
