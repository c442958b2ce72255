"""`response.steer` on a WebSocket."""

import asyncio
import json

import pytest
from openai.types import responses as sdk
from websockets.sync.client import connect

from gateway.handlers.stream import UpstreamStream
from tests.harness.samples import WEATHER, user
from tests.simulators import Call, Fault, Reply

SDK_TYPES = {
    "response.steer.accepted": sdk.ResponseSteerAcceptedEvent,
    "response.steer.pending": sdk.ResponseSteerPendingEvent,
    "response.steer.failed": sdk.ResponseSteerFailedEvent,
}


class Client:
    """The gateway reads no reply until `release` is set, so a response stays running for as long as a test needs."""

    def __init__(self, lab, monkeypatch, route="gigachat-v1"):
        self.sim, gateway = lab.site(route)
        self.release, self.events = asyncio.Event(), []
        self._loop, read = gateway.loop, UpstreamStream.read

        async def held_read(stream):
            await self.release.wait()
            return await read(stream)

        monkeypatch.setattr(UpstreamStream, "read", held_read)
        self._socket = lab.enter_context(connect(f"{gateway.url.replace('http', 'ws')}/responses", proxy=None))

    def create(self, input="Hi", **fields):
        frame = {"type": "response.create", "model": "gw-model", "store": False, "input": input, **fields}
        self._socket.send(json.dumps(frame))
        return self.until("response.created")["response"]["id"]

    def steer(self, parent, input):
        self._socket.send(json.dumps({"type": "response.steer", "previous_response_id": parent, "input": input}))
        return self.until("response.steer.")

    def until(self, prefix):
        while True:
            self.events.append(event := json.loads(self._socket.recv(30)))
            if event["type"] in SDK_TYPES:
                SDK_TYPES[event["type"]].model_validate(event)
            if event["type"].startswith(prefix):
                return event

    def finish(self, terminal="response.completed"):
        self._loop.call_soon_threadsafe(self.release.set)
        return self.until(terminal)


def test_queued_input_starts_the_next_response_with_the_same_settings(lab, monkeypatch):
    client = Client(lab, monkeypatch)
    client.sim.script("First", "Second")
    parent = client.create(instructions="Be brief.", stream_id="a")
    for input in ("Shorter", [user("In Russian")]):
        assert client.steer(parent, input)["type"] == "response.steer.accepted"
    client.finish()
    assert [event["sequence_number"] for event in client.events] == list(range(len(client.events)))
    assert client.until("response.completed")["response"]["previous_response_id"] == parent
    seen = client.sim.requests[1].seen
    assert (seen.system, seen.text.split()[2:]) == ("Be brief.", ["Hi", "First", "Shorter", "In", "Russian"])
    assert {event["stream_id"] for event in client.events} == {"a"}


def test_after_a_call_the_input_waits_for_its_result(lab, monkeypatch, route):
    client = Client(lab, monkeypatch, route)
    client.sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
    parent = client.create(tools=[WEATHER])
    client.steer(parent, "In Celsius")
    client.finish()
    [stub] = client.until("response.steer.pending")["required_input"]
    client.create([{**stub, "output": "snow"}], previous_response_id=parent, tools=[WEATHER])
    client.until("response.completed")
    seen = client.sim.requests[-1].seen
    assert ([result.text.count("snow") for result in seen.results], seen.text.count("In Celsius")) == ([1], 1)
    assert (len(client.sim.requests), client.sim.refusals) == (2, [])


@pytest.mark.parametrize(
    ("script", "terminal", "code"),
    [
        ([Reply("A", fault=Fault.cut())], "response.failed", "response_not_active"),
        (["A", Fault.overflow()], "response.completed", "successor_creation_failed"),
    ],
)
def test_accepted_input_that_cannot_be_used_is_returned(lab, monkeypatch, script, terminal, code):
    client = Client(lab, monkeypatch)
    client.sim.script(*script)
    accepted = client.steer(client.create(), "Shorter")
    client.finish(terminal)
    failed = client.until("response.steer.failed")
    assert (failed["error"]["code"], failed["steer"]) == (code, {**accepted["steer"], "input": "Shorter"})


def test_refusals_leave_the_response_running(lab, monkeypatch):
    client = Client(lab, monkeypatch)
    parent = client.create()
    assert client.steer("resp_other", "A")["error"]["code"] == "response_not_found"
    assert client.steer(parent, [])["error"]["code"] == "invalid_input"
    answers = [client.steer(parent, "A") for _ in range(17)]
    assert [each["error"]["code"] for each in answers if "error" in each] == ["too_many_pending_steers"]
    client.finish()
    successor = client.until("response.completed")["response"]["id"]
    assert client.steer(successor, "A")["error"]["code"] == "response_already_completed"
