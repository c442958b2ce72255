"""The doctor as a client of Responses."""

from collections import defaultdict
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.cli.doctor.client import CheckReply, CheckRequest, Client, ReplyError, expect
from gateway.cli.doctor.report import CheckEnded, Verdict
from gateway.cli.doctor.tools import Json, Tool, ToolCall
from gateway.protocols.responses.order import DONE, ENDED, EventStateMachine, OrderError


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

    def body(self, alias: str, question: CheckRequest) -> Json:
        body = {
            "model": alias,
            "input": [{"role": "user", "content": question.prompt}, *question.continuation],
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": question.limit,
            "stream": question.stream,
            "store": False,
        }
        if question.tools:
            choice = question.choice
            body["tool_choice"] = {"type": "function", "name": choice.name} if isinstance(choice, Tool) else choice
            body["tools"] = [{"type": "function", **tool.declaration(), "strict": False} for tool in question.tools]
        return body

    def result(self, call: ToolCall, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call.id, "output": text}

    def read_plain(self, alias: str, body: bytes) -> CheckReply:
        return _answer(alias, msgspec.json.decode(body, type=_Response))

    def read_stream(self, alias: str, frames: list[bytes]) -> CheckReply:
        events = [msgspec.json.decode(frame, type=_Event) for frame in frames]
        answer = _answer(alias, _last_of(events))
        text, arguments = "", defaultdict[int | None, str](str)
        calls = []
        for event in events:
            if event.type == "response.output_text.delta":
                text += event.delta
            elif event.type == "response.function_call_arguments.delta":
                arguments[event.output_index] += event.delta
            elif event.type == DONE and event.item and event.item.type == "function_call":
                # Codex runs whatever gets this event.
                calls.append(ToolCall(event.item.call_id, event.item.name, arguments[event.output_index]))
        expect(answer.error or (text, calls) == (answer.text, answer.calls), "the deltas add up to the final response")
        return replace(answer, calls=calls or answer.calls)


def _last_of(events: list[_Event]) -> _Response:
    order = EventStateMachine()
    try:
        for event in events:
            number = order.advance(event.type, event.output_index, event.item.type if event.item else "")
            expect(number == event.sequence_number, "sequence_number counts up from 0")
    except OrderError as error:
        raise CheckEnded(Verdict.FAULT, f"The events are out of order: {error}.") from None
    if order.state != ENDED or events[-1].response is None:
        raise CheckEnded(Verdict.FAULT, "The stream has no terminal event.")
    return events[-1].response


def _answer(alias: str, response: _Response) -> CheckReply:
    expect(response.model == alias, "it names the alias that was asked for")
    expect(response.status != "in_progress" and (response.status == "failed") == bool(response.error), "status is true")
    items = msgspec.convert(response.output, list[_Item])
    return CheckReply(
        text="".join(part.text for item in items if item.type == "message" for part in item.content or ()),
        calls=[
            ToolCall(item.call_id, item.name, item.arguments)
            for item in items
            if item.type == "function_call" and item.status == "completed"
        ],
        cut=response.status == "incomplete",
        error=response.error,
        items=response.output,
    )
