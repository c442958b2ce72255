"""The Anthropic server: its options, routes and errors."""

import math
from http import HTTPStatus

from aiohttp import web

from ..delivery import json_response
from ..exchange import Refusal, require
from ..shapes import check
from ..simulator import EXCHANGE, Simulator
from ..wire import new_id
from . import memory, reader, rules, writer
from .models import Model

# The SDK names the later one. Replies have the shapes of the earlier, which are the recorded ones.
VERSIONS = ("2023-06-01", "2026-10-21")

ERRORS = {
    400: ("invalid_request_error", "Invalid request"),
    401: ("authentication_error", "invalid x-api-key"),
    402: ("billing_error", "Your credit balance is too low to access the Anthropic API."),
    403: ("permission_error", "Your API key does not have permission to use the specified resource."),
    404: ("not_found_error", "Not found"),
    413: ("request_too_large", "Request exceeds the maximum size"),
    429: ("rate_limit_error", "This request would exceed your organization's rate limit."),
    500: ("api_error", "Internal server error"),
    529: ("overloaded_error", "Overloaded"),
}


class Anthropic(Simulator):
    """Serves any model named `claude-…`, by the rules that `models.py` gives that name.

    min_cached   the shortest prefix that is cached, in tokens; a reply's scripted usage overrides the cache's figures
    redacts      each thinking block is followed by a redacted one

    A turn that ended with `finish="pause"` may come back as the last message.
    """

    variables = "ANTHROPIC"
    model = "claude-sonnet-4-6"
    models = (model, "claude-haiku-4-5", "claude-opus-4-8", "claude-opus-5", "claude-sonnet-5-5", "claude-opus-5-5")
    family = "claude-"
    window = 200_000
    finishes = writer.FINISHES
    hosts = ("search", "code")

    def __init__(self, *, min_cached=1024, redacts=False, **options):
        super().__init__(**options)
        self.seals, self.cache, self.redacts = memory.Seals(), memory.Cache(min_cached), redacts

    def routes(self):
        return [
            web.post("/v1/messages", self.chat),
            web.post("/v1/messages/count_tokens", self._count_tokens),
            web.get("/v1/models", self.endpoint(self._list_models)),
            web.get("/v1/models/{id}", self.endpoint(self._describe_model)),
        ]

    def authorize(self, request):
        # The SDK sends its key as a bearer token.
        key = request.headers.get("x-api-key") or request.headers.get("Authorization", "").partition("Bearer ")[2]
        require(key == self.key, ERRORS[401][1], 401)
        require(request.headers.get("anthropic-version") in VERSIONS, "anthropic-version: header is required")

    def headers(self, request):
        return {"request-id": new_id("req_")}

    def read(self, exchange, shape=reader.REQUEST):
        body = exchange.body
        check(body, shape)
        model = self._model(body["model"])
        rules.check_tools(body)
        rules.check_messages(body, model)
        rules.check_options(body, model)
        last = body["messages"][-1]
        require(
            last["role"] != "assistant" or model.takes_prefill or self.seals.resumes(last),
            "This model does not support assistant message prefill. The conversation must end with a user message.",
        )
        memory.check_marks(body)
        self.seals.check(body, model, exchange.headers)
        return reader.read(body)

    def write(self, exchange, reply):
        return writer.write(self, exchange, reply)

    def misfit(self, misfit):
        complaint = {
            "unknown": "Extra inputs are not permitted",
            "missing": "Field required",
            "type": f"Input should be a valid {misfit.expected}",
            "value": f"Input should be {misfit.expected}",
        }[misfit.kind]
        return Refusal(400, f"{misfit.dotted or 'body'}: {complaint}")

    def overflow(self, tokens):
        return Refusal(400, f"prompt is too long: {tokens} tokens > {self.window} maximum")

    def failure(self, status, retry_after):
        status = 529 if status == 503 else status
        headers = {} if retry_after is None else {"retry-after": str(math.ceil(retry_after))}
        return Refusal(status, ERRORS[status][1] if status in ERRORS else HTTPStatus(status).phrase, headers=headers)

    def error(self, refusal):
        kind, _ = ERRORS.get(refusal.status) or ERRORS[500 if refusal.status >= 500 else 400]
        body = {"type": "error", "error": {"type": kind, "message": refusal.message}, "request_id": new_id("req_")}
        return json_response(body, refusal.status, refusal.headers)

    def _model(self, name):
        require(self.serves(name), f"model: {name}", 404)
        return Model.named(name)

    async def _count_tokens(self, request):
        seen = self.read(request[EXCHANGE], reader.PROMPT)
        require(not seen.hosted, "Server tools are not supported in the count_tokens endpoint.")
        return json_response({"input_tokens": seen.tokens})

    def _list_models(self, _):
        data = [self._describe_model(None, id) for id in self.models]
        return {"data": data, "has_more": False, "first_id": self.models[0], "last_id": self.models[-1]}

    def _describe_model(self, _, id):
        model = self._model(id)
        return {
            "type": "model",
            "id": id,
            "display_name": id,
            "created_at": "2026-01-01T00:00:00Z",
            "lifecycle": "active",
            "max_input_tokens": self.window,
            "max_tokens": model.max_tokens,
            "capabilities": model.capabilities(),
        }
