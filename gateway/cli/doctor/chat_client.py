"""The doctor's Chat Completions client. It sends back only the standard fields of a reply."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from gateway.cli.doctor.client import CheckReply, CheckRequest, Client, ReplyError, expect
from gateway.cli.doctor.tools import Json, Tool, ToolCall


class _Function(Struct):
    name: str | None = None
    arguments: str = ""


class _Call(Struct):
    function: _Function
    index: int | None = None
    id: str | None = None


class _Message(Struct):
    content: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: _Message = field(default_factory=_Message)
    delta: _Message = field(default_factory=_Message)
    finish_reason: Literal["stop", "tool_calls", "length", "content_filter"] | None = None


class _Completion(Struct):
    object: Literal["chat.completion"]
    model: str
    choices: Annotated[list[_Choice], Meta(min_length=1, max_length=1)]


class _Chunk(Struct):
    id: str = ""
    object: str = ""
    model: str = ""
    choices: list[_Choice] = []
    usage: Json | None = None
    error: ReplyError | None = None


class ChatClient(Client):
    id = "chat_completions"
    title = "Chat Completions"
    path = "/chat/completions"

    def body(self, alias: str, request: CheckRequest) -> Json:
        body = {
            "model": alias,
            "messages": [{"role": "user", "content": request.prompt}, *request.continuation],
            "max_completion_tokens": request.max_tokens,
            "stream": request.stream,
            "store": False,
        }
        if request.stream:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            choice = request.choice
            body["tool_choice"] = _encode_function_tool({"name": choice.name}) if isinstance(choice, Tool) else choice
            body["tools"] = [_encode_function_tool(tool.declaration()) for tool in request.tools]
        return body

    def tool_result(self, call: ToolCall, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": text}

    def read_json(self, alias: str, body: bytes) -> CheckReply:
        completion = msgspec.json.decode(body, type=_Completion)
        expect(completion.model == alias, "`model` must be the requested alias")
        [choice] = completion.choices
        calls = [_start_call(call) for call in choice.message.tool_calls or ()]
        return _check_and_build_reply(choice.message.content or "", calls, choice.finish_reason)

    def read_stream(self, alias: str, frames: list[bytes]) -> CheckReply:
        done = frames[-1:] == [b"[DONE]"]
        chunks = [msgspec.json.decode(frame, type=_Chunk) for frame in (frames[:-1] if done else frames)]
        error = chunks.pop().error if chunks and chunks[-1].error else None
        identities = {(chunk.id, chunk.object, chunk.model) for chunk in chunks}
        expect(
            all(identity[1:] == ("chat.completion.chunk", alias) for identity in identities),
            "each chunk must have the right `object` and the requested alias in `model`",
        )
        expect(len(identities) <= 1, "all chunks must have the same id")
        choices = [choice for chunk in chunks for choice in chunk.choices]
        text, calls = "".join(choice.delta.content or "" for choice in choices), _join_call_fragments(choices)
        finishes = [choice for choice in choices if choice.finish_reason]
        if error:
            expect(not finishes, "a stream that fails must not have a finish_reason")
            # Some clients run a call as soon as its arguments parse, so every call that has started counts.
            return CheckReply(text=text, calls=calls, error=error)
        expect(
            done and len(finishes) == 1 and finishes[0] is choices[-1],
            "a stream must end with one finish_reason, then [DONE]",
        )
        expect(not any(chunk.usage for chunk in chunks[:-1]), "usage must be in the last chunk")
        return _check_and_build_reply(text, calls, finishes[0].finish_reason)


def _encode_function_tool(fields: Json) -> Json:
    return {"type": "function", "function": fields}


def _start_call(call: _Call) -> ToolCall:
    expect(call.id and call.function.name, "a tool call must start with its id and name")
    return ToolCall(call.id or "", call.function.name or "", call.function.arguments)


def _join_call_fragments(choices: list[_Choice]) -> list[ToolCall]:
    calls: dict[int | None, ToolCall] = {}
    for fragment in (fragment for choice in choices for fragment in choice.delta.tool_calls or ()):
        if fragment.index in calls:
            expect(
                fragment.id is None and fragment.function.name is None,
                "a tool call's id and name must be sent only once",
            )
            calls[fragment.index].arguments += fragment.function.arguments
        else:
            expect(fragment.index == len(calls), "tool calls must be numbered from 0")
            calls[fragment.index] = _start_call(fragment)
    return list(calls.values())


def _check_and_build_reply(text: str, calls: list[ToolCall], finish: str | None) -> CheckReply:
    incomplete = finish in ("length", "content_filter")
    expect(
        incomplete or finish == ("tool_calls" if calls else "stop"),
        "finish_reason must be tool_calls if there are calls, and stop if there are none",
    )
    message: Json = {"role": "assistant", "content": text or None}
    if calls:
        message["tool_calls"] = [
            {"id": call.id, **_encode_function_tool({"name": call.name, "arguments": call.arguments})} for call in calls
        ]
    return CheckReply(text=text, calls=calls, incomplete=incomplete, items=[message])
