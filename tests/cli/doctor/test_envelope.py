"""The doctor's clients, tested on a real reply of the app, and on that reply with one protocol violation."""

import json

import httpx
import pytest

from gateway.cli.doctor.chat_client import ChatClient
from gateway.cli.doctor.matrix import TWO_CITIES
from gateway.cli.doctor.report import CheckEnded
from gateway.cli.doctor.responses_client import ResponsesClient
from tests.cli.doctor.models import PARIS, TOKYO
from tests.harness.sites import ALIAS, Lab
from tests.simulators import Reply

RESPONSES, CHAT = ResponsesClient(), ChatClient()
DONE = "[DONE]"


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("envelope")) as lab:
        sim, gateway = lab.site("gigachat-v2")
        sim.brain = lambda _: Reply("Looking.", calls=[PARIS, TOKYO])
        return {
            each: gateway.http.post(each.path, json=each.body(ALIAS, TWO_CITIES)).text for each in (RESPONSES, CHAT)
        }


def frames_of(stream):
    data = [line.removeprefix("data: ") for line in stream.splitlines() if line.startswith("data: ")]
    return [each if each == DONE else json.loads(each) for each in data]


def read(client, frames):
    body = "".join(f"data: {frame if frame == DONE else json.dumps(frame)}\n\n" for frame in frames)
    return client.read(ALIAS, TWO_CITIES, httpx.Response(200, text=body))


def fragments(frames):
    return [call for frame in frames[:-2] for call in frame["choices"][0]["delta"].get("tool_calls", ())]


def first(frames, kind):
    return next(frame for frame in frames if frame["type"] == f"response.{kind}")


@pytest.mark.parametrize("client", [RESPONSES, CHAT], ids=lambda client: client.id)
def test_a_valid_stream_is_read_completely(streams, client):
    reply = read(client, frames_of(streams[client]))
    assert reply.text == "Looking."
    assert [json.loads(call.arguments) for call in reply.calls] == [PARIS.arguments, TOKYO.arguments]


VIOLATIONS = [
    (RESPONSES, lambda frames: frames.pop(), "no terminal event"),
    (RESPONSES, lambda frames: frames.clear(), "0 response.created"),
    (RESPONSES, lambda frames: frames.pop(0), "clause S3"),
    (RESPONSES, lambda frames: frames.append(frames[-1]), "clause S7"),
    (RESPONSES, lambda frames: frames.append(DONE), "schema"),
    (RESPONSES, lambda frames: frames[3].update(sequence_number=9), "sequence_number"),
    (RESPONSES, lambda frames: frames[-1]["response"].update(model="GigaChat"), "alias"),
    (RESPONSES, lambda frames: frames[-1]["response"].update(status="failed"), "status"),
    (RESPONSES, lambda frames: frames[-1]["response"]["output"].pop(), "final output has 2"),
    (RESPONSES, lambda frames: frames[-1]["response"]["output"][-1].update(arguments={}), "in the final response"),
    (RESPONSES, lambda frames: first(frames, "output_text.delta").update(delta="?"), "add up"),
    (RESPONSES, lambda frames: first(frames, "function_call_arguments.delta").update(delta="{}"), "add up"),
    (CHAT, lambda frames: frames.pop(), "one finish_reason, then"),
    (CHAT, lambda frames: frames.pop(-3), "one finish_reason, then"),
    (CHAT, lambda frames: frames.insert(-2, frames[-3]), "one finish_reason, then"),
    (CHAT, lambda frames: frames.insert(0, frames.pop(-2)), "last chunk"),
    (
        CHAT,
        lambda frames: frames.insert(-1, {"error": {"message": "No.", "code": "provider_failure"}}),
        "stream that fails",
    ),
    (CHAT, lambda frames: frames[-3]["choices"][0].update(finish_reason="stop"), "finish_reason"),
    (CHAT, lambda frames: frames[1].update(id="other"), "same id"),
    (CHAT, lambda frames: frames[1].update(model="GigaChat"), "alias"),
    (CHAT, lambda frames: fragments(frames)[0].pop("id"), "start with its id"),
    (CHAT, lambda frames: fragments(frames)[0]["function"].update(arguments={}), "schema"),
    (CHAT, lambda frames: [each.update(index=0) for each in fragments(frames)], "only once"),
    (CHAT, lambda frames: [each.update(index=each["index"] + 1) for each in fragments(frames)], "from 0"),
    (CHAT, lambda frames: [each.update(id="same") for each in fragments(frames) if "id" in each], "unique id"),
]


@pytest.mark.parametrize(("client", "violate", "message"), VIOLATIONS, ids=[message for *_, message in VIOLATIONS])
def test_a_protocol_violation_is_a_gateway_fault(streams, client, violate, message):
    frames = frames_of(streams[client])
    violate(frames)
    with pytest.raises(CheckEnded, match=message) as raised:
        read(client, frames)
    assert raised.value.verdict == "fault"
