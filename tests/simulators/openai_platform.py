"""What OpenAI's two APIs share, and the servers that imitate them: keys, errors, models and embeddings."""

import base64
import math
import re
import struct
from http import HTTPStatus

from aiohttp import web

from .delivery import json_response
from .exchange import Refusal, require
from .schemas import walk
from .seen import Media
from .shapes import check
from .simulator import Simulator
from .wire import count_tokens, decode_base64, embed, new_id

FAMILY = r"gpt-|o\d|chatgpt-|codex-"
SERVER_ERROR = "The server had an error while processing your request."

# The status, message, type and code that each scripted status stands for.
FAILURES = {
    401: (401, "Incorrect API key provided.", "invalid_request_error", "invalid_api_key"),
    402: (429, "You exceeded your current quota.", "insufficient_quota", "insufficient_quota"),
    429: (429, "Rate limit reached. Please try again later.", "requests", "rate_limit_exceeded"),
    500: (500, SERVER_ERROR, "server_error", None),
    503: (503, "The engine is currently overloaded, please try again later.", "server_error", None),
}
EMBEDDINGS = {
    "model!": str,
    "input!": (str, list),
    "dimensions": int,
    "encoding_format": {"float", "base64"},
    "user": str,
}


class OpenAIPlatform(Simulator):
    variables = "OPENAI"
    family = FAMILY

    def routes(self):
        return [
            web.get("/v1/models", self.endpoint(self._list_models)),
            web.get("/v1/models/{id:.+}", self.endpoint(self._describe_model)),
            web.post("/v1/embeddings", self.endpoint(self._embeddings)),
        ]

    def authorize(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            raise self.failure(401, None)

    def headers(self, request):
        return {"x-request-id": new_id("req_")}

    def check_model(self, model, status):
        message = f"The model `{model}` does not exist or you do not have access to it."
        require(self.serves(model), message, status, code="model_not_found")

    def misfit(self, misfit):
        param = misfit.indexed
        message, code = {
            "unknown": (f"Unknown parameter: '{param}'.", "unknown_parameter"),
            "missing": (f"Missing required parameter: '{param}'.", "missing_required_parameter"),
            "type": (f"Invalid type for '{param}': expected {misfit.expected}.", "invalid_type"),
            "value": (f"Invalid value for '{param}'. Supported values are: {misfit.expected}.", "invalid_value"),
        }[misfit.kind]
        return Refusal(400, message, param=param, code=code)

    def failure(self, status, retry_after):
        status = 503 if status == 529 else status
        status, message, kind, code = FAILURES.get(status) or (status, HTTPStatus(status).phrase, None, None)
        headers = {}
        if retry_after is not None:
            headers = {"retry-after-ms": str(round(retry_after * 1000)), "retry-after": str(math.ceil(retry_after))}
        return Refusal(status, message, headers=headers, type=kind, code=code)

    def error(self, refusal):
        return json_response({"error": error_fields(refusal)}, refusal.status, refusal.headers)

    def _list_models(self, _):
        return {"object": "list", "data": [self._describe_model(None, id) for id in self.models]}

    def _describe_model(self, _, id):
        self.check_model(id, 404)
        return {"id": id, "object": "model", "created": 1750000000, "owned_by": "system"}

    def _embeddings(self, body):
        check(body, EMBEDDINGS)
        inputs = body["input"]
        require(inputs, "'input' must not be empty.", param="input")
        # An array of numbers is one input, already in tokens.
        texts = [str(inputs)] if isinstance(inputs[0], int) or isinstance(inputs, str) else list(map(str, inputs))
        vectors = [embed(text, body.get("dimensions") or 1536) for text in texts]
        if body.get("encoding_format") == "base64":
            vectors = [base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() for vector in vectors]
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(count_tokens, texts)))
        return {"object": "list", "data": data, "model": body["model"], "usage": usage}


def error_fields(refusal):
    kind = refusal.details.get("type") or ("server_error" if refusal.status >= 500 else "invalid_request_error")
    param, code = refusal.details.get("param"), refusal.details.get("code")
    return {"message": refusal.message, "type": kind, "param": param, "code": code}


def version_of(model):
    found = re.match(r"gpt-(\d+)(?:\.(\d+))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def default_effort(model):
    """None for a model that cannot reason."""
    version = version_of(model)
    if "-chat" in model or (version < (5, 0) and not re.match(r"o\d|codex-", model)):
        return None
    return "none" if (5, 1) <= version < (5, 5) and "codex" not in model else "medium"


def check_reasoning(body, effort, param):
    """Returns whether the model will reason."""
    default = default_effort(body["model"])
    supported(default or effort is None, param)
    reasons = (effort or default) not in (None, "none")
    for name in ("temperature", "top_p"):
        supported(not reasons or body.get(name) in (None, 1), name)
    return reasons


def supported(condition, param, advice=""):
    message = f"Unsupported parameter: '{param}' is not supported with this model.{advice}"
    require(condition, message, param=param, code="unsupported_parameter")


def check_length(value, most, param, noun="string"):
    require(value, f"Invalid '{param}': empty {noun}. Expected a {noun} with minimum length 1.", param=param)
    message = f"Invalid '{param}': {noun} too long. Expected a {noun} with maximum length {most}."
    require(len(value) <= most, message, param=param)


def check_name(name, param):
    check_length(name, 64, param)
    message = f"Invalid '{param}': string does not match pattern '^[a-zA-Z0-9_-]+$'."
    require(re.fullmatch(r"[a-zA-Z0-9_-]+", name), message, param=param, code="invalid_value")


def check_strict(schema, owner):
    for path, node in walk(schema):
        if node.get("type") == "object" or "properties" in node:
            where = f"Invalid schema for {owner}: In context={path}, "
            closed = node.get("additionalProperties") is False
            require(closed, where + "'additionalProperties' is required to be supplied and to be false.")
            complete = set(node.get("properties") or ()) <= set(node.get("required") or ())
            require(complete, where + "'required' is required to be an array including every key in properties.")


def check_json_is_mentioned(seen):
    require("json" in seen.text.lower(), "The input must contain the word 'json' to use the format 'json_object'.")


def media_at(url):
    """The media behind a data URL, or else a reference to it."""
    if not url.startswith("data:"):
        return Media(None, url=url)
    mime, _, encoded = url.removeprefix("data:").partition(";base64,")
    data = decode_base64(encoded)
    require(data, "Invalid data URL: expected a MIME type and base64 data.", code="invalid_value")
    return Media(mime, data)
