"""The real app under uvicorn, in a thread, and a client for it."""

import asyncio
import json
import socket
import threading
import time
from dataclasses import dataclass
from functools import cached_property

import httpx
import openai
import uvicorn
import uvloop

from gateway.config.settings import read_settings
from gateway.core.environment import Environment
from gateway.routing.table import load_routes
from gateway.server.app import App
from gateway.server.process.connections import Connection
from tests.harness.judge import judge_response, judge_stream


@dataclass
class Answer:
    """A reply to `POST /responses`. `response` is the Response object, from the terminal event if it was streamed."""

    http: httpx.Response
    response: dict | None = None
    events: list | None = None

    @property
    def rules(self):
        return rules_of(self.http)

    @property
    def error(self):
        """That of a refusal, or of a failed response."""
        return (self.response or self.http.json())["error"]

    @property
    def output(self):
        assert self.response, self.http.text
        return self.response["output"]

    @property
    def status(self):
        assert self.response, self.http.text
        return self.response["status"]

    @property
    def text(self):
        return "".join(part.get("text", "") for item in self.items("message") for part in item["content"])

    @property
    def types(self):
        return [event["type"] for event in self.events]

    @property
    def done(self):
        """The items that Codex would keep."""
        return [event["item"] for event in self.events if event["type"] == "response.output_item.done"]

    def items(self, *types):
        return [item for item in self.output if item["type"] in types]


def create_app(variables):
    environment = Environment(variables)
    return App(environment, read_settings(environment), load_routes(environment))


class Gateway:
    """Its environment is only what it is given. `defaults` go into every request that does not say otherwise."""

    def __init__(self, variables, *, prefix="/v1", **defaults):
        self.variables, self.defaults = variables, defaults
        self.app = create_app(variables)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = self.origin + prefix
        self.key = variables.get("GATEWAY_API_KEY")

    def __enter__(self):
        self.loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        config = uvicorn.Config(self.app, http=Connection, log_config=None, access_log=False, proxy_headers=False)
        config.load()
        self._server = uvicorn.Server(config)
        self._server.lifespan = config.lifespan_class(config)
        self.run(self._server.startup([self._listener]))
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=30, verify=False, trust_env=False)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.run(self._stop())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _stop(self):
        # uvicorn's own shutdown sleeps a tenth of a second, which a thousand tests would feel.
        for server in self._server.servers:
            server.close()
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        if tasks := self._server.server_state.tasks:
            await asyncio.wait(tasks, timeout=5)
        await self._server.lifespan.shutdown()

    def run(self, coroutine):
        """Runs it on the gateway's own loop."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(30)

    @property
    def pipeline(self):
        return self.app.services.pipeline

    @cached_property
    def sdk(self):
        return openai.OpenAI(base_url=self.url, api_key=self.key or "none", max_retries=0, timeout=30)

    def body(self, input="Hi", **fields):
        return {**self.defaults, "input": input, **fields}

    def ask(self, input="Hi", *, headers=None, **fields):
        """Posts to /responses. Whatever comes with a 200 is judged against the contract before it is returned."""
        return answer_of(self.http.post("/responses", json=self.body(input, **fields), headers=headers))

    def stream(self, input="Hi", **fields):
        return self.ask(input, **{**fields, "stream": True})

    def dial(self, input="Hi", *, headers=None, **fields):
        """Sends a request and gives its socket, for a client that is going to hang up."""
        body = json.dumps(self.body(input, **fields)).encode()
        path = self.url.removeprefix(self.origin) + "/responses"
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        lines = {"host": "localhost", "content-length": len(body), **(headers or {})}
        head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
        connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + body)
        return connection


def answer_of(http):
    if http.status_code != 200:
        assert set(http.json()["error"]) == {"message", "type", "param", "code"}
        return Answer(http)
    if "event-stream" not in http.headers["content-type"]:
        return Answer(http, judge_response(http.json()))
    events = events_of(http.content)
    return Answer(http, judge_stream(events), events)


def events_of(body):
    assert body.endswith(b"\n\n")
    events = []
    for block in body[:-2].split(b"\n\n"):
        name, data = block.split(b"\n")
        events.append(json.loads(data.removeprefix(b"data: ")))
        assert name.decode() == f"event: {events[-1]['type']}"
    return events


def rules_of(http):
    return set(http.headers.get("x-gateway-adjusted", "").replace(",", " ").split())


def eventually(condition, seconds=10):
    """Waits for what another thread will do. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return value
