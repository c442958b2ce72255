"""Recordings and captures of requests, made without a socket."""

import asyncio

from msgspec.structs import replace

from gateway.cli.replay.run import replay
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import invalid
from gateway.core.profile import NetworkPolicy
from gateway.core.recording import Message, RawExchange, Recording
from gateway.diagnostics.capture.build import build_capture
from gateway.diagnostics.capture.format import encode_capture
from stress.translate import in_each_protocol, request_for

ENVIRONMENT = Environment({"KEY": "a2V5OmtleQ=="})
EVENT_STREAM = {"content-type": "text/event-stream"}
_UNUSED_URL = "http://127.0.0.1:1/v1"


def refused_recording(content, path="/v1/responses"):
    path, _, query = path.partition("?")
    context = RequestContext()
    context.error = invalid(None, "Refused.")
    return Recording("POST", path, query, Message({}, [content]), None, Message({}, [b"{}"], 400), [context])


def recording_of(route, content, chunks, *, path="/v1/responses", answer=b""):
    """The client's request stands for the upstream one too. `answer` is the stream that the client got."""
    selection, recording = route.selection, refused_recording(content, path)
    profile = replace(
        selection.profile,
        base_url=_UNUSED_URL,
        network=NetworkPolicy.LOOPBACK,
        credential_env="KEY",
        gigachat=replace(selection.profile.gigachat, auth_url=f"{_UNUSED_URL}/oauth", api_mode=selection.api_mode),
    )
    (context,) = recording.contexts
    context.error = None
    context.set_selection(replace(selection, profile=profile, model=replace(selection.model, alias="gw-model")))
    reply = Message(EVENT_STREAM, list(chunks), 200)
    recording.exchanges.append(RawExchange(profile, "POST", _UNUSED_URL, Message({}, [content]), reply, True))
    recording.reply = Message(EVENT_STREAM, [answer], 200)
    return recording


def capture_bytes(recording):
    return encode_capture(build_capture(recording, ENVIRONMENT))


def capture_of(route, protocol, body, reply):
    """What the gateway would capture for this Responses body, if it were sent in `protocol`."""
    path, content = request_for(protocol, "gw-model", in_each_protocol(body)[protocol], stream=True)
    recording = recording_of(route, content, route.frames(reply, body), path=path)
    capture = asyncio.run(replay(build_capture(recording, ENVIRONMENT))).capture
    assert capture.reply.status == 200 and not capture.error, capture.reply
    return capture
