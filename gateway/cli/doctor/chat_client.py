"""The doctor as a client of Chat Completions, one that keeps only the standard fields of a reply."""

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

    def body(self, alias: str, question: CheckRequest) -> Json:
        body = {
            "model": alias,
            "messages": [{"role": "user", "content": question.prompt}, *question.continuation],
            "max_completion_tokens": question.limit,
            "stream": question.stream,
            "store": False,
        }
        if question.stream:
            body["stream_options"] = {"include_usage": True}
        if question.tools:
            choice = question.choice
            body["tool_choice"] = _function({"name": choice.name}) if isinstance(choice, Tool) else choice
            body["tools"] = [_function(tool.declaration()) for tool in question.tools]
        return body

    def result(self, call: ToolCall, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": text}

    def read_plain(self, alias: str, body: bytes) -> CheckReply:
        completion = msgspec.json.decode(body, type=_Completion)
        expect(completion.model == alias, "it names the alias that was asked for")
        [choice] = completion.choices
        calls = [_begun(call) for call in choice.message.tool_calls or ()]
        return _answer(choice.message.content or "", calls, choice.finish_reason)

    def read_stream(self, alias: str, frames: list[bytes]) -> CheckReply:
        done = frames[-1:] == [b"[DONE]"]
        chunks = [msgspec.json.decode(frame, type=_Chunk) for frame in (frames[:-1] if done else frames)]
        error = chunks.pop().error if chunks and chunks[-1].error else None
        heads = {(chunk.id, chunk.object, chunk.model) for chunk in chunks}
        expect(
            all(head[1:] == ("chat.completion.chunk", alias) for head in heads), "each chunk names its type and alias"
        )
        expect(len(heads) <= 1, "a completion's id stays fixed")
        choices = [choice for chunk in chunks for choice in chunk.choices]
        text, calls = "".join(choice.delta.content or "" for choice in choices), _gathered(choices)
        finishes = [choice for choice in choices if choice.finish_reason]
        if error:
            expect(not finishes, "a failure is never a clean end")
            # Some clients run a call as soon as its arguments parse, so each one that was begun counts.
            return CheckReply(text=text, calls=calls, error=error)
        expect(done and len(finishes) == 1 and finishes[0] is choices[-1], "a stream ends with one finish, then [DONE]")
        expect(not any(chunk.usage for chunk in chunks[:-1]), "usage comes last")
        return _answer(text, calls, finishes[0].finish_reason)


def _function(fields: Json) -> Json:
    return {"type": "function", "function": fields}


def _begun(call: _Call) -> ToolCall:
    expect(call.id and call.function.name, "a call begins with its id and name")
    return ToolCall(call.id or "", call.function.name or "", call.function.arguments)


def _gathered(choices: list[_Choice]) -> list[ToolCall]:
    calls: dict[int | None, ToolCall] = {}
    for fragment in (fragment for choice in choices for fragment in choice.delta.tool_calls or ()):
        if fragment.index in calls:
            expect(fragment.id is None and fragment.function.name is None, "a call's id and name come once")
            calls[fragment.index].arguments += fragment.function.arguments
        else:
            expect(fragment.index == len(calls), "calls are numbered from 0")
            calls[fragment.index] = _begun(fragment)
    return list(calls.values())


def _answer(text: str, calls: list[ToolCall], finish: str | None) -> CheckReply:
    cut = finish in ("length", "content_filter")
    expect(cut or finish == ("tool_calls" if calls else "stop"), "finish_reason is true to the whole turn")
    message: Json = {"role": "assistant", "content": text or None}
    if calls:
        message["tool_calls"] = [
            {"id": call.id, **_function({"name": call.name, "arguments": call.arguments})} for call in calls
        ]
    return CheckReply(text=text, calls=calls, cut=cut, items=[message])
