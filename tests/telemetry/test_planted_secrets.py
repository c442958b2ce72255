"""Secrets and prompts are planted, every kind of failure is triggered, and all output is searched for them."""

import socket
import textwrap

import pytest

from tests.harness.gateway import eventually
from tests.harness.sites import ROUTES
from tests.simulators import Call, Fault, Reply

PROMPT, ANSWER, RAW = "planted-prompt", "planted-answer", "planted-provider-words"
KEY, WRONG_KEY, OTEL_KEY = "planted-operator-key", "planted-wrong-key", "planted-collector-key"
TOOLS = [{"type": "function", "name": "look", "description": PROMPT, "parameters": {"type": "object"}}]

# A gateway with a bug, whose exception quotes all that it can reach.
BUGGY = textwrap.dedent("""
    import asyncio, os
    from gateway.cli import main
    from gateway.handlers.base import Handler
    from gateway.handlers.stream import UpstreamStream

    def failing(method, alias):
        async def fail(*quoted):
            raise ValueError(quoted, dict(os.environ))

        async def run(self, *arguments):
            context = arguments[1] if arguments else self._context
            if context.selection.model.alias == alias:
                asyncio.ensure_future(fail())
                await fail(arguments and arguments[0].upstream_request)
            return await method(self, *arguments)
        return run

    Handler.open = failing(Handler.open, "bug-before")
    UpstreamStream.read = failing(UpstreamStream.read, "bug-after")
    main()
""")


def faults(sim):
    words = f"{RAW} {PROMPT} {sim.key}"
    yield from (Fault.status(code, words) for code in (400, 401, 402, 403, 404, 413, 422, 429, 500, 503))
    yield from (Fault.overflow(), Fault.not_json(), Fault.redirect(f"/{RAW}"))
    for fault in (Fault.cut, Fault.no_terminal, Fault.malformed, Fault.error, Fault.after_terminal):
        yield Reply([ANSWER, ANSWER], calls=[Call("look", {"at": ANSWER})], fault=fault())


def bad_requests(gateway, alias):
    post, body = gateway.http.post, {"model": alias, "input": PROMPT}
    for path in ("/responses", "/chat/completions", "/messages", "/embeddings", "/responses/input_tokens"):
        yield post(path, content=f'{{"input": "{PROMPT}'.encode())
        yield post(path, content=PROMPT.encode(), headers={"content-encoding": "gzip"})
        yield post(path, content=b"{}", headers={"content-encoding": PROMPT})
        yield post(path, json={**body, "input": PROMPT * 100_000})
        yield post(path, json=body, headers={"authorization": f"Bearer {WRONG_KEY}"})
        yield post(path, json=body, headers={"authorization": "", "x-api-key": WRONG_KEY})
        for wrong in ({"model": PROMPT}, {"temperature": PROMPT}, {"api_key": WRONG_KEY}, {"novel": PROMPT}):
            yield post(path, json=body | wrong)
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{PROMPT}!"}
    for wrong in (
        {"input": [{"role": PROMPT, "content": PROMPT}]},
        {"input": [{"role": "user", "content": [image]}]},
        {"previous_response_id": PROMPT},
        {"tool_choice": PROMPT},
    ):
        yield post("/responses", json=body | wrong)
    yield gateway.http.get(f"/{PROMPT}?key={WRONG_KEY}", headers={"traceparent": PROMPT, "user-agent": PROMPT})
    yield gateway.http.get(f"/models/{PROMPT}")


@pytest.mark.clause("E2", "X5")
@pytest.mark.pitfall(30)
@pytest.mark.parametrize("route", ROUTES)
def test_no_failure_shows_a_secret_a_prompt_or_a_providers_error_text(route, lab, serve, collector):
    sim, profile = lab.profile(route, profile={"max_retries": 0})
    (model,) = profile["models"]
    profile["models"] += [{**model, "public_alias": alias} for alias in ("bug-before", "bug-after")]
    profile["models"].append({**model, "public_alias": "hasty", "timeout": 0.2})
    variables = {
        "GATEWAY_API_KEY": KEY,
        "GATEWAY_LOG_LEVEL": "DEBUG",
        "GATEWAY_MAX_BODY_MB": "1",
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization={OTEL_KEY},broken {OTEL_KEY}",
    }
    gateway = serve(lab.variables(profile) | collector.variables | variables, program=("-c", BUGGY))

    replies = list(bad_requests(gateway, model["public_alias"]))
    assert [(reply.url.path, reply.request.content[:200]) for reply in replies if reply.is_success] == []
    reply_texts = [f"{reply.headers.raw} {reply.text}" for reply in replies]

    def fail(**fields):
        for stream in (False, True):
            answer = gateway.ask(PROMPT, instructions=PROMPT, tools=TOOLS, stream=stream, **fields)
            assert answer.error
            reply_texts.append(f"{answer.http.headers.raw} {answer.error}")

    for fault in faults(sim):
        sim.brain = lambda seen, fault=fault: Reply.of(fault)
        fail()
    sim.brain = lambda seen: Reply(ANSWER, fault=Fault.stall())
    for alias in ("hasty", "bug-before", "bug-after"):
        fail(model=alias)
    with socket.create_connection(("127.0.0.1", gateway.port)) as garbled:
        garbled.sendall(f"{PROMPT} {WRONG_KEY}\r\n\r\n".encode())
        reply_texts.append(garbled.recv(4096).decode())
    with gateway.http.stream("POST", "/responses", json=gateway.body(PROMPT, stream=True)) as abandoned:
        assert abandoned.status_code == 200
    eventually(lambda: "client_disconnected" in gateway.log)
    scraped = gateway.http.get("/metrics").text
    gateway.stop()

    exported = b"".join(collector.bodies["traces"] + collector.bodies["metrics"]).decode("latin-1")
    for code in (
        "provider_failure",
        "provider_timeout",
        "provider_protocol_error",
        "internal_error",
        "invalid_api_key",
    ):
        assert all(code in text for text in (gateway.log, scraped, exported))
    assert "ValueError" in gateway.log
    sent = {request.headers.get("authorization", "").partition(" ")[2] for request in sim.traffic} - {""}
    for place, text in {
        "replies": "\n".join(reply_texts),
        "log": gateway.log,
        "metrics": scraped,
        "OTLP": exported,
    }.items():
        assert [secret for secret in ("planted", sim.key, *sent) if secret in text] == [], place
