"""The GigaChat server: its options, routes and errors."""

import uuid
from http import HTTPStatus

from aiohttp import web

from ..delivery import json_response, proxy_page
from ..exchange import Refusal, require
from ..shapes import check
from ..simulator import EXCHANGE, Simulator
from ..wire import count_tokens, embed
from . import auth, rules, v1, v2
from .files import Files, check_totals

OAUTH_PATH, TOKEN_PATH = "/api/v2/oauth", "/v1/token"

# Dimensions, and the most tokens that an input may have.
EMBEDDERS = {
    "Embeddings": (1024, 514),
    "Embeddings-2": (1024, 514),
    "EmbeddingsGigaR": (2560, 4096),
    "GigaEmbeddings-3B-2025-09": (2048, 4096),
}
TEXTS = {"model!": str, "input!": (str, [str])}
FAILURES = {401: "Token has expired", 403: "Permission denied", 413: "Payload too large", 429: "Too many requests"}


class GigaChat(Simulator):
    """Serves v1 at `base_url` and v2 beside it. A client that shows a TLS certificate needs no bearer token.

    scope               the one that `key` is good for
    concurrency         chat and embeddings requests in flight; by default what the scope allows
    token_lifetime      in seconds
    code_interpreter    the account has this hosted tool
    any_mode            v2 takes `tool_config.mode: "any"`, which the public host is not known to
    call_ids            v2 gives each call an id
    call_in_last_frame  a v1 stream gives its call together with the finish reason

    The dissenting servers:

    result_role         "function" for a v2 that refuses the role "tool"
    wants_null_content  v1 refuses "" beside a call
    wants_empty_content v1 refuses null beside a call
    wants_state_id      v1 refuses a call of its own that comes back without its state id

    Of several scripted calls, v1 shows the first and remembers them all, so that replaying the state id gives the count
    mismatch. v2 makes only the first unless the request sets `parallel_tool_calls`.
    """

    key, user, password = auth.KEY, auth.USER, auth.PASSWORD
    model = "GigaChat-2-Max"
    models = ("GigaChat-2", "GigaChat-2-Pro", model, "GigaChat-3-Lightning", "GigaChat-3-Pro", "GigaChat-3-Ultra")
    finishes = v2.FINISHES
    hosts = ("search", "code", "image")

    def __init__(
        self,
        *,
        scope="GIGACHAT_API_PERS",
        concurrency=None,
        token_lifetime=1800,
        code_interpreter=False,
        any_mode=False,
        call_ids=True,
        call_in_last_frame=False,
        result_role="tool",
        wants_null_content=False,
        wants_empty_content=False,
        wants_state_id=False,
        **options,
    ):
        super().__init__(**options)
        self.scope, self.concurrency = scope, concurrency or auth.CONCURRENCY[scope]
        self.code_interpreter, self.any_mode = code_interpreter, any_mode
        self.call_ids, self.call_in_last_frame = call_ids, call_in_last_frame
        self.result_role, self.wants_null_content, self.wants_state_id = result_role, wants_null_content, wants_state_id
        self.wants_empty_content = wants_empty_content
        self.files, self.uploads = Files(), 0
        self.states = {}  # the calls planned under each state id
        self._tokens = auth.Tokens(scope, token_lifetime)

    @property
    def auth_url(self):
        return self.origin + OAUTH_PATH

    @property
    def oauth_calls(self):
        """How many times a token was asked for, by key or by password."""
        return sum(exchange.path in (OAUTH_PATH, TOKEN_PATH) for exchange in self.traffic)

    def issue_token(self):
        return self._tokens.issue()

    def expire_tokens(self):
        self._tokens.expire()

    def forget_files(self):
        self.files.clear()

    def env(self):
        return {
            "GIGACHAT_BASE_URL": self.base_url,
            "GIGACHAT_AUTH_URL": self.auth_url,
            "GIGACHAT_CREDENTIALS": self.key,
            "GIGACHAT_SCOPE": self.scope,
        }

    def routes(self):
        return [
            web.post(OAUTH_PATH, self._oauth),
            web.post(TOKEN_PATH, self._token),
            web.post("/v1/chat/completions", self.chat),
            web.post("/v2/chat/completions", self.chat),
            web.get("/v1/models", self.endpoint(self._list_models)),
            web.get("/v1/models/{id}", self.endpoint(self._describe_model)),
            web.post("/v1/embeddings", self._embeddings),
            web.post("/v1/tokens/count", self.endpoint(self._count_tokens)),
            web.get("/v1/balance", self.endpoint(self._balance)),
            web.post("/v1/files", self._upload),
            web.get("/v1/files", self._list_files),
            web.get("/v1/files/{id}", self._describe_file),
            web.get("/v1/files/{id}/content", self._download),
            web.post("/v1/files/{id}/delete", self._delete),
            web.route("*", "/v2/files{rest:.*}", self._forbid),
        ]

    def authorize(self, request):
        if request.path not in (OAUTH_PATH, TOKEN_PATH) and not request.get_extra_info("peercert"):
            self._tokens.check(request.headers)

    def admit(self):
        require(self.in_flight < self.concurrency, FAILURES[429], 429)

    def headers(self, request):
        return {name: request.headers.get(name) or str(uuid.uuid4()) for name in ("x-request-id", "x-session-id")}

    # Chat.

    def read(self, exchange):
        seen, state_ids = _contract(exchange).read(self, exchange)
        rules.valid(seen.messages, "messages must not be empty")
        rules.check_history(seen.messages, state_ids, self.states)
        if seen.messages[0].role == "system":
            seen.system = seen.messages.pop(0).text
        rules.check_functions(seen)
        check_totals(seen.media)
        return seen

    def write(self, exchange, reply):
        return _contract(exchange).write(self, exchange, reply)

    def check_model(self, model):
        require(self.serves(model), "No such model", 404)

    def build_of(self, model):
        return f"{model}:32.3.18.5" if "-3" in model else f"{model}:2.0.28.2"

    def remember(self, calls):
        state_id = str(uuid.uuid4())
        self.states[state_id] = list(calls)
        return state_id

    def draw(self, image, exchange):
        return self.files.add("image.jpg", "image/jpeg", image, exchange.headers)

    # Errors.

    def misfit(self, misfit):
        return Refusal(400, f"{rules.BAD_SHAPE} ({misfit.kind}: {misfit.indexed or 'body'})", text=rules.BAD_SHAPE)

    def overflow(self, tokens):
        return Refusal(422, f"CONTEXT_TOO_LONG: context too long {tokens}, maximum allowed context is {self.window}")

    def failure(self, status, retry_after):
        status = 503 if status == 529 else status
        headers = {} if retry_after is None else {"Retry-After": f"{retry_after:g}"}
        return Refusal(status, FAILURES.get(status) or HTTPStatus(status).phrase, headers=headers)

    def error(self, refusal):
        match refusal.details:
            case {"from_proxy": True}:
                return proxy_page(refusal.status)
            case {"code": code}:
                return json_response({"code": code, "message": refusal.message}, refusal.status)
        # The record may say more than the wire does.
        body = {"status": refusal.status, "message": refusal.details.get("text", refusal.message)}
        return json_response(body, refusal.status, refusal.headers, end="\n")

    # The small endpoints.

    async def _oauth(self, request):
        return json_response(self._tokens.for_key(request.headers, await request.post()))

    async def _token(self, request):
        return json_response(self._tokens.for_password(request.headers))

    def _list_models(self, _):
        return {"object": "list", "data": [self._describe_model(None, id) for id in (*self.models, *EMBEDDERS)]}

    def _describe_model(self, _, id):
        require(id in self.models or id in EMBEDDERS, "No such model", 404)
        kind = "embedder" if id in EMBEDDERS else "chat"
        return {"id": id, "object": "model", "owned_by": "salutedevices", "type": kind}

    async def _embeddings(self, request):
        async with self.slot():
            model, texts = _texts(request[EXCHANGE].body)
            require(model in EMBEDDERS, "No such model", 404)
            dimensions, limit = EMBEDDERS[model]
            data = []
            for index, text in enumerate(texts):
                tokens = count_tokens(text)
                require(tokens <= limit, f"Tokens limit exceeded for index {index}: {tokens} (max {limit})", 413)
                item = {"object": "embedding", "index": index, "embedding": embed(text, dimensions)}
                data.append({**item, "usage": {"prompt_tokens": tokens}})
            return json_response({"object": "list", "model": model, "data": data})

    def _count_tokens(self, body):
        model, texts = _texts(body)
        self.check_model(model)
        return [{"object": "tokens", "tokens": count_tokens(text), "characters": len(text)} for text in texts]

    def _balance(self, _):
        require(self.scope != "GIGACHAT_API_CORP", FAILURES[403], 403)
        return {"balance": [{"usage": "GigaChat", "value": 1_000_000}]}

    async def _upload(self, request):
        form = await request.post()
        upload = form.get("file")
        require(isinstance(upload, web.FileField), "file is missing")
        with upload.file:
            require(form.get("purpose") == "general", "purpose must be general")
            mime = upload.content_type.partition(";")[0]
            file = self.files.add(upload.filename, mime, upload.file.read(), request.headers)
        self.uploads += 1
        return json_response(file.describe())

    async def _list_files(self, request):
        return json_response({"data": [file.describe() for file in self.files.visible(request.headers).values()]})

    async def _describe_file(self, request):
        return json_response(self._file(request).describe())

    async def _download(self, request):
        file = self._file(request)
        return web.Response(body=file.data, content_type=file.mime)

    async def _delete(self, request):
        return json_response({"id": self.files.pop(self._file(request).id).id, "deleted": True})

    async def _forbid(self, request):
        raise Refusal(403, "Forbidden", from_proxy=True)

    def _file(self, request):
        return self.files.find(request.match_info["id"], request.headers)


def _contract(exchange):
    return v2 if exchange.path.startswith("/v2/") else v1


def _texts(body):
    check(body, TEXTS)
    return body["model"], [body["input"]] if isinstance(body["input"], str) else body["input"]
