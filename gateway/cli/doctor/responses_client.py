"""The doctor's Responses client."""

from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.cli.contract.findings import Findings
from gateway.cli.contract.judge import ITEM_DONE, judge_response, judge_stream
from gateway.cli.doctor.client import CheckReply, CheckRequest, Client, ReplyError, expect
from gateway.cli.doctor.report import CheckEnded, Verdict
from gateway.cli.doctor.tools import Json, Tool, ToolCall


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
        findings = Findings()
        return _check_and_build_reply(alias, judge_response(msgspec.json.decode(body), findings), findings)

    def read_stream(self, alias: str, frames: list[bytes]) -> CheckReply:
        events, findings = [msgspec.json.decode(frame) for frame in frames], Findings()
        reply = _check_and_build_reply(alias, judge_stream(events, findings), findings)
        # Codex runs every call that gets this event.
        done = msgspec.convert([event["item"] for event in events if event["type"] == ITEM_DONE], list[_Item])
        calls = [ToolCall(item.call_id, item.name, item.arguments) for item in done if item.type == "function_call"]
        return replace(reply, calls=calls or reply.calls)


def _check_and_build_reply(alias: str, final: Json | None, findings: Findings) -> CheckReply:
    if findings.violations:
        clause, evidence = findings.violations[0]
        raise CheckEnded(Verdict.FAULT, f"The gateway's reply breaks clause {clause} of the contract: {evidence}.")
    response = msgspec.convert(final, _Response)
    expect(response.model == alias, "`model` must be the requested alias")
    expect(response.status != "in_progress", "status must be final")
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
