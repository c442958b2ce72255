"""The Gemini server: its routes and errors."""

import math
import re
from http import HTTPStatus

from aiohttp import web

from ..delivery import json_response
from ..exchange import Refusal, require
from ..shapes import check, indexed
from ..simulator import Simulator
from ..wire import embed, present
from . import reader, rules
from .writer import FINISHES, Writer

MODEL = "/v1beta/models/{model:[^/:]+}"
RPC = "type.googleapis.com/google.rpc"

ERRORS = {
    400: ("INVALID_ARGUMENT", "Request contains an invalid argument."),
    403: ("PERMISSION_DENIED", "The caller does not have permission."),
    404: ("NOT_FOUND", "Requested entity was not found."),
    429: ("RESOURCE_EXHAUSTED", "You exceeded your current quota, please check your plan and billing details."),
    500: ("INTERNAL", "An internal error has occurred."),
    503: ("UNAVAILABLE", "The model is overloaded. Please try again later."),
}
EMBEDDING = {
    "model": str,
    "content!": {"role": str, "parts!": [{"text!": str}]},
    "taskType": str,
    "title": str,
    "outputDimensionality": int,
}


class Gemini(Simulator):
    """Serves any model named `gemini-…`, by the rules of its version, and lists them two to a page by default.

    A generated image needs `IMAGE` among the request's `responseModalities`. A call whose scripted arguments are not a
    JSON object ends the turn as `MALFORMED_FUNCTION_CALL`.
    """

    prefix = "/v1beta"
    variables = "GEMINI"
    model = "gemini-3-flash-preview"
    models = (model, "gemini-3-pro-preview", "gemini-3.7-flash", "gemini-2.5-flash", "gemini-2.5-pro")
    family = "gemini-"
    window = 1_048_576
    finishes = FINISHES
    hosts = ("search", "code", "image")

    def __init__(self, **options):
        super().__init__(**options)
        self.signatures = {}  # the model that each came from

    def routes(self):
        return [
            web.post(f"{MODEL}:generateContent", self.chat),
            web.post(f"{MODEL}:streamGenerateContent", self.chat),
            web.post(f"{MODEL}:countTokens", self.endpoint(self._count_tokens)),
            web.post(f"{MODEL}:embedContent", self.endpoint(self._embed)),
            web.post(f"{MODEL}:batchEmbedContents", self.endpoint(self._embed_batch)),
            web.get(MODEL, self.endpoint(self._describe_model)),
            web.get("/v1beta/models", self._list_models),
        ]

    def authorize(self, request):
        if (request.headers.get("x-goog-api-key") or request.query.get("key")) != self.key:
            raise self.failure(401, None)

    def read(self, exchange):
        model, _, method = exchange.path.rpartition("/")[2].partition(":")
        return self._read(reader.normalise(exchange.body), model, stream=method == "streamGenerateContent")

    def write(self, exchange, reply):
        writer = Writer(self, exchange, reply)
        return writer.stream(exchange.query.get("alt") == "sse") if exchange.seen.stream else writer.plain()

    def misfit(self, misfit):
        def spelled(path):
            return re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", indexed(path))

        if misfit.kind == "unknown":
            return Refusal(400, rules.unknown_name(misfit.path[-1], spelled(misfit.path[:-1])))
        if misfit.kind == "missing":
            return Refusal(400, f"* GenerateContentRequest.{spelled(misfit.path)}: field is not specified")
        return Refusal(400, f"Invalid value at '{spelled(misfit.path)}': expected {misfit.expected}")

    def overflow(self, tokens):
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({self.window})."
        return Refusal(400, message)

    def failure(self, status, retry_after):
        if status == 401:
            info = {"@type": f"{RPC}.ErrorInfo", "reason": "API_KEY_INVALID", "domain": "googleapis.com"}
            return Refusal(400, "API key not valid. Please pass a valid API key.", details=[info])
        status = 503 if status == 529 else status
        message = ERRORS[status][1] if status in ERRORS else HTTPStatus(status).phrase
        if retry_after is None:
            return Refusal(status, message)
        delay = retry_after if retry_after < 1 else math.ceil(retry_after)
        return Refusal(status, message, details=[{"@type": f"{RPC}.RetryInfo", "retryDelay": f"{delay:g}s"}])

    def error(self, refusal):
        word, _ = ERRORS.get(refusal.status) or ERRORS[500 if refusal.status >= 500 else 400]
        error = {"code": refusal.status, "message": refusal.message, "status": word, **refusal.details}
        return json_response({"error": error}, refusal.status)

    def _read(self, body, model, stream=False):
        self._check_model(model)
        check(body, reader.REQUEST)
        rules.check_contents(body["contents"], model)
        rules.check_signatures(body["contents"], model, self.signatures)
        rules.check_generation(body, model)
        seen = reader.read(body, model, stream)
        rules.check_tools(body, seen)
        return seen

    def _check_model(self, model):
        require(self.serves(model), f"models/{model} is not found for API version v1beta.", 404)

    def _count_tokens(self, body, model):
        # System text and tools can only be counted inside the wrapper.
        body = reader.normalise(body)
        check(body, {"contents": list, "generateContentRequest": {"model!": str, ...: object}})
        return {"totalTokens": self._read(body.get("generateContentRequest", body), model).tokens}

    def _embed(self, body, model):
        body = reader.normalise(body)
        check(body, EMBEDDING)
        text = "".join(reader.payloads(body["content"]["parts"], "text"))
        return {"embedding": {"values": embed(text, body.get("outputDimensionality", 3072))}}

    def _embed_batch(self, body, model):
        check(body, {"requests!": [{"model!": str, ...: object}]})
        return {"embeddings": [self._embed(each, model)["embedding"] for each in body["requests"]]}

    def _describe_model(self, _, model):
        self._check_model(model)
        return {
            "name": f"models/{model}",
            "displayName": model,
            "inputTokenLimit": self.window,
            "outputTokenLimit": 65_536,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
            "thinking": rules.version_of(model) >= (2, 5),
        }

    async def _list_models(self, request):
        token = request.query.get("pageToken") or self.models[0]
        require(token in self.models, "Invalid page token.")
        rest = self.models[self.models.index(token) :]
        size = int(request.query.get("pageSize") or 2)
        page = [self._describe_model(None, model) for model in rest[:size]]
        return json_response(present(models=page, nextPageToken=rest[size] if len(rest) > size else None))
