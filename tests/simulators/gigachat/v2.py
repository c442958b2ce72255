"""The second chat contract: keyed parts, `tools`, and named events."""

import time
import uuid
from collections import Counter
from itertools import pairwise

from ..exchange import require
from ..replies import Call, Usage
from ..seen import Function, Message, Result, Seen
from ..shapes import check
from ..wire import Stream, dumps, fragments, present, sse
from . import rules

STATE_IDS = ("tool_state_id", "tools_state_id", "functions_state_id")
PART = {
    "text": str,
    "files": [{"id!": str, "mime": str, "target": str}],
    "inline_data": dict,
    "function_call": {"id": str, "name!": str, "arguments!": dict},
    "function_result": {"id": str, "name!": str, "result!": (str, dict)},
}
REQUEST = {
    "model!": str,
    "messages!": [{"role!": str, "content!": [PART], **dict.fromkeys(STATE_IDS, str)}],
    "stream": bool,
    "tools": [{"functions": {"specifications!": [rules.FUNCTION]}, ...: dict}],
    "tool_config": {"mode": str, "function_name": str, "tool_name": str, "functions_names_any": [str]},
    "model_options": {
        **rules.SAMPLING,
        "update_interval": float,
        "parallel_tool_calls": bool,
        "reasoning": {"effort": str, "max_tokens": int},
        "response_format": {"type!": str, "schema": dict, "strict": bool, "regex": str},
        "top_logprobs": int,
        "unnormalized_history": bool,
    },
    "disable_filter": bool,
    "ranker_options": dict,
    "user_info": {"timezone": str},
    "flags": [str],
}
SEARCH = {"type": {"web_search", "actual_info_web_search", "safe_search"}}

FINISHES = {
    "length": "length",
    "content_filter": "blacklist",
    "refusal": "blacklist",
    "malformed_call": "function_call_error",
}
DELTA, DONE = "response.message.delta", "response.message.done"


def read(sim, exchange):
    """Returns the request, and the state id of each message."""
    body = exchange.body
    check(body, REQUEST)
    sim.check_model(body["model"])
    options = body.get("model_options") or {}
    rules.check_sampling(options)
    effort = (options.get("reasoning") or {}).get("effort")
    rules.valid(effort in (None, "medium"), f"reasoning effort {effort} is not supported")
    parallel = options.get("parallel_tool_calls")
    rules.valid(not parallel or "3-Ultra" in body["model"], "parallel_tool_calls is not supported by this model")
    seen = Seen(
        body["model"],
        messages=[_message(sim, message, exchange) for message in body["messages"]],
        schema=rules.output_schema(options.get("response_format"), ("text", "json_schema", "regex")),
        stream=bool(body.get("stream")),
        max_tokens=options.get("max_tokens"),
        effort=effort,
    )
    _check_call_ids(sim, seen.messages)
    _read_tools(sim, body.get("tools") or (), seen)
    _read_mode(sim, body.get("tool_config") or {}, seen)
    return seen, [next(filter(None, map(message.get, STATE_IDS)), None) for message in body["messages"]]


def _message(sim, message, exchange):
    def parts(key):
        return [part[key] for part in message["content"] if part.get(key) is not None]

    role, text = message["role"], "".join(parts("text"))
    calls = [Call(call["name"], call["arguments"], call.get("id")) for call in parts("function_call")]
    results = [_result(result) for result in parts("function_result")]
    require(role in ("system", "user", "assistant", "reasoning", sim.result_role), rules.BAD_SHAPE)
    require(message["content"] and all(message["content"]), rules.BAD_SHAPE)
    require(role == "assistant" or not calls, rules.BAD_SHAPE)
    require(len(results) == (len(message["content"]) if role == sim.result_role else 0), rules.BAD_SHAPE)
    ids = [file["id"] for files in parts("files") for file in files]
    media = sim.files.attach(ids, role, exchange.body["model"], exchange.headers)
    if role == "reasoning":
        return Message("assistant", reasoning=text)
    return Message("tool" if results else role, text, calls, results, media)


def _result(part):
    require(part["name"], rules.BAD_SHAPE)
    text = part["result"] if isinstance(part["result"], str) else dumps(part["result"])
    rules.check_result(part["name"], text, 400)
    return Result(text, part.get("id"), part["name"])


def _check_call_ids(sim, messages):
    for message, following in pairwise(messages):
        called, answered = [call.id for call in message.calls], [result.id for result in following.results]
        if len(called) == len(answered) == 1:
            rules.valid(called == answered or None in called + answered, rules.NO_RESULT)
        elif called and len(called) == len(answered):
            distinct = None not in called and len(set(called)) == len(called)
            rules.valid(Counter(called) == Counter(answered) and (distinct or not sim.call_ids), rules.NO_RESULT)


def _read_tools(sim, tools, seen):
    for tool in tools:
        require(len(tool) == 1 and None not in tool.values(), rules.BAD_SHAPE)
        [(name, settings)] = tool.items()
        if name == "functions":
            for spec in settings["specifications"]:
                seen.functions.append(Function(spec["name"], spec.get("description"), spec.get("parameters")))
            continue
        require(name in rules.V2_BUILT_INS, f"Unknown tool {name}", 404)
        require(name != "code_interpreter" or sim.code_interpreter, f"Tool {name} is unavailable", 422)
        check(settings, SEARCH if name == "web_search" else {})
        seen.hosted.append(rules.V2_BUILT_INS[name])


def _read_mode(sim, config, seen):
    mode, function, tool = config.get("mode") or "auto", config.get("function_name"), config.get("tool_name")
    rules.valid(mode in ("auto", "none", "forced") or (mode == "any" and sim.any_mode), f"unknown tool mode {mode}")
    seen.tool_choice = "required" if mode == "any" else mode
    if mode == "forced":
        rules.valid(bool(function) != bool(tool), "forced mode needs either function_name or tool_name")
        seen.forced = function or rules.V2_BUILT_INS.get(tool)
        rules.valid(
            seen.forced in (seen.names if function else seen.hosted), f"{function or tool} is not among the tools"
        )
    if mode == "any":
        allowed = config.get("functions_names_any") or seen.names
        rules.valid(allowed and set(allowed) <= set(seen.names), "mode any needs functions that are among the tools")
        seen.forced = allowed[0] if len(allowed) == 1 else None


def write(sim, exchange, reply):
    parallel = (exchange.body.get("model_options") or {}).get("parallel_tool_calls")
    calls = reply.whole_calls if parallel else reply.whole_calls[:1]
    finish = reply.raw_finish or (FINISHES[reply.finish] if reply.finish else "function_call" if calls else "stop")
    state = {"tool_state_id": sim.remember(calls)} if calls or reply.hosted or exchange.seen.functions else {}
    call_parts = [_call(sim, call) for call in calls]
    pieces, sources = list(_cited_pieces(reply)), _sources(reply.search)
    images = [sim.draw(reply.image, exchange)] if reply.image else []
    files = [{"files": [{"id": image.id, "mime": image.mime, "target": "image"}]} for image in images]
    head = {"model": sim.build_of(exchange.seen.model), "created_at": int(time.time())}
    tail = present(finish_reason=finish, usage=_usage(reply.usage))

    if not exchange.seen.stream:
        thought = [{"role": "reasoning", "content": [{"text": "".join(reply.thoughts)}]}] if reply.thoughts else []
        content = files + ([{"text": "".join(pieces), **sources}] if pieces or sources else []) + call_parts
        return {**head, "messages": [*thought, present(role="assistant", **state, content=content or None)], **tail}

    def frame(event, part, role="assistant"):
        return sse({**head, "messages": [{"role": role, "content": [part]}]}, event)

    content = [frame(DELTA, {"text": thought}, "reasoning") for thought in reply.thoughts]
    content += [frame(event, {"tool_execution": execution}) for event, execution in _executions(reply)]
    content += [frame(DELTA, part) for part in [sources, *files, *({"text": piece} for piece in pieces)] if part]
    last = {"messages": [present(role="assistant", **state, content=call_parts or None)]} if state else {}
    # A failed stream gives its time as a string.
    failed = {**head, "created_at": str(head["created_at"]), "finish_reason": "error", "usage": _usage(Usage(0, 0))}
    return Stream(
        content,
        ending=[sse({**head, **last, **tail}, DONE)],
        error=[sse(failed, DONE)],
        stray=frame(DELTA, {"text": "stray"}),
        malformed=f'event: {DELTA}\ndata: {{"messages": \n\n',
    )


def _call(sim, call):
    id = (call.id or str(uuid.uuid4())) if sim.call_ids else None
    return {"function_call": present(id=id, name=call.name, arguments=call.arguments)}


def _cited_pieces(reply):
    for pieces, sources in reply.passages():
        marker = f" [sources={[index + 1 for index in sources]}]" if sources else ""
        if marker and reply.search.split_markers:
            yield from [*pieces[:-1], pieces[-1] + marker[:3], *fragments(marker[3:], 3)]
        else:
            yield from [*pieces[:-1], pieces[-1] + marker]


def _sources(search):
    if search is None:
        return {}
    pages = {str(number): {"url": page.url, "title": page.title} for number, page in enumerate(search.sources, 1)}
    return {"inline_data": {"images": [], "sources": pages}}


def _executions(reply):
    names = {step: name for name, step in rules.V2_BUILT_INS.items()}
    for step in reply.hosted:
        execution = {"id": "", "name": names[step]}
        yield "response.tool.in_progress", execution
        if step == "image":
            yield "response.tool.in_progress", {**execution, "seconds_left": 3}
        yield "response.tool.completed", {**execution, "status": "success"}


def _usage(usage):
    if usage is None:
        return None
    fresh = usage.input - usage.cached
    return {
        "input_tokens": fresh,
        "input_tokens_details": {"prompt_tokens": fresh, "cached_tokens": usage.cached},
        "output_tokens": usage.output,
        "total_tokens": fresh + usage.output,
    }
