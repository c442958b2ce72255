"""A reply as parts, whole or in chunks."""

import base64

from ..wire import Stream, dumps, encode, loads, new_id, new_secret, present
from .reader import normalise, thinking_of
from .rules import is_modern

FINISHES = {
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
    "refusal": "SAFETY",
    "malformed_call": "MALFORMED_FUNCTION_CALL",
    "blocked_prompt": "PROHIBITED_CONTENT",
}
FAILURE = {"error": {"code": 500, "message": "An internal error has occurred.", "status": "INTERNAL"}}


class Writer:
    def __init__(self, sim, exchange, reply):
        self.sim, self.reply, self.body, self.model = sim, reply, normalise(exchange.body), exchange.seen.model
        self.head = {"modelVersion": self.model, "responseId": new_id()}
        self.calls = [call for call in reply.whole_calls if isinstance(loads(call.json), dict)]
        finish = reply.finish or ("malformed_call" if len(self.calls) < len(reply.calls) else None)
        self.finish = reply.raw_finish or (FINISHES[finish] if finish else "STOP")
        if self.finish == "MALFORMED_FUNCTION_CALL":
            self.calls = []

    def plain(self):
        parts = self._parts(_joined(self.reply.thoughts), _joined(self.reply.pieces))
        if parts and self._signs_the_end():
            parts[-1]["thoughtSignature"] = self._sign()
        return self._last(parts)

    def stream(self, as_events):
        parts = self._parts(self.reply.thoughts, self.reply.pieces)
        closing = []
        if parts and self.finish == "STOP" and is_modern(self.model):
            closing = [present(text="", thoughtSignature=self._sign() if self._signs_the_end() else None)]
        elif parts and not is_modern(self.model):
            # 2.x sends its last part together with the finish reason.
            closing = [parts.pop()]
        content = [self._chunk(part) for part in parts]
        chunks = [*content, self._last(closing), FAILURE, self._chunk({"text": "stray"})]
        if as_events:
            *content, last, error, stray = (f"data: {dumps(chunk)}\r\n\r\n" for chunk in chunks)
            return Stream(content, [last], [error], stray)
        *content, last, error, stray = map(dumps, chunks)
        content = ["[", *(f"{chunk},\r\n" for chunk in content)]
        return Stream(
            content, [f"{last}]"], [f"{error}]"], stray, '{"broken": ,\r\n', "application/json; charset=UTF-8"
        )

    def _parts(self, thoughts, pieces):
        if self.reply.finish == "blocked_prompt":
            return []
        shown = thoughts if thinking_of(self.body).get("includeThoughts") else []
        parts = [{"text": thought, "thought": True} for thought in shown]
        parts += [*self._hosted(), *({"text": piece} for piece in pieces)]
        for index, call in enumerate(self.calls):
            id = (call.id or new_id(length=8)) if is_modern(self.model) else None
            signed = index == 0 and (is_modern(self.model) or self.reply.thoughts)
            payload = present(name=call.name, args=loads(call.json), id=id)
            parts.append(present(functionCall=payload, thoughtSignature=self._sign() if signed else None))
        return parts

    def _hosted(self):
        reply = self.reply
        if reply.search and self.body.get("toolConfig", {}).get("includeServerSideToolInvocations"):
            step = {"id": new_id(length=8), "toolType": "GOOGLE_SEARCH_WEB"}
            yield {"toolCall": {**step, "args": {"queries": [reply.search.query]}}, "thoughtSignature": self._sign()}
            yield {"toolResponse": {**step, "response": {"search_suggestions": ""}}, "thoughtSignature": self._sign()}
        if reply.code:
            yield {"executableCode": {"language": "PYTHON", "code": reply.code.source}}
            yield {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": reply.code.output}}
        if reply.image:
            yield {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(reply.image).decode()}}

    def _signs_the_end(self):
        return is_modern(self.model) and self.reply.thoughts and not self.calls

    def _sign(self):
        signature = new_secret()
        self.sim.signatures[base64.b64decode(signature)] = self.model
        return signature

    def _chunk(self, part):
        # A run of code says STOP though more is to come, and early usage is provisional.
        finish = "STOP" if "executableCode" in part else None
        candidate = present(content={"parts": [part], "role": "model"}, finishReason=finish, index=0)
        usage = self.reply.usage and dict.fromkeys(("promptTokenCount", "totalTokenCount"), self.reply.usage.input // 2)
        return {"candidates": [candidate], **present(usageMetadata=usage), **self.head}

    def _last(self, parts):
        tail = {**present(usageMetadata=_usage(self.reply.usage)), **self.head}
        if self.reply.finish == "blocked_prompt":
            return {"promptFeedback": {"blockReason": self.finish}, **tail}
        content = {"parts": parts, "role": "model"} if parts else {}
        candidate = present(
            content=content, finishReason=self.finish, index=0, groundingMetadata=_grounding(self.reply)
        )
        return {"candidates": [candidate], **tail}


def _joined(pieces):
    return ["".join(pieces)] if pieces else []


def _grounding(reply):
    if reply.search is None:
        return None
    supports, start = [], 0
    for passage in reply.passages():
        # Offsets count bytes, and a zero is left out.
        end = start + len(encode(passage.text))
        if passage.sources:
            segment = present(startIndex=start or None, endIndex=end, text=passage.text)
            supports.append({"segment": segment, "groundingChunkIndices": passage.sources})
        start = end
    return {
        "searchEntryPoint": {"renderedContent": "<div></div>"},
        "groundingChunks": [{"web": {"uri": source.url, "title": source.title}} for source in reply.search.sources],
        "groundingSupports": supports,
        "webSearchQueries": [reply.search.query],
    }


def _usage(usage):
    if usage is None:
        return None
    counts = {
        "promptTokenCount": usage.input,
        "cachedContentTokenCount": usage.cached,
        "candidatesTokenCount": usage.output - usage.reasoning,
        "thoughtsTokenCount": usage.reasoning,
        "totalTokenCount": usage.input + usage.output,
    }
    return {name: count for name, count in counts.items() if count}
