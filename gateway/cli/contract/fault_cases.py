"""The cases that need the scripted provider."""

import asyncio
from contextlib import suppress
from functools import partial

from gateway.cli.contract.cases import CALL_FIELDS
from gateway.cli.contract.findings import quote
from gateway.cli.contract.judge import ITEM_DONE
from gateway.cli.contract.provider import REDIRECT_PATH, ReplyScenario
from gateway.cli.contract.session import Case, Session

CANCEL_SECONDS = 5.0  # How long the server may take to close the provider's connection.
_DELIVERY_SECONDS = 0.1  # Lets the first events reach the client, so that it disconnects in the middle of the stream.


async def check_usage_not_invented(session: Session, *, stream: bool) -> None:
    reply = await session.send_and_check_reply(session.body(stream=stream), ReplyScenario.NO_USAGE)
    if reply.response and reply.succeeded:
        usage = reply.response.get("usage")
        session.require("S2", usage is None, f"the provider reported no usage, but the reply has {quote(usage)}")
    else:
        session.notes.append(f"got {reply.outcome}")


async def check_output_limit_gives_incomplete(session: Session) -> None:
    reply = await session.send_and_check_reply(session.body(), ReplyScenario.OUTPUT_LIMIT)
    is_incomplete = reply.response and reply.response["status"] == "incomplete"
    session.require("S1", is_incomplete, f"expected the status incomplete, got {reply.outcome}")


async def check_broken_reply_is_protocol_error(session: Session, script: ReplyScenario, *, stream: bool = True) -> None:
    reply = await session.send_and_check_reply(session.body(stream=stream), script)
    session.require_code("S9", reply, "provider_protocol_error")
    _require_no_fallback_model(session)


async def check_cut_call_has_no_done_event(session: Session) -> None:
    reply = await session.send_and_check_reply(session.body(stream=True, **CALL_FIELDS), ReplyScenario.CUT_CALL)
    done = [
        event["type"]
        for event in reply.events
        if event.get("type") == "response.function_call_arguments.done"
        or (event.get("type") == ITEM_DONE and isinstance(item := event.get("item"), dict) and "call_id" in item)
    ]
    session.require("S12", not done, f"the provider gave no finish reason, but the call got {quote(done)}")


async def check_provider_error_reported(session: Session, script: ReplyScenario, *, stream: bool = False) -> None:
    reply = await session.send_and_check_reply(session.body(stream=stream), script)
    _require_no_fallback_model(session)
    if not session.require("R3", not reply.succeeded, f"the provider failed, but the client got {reply.outcome}"):
        return
    session.require_code("E3", reply, "provider_failure")
    if stream:
        session.require("S11", reply.is_error, f"the provider refused at once, but the client got {reply.outcome}")
    if script is ReplyScenario.STATUS_400:
        session.require("E4", reply.status < 500, f"the provider's 400 became HTTP {reply.status}")


async def check_redirect_not_followed(session: Session) -> None:
    await session.send_and_check_reply(session.body(), ReplyScenario.REDIRECT)
    followed = any(request.path == REDIRECT_PATH for request in session.scene.requests)
    session.require("X1", not followed, "the server followed the provider's redirect")


async def check_disconnect_cancels_provider_call(session: Session, *, stream: bool) -> None:
    scene = session.set_provider_scenario(ReplyScenario.NEVER_ENDS)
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


def _require_no_fallback_model(session: Session) -> None:
    assert session.provider
    others = [request.model for request in session.scene.requests if request.model != session.provider.model]
    session.require("R3", not others, f"after the failure, the server asked for the model {quote(others)}")


FAULT_CASES = (
    Case("reply with no usage", partial(check_usage_not_invented, stream=False)),
    Case("stream with no usage", partial(check_usage_not_invented, stream=True)),
    Case("reply that reaches the output limit", check_output_limit_gives_incomplete),
    Case("cut stream", partial(check_broken_reply_is_protocol_error, script=ReplyScenario.CUT)),
    Case("malformed stream", partial(check_broken_reply_is_protocol_error, script=ReplyScenario.MALFORMED)),
    Case("data after the end", partial(check_broken_reply_is_protocol_error, script=ReplyScenario.DATA_AFTER_END)),
    Case(
        "malformed plain reply",
        partial(check_broken_reply_is_protocol_error, script=ReplyScenario.MALFORMED, stream=False),
    ),
    Case("cut tool call", check_cut_call_has_no_done_event, in_adr=False),
    Case("provider's 500", partial(check_provider_error_reported, script=ReplyScenario.STATUS_500)),
    Case(
        "provider's 400 for a stream",
        partial(check_provider_error_reported, script=ReplyScenario.STATUS_400, stream=True),
    ),
    Case("provider's redirect", check_redirect_not_followed, in_adr=False),
    # These come last, because they may leave the server waiting, or holding a connection.
    Case("provider's 429", partial(check_provider_error_reported, script=ReplyScenario.STATUS_429), in_adr=False),
    Case("disconnect during a stream", partial(check_disconnect_cancels_provider_call, stream=True)),
    Case(
        "disconnect during a plain reply", partial(check_disconnect_cancels_provider_call, stream=False), in_adr=False
    ),
)
