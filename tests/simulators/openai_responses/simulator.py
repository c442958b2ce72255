"""The Responses server: its routes and errors."""

import time

from aiohttp import web

from ..exchange import Refusal, require
from ..openai_platform import OpenAIPlatform
from ..replies import Usage
from ..shapes import check
from ..wire import new_id
from . import reader, rules
from .memory import Memory
from .writer import FINISHES, Writer, usage_of


class OpenAIResponses(OpenAIPlatform):
    """Serves any of OpenAI's model names, and stores responses unless told not to.

    The default model reasons only when asked to. A call to a custom tool takes its input from `Call.arguments` as a
    string. `raw_finish` is the reason for an incomplete response. "malformed_call" gives the last call with half its
    arguments.
    """

    model = "gpt-5.4"
    models = (model, "gpt-5.5", "gpt-5-mini", "gpt-4.1-mini")
    window = 400_000
    finishes = FINISHES
    hosts = ("search", "code", "image")

    def __init__(self, **options):
        super().__init__(**options)
        self._memory = Memory()

    def routes(self):
        return [
            web.post("/v1/responses", self.chat),
            web.post("/v1/responses/input_tokens", self.endpoint(self._count_tokens)),
            web.post("/v1/responses/compact", self.endpoint(self._compact)),
            web.get("/v1/responses/{id}", self.endpoint(self._retrieve)),
            web.delete("/v1/responses/{id}", self.endpoint(self._delete)),
            *super().routes(),
        ]

    def read(self, exchange):
        return self._read(exchange.body, reader.REQUEST)

    def write(self, exchange, reply):
        writer = Writer(self._memory, exchange.body, reply)
        self._memory.keep(writer.response, self._history(exchange.body))
        return writer.stream() if exchange.seen.stream else writer.response

    def overflow(self, tokens):
        message = "Your input exceeds the context window of this model. Please adjust your input and try again."
        return Refusal(400, message, param="input", code="context_length_exceeded")

    def _read(self, body, shape):
        check(body, shape)
        self.check_model(body["model"], 400)
        for index, item in enumerate(reader.items_of(body)):
            rules.check_item(item, index)
        history = self._history(body)
        require(history, "One of 'input' or 'previous_response_id' must be provided.", param="input")
        rules.check_pairing(history)
        seen = reader.read(body, history)
        rules.check_parameters(body, seen)
        return seen

    def _history(self, body):
        return self._memory.history(body, reader.items_of(body))

    def _count_tokens(self, body):
        return {"object": "response.input_tokens", "input_tokens": self._read(body, reader.PROMPT).tokens}

    def _compact(self, body):
        seen, id = self._read(body, reader.PROMPT | reader.ROUTING), new_id("cmp_", 50)
        kept = [item for item in self._history(body) if item.get("role") == "user"]
        return {
            "id": new_id("resp_", 50),
            "object": "response.compaction",
            "created_at": int(time.time()),
            "output": [
                *map(_as_output, kept),
                {"id": id, "type": "compaction", "encrypted_content": self._memory.encrypt(id)},
            ],
            "usage": usage_of(Usage(seen.tokens, 30)),
        }

    def _retrieve(self, _, id):
        require(id in self._memory.responses, f"Response with id '{id}' not found.", 404)
        return self._memory.responses[id][0]

    def _delete(self, _, id):
        del self._memory.responses[self._retrieve(None, id)["id"]]
        return {"id": id, "object": "response.deleted", "deleted": True}


def _as_output(message):
    content = message["content"]
    parts = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
    return {**message, "id": new_id("msg_", 50), "status": "completed", "content": parts}
