"""A reply as output items, whole or as events."""

import base64
import itertools
import time
from typing import NamedTuple

from ..openai_platform import SERVER_ERROR, default_effort
from ..replies import with_last_cut
from ..wire import Stream, fragments, new_id, present, sse
from .reader import client_tools

# Each finish, with the reason that leaves the response incomplete, if it does.
FINISHES = {"length": "max_output_tokens", "content_filter": "content_filter", "refusal": None, "malformed_call": None}

# The request's fields that a response repeats, with their defaults.
ECHOED = {
    **dict.fromkeys(("instructions", "max_output_tokens", "max_tool_calls", "previous_response_id", "user")),
    **dict.fromkeys(("prompt_cache_key", "safety_identifier")),
    "temperature": 1.0,
    "top_p": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "top_logprobs": 0,
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "truncation": "disabled",
    "store": True,
    "background": False,
    "service_tier": "default",
    "metadata": {},
}


class Item(NamedTuple):
    done: dict
    opening: dict  # the fields that differ when it is added; None takes one away
    events: list  # between `added` and `done`, as (name, fields)


class Writer:
    def __init__(self, memory, body, reply):
        self.memory, self.body, self.reply = memory, body, reply
        self.reason = reply.raw_finish or (reply.finish and FINISHES[reply.finish])
        self.head = _head(body)
        self.items = [*self._reasoning(), *self._hosted(), *self._message(), *self._calls()]
        if self.reason and self.items and "status" in self.items[-1].done:
            self.items[-1].done["status"] = "incomplete"
        self.response = self.head | {
            "status": "incomplete" if self.reason else "completed",
            "completed_at": None if self.reason else int(time.time()),
            "incomplete_details": {"reason": self.reason} if self.reason else None,
            "output": [self._sealed(item.done) for item in self.items],
            "usage": usage_of(reply.usage),
        }

    def stream(self):
        numbers = itertools.count()

        def event(name, number=None, **fields):
            kind = name if name == "error" else f"response.{name}"
            return sse({"type": kind, "sequence_number": next(numbers) if number is None else number, **fields}, kind)

        content = [event("created", response=self.head), event("in_progress", response=self.head)]
        for index, (done, opening, events) in enumerate(self.items):
            content.append(event("output_item.added", output_index=index, item=present(**done | opening)))
            content += [event(name, item_id=done["id"], output_index=index, **fields) for name, fields in events]
            content.append(event("output_item.done", output_index=index, item=done))

        # The error takes the place, and so the number, of the first frame that is not sent.
        fault, last = self.reply.fault, len(content)
        at = last if fault is None or fault.after is None else len(range(last + 1)[: fault.after])
        error = {"code": "server_error", "message": SERVER_ERROR}
        failed = self.head | {"status": "failed", "error": error}
        stray = {"item_id": "msg_stray", "output_index": 0, "content_index": 0, "delta": "stray", "logprobs": []}
        return Stream(
            content,
            ending=[event(self.response["status"], response=self.response)],
            error=[
                event("error", at, error={"type": "server_error", **error, "param": None}),
                event("failed", at + 1, response=failed),
            ],
            stray=event("output_text.delta", **stray),
            malformed='event: response.output_text.delta\ndata: {"type": \n\n',
        )

    def _sealed(self, item):
        """An item is encrypted anew each time it is sent."""
        if item["type"] == "reasoning" and "reasoning.encrypted_content" in (self.body.get("include") or ()):
            return {**item, "encrypted_content": self.memory.encrypt(item["id"])}
        return item

    def _reasoning(self):
        settings, thoughts = self.head["reasoning"], self.reply.thoughts
        if not thoughts or settings["effort"] in (None, "none"):
            return
        part, at = {"type": "summary_text", "text": "".join(thoughts)}, {"summary_index": 0}
        events = [
            ("reasoning_summary_part.added", {**at, "part": {**part, "text": ""}}),
            *(("reasoning_summary_text.delta", {**at, "delta": thought}) for thought in thoughts),
            ("reasoning_summary_text.done", {**at, "text": part["text"]}),
            ("reasoning_summary_part.done", {**at, "part": part}),
        ]
        shown = settings["summary"] is not None
        done = self._sealed({"id": new_id("rs_", 50), "type": "reasoning", "summary": [part] if shown else []})
        # What `added` carries is not yet the whole thought, and is no good for replay.
        partial = new_id("gAAAAAB", 60) if "encrypted_content" in done else None
        yield Item(done, {"summary": [], "encrypted_content": partial}, events if shown else [])

    def _hosted(self):
        if search := self.reply.search:
            action = {"type": "search", "query": search.query, "queries": [search.query]}
            if "web_search_call.action.sources" in (self.body.get("include") or ()):
                action["sources"] = [{"type": "url", "url": source.url} for source in search.sources]
            yield _step("web_search_call", "ws_", "searching", action=action)
        if code := self.reply.code:
            logged = "code_interpreter_call.outputs" in (self.body.get("include") or ())
            outputs = [{"type": "logs", "logs": code.output}] if logged else None
            step = _step("code_interpreter_call", "ci_", "interpreting", code=code.source, outputs=outputs)
            step.done["container_id"] = new_id("cntr_")
            step.events[1:1] = _typed("code_interpreter_call_code", "code", code.source)
            yield step
        if image := self.reply.image:
            yield _step("image_generation_call", "ig_", "generating", result=base64.b64encode(image).decode())

    def _message(self):
        pieces = self.reply.pieces
        if not pieces:
            return
        text = "".join(pieces)
        if self.reply.finish == "refusal":
            part, empty = {"type": "refusal", "refusal": text}, {"refusal": ""}
            events = [*(("refusal.delta", {"delta": piece}) for piece in pieces), ("refusal.done", {"refusal": text})]
        else:
            notes = list(self._citations())
            part = {"type": "output_text", "text": text, "annotations": notes, "logprobs": []}
            empty = {"text": "", "annotations": []}
            events = [("output_text.delta", {"delta": piece, "logprobs": []}) for piece in pieces]
            for index, note in enumerate(notes):
                events.append(("output_text.annotation.added", {"annotation_index": index, "annotation": note}))
            events.append(("output_text.done", {"text": text, "logprobs": []}))
        events = [("content_part.added", {"part": part | empty}), *events, ("content_part.done", {"part": part})]
        done = {"id": new_id("msg_", 50), "type": "message", "status": "completed", "role": "assistant"}
        if default_effort(self.body["model"]):
            done["phase"] = "commentary" if self.reply.calls else "final_answer"
        events = [(name, {"content_index": 0, **fields}) for name, fields in events]
        yield Item({**done, "content": [part]}, {"status": "in_progress", "content": []}, events)

    def _citations(self):
        end = 0
        for passage in self.reply.passages():
            start, end = end, end + len(passage.text)
            for source in (self.reply.search.sources[index] for index in passage.sources):
                span = {"start_index": start, "end_index": end}
                yield {"type": "url_citation", **span, "title": source.title, "url": source.url}

    def _calls(self):
        tools = {tool["name"]: (tool["type"], namespace) for tool, namespace in client_tools(self.body)}
        for call in with_last_cut(self.reply.calls) if self.reply.finish == "malformed_call" else self.reply.calls:
            tool, namespace = tools.get(call.name, ("function", None))
            kind, prefix, field = (
                ("custom_tool_call", "ctc_", "input") if tool == "custom" else ("function_call", "fc_", "arguments")
            )
            done = {"id": new_id(prefix, 50), "type": kind, "status": "completed", field: call.json}
            done |= present(call_id=call.id or new_id("call_"), name=call.name, namespace=namespace)
            yield Item(done, {"status": "in_progress", field: ""}, _typed(f"{kind}_{field}", field, call.json))


def _head(body):
    reasoning = {"effort": default_effort(body["model"]), "summary": None, **present(**body.get("reasoning") or {})}
    return {
        "id": new_id("resp_", 50),
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "model": body["model"],
        "output": [],
        **dict.fromkeys(("completed_at", "error", "incomplete_details", "usage")),
        **{name: default if body.get(name) is None else body[name] for name, default in ECHOED.items()},
        "reasoning": reasoning,
        "text": {"format": {"type": "text"}, "verbosity": "medium", **present(**body.get("text") or {})},
    }


def _step(kind, prefix, activity, **outcome):
    done = {"id": new_id(prefix, 50), "type": kind, "status": "completed", **outcome}
    events = [(f"{kind}.{stage}", {}) for stage in ("in_progress", activity, "completed")]
    return Item(done, {"status": "in_progress", **dict.fromkeys(outcome)}, events)


def _typed(name, field, text):
    return [*((f"{name}.delta", {"delta": piece}) for piece in fragments(text)), (f"{name}.done", {field: text})]


def usage_of(usage):
    return usage and {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }
