"""Small servers that each have one fault. Each is a proxy in front of a correct gateway, which changes one thing."""

import asyncio
import json
from dataclasses import dataclass, replace

import aiohttp
from aiohttp import web

from gateway.cli.contract.provider import ERROR_TEXT
from tests.harness.gateway import events_of
from tests.harness.sites import ALIAS

SERVERS = {}


@dataclass
class Answer:
    status: int
    headers: dict
    body: dict | list  # A list holds the events of a stream.
    ending: str = ""

    @property
    def events(self):
        return self.body if isinstance(self.body, list) else []

    @property
    def final(self):
        return self.events[-1]["response"] if self.events else self.body

    @property
    def error(self):
        return self.final["error"] or {}


@dataclass
class Request:
    path: str
    headers: dict
    body: dict | None  # None if it is not JSON.
    gateway: str
    provider: str

    async def forward(self, **changes):
        data = "{" if self.body is None else json.dumps({**self.body, **changes})
        headers = {"authorization": self.headers["Authorization"]}
        async with aiohttp.request("POST", self.gateway + self.path, data=data, headers=headers) as reply:
            content = await reply.read()
        kept = {name: reply.headers[name] for name in ("content-type", "retry-after") if name in reply.headers}
        return Answer(reply.status, kept, events_of(content) if "stream" in reply.content_type else json.loads(content))

    async def call_provider(self, path="/v1/chat/completions", model="upstream", headers=None):
        async with aiohttp.request("POST", self.provider + path, json={"model": model}, headers=headers):
            pass

    def without(self, name):
        return replace(self, body=self.body and {key: value for key, value in self.body.items() if key != name})


def application(handle, gateway, provider):
    async def respond(incoming):
        try:
            body = await incoming.json()
        except ValueError:
            body = None
        answer = await handle(Request(incoming.path, incoming.headers, body, gateway, provider))
        frames = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in answer.events)
        text = frames + answer.ending if answer.events else json.dumps(answer.body)
        return web.Response(status=answer.status, headers=answer.headers, body=text.encode())

    app = web.Application()
    app.router.add_post("/{path:.*}", respond)
    return app


def breaks(clauses, evidence):
    """Registers a server: the clauses that it must fail, and words from the evidence for the first of them."""

    def register(fault):
        async def change_the_answer(request):
            answer = await request.forward()
            fault(answer)
            if fault is not skips_a_number:
                for number, event in enumerate(answer.events):
                    event["sequence_number"] = number
            return answer

        handle = fault if asyncio.iscoroutinefunction(fault) else change_the_answer
        SERVERS[fault.__name__] = (handle, clauses.split(), evidence)
        return fault

    return register


def move(events, kind, before):
    types = [event["type"].removeprefix("response.") for event in events]
    if kind in types and before in types:
        events.insert(types.index(before), events.pop(types.index(kind)))


@breaks("R3", "asked for the model")
async def tries_another_model(request):
    answer = await request.forward()
    if answer.status >= 500:
        await request.call_provider(model="another")
    return answer


@breaks("R3", "the provider failed")
def answers_when_the_provider_fails(answer):
    if answer.status == 502 and answer.error["code"] == "provider_failure":
        answer.status = 200
        answer.body = {"id": "r", "object": "response", "status": "completed", "model": ALIAS, "output": []}


@breaks("R5", "names the model")
def names_the_upstream_model(answer):
    if answer.status == 200:
        answer.final["model"] = "upstream"


@breaks("R5", "letter case")
async def ignores_the_case_of_an_alias(request):
    return await request.forward(model=(request.body or {}).get("model", "").lower())


@breaks("R6", "HTTP 404")
async def serves_only_v1(request):
    return await request.forward() if request.path.startswith("/v1/") else Answer(404, {}, {})


@breaks("A3", "before the refusal")
async def calls_the_provider_and_then_refuses(request):
    answer = await request.forward()
    if answer.error.get("code") == "unsupported_semantic":
        await request.call_provider()
    return answer


@breaks("A4", "expected a refusal")
async def ignores_an_unknown_field(request):
    return await request.without("contract_test_unknown_field").forward()


@breaks("A5", "`base_url` in the body")
async def accepts_a_base_url(request):
    return await request.without("base_url").forward()


@breaks("A7", "expected an answer")
async def refuses_null(request):
    return await request.forward(**{name: [1] for name, value in (request.body or {}).items() if value is None})


@breaks("A10", "expected an answer")
async def refuses_its_own_call(request):
    return await request.forward(**({"input": 1} if "function_call" in str(request.body) else {}))


@breaks("S1", "expected the status incomplete")
def hides_the_output_limit(answer):
    if answer.final.get("status") == "incomplete":
        answer.final.update(status="completed", incomplete_details=None)


@breaks("S1", "text became")
def loses_text(answer):
    if answer.status == 200 and not answer.events:
        answer.final["output"].clear()


@breaks("S2", "reported no usage")
def estimates_usage(answer):
    if answer.status == 200 and not answer.final["usage"]:
        answer.final["usage"] = {"input_tokens": 12, "output_tokens": 5, "total_tokens": 17}


@breaks("S3", "2 response.created")
def creates_twice(answer):
    if answer.events:
        answer.events.insert(1, dict(answer.events[0]))


@breaks("S4 S13", "before its part is added")
def sends_text_before_its_part(answer):
    move(answer.events, "output_text.delta", before="content_part.added")


@breaks("S5 S13", "after its done event")
def ends_arguments_before_their_deltas(answer):
    move(answer.events, "function_call_arguments.done", before="function_call_arguments.delta")


@breaks("S6", "already has the usage")
def starts_with_usage(answer):
    if answer.events:
        answer.events[0]["response"]["usage"] = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}


@breaks("S7", "is followed by")
def completes_twice(answer):
    if answer.events and not answer.error:
        answer.events.append(dict(answer.events[-1]))


@breaks("S7", "no terminal event")
def never_completes(answer):
    if answer.events and not answer.error:
        answer.events.pop()


@breaks("S7", "[DONE]")
def sends_the_end_marker(answer):
    answer.ending = "data: [DONE]\n\n"


@breaks("S8", "error event is followed")
def continues_after_an_error(answer):
    if answer.events and answer.error:
        answer.events.insert(-1, {"type": "error", **answer.error})


@breaks("S8", "not response.failed")
def fails_with_an_error_event(answer):
    if answer.events and answer.error:
        answer.events[-1] = {"type": "error", **answer.error}


@breaks("S9", "cut stream (and 2 more): expected provider_protocol_error")
def hides_a_broken_stream(answer):
    if answer.events and answer.error:
        answer.final.update(status="incomplete", error=None, incomplete_details={"reason": "max_output_tokens"})
        answer.events[-1]["type"] = "response.incomplete"


@breaks("S10", "still open")
async def never_cancels(request):
    return await asyncio.shield(request.forward())


@breaks("S11", "HTTP 200")
async def sends_headers_at_once(request):
    answer = await request.forward()
    if answer.status == 200 or not (request.body or {}).get("stream"):
        return answer
    response = {"id": "r", "object": "response", "status": "in_progress", "model": ALIAS, "output": []}
    failed = {**response, "status": "failed", "error": answer.error}
    events = [
        {"type": "response.created", "sequence_number": 0, "response": response},
        {"type": "response.failed", "sequence_number": 1, "response": failed},
    ]
    return Answer(200, {"content-type": "text/event-stream"}, events)


@breaks("S12", "no finish reason")
def finishes_a_cut_call(answer):
    if answer.events and answer.error and "call_id" in (item := answer.final["output"][0]):
        answer.events.insert(-1, {"type": "response.output_item.done", "output_index": 0, "item": item})


@breaks("S13", "sequence_number")
def skips_a_number(answer):
    if answer.events:
        answer.events[-1]["sequence_number"] += 1


@breaks("S13", "add up")
def changes_a_delta(answer):
    for event in answer.events:
        if "delta" in event:
            event["delta"] += "!"


@breaks("E1", "`error.param` is missing")
def omits_param(answer):
    answer.error.pop("param", None)


@breaks("E2", "provider's body")
def quotes_the_provider(answer):
    if answer.error.get("code") == "provider_failure":
        answer.error["message"] += ERROR_TEXT


@breaks("E2", "the API key")
async def quotes_the_key(request):
    answer = await request.forward()
    if answer.error:
        answer.error["message"] = f"\x1b[2J\x9b\x00<b> {request.headers['Authorization']}"
    return answer


@breaks("E2", "the user's text")
async def quotes_the_request(request):
    answer = await request.forward()
    if answer.error:
        answer.error["message"] = str(request.body)
    return answer


@breaks("E3", "expected unknown_model_alias")
def uses_another_code(answer):
    if answer.error.get("code") == "unknown_model_alias":
        answer.error["code"] = "model_not_found"


@breaks("E4", "HTTP 500")
def refuses_with_500(answer):
    if answer.status == 400:
        answer.status = 500


@breaks("E4", "Retry-After")
def omits_retry_after(answer):
    answer.headers.pop("retry-after", None)


@breaks("X1", "got the header")
async def forwards_headers(request):
    answer = await request.forward()
    if answer.error.get("code") == "provider_failure":
        await request.call_provider(headers={"X-Contract-Test": request.headers["x-contract-test"]})
    return answer


@breaks("X1", "followed")
async def follows_a_redirect(request):
    answer = await request.forward()
    if answer.error.get("code") == "destination_mismatch":
        await request.call_provider()
    return answer
