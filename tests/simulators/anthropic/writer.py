"""A reply as content blocks, whole or as events."""

from typing import NamedTuple

from ..wire import Stream, dumps, fragments, loads, new_id, present
from .models import Model
from .rules import thinking_type

FINISHES = {
    "length": "max_tokens",
    "content_filter": "refusal",
    "refusal": "refusal",
    "malformed_call": "schema_enforcement_failed",
    "pause": "pause_turn",
    "context_window": "model_context_window_exceeded",
}


class Block(NamedTuple):
    whole: dict
    opening: dict  # the fields that a stream starts out empty
    deltas: list


def write(sim, exchange, reply):
    body, model = exchange.body, Model.named(exchange.seen.model)
    blocks = [*_thinking(sim, body, model, reply), *_hosted(sim, reply), *_text(sim, reply)]
    blocks += [_use("tool_use", call.id or new_id("toolu_01", 22), call.name, call.json) for call in reply.calls]
    content = [block.whole for block in blocks]
    reason = reply.raw_finish or (FINISHES[reply.finish] if reply.finish else "tool_use" if reply.calls else "end_turn")
    sim.seals.note(content, paused=reason == "pause_turn")

    details = {"type": "refusal", "category": None, "explanation": None} if reason == "refusal" else None
    stop = {"stop_reason": reason, "stop_sequence": None, "stop_details": details}
    head = {"id": new_id("msg_01", 22), "type": "message", "role": "assistant", "model": exchange.seen.model}
    if (body.get("thinking") or {}).get("block_binding"):
        dropped = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch"}
        head["input_transformations"] = [{**dropped, "path": path} for path in sim.seals.unbound(body, model)]
    usage = _usage(sim, exchange, reply)
    if not exchange.seen.stream:
        return {**head, "content": content, **stop, **present(usage=usage)}

    # The figures at the start are provisional: a hosted step raises even the input.
    early = usage and {**usage, "input_tokens": usage["input_tokens"] // (2 if reply.hosted else 1), "output_tokens": 1}
    frames = [_event("message_start", message={**head, "content": [], **dict.fromkeys(stop), **present(usage=early)})]
    for index, block in enumerate(blocks):
        frames.append(_event("content_block_start", index=index, content_block=block.whole | block.opening))
        frames += [_event("ping")] if index == 0 else []
        frames += [_event("content_block_delta", index=index, delta=delta) for delta in block.deltas]
        frames.append(_event("content_block_stop", index=index))
    return Stream(
        frames,
        ending=[_event("message_delta", delta=stop, **present(usage=usage)), _event("message_stop")],
        error=[_event("error", error={"type": "overloaded_error", "message": "Overloaded"})],
        stray=_event("content_block_delta", index=0, delta={"type": "text_delta", "text": "stray"}),
        malformed='event: content_block_delta\ndata: {"type": \n\n',
    )


def _event(name, **fields):
    # The real server pads its JSON with spaces.
    return f"event: {name}\ndata: {dumps({'type': name, **fields})[:-1]}   }}\n\n"


def _thinking(sim, body, model, reply):
    kind = thinking_type(body, model)
    # With a budget the model always thinks, and a tool loop cannot go on without the block.
    thoughts = reply.thoughts or (["Let me think."] if kind == "enabled" else [])
    if not thoughts or kind in ("disabled", "between_tools"):
        return
    if ((body.get("thinking") or {}).get("display") or model.default_display) == "omitted":
        thoughts = []
    text = "".join(thoughts)
    signature = sim.seals.sign(text, body)
    deltas = [{"type": "thinking_delta", "thinking": thought} for thought in thoughts]
    deltas.append({"type": "signature_delta", "signature": signature})
    yield Block(
        {"type": "thinking", "thinking": text, "signature": signature}, {"thinking": "", "signature": ""}, deltas
    )
    if sim.redacts:
        yield Block({"type": "redacted_thinking", "data": sim.seals.sign("", body)}, {}, [])


def _hosted(sim, reply):
    if search := reply.search:
        page = {"type": "web_search_result", "page_age": None}
        pages = [
            {**page, "title": source.title, "url": source.url, "encrypted_content": sim.seals.encrypt()}
            for source in search.sources
        ]
        yield from _step("web_search", {"query": search.query}, pages)
    if code := reply.code:
        run = {"type": "bash_code_execution_result", "stdout": code.output, "stderr": "", "return_code": 0}
        yield from _step("bash_code_execution", {"command": code.source}, {**run, "content": []})


def _step(name, arguments, content):
    id = new_id("srvtoolu_01", 22)
    yield _use("server_tool_use", id, name, dumps(arguments))
    yield Block({"type": f"{name}_tool_result", "tool_use_id": id, "content": content}, {}, [])


def _text(sim, reply):
    for passage in reply.passages():
        citations = [_citation(sim, reply.search.sources[index]) for index in passage.sources]
        deltas = [{"type": "citations_delta", "citation": citation} for citation in citations]
        deltas += [{"type": "text_delta", "text": piece} for piece in passage.pieces]
        whole = present(type="text", text=passage.text, citations=citations or None)
        yield Block(whole, present(text="", citations=[] if citations else None), deltas)


def _citation(sim, source):
    return {
        "type": "web_search_result_location",
        "cited_text": f"From {source.title}",
        "url": source.url,
        "title": source.title,
        "encrypted_index": sim.seals.encrypt(),
    }


def _use(kind, id, name, arguments):
    pieces = ["", *fragments(arguments)] if arguments != "{}" else [""]
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    caller = {"caller": {"type": "direct"}} if kind == "tool_use" else {}
    return Block({"type": kind, "id": id, "name": name, "input": loads(arguments, {}), **caller}, {"input": {}}, deltas)


def _usage(sim, exchange, reply):
    read, written = sim.cache.use(exchange.body, exchange.seen.tokens)
    usage = reply.usage
    if usage is None:
        return None
    if not usage.estimated:
        read, written = usage.cached, 0
    return present(
        input_tokens=usage.input - read - written,
        cache_creation_input_tokens=written,
        cache_read_input_tokens=read,
        output_tokens=usage.output,
        output_tokens_details={"thinking_tokens": usage.reasoning} if usage.reasoning else None,
        server_tool_use={"web_search_requests": 1, "web_fetch_requests": 0} if reply.search else None,
    )
