"""The cases that need the scripted provider."""

import asyncio
from contextlib import suppress
from functools import partial

from gateway.cli.contract.cases import CALL_FIELDS
from gateway.cli.contract.findings import quote
from gateway.cli.contract.judge import ITEM_DONE
from gateway.cli.contract.provider import REDIRECT_PATH, Script
from gateway.cli.contract.session import Case, Session

CANCEL_SECONDS = 5.0  # How long the server may take to close the provider's connection.
_DELIVERY_SECONDS = 0.1  # Lets the first events reach the client, so that it disconnects in the middle of the stream.


async def no_usage(session: Session, *, stream: bool) -> None:
    reply = await session.send(session.body(stream=stream), Script.NO_USAGE)
    if reply.response and reply.succeeded:
        usage = reply.response.get("usage")
        session.require("S2", usage is None, f"the provider reported no usage, but the reply has {quote(usage)}")
    else:
        session.notes.append(f"got {reply.outcome}")


async def output_limit(session: Session) -> None:
    reply = await session.send(session.body(), Script.OUTPUT_LIMIT)
    is_incomplete = reply.response and reply.response["status"] == "incomplete"
    session.require("S1", is_incomplete, f"expected the status incomplete, got {reply.outcome}")


async def broken_reply(session: Session, script: Script, *, stream: bool = True) -> None:
    reply = await session.send(session.body(stream=stream), script)
    session.require_code("S9", reply, "provider_protocol_error")
    _require_same_model(session)


async def cut_call(session: Session) -> None:
    reply = await session.send(session.body(stream=True, **CALL_FIELDS), Script.CUT_CALL)
    done = [
        event["type"]
        for event in reply.events
        if event.get("type") == "response.function_call_arguments.done"
        or (event.get("type") == ITEM_DONE and isinstance(item := event.get("item"), dict) and "call_id" in item)
    ]
    session.require("S12", not done, f"the provider gave no finish reason, but the call got {quote(done)}")


async def provider_error(session: Session, script: Script, *, stream: bool = False) -> None:
    reply = await session.send(session.body(stream=stream), script)
    _require_same_model(session)
    if not session.require("R3", not reply.succeeded, f"the provider failed, but the client got {reply.outcome}"):
        return
    session.require_code("E3", reply, "provider_failure")
    if stream:
        session.require("S11", reply.is_error, f"the provider refused at once, but the client got {reply.outcome}")
    if script is Script.STATUS_400:
        session.require("E4", reply.status < 500, f"the provider's 400 became HTTP {reply.status}")


async def redirect(session: Session) -> None:
    await session.send(session.body(), Script.REDIRECT)
    followed = any(request.path == REDIRECT_PATH for request in session.scene.requests)
    session.require("X1", not followed, "the server followed the provider's redirect")


async def disconnect(session: Session, *, stream: bool) -> None:
    scene = session.set_next_reply(Script.NEVER_ENDS)
    request = asyncio.create_task(session.post(session.body(stream=stream)))
    waiting = asyncio.create_task(scene.waiting.wait())
    await asyncio.wait((request, waiting), return_when=asyncio.FIRST_COMPLETED)
    await asyncio.wait((request,), timeout=_DELIVERY_SECONDS if stream else 0)
    waiting.cancel()
    if request.done():
        session.notes.append(f"the request ended before the client could disconnect: {request.result().outcome}")
        return
    request.cancel()
    await asyncio.wait((request,))
    with suppress(TimeoutError):
        await asyncio.wait_for(scene.disconnected.wait(), CANCEL_SECONDS)
    evidence = f"the provider's connection was still open {CANCEL_SECONDS:g} s after the client disconnected"
    session.require("S10", scene.disconnected.is_set(), evidence)


def _require_same_model(session: Session) -> None:
    assert session.provider
    others = [request.model for request in session.scene.requests if request.model != session.provider.model]
    session.require("R3", not others, f"after the failure, the server asked for the model {quote(others)}")


FAULT_CASES = (
    Case("reply with no usage", partial(no_usage, stream=False)),
    Case("stream with no usage", partial(no_usage, stream=True)),
    Case("reply that reaches the output limit", output_limit),
    Case("cut stream", partial(broken_reply, script=Script.CUT)),
    Case("malformed stream", partial(broken_reply, script=Script.MALFORMED)),
    Case("data after the end", partial(broken_reply, script=Script.DATA_AFTER_END)),
    Case("malformed plain reply", partial(broken_reply, script=Script.MALFORMED, stream=False)),
    Case("cut tool call", cut_call, in_adr=False),
    Case("provider's 500", partial(provider_error, script=Script.STATUS_500)),
    Case("provider's 400 for a stream", partial(provider_error, script=Script.STATUS_400, stream=True)),
    Case("provider's redirect", redirect, in_adr=False),
    # These come last, because they may leave the server waiting, or holding a connection.
    Case("provider's 429", partial(provider_error, script=Script.STATUS_429), in_adr=False),
    Case("disconnect during a stream", partial(disconnect, stream=True)),
    Case("disconnect during a plain reply", partial(disconnect, stream=False), in_adr=False),
)
