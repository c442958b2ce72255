"""A reply, in each server's manner."""

import time
from dataclasses import replace

from ..openai_platform import SERVER_ERROR
from ..replies import with_last_cut
from ..wire import DONE, Stream, fragments, new_id, new_secret, present, sse

FINISHES = {"length": "length", "content_filter": "content_filter", "refusal": "stop", "malformed_call": "tool_calls"}

TOOL_USE_FAILED = {
    "message": "Tool call validation failed: parameters did not match schema",
    "type": "invalid_request_error",
    "code": "tool_use_failed",
    "failed_generation": '{"name": "f", "arguments": {',
}


class Writer:
    def __init__(self, sim, exchange, reply):
        self.reply, self.dialect, self.traits = reply, sim.dialect, sim.traits
        self.head = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": exchange.seen.model}
        self.wants_usage = (exchange.body.get("stream_options") or {}).get("include_usage")
        self.thoughts = reply.thoughts if self.traits.reasoning_field else []
        self.text_field = "refusal" if reply.finish == "refusal" and self.dialect == "openai" else "content"
        calls = with_last_cut(reply.calls) if reply.finish == "malformed_call" else reply.calls
        id_form = ("", 9) if sim.has_mistral_template(exchange.seen.model) else self.traits.call_id
        self.calls = [replace(call, id=call.id or new_id(*id_form)) for call in calls]
        self.finish = reply.raw_finish or (
            FINISHES[reply.finish] if reply.finish else "tool_calls" if calls else "stop"
        )
        self.signature = None
        if self.thoughts and self.dialect == "openrouter":
            self.signature = new_secret()
            sim.signed[self.signature] = "".join(self.thoughts)
            sim.reasoned_calls.update(call.id for call in self.calls)

    def plain(self):
        text = "".join(self.reply.pieces)
        message = {"role": "assistant", "content": None, self.text_field: text or (None if self.calls else "")}
        if self.thoughts:
            message |= self._thought("".join(self.thoughts), self.signature)
            if self.dialect == "mistral":
                message["content"] += [{"type": "text", "text": text}] if text else []
            else:
                message["content"] = text
        if self.calls:
            message["tool_calls"] = [self._call(call) for call in self.calls]
        choice = {"index": 0, "message": message, "finish_reason": self.finish}
        return {**self.head, "object": "chat.completion", "choices": [choice], **self._usage()}

    def stream(self):
        deltas = [{"role": "assistant", "content": "" if self.reply.pieces else None}]
        deltas += [self._thought(thought) for thought in self.thoughts]
        if self.signature:
            deltas.append({"content": "", "reasoning_details": [_detail(signature=self.signature)]})
        deltas += [{self.text_field: piece} for piece in self.reply.pieces]
        if self.dialect != "mistral":
            deltas += [{"tool_calls": [piece]} for piece in self._call_pieces()]
        content = [self._chunk(delta) for delta in deltas]
        if self.dialect == "openrouter":
            content.insert(0, ": OPENROUTER PROCESSING\n\n")
        failed = self.dialect == "groq" and self.reply.finish == "malformed_call"
        ending = self._error() if failed else [*self._ending(), DONE]
        return Stream(content, ending, self._error(), stray=self._chunk({"content": "stray"}))

    def _ending(self):
        usage = self._usage()
        trailer = [self._chunk(None, **usage)] if usage and self.wants_usage else []
        match self.dialect:
            case "deepseek":
                return [self._chunk({"content": "", "reasoning_content": None}, self.finish, **usage)]
            case "groq":
                return [self._chunk({}, self.finish, **usage, x_groq={"id": new_id("req_"), **usage}), *trailer]
            case "mistral":
                delta = present(content="", tool_calls=list(self._call_pieces()) or None)
                return [self._chunk(delta, self.finish, **usage)]
            case "openrouter":
                delta = {"role": "assistant", "content": ""}
                return [self._chunk(delta, self.finish), self._chunk(delta, self.finish, **usage)]
            case "llamacpp" if trailer:
                trailer = [self._chunk(None, **usage, timings={"prompt_ms": 18.5, "predicted_ms": 336.25})]
        return [self._chunk({}, self.finish), *trailer]

    def _error(self):
        match self.dialect:
            case "groq":
                return [sse({"error": {**TOOL_USE_FAILED, "status_code": 400}}, "error")]
            case "openrouter":
                return [self._chunk({"content": ""}, error={"code": 502, "message": "Provider returned error"}), DONE]
            case "mistral":
                return [self._chunk({"content": ""}, "error"), DONE]
        code = 500 if self.traits.local else None
        return [sse({"error": {"message": SERVER_ERROR, "type": "server_error", "param": None, "code": code}})]

    def _chunk(self, delta, finish=None, **fields):
        choice = {"index": 0, "delta": delta, **self.traits.choice_extras, "finish_reason": finish}
        head = {**self.head, "object": "chat.completion.chunk", **self.traits.chunk_extras}
        if self.dialect == "openai" and self.wants_usage:
            head["usage"] = None
        return sse({**head, "choices": [] if delta is None else [choice], **fields})

    def _thought(self, text, signature=None):
        match self.dialect:
            case "mistral":
                return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}
            case "openrouter":
                return {
                    "content": "",
                    "reasoning": text,
                    "reasoning_details": [_detail(text=text, signature=signature)],
                }
        return {"content": "" if self.dialect == "ollama" else None, self.traits.reasoning_field: text}

    def _call(self, call, arguments=None):
        if arguments is None:
            arguments = "null" if self.dialect == "groq" and call.arguments == {} else call.json
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}

    def _call_pieces(self):
        for index, call in enumerate(self.calls):
            if self.traits.whole_calls:
                yield {"index": index, **self._call(call)}
                continue
            yield {"index": index, **self._call(call, "")}
            yield from ({"index": index, "function": {"arguments": piece}} for piece in fragments(call.json))

    def _usage(self):
        usage = self.reply.usage
        if usage is None:
            return {}
        counts = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
        counts["total_tokens"] = usage.input + usage.output
        if usage.cached or self.dialect not in ("groq", "ollama"):
            counts["prompt_tokens_details"] = {"cached_tokens": usage.cached}
        if self.dialect in ("openai", "deepseek", "openrouter"):
            counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning}
        if self.dialect == "deepseek":
            counts |= {"prompt_cache_hit_tokens": usage.cached, "prompt_cache_miss_tokens": usage.input - usage.cached}
        return {"usage": counts}


def _detail(**fields):
    return {"type": "reasoning.text", **present(**fields), "format": "anthropic-claude-v1", "index": 0}
