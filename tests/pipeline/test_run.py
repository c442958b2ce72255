"""What all endpoints share because they run one pipeline: queues, timeouts, the retry limit and the transport."""

import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.config.profiles import configured_profiles
from gateway.config.settings import read_settings
from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, Recovery
from gateway.routing.table import RouteTable
from gateway.server.app import App
from tests.harness.gateway import eventually
from tests.harness.office import bearer
from tests.harness.samples import WEATHER
from tests.routing.test_reload import reload
from tests.simulators import Fault, Reply
from tests.simulators.replies import Call

PLAIN_CALLS = [("/embeddings", "text-embedding-3-small"), ("/responses/input_tokens", None)]


@pytest.fixture
def wrap_transports(monkeypatch):
    """Gateways that start after the call use this `WrapTransport`."""

    def install(wrap):
        def create_app(variables):
            environment = Environment(variables)
            routes = RouteTable(configured_profiles(environment), environment, wrap)
            return App(environment, read_settings(environment), routes)

        monkeypatch.setattr("tests.harness.gateway.create_app", create_app)

    return install


class HeldTransport:
    """Holds each request whose URL ends with `path` until `proceed` is set."""

    def __init__(self, inner, path):
        self.inner, self.path, self.proceed = inner, path, asyncio.Event()
        self.timeouts, self.closed = [], False

    async def send(self, method, url, headers, content, *, timeout):
        if url.endswith(self.path):
            self.timeouts.append(timeout)
            await self.proceed.wait()
        return await self.inner.send(method, url, headers, content, timeout=timeout)

    async def close(self):
        self.closed = True
        await self.inner.close()


@pytest.fixture
def hold(wrap_transports):
    def install(path):
        transports = []

        def wrap(_, inner):
            transports.append(HeldTransport(inner, path))
            return transports[-1]

        wrap_transports(wrap)
        return transports

    return install


def spy_on_run(gateway):
    """Returns a list that gets each request's context, and its history loader and stages."""
    calls, run = [], gateway.pipeline.run

    def spy(request, context, stages=(), load_turn=None):
        calls.append((context, [*filter(None, [load_turn]), *stages]))
        return run(request, context, stages, load_turn)

    gateway.pipeline.run = spy
    return calls


@pytest.mark.parametrize(("path", "model"), PLAIN_CALLS)
def test_embeddings_and_token_counts_obey_the_concurrency_and_timeout_of_the_alias(lab, hold, path, model):
    transports = hold(path)
    route = "openai-chat" if model else "openai-responses"
    _, gateway = lab.site(route, model=model, model_keys={"concurrency": 1, "timeout": 77})
    transport, queue = transports[0], gateway.pipeline.routes.all[0].handler.model_queues["gw-model"]
    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(gateway.http.post, path, json=gateway.body()) for _ in range(2)]
        eventually(lambda: transport.timeouts and queue.waiting == 1)
        assert len(transport.timeouts) == 1
        gateway.loop.call_soon_threadsafe(transport.proceed.set)
        assert [reply.result().status_code for reply in replies] == [200, 200]
    assert (transport.timeouts, queue.running) == ([77, 77], 0)


@pytest.mark.clause("R3")
def test_a_files_request_finishes_after_a_reload_removes_its_route(lab, hold, monkeypatch):
    monkeypatch.setattr("gateway.routing.table._IDLE_CHECK_INTERVAL", 0)
    transports = hold("/files")
    _, removed = lab.profile("gigachat-v1")
    _, other = lab.profile("anthropic", alias="other")
    gateway = lab.gateway(lab.variables(removed))
    transport = transports[0]
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(gateway.http.post, "/files", files={"file": ("notes.txt", b"text", "text/plain")})
        eventually(lambda: transport.timeouts)
        reload(lab, gateway, other)
        assert gateway.ask(model="other").text == "Hello"
        closed_early = transport.closed
        gateway.loop.call_soon_threadsafe(transport.proceed.set)
        assert (closed_early, upload.result().json()["filename"]) == (False, "notes.txt")
    eventually(lambda: transport.closed)


@pytest.mark.clause("R8")
@pytest.mark.parametrize("max_retries", [2, 3, 4, 5])
def test_one_limit_bounds_the_retries_of_all_causes_and_each_attempt_is_recorded(lab, monkeypatch, max_retries):
    monkeypatch.setattr("gateway.core.attempts.MAX_RETRIES", max_retries)
    sim, gateway = lab.site("gigachat-v1", profile={"max_retries": 1})
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
    first = gateway.ask(tools=[WEATHER], store=False)
    result = {"type": "function_call_output", "call_id": first.output[-1]["call_id"], "output": "cold"}
    earlier = [{"role": role, "content": "word " * 200} for role in ("user", "assistant") * 6]
    history = [*earlier, {"role": "user", "content": "Hi"}, *first.output, result]
    calls, sent_before = spy_on_run(gateway), len(sim.requests)
    refused_state = Fault.status(422, "function calls count does not match")
    sim.script(Fault.status(401), Fault.status(503), refused_state, Fault.overflow(), Fault.status(503))

    answer = gateway.ask(history, tools=[WEATHER], truncation="auto", store=False)

    causes = [None, Recovery.NEW_TOKEN, Recovery.WAIT, Recovery.DROP_STATE, Recovery.SHORTEN_HISTORY, Recovery.WAIT]
    attempts = calls[0][0].attempts.made
    assert [attempt.cause for attempt in attempts] == causes[: max_retries + 1]
    assert [attempt.status for attempt in attempts[:2]] == [401, 503]
    assert attempts[1].error is ErrorCode.PROVIDER_FAILURE
    assert len(sim.requests) - sent_before == max_retries + 1
    assert (answer.http.status_code == 200) == (attempts[-1].error is None) == (max_retries == 5)


def test_a_key_past_its_limit_is_refused_before_its_body_is_decoded(office):
    sim, gateway = office.site()
    key = bearer(office.key("ann", "--per-minute=1"))
    first = gateway.ask(headers={**key, "idempotency-key": "one"})
    valid, gzipped = json.dumps(gateway.body()).encode(), {"content-encoding": "gzip"}

    for path in ("/responses", "/chat/completions", "/embeddings", "/responses/input_tokens"):
        for body, headers in ((valid, {}), (b"{broken", {}), (gzip.compress(valid), gzipped), (b"not gzip", gzipped)):
            reply = gateway.http.post(path, content=body, headers={**key, **headers})
            assert (reply.status_code, reply.json()["error"]["code"]) == (429, "rate_limit_exceeded")

    assert gateway.ask(headers={**key, "idempotency-key": "one"}).response["id"] == first.response["id"]
    assert gateway.ask(headers={**key, "idempotency-key": "two"}).http.status_code == 429
    assert len(sim.requests) == 1


class CannedResponse:
    def __init__(self, body):
        self.status_code, self.headers, self._body = 200, {"content-type": "text/event-stream"}, body

    @property
    def at_eof(self):
        return not self._body

    async def read_chunk(self):
        chunk, self._body = self._body, b""
        return chunk

    async def close(self):
        self._body = b""


class CannedTransport:
    def __init__(self):
        self.urls = []

    async def send(self, method, url, headers, content, *, timeout):
        self.urls.append(url)
        frame = {"choices": [{"index": 0, "delta": {"content": "Canned"}, "finish_reason": "stop"}]}
        return CannedResponse(f"data: {json.dumps(frame)}\n\ndata: [DONE]\n\n".encode())

    async def close(self):
        pass


def test_a_wrapped_transport_can_replace_the_network_also_after_a_reload(lab, wrap_transports):
    transport = CannedTransport()
    wrap_transports(lambda profile, inner: transport)
    sim, profile = lab.profile("openai-chat")
    gateway = lab.gateway(lab.variables(profile), model="gw-model")
    assert gateway.ask().text == "Canned"
    reload(lab, gateway, profile | {"timeout": 99})
    assert gateway.stream().text == "Canned"
    assert (transport.urls, sim.traffic) == ([f"{sim.base_url}/chat/completions"] * 2, [])


def test_a_stateless_request_enters_no_stage(lab):
    _, gateway = lab.site("openai-chat")
    calls = spy_on_run(gateway)
    gateway.ask(store=False)
    gateway.sdk.chat.completions.create(model="gw-model", messages=[{"role": "user", "content": "Hi"}])
    gateway.ask(store=True)
    gateway.ask(store=False, truncation="auto")
    assert [len(stages) for _, stages in calls] == [0, 0, 1, 2]
