"""A Chat Completions server: its options, routes and errors."""

from aiohttp import web

from ..delivery import json_response
from ..exchange import Refusal
from ..openai_platform import OpenAIPlatform, error_fields
from ..wire import present
from . import local, reader, rules
from .dialects import DIALECTS
from .writer import FINISHES, TOOL_USE_FAILED, Writer


class OpenAIChat(OpenAIPlatform):
    """`dialect` is a key of `DIALECTS`. `auto_tools=False` is a vLLM started without its tool flags.

    The local servers (ollama, vllm, llamacpp) also take a request with no key. "malformed_call" gives the last call
    with half its arguments, except that Groq fails the request.
    """

    finishes = FINISHES

    def __init__(self, dialect="openai", *, auto_tools=True, **options):
        self.dialect, self.traits, self.auto_tools = dialect, DIALECTS[dialect], auto_tools
        self.models, self.model, self.family = self.traits.models, self.traits.models[0], self.traits.family
        super().__init__(**options)
        self.loaded, self.template_has_tools = set(), True  # Of a local server.
        self.signed, self.reasoned_calls = {}, set()  # OpenRouter's reasoning by signature, and the calls it led to

    def routes(self):
        return [web.post("/v1/chat/completions", self.chat), *local.routes(self), *super().routes()]

    def _describe_model(self, request, id):
        return super()._describe_model(request, id) | local.listed_fields(self)

    def authorize(self, request):
        if "Authorization" in request.headers or not self.traits.local:
            super().authorize(request)

    def has_mistral_template(self, model):
        return self.dialect == "vllm" and "mistral" in model.lower()

    def read(self, exchange):
        seen = reader.read(exchange.body)
        self.check_model(seen.model, 404)
        rules.hold(self, exchange.body, seen)
        return seen

    def write(self, exchange, reply):
        writer = Writer(self, exchange, reply)
        if exchange.seen.stream:
            return writer.stream()
        if self.dialect == "groq" and reply.finish == "malformed_call":
            return json_response({"error": TOOL_USE_FAILED}, 400)
        return writer.plain()

    def overflow(self, tokens):
        message = self.traits.overflow.format(tokens=tokens, window=self.window, excess=tokens - self.window)
        if self.dialect == "openai":
            return Refusal(400, message, param="messages", code="context_length_exceeded")
        return Refusal(400, message, type="exceed_context_size_error" if self.dialect == "llamacpp" else None)

    def failure(self, status, retry_after):
        if status == 402 and self.dialect != "openai":
            return Refusal(402, "Insufficient Balance")
        return super().failure(status, retry_after)

    def error(self, refusal):
        fields, status = error_fields(refusal), refusal.status
        match self.dialect, refusal.details:
            case "mistral", _ if status == 401:
                body = {"detail": "Unauthorized"}
            case "mistral", {"detail": detail}:
                body = {"object": "error", **fields, "message": {"detail": detail}}
            case "mistral", _:
                body = {"object": "error", **fields}
            case "openrouter", {"raw": raw}:
                metadata = {"raw": raw, "provider_name": "Simulated"}
                body = {"error": {"message": "Provider returned error", "code": status, "metadata": metadata}}
            case "openrouter", _:
                body = {"error": {"message": refusal.message, "code": status}}
            case "vllm" | "llamacpp", _:
                body = {"error": present(**fields | {"code": status})}
            case _:
                body = {"error": fields}
        return json_response(body, status, refusal.headers)
