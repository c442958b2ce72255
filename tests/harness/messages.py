"""A client for `POST /messages`. It checks every reply against the `anthropic` SDK's types and the order of events."""

import copy
import json
from dataclasses import dataclass

import anthropic
import httpx
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent
from pydantic import TypeAdapter

from tests.harness.gateway import events_of, rules_of
from tests.harness.snapshots import request_section, steady

VERSION = {"anthropic-version": "2023-06-01"}

_EVENT = TypeAdapter(RawMessageStreamEvent)
_DELTAS_BY_BLOCK = {
    "text": ("text_delta", "citations_delta"),
    "thinking": ("thinking_delta", "signature_delta"),
    "tool_use": ("input_json_delta",),
    "server_tool_use": ("input_json_delta",),
}


@dataclass
class MessagesAnswer:
    """`message` is the plain reply, or the joined stream. After an `error` it has only the blocks that stopped."""

    http: httpx.Response
    message: dict | None = None
    events: list | None = None

    @property
    def rules(self):
        return rules_of(self.http)

    @property
    def error(self):
        return (self.events[-1] if self.events else self.http.json())["error"]

    @property
    def content(self):
        assert self.message, self.http.text
        return self.message["content"]

    @property
    def types(self):
        return [block["type"] for block in self.content]

    @property
    def text(self):
        return "".join(block["text"] for block in self.blocks("text"))

    def blocks(self, kind):
        return [block for block in self.content if block["type"] == kind]

    def transcript(self):
        lines = [json.dumps(each, ensure_ascii=False) for each in self.events or [self.http.json()]]
        return steady(f"{request_section(self)}# Reply {self.http.status_code}\n" + "\n".join(lines) + "\n")


def send(gateway, messages="Hi", *, headers=None, **fields):
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    body = {**gateway.defaults, "max_tokens": 4096, "messages": messages, **fields}
    http = gateway.http.post("/messages", json=body, headers=VERSION | (headers or {}))
    if http.status_code != 200:
        ErrorResponse.model_validate(http.json())
        return MessagesAnswer(http)
    if "event-stream" not in http.headers["content-type"]:
        return MessagesAnswer(http, check_message(http.json()))
    events = events_of(http.content)
    return MessagesAnswer(http, check_stream(events), events)


def sdk_for(gateway, **options):
    options = {"base_url": gateway.origin, "api_key": gateway.key or "none", "max_retries": 0, "timeout": 30, **options}
    return anthropic.Anthropic(**options)


def messages_tool(tool, **fields):
    """A function of `samples.py`, in the format of the Messages API."""
    return {"name": tool["name"], "description": tool.get("description"), "input_schema": tool["parameters"], **fields}


def tool_result(call_id, content="done", **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def check_message(message):
    Message.model_validate(message, strict=True)
    ids = [block["id"] for block in message["content"] if block["type"] == "tool_use"]
    assert len(set(ids)) == len(ids)
    if message["stop_reason"] not in ("max_tokens", "refusal"):
        assert message["stop_reason"] in (("tool_use",) if ids else ("end_turn", "stop_sequence"))
    assert (message["stop_reason"] == "stop_sequence") == (message["stop_sequence"] is not None)
    return message


def check_stream(events):
    start, *events, last = [event for event in copy.deepcopy(events) if event["type"] != "ping"]
    for event in (start, *events):
        _EVENT.validate_python(event)
    message, block = start["message"], None
    assert (message["content"], message["stop_reason"]) == ([], None)
    ending = None if last["type"] == "error" else events.pop()
    for event in events:
        assert event["index"] == len(message["content"])
        assert (block is None) == (event["type"] == "content_block_start")
        if block is None:
            block, arguments = event["content_block"], []
        elif event["type"] == "content_block_delta":
            _add_delta(block, event["delta"], arguments)
        else:
            message["content"].append(block | ({"input": json.loads("".join(arguments))} if arguments else {}))
            block = None
    if ending is None:
        ErrorResponse.model_validate(last)
        return message
    assert (ending["type"], last["type"], block) == ("message_delta", "message_stop", None)
    return check_message(message | ending["delta"] | {"usage": ending["usage"]})


def _add_delta(block, delta, arguments):
    assert delta["type"] in _DELTAS_BY_BLOCK[block["type"]]
    field = delta["type"].removesuffix("_delta")
    if field == "input_json":
        arguments.append(delta["partial_json"])
    elif field == "citations":
        block.setdefault("citations", []).append(delta["citation"])
    else:
        block[field] += delta[field]
