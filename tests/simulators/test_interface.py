"""What every simulator does alike: the script, the record and the faults."""

import functools
import time

import httpx
import jsonschema
import pytest

from tests.simulators import Call, Fault, Reply, Search, Seen
from tests.simulators.anthropic import Anthropic
from tests.simulators.brain import obedient
from tests.simulators.gemini import Gemini
from tests.simulators.gigachat import GigaChat
from tests.simulators.openai_chat import DIALECTS, OpenAIChat
from tests.simulators.openai_responses import OpenAIResponses
from tests.simulators.probe import connect, payloads
from tests.simulators.schemas import least
from tests.simulators.seen import Function

HI = [{"role": "user", "content": "Hi"}]
WIRES = {
    "gigachat-v1": (GigaChat, "/v1/chat/completions", {"messages": HI}),
    "gigachat-v2": (GigaChat, "/v2/chat/completions", {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}),
    "anthropic": (Anthropic, "/v1/messages", {"messages": HI, "max_tokens": 9}),
    "gemini": (Gemini, None, {"contents": [{"parts": [{"text": "Hi"}]}]}),
    "responses": (OpenAIResponses, "/v1/responses", {"input": HI}),
    **{name: (functools.partial(OpenAIChat, name), "/v1/chat/completions", {"messages": HI}) for name in DIALECTS},
}


class Wire:
    """A simulator, and a way to say "Hi" to it."""

    def __init__(self, sim, http, path, body):
        self.sim, self.http, self.path, self.body = sim, http, path, body

    def ask(self, reply, stream=True, read=True, **options):
        self.sim.script(reply)
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        path = self.path or f"/v1beta/models/{self.sim.model}:{method}"
        body = self.body | ({"model": self.sim.model, "stream": stream} if self.path else {})
        return self.http.send(self.http.build_request("POST", path, json=body, **options), stream=not read)


@pytest.fixture(params=WIRES)
def wire(request):
    make, path, body = WIRES[request.param]
    with make() as sim:
        key = sim.issue_token() if make is GigaChat else sim.key
        headers = {"Authorization": f"Bearer {key}", "x-goog-api-key": key, "anthropic-version": "2023-06-01"}
        with connect(sim, headers) as http:
            yield Wire(sim, http, path, body)


one_wire = pytest.mark.parametrize("wire", ["gigachat-v1"], indirect=True)


def test_every_finish_can_be_played_streamed_or_not(wire):
    for finish in (None, *wire.sim.finishes):
        for stream, usage in ((True, (9, 5, 2, 1)), (False, None)):
            reply = Reply("Yes", reasoning="Hm", calls=[Call("f", {"a": 1})], finish=finish, usage=usage)
            response = wire.ask(reply, stream)
            assert payloads(response) if stream else "usage" not in response.json() or not response.json()["usage"]
    assert "own_word" in wire.ask(Reply("Yes", raw_finish="own_word")).text
    assert ({request.seen.text for request in wire.sim.requests}, wire.sim.refusals) == ({"Hi"}, [])


def test_scripted_errors_are_not_refusals(wire):
    for fault in (*map(Fault.status, (401, 402, 413, 429, 500, 503, 529)), Fault.overflow()):
        response = wire.ask(fault)
        assert response.json() and response.status_code == wire.sim.requests[-1].status >= 400
    assert wire.ask(Fault.not_json()).text.startswith("<html>")
    assert wire.ask(Fault.redirect()).headers["location"] == "/elsewhere"
    assert not wire.sim.refusals


def test_stream_faults(wire):
    whole, short, twice = (len(payloads(wire.ask(r))) for r in ("Hello", Fault.no_terminal(), Fault.second_terminal()))
    assert 0 < whole - short == twice - whole
    assert "stray" in str(payloads(wire.ask(Fault.after_terminal()))[-1])
    assert "error" in str(payloads(wire.ask(Fault.error()))[-1])
    with pytest.raises(ValueError, match="Expecting value"):
        payloads(wire.ask(Fault.malformed()))
    for stream in (True, False):
        with pytest.raises(httpx.RemoteProtocolError):
            wire.ask(Fault.cut(), stream)


@one_wire
def test_a_hosted_step_needs_its_tool(wire):
    assert wire.ask(Reply("Yes", search=Search())).status_code == 400
    assert "hosted search" in wire.sim.refusals[0].refusal


@one_wire
def test_a_hang_up_is_noticed_while_stalled_or_delaying(wire):
    wire.ask("Hello")
    wire.ask(Fault.stall(), read=False).close()
    with pytest.raises(httpx.ReadTimeout):
        wire.ask(Reply(delay=600), timeout=httpx.Timeout(5, read=0.05))
    deadline = time.monotonic() + 30
    while not (wire.sim.requests[2:] and wire.sim.requests[2].closed_at) and time.monotonic() < deadline:
        time.sleep(0.005)
    assert [request.closed_at is not None for request in wire.sim.requests] == [False, True, True]
    assert wire.sim.in_flight == 0


@one_wire
def test_stopping_does_not_wait_for_a_stalled_stream(wire):
    response = wire.ask(Fault.stall(), read=False)
    wire.sim.__exit__()
    with pytest.raises(httpx.TransportError):
        response.read()


@one_wire
def test_a_small_endpoint_can_be_disturbed(wire):
    wire.sim.disturb("/models", Fault.status(500))
    assert [wire.http.get("/v1/models").status_code for _ in range(2)] == [500, 200]


@one_wire
def test_a_crash_is_raised_at_the_end(wire):
    assert wire.ask(Reply(finish="unheard of")).status_code == 500
    with pytest.raises(KeyError, match="unheard of"):
        wire.sim.__exit__()


def test_the_default_brain_obeys_with_the_least_valid_value():
    fields = {
        "count": {"type": "integer", "exclusiveMinimum": 2},
        "tags": {"type": "array", "items": {"enum": ["a", "b"]}, "minItems": 1},
        "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
        "name": {"$ref": "#/$defs/name"},
    }
    schema = {"type": "object", "properties": fields, "required": [*fields], "$defs": {"name": {"type": "string"}}}
    jsonschema.validate(least(schema), schema)
    assert obedient(Seen("m", schema=schema)).text == '{"count":3,"tags":["a"],"next":null,"name":"x"}'
    seen = Seen("m", functions=[Function("f"), Function("g", schema=schema)], tool_choice="forced", forced="g")
    assert obedient(seen).calls == [Call("g", least(schema))]


def test_a_call_takes_the_exact_name_before_one_that_ends_with_it():
    seen = Seen("m", functions=[Function(name) for name in ("files__read", "read", "files__write")])
    assert [seen.offered_name(name) for name in ("read", "write", "run")] == ["read", "files__write", "run"]
