"""The doctor's Responses client."""

from collections import defaultdict
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.cli.doctor.client import CheckReply, CheckRequest, Client, ReplyError, expect
from gateway.cli.doctor.report import CheckEnded, Verdict
from gateway.cli.doctor.tools import Json, Tool, ToolCall
from gateway.protocols.base import OrderError
from gateway.protocols.responses.order import DONE, ENDED, EventStateMachine


class _Part(Struct):
    text: str = ""


class _Item(Struct):
    type: str
    status: str | None = None
    content: list[_Part] | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = ""


class _Response(Struct):
    object: Literal["response"]
    model: str
    status: Literal["in_progress", "completed", "incomplete", "failed"]
    output: list[Json]
    error: ReplyError | None = None


class _Event(Struct):
    type: str
    sequence_number: int
    output_index: int | None = None
    item: _Item | None = None
    delta: str = ""
    response: _Response | None = None


class ResponsesClient(Client):
    id = "responses"
    title = "Responses"
    path = "/responses"

    def body(self, alias: str, request: CheckRequest) -> Json:
        body = {
            "model": alias,
            "input": [{"role": "user", "content": request.prompt}, *request.continuation],
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": request.max_tokens,
            "stream": request.stream,
            "store": False,
        }
        if request.tools:
            choice = request.choice
            body["tool_choice"] = {"type": "function", "name": choice.name} if isinstance(choice, Tool) else choice
            body["tools"] = [{"type": "function", **tool.declaration(), "strict": False} for tool in request.tools]
        return body

    def tool_result(self, call: ToolCall, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call.id, "output": text}

    def read_json(self, alias: str, body: bytes) -> CheckReply:
        return _build_reply(alias, msgspec.json.decode(body, type=_Response))

    def read_stream(self, alias: str, frames: list[bytes]) -> CheckReply:
        events = [msgspec.json.decode(frame, type=_Event) for frame in frames]
        reply = _build_reply(alias, _final_response(events))
        text, arguments = "", defaultdict[int | None, str](str)
        calls = []
        for event in events:
            if event.type == "response.output_text.delta":
                text += event.delta
            elif event.type == "response.function_call_arguments.delta":
                arguments[event.output_index] += event.delta
            elif event.type == DONE and event.item and event.item.type == "function_call":
                # Codex runs every call that gets this event.
                calls.append(ToolCall(event.item.call_id, event.item.name, arguments[event.output_index]))
        expect(
            reply.error or (text, calls) == (reply.text, reply.calls), "the deltas must add up to the final response"
        )
        return replace(reply, calls=calls or reply.calls)


def _final_response(events: list[_Event]) -> _Response:
    order = EventStateMachine()
    try:
        for event in events:
            number = order.advance(event.type, event.output_index, event.item.type if event.item else "")
            expect(number == event.sequence_number, "sequence_number must count up from 0")
    except OrderError as error:
        raise CheckEnded(Verdict.FAULT, f"The events are out of order: {error}.") from None
    if order.state != ENDED or events[-1].response is None:
        raise CheckEnded(Verdict.FAULT, "The stream has no terminal event.")
    return events[-1].response


def _build_reply(alias: str, response: _Response) -> CheckReply:
    expect(response.model == alias, "`model` must be the requested alias")
    expect(
        response.status != "in_progress" and (response.status == "failed") == bool(response.error),
        "status must be final, and must be failed only if there is an error",
    )
    items = msgspec.convert(response.output, list[_Item])
    return CheckReply(
        text="".join(part.text for item in items if item.type == "message" for part in item.content or ()),
        calls=[
            ToolCall(item.call_id, item.name, item.arguments)
            for item in items
            if item.type == "function_call" and item.status == "completed"
        ],
        incomplete=response.status == "incomplete",
        error=response.error,
        items=response.output,
    )
