"""Runs a request through the decoder, admission, a simulator, the reader and the writer, without a socket."""

import functools
import itertools
import json
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec.structs import replace

from gateway.core.delta import Failure, Finish
from gateway.core.errors import GatewayError
from gateway.pipeline.admission import build_plan
from gateway.protocols.base import InboundRequest
from gateway.protocols.chat import decode as chat
from gateway.protocols.gemini import decode as gemini
from gateway.protocols.messages import decode as messages
from gateway.protocols.responses import decode as responses
from tests.harness.offline import selection_for
from tests.harness.sites import ROUTES
from tests.simulators.exchange import Exchange
from tests.simulators.wire import encode


def _decode_gemini(body, ignored_fields):
    return gemini.decode_stream(InboundRequest(body, {"model": "gw-model"}, {}, ignored_fields, b"alt=sse"))


DECODERS = {"responses": responses.decode, "chat": chat.decode, "messages": messages.decode, "gemini": _decode_gemini}
DIALECTS = ("deepseek", "mistral", "openrouter", "vllm")


class OfflineRoute:
    """A route whose simulator is called directly, not over HTTP."""

    def __init__(self, route, dialect=None):
        kind = ROUTES[route]
        dialect = dialect or kind.keys.get("dialect")
        self.name = route if dialect in (None, "openai") else dialect
        options = {"dialect": dialect} if dialect else {"code_interpreter": True} if "gigachat" in route else {}
        self.simulator = functools.partial(kind.simulator, **options)
        self.selection = selection_for(
            kind.keys["provider_kind"],
            kind.model or self.simulator().model,
            api_mode=kind.keys.get("api_mode"),
            dialect=dialect,
        )
        model = self.selection.model
        self.validating_selection = replace(
            self.selection, model=replace(model, policy=replace(model.policy, validate_tool_calls=True))
        )

    def frames(self, reply, body):
        """What the provider would stream to this Responses request."""
        request = OfflineRequest(self.selection, "responses", json.dumps(body).encode())
        url, sim = urlsplit(request.plan.upstream_request.url), self.simulator()
        exchange = Exchange("POST", url.path, dict(parse_qsl(url.query)), request.plan.upstream_request.headers)
        exchange.raw, exchange.body = request.sent, json.loads(request.sent)
        exchange.seen = sim.read(exchange)
        stream = sim.write(exchange, reply.fitted(exchange.seen))
        return [encode(frame) for frame in (*stream.content, *stream.ending)]


class OfflineRequest:
    def __init__(self, selection, protocol, body):
        self.request = DECODERS[protocol](body, frozenset())
        self.plan = build_plan(self.request.turn, selection)
        self.sent = msgspec.json.encode(self.plan.upstream_request.body, enc_hook=lambda upload: "file-id")
        self.continuation = None

    def answer(self, chunks, content_type="text/event-stream"):
        return b"".join(self.stream(chunks, content_type))

    def stream(self, chunks, content_type):
        """The bytes sent to the client for these chunks from the provider. Stops if the reply needs a continuation."""
        writer = self.request.writer("gw-model")
        yield writer.encode_sse(writer.start())
        for deltas in self._read(chunks, content_type):
            yield writer.encode_sse(writer.write(deltas))

    def collect(self, chunks):
        """The body that a client gets if it did not ask for a stream."""
        writer = self.request.writer("gw-model")
        writer.start()
        for deltas in self._read(chunks, "text/event-stream"):
            writer.write(deltas)
        try:
            return msgspec.json.encode(writer.collect())
        except GatewayError as error:
            return msgspec.json.encode(error.body())

    def _read(self, chunks, content_type):
        reader = self.plan.reader
        reader.begin(content_type)
        for chunk in itertools.chain(chunks, [None]):
            deltas = reader.end() if chunk is None else reader.feed(chunk)
            for postprocess in self.plan.postprocessors:
                deltas = postprocess(deltas)
            yield deltas
            if deltas and isinstance(deltas[-1], Finish | Failure):
                return
        self.continuation = reader.continuation()
        assert self.continuation, "the reply has no end"


MAIN_ROUTES = [OfflineRoute(route) for route in ROUTES]
ALL_ROUTES = [*MAIN_ROUTES, *(OfflineRoute("openai-chat", dialect) for dialect in DIALECTS)]


def route_named(name):
    return next(route for route in MAIN_ROUTES if route.name == name)
