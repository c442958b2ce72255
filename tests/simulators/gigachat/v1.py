"""The first chat contract: string content, `functions`, and one call a message."""

import time

from ..exchange import require
from ..replies import Call
from ..seen import Function, Message, Result, Seen
from ..shapes import check
from ..wire import DONE, Stream, present, sse
from . import rules
from .files import KINDS

MESSAGE = {
    "role!": {"system", "user", "assistant", "function"},
    "content": str,
    "name": str,
    "attachments": [str],
    "function_call": {"name!": str, "arguments!": dict},
    "functions_state_id": str,
    "reasoning_content": str,
}
REQUEST = {
    "model!": str,
    "messages!": [MESSAGE],
    "stream": bool,
    **rules.SAMPLING,
    "update_interval": float,
    "functions": [rules.FUNCTION],
    "function_call": ({"auto", "none"}, {"name!": str}),
    "response_format": {"type!": str, "schema": dict, "strict": bool},
    "reasoning_effort": {"low", "medium", "high"},
    "reasoning_max_tokens": int,
    "n": int,
    "profanity_check": bool,
    "function_ranker": {"enabled": bool, "top_n": int},
    "flags": [str],
}

FINISHES = {"length": "length", "content_filter": "blacklist", "refusal": "blacklist", "malformed_call": "error"}


def read(sim, exchange):
    """Returns the request, and the state id of each message."""
    body = exchange.body
    check(body, REQUEST)
    sim.check_model(body["model"])
    rules.check_sampling(body)
    require(not (body.get("reasoning_effort") and body.get("functions")), "Internal Server Error", 500)
    seen = Seen(
        body["model"],
        messages=[_message(sim, message, exchange) for message in body["messages"]],
        schema=rules.output_schema(body.get("response_format"), ("text", "json_schema")),
        stream=bool(body.get("stream")),
        max_tokens=body.get("max_tokens"),
        effort=body.get("reasoning_effort"),
    )
    _read_functions(body, seen)
    return seen, [message.get("functions_state_id") for message in body["messages"]]


def _message(sim, message, exchange):
    role, content, call = message["role"], message.get("content"), message.get("function_call")
    require(role == "assistant" if call else content is not None, rules.BAD_SHAPE)
    media = sim.files.attach(message.get("attachments") or (), role, exchange.body["model"], exchange.headers)
    if role == "function":
        require(message.get("name"), rules.BAD_SHAPE)
        rules.check_result(message["name"], content, 422)
        return Message("tool", results=[Result(content, name=message["name"])])
    calls = [Call(call["name"], call["arguments"])] if call else []
    if call:
        rules.valid(not content, "a message with a function call must have no content")
        rules.valid(content is None or not sim.wants_null_content, rules.NO_CALL)
        rules.valid(content == "" or not sim.wants_empty_content, rules.NO_CALL)
        if sim.wants_state_id and calls in [planned[:1] for planned in sim.states.values()]:
            rules.valid(message.get("functions_state_id") in sim.states, rules.NO_CALL)
    reasoning = message.get("reasoning_content") or ""
    return Message(role, content or "", calls, media=_readable(media, exchange.body), reasoning=reasoning)


def _readable(media, body):
    """A document is read by a built-in function, which has to be allowed to run, and which stops at the first."""
    documents = [item for item in media if KINDS[item.mime] == "text"]
    allowed = body.get("function_call") == "auto" or body.get("functions")
    return [item for item in media if item not in documents or (allowed and item is documents[0])]


def _read_functions(body, seen):
    functions, mode = body.get("functions") or [], body.get("function_call")
    built_ins = []
    for function in functions:
        if function["name"] in rules.V1_BUILT_INS and function.get("parameters") is None:
            built_ins.append(function["name"])
        else:
            seen.functions.append(Function(function["name"], function.get("description"), function.get("parameters")))
    if isinstance(mode, dict):
        name = mode["name"]
        rules.valid(name in seen.names + built_ins, f"function {name} is not among the functions")
        seen.tool_choice, seen.forced = "forced", rules.V1_BUILT_INS.get(name) or name
    elif mode == "none":
        seen.tool_choice, built_ins = "none", []
    elif mode == "auto" and not functions:
        built_ins = list(rules.V1_BUILT_INS)
    seen.hosted = list(filter(None, map(rules.V1_BUILT_INS.get, built_ins)))


def write(sim, exchange, reply):
    # The model may plan several calls. This contract shows the first, and the server remembers them all.
    calls = reply.whole_calls
    finish = reply.raw_finish or (FINISHES[reply.finish] if reply.finish else "function_call" if calls else "stop")
    pieces = reply.pieces
    if reply.image:
        pieces = [f'<img src="{sim.draw(reply.image, exchange).id}" fuse="true"/>', *pieces]
    state = {"functions_state_id": sim.remember(calls)} if calls or reply.image or exchange.seen.functions else {}
    call = {"function_call": {"name": calls[0].name, "arguments": calls[0].arguments}} if calls else {}
    usage = _usage(reply.usage)
    head = {"created": int(time.time()), "model": sim.build_of(exchange.seen.model), "object": "chat.completion"}

    if not exchange.seen.stream:
        reasoning = present(reasoning_content="".join(reply.thoughts) or None)
        message = {"content": "".join(pieces), "role": "assistant", **reasoning, **call, **state}
        return {"choices": [{"message": message, "index": 0, "finish_reason": finish}], **head, **usage}

    def frame(delta, finish=None, **rest):
        return sse({"choices": [present(delta=delta, index=0, finish_reason=finish)], **head, **rest})

    deltas = [{"content": "", "reasoning_content": thought} for thought in reply.thoughts]
    deltas += [{"content": piece} for piece in pieces]
    last = {"content": "", **call, **state}
    if call and not sim.call_in_last_frame:
        deltas, last = [*deltas, last], {"content": ""}
    [*deltas, last][0]["role"] = "assistant"
    if reply.image:
        progress = {"role": "function_in_progress", "name": "text2image", "created": head["created"]}
        deltas = [{"content": f"осталось 00:0{seconds}", **progress} for seconds in (9, 3)] + deltas
    return Stream(
        content=[frame(delta) for delta in deltas],
        ending=[frame(last, finish, **usage), DONE],
        error=[frame({"content": ""}, "error"), DONE],
        stray=frame({"content": "stray"}),
    )


def _usage(usage):
    if usage is None:
        return {}
    fresh = usage.input - usage.cached
    counts = {"prompt_tokens": fresh, "completion_tokens": usage.output, "total_tokens": fresh + usage.output}
    return {"usage": {**counts, "precached_prompt_tokens": usage.cached}}
