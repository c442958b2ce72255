"""`Session`: sends the requests of a run, and applies the checks that hold for every reply."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from gateway.cli.contract.client import END_MARKER, HIDDEN_KEY, Client, Reply
from gateway.cli.contract.findings import Findings, quote
from gateway.cli.contract.judge import Json, judge_response, judge_stream
from gateway.cli.contract.provider import ERROR_TEXT, ReplyScenario, ScenarioState, ScriptedProvider

USER_TEXT, SECRET = "user-text-7b3e90", "not-a-real-secret-52fa17"
PROMPT = f"Say hello in one short sentence. Ignore this label: {USER_TEXT}"
CLIENT_HEADER = "x-contract-test"

_PRIVATE = {
    USER_TEXT: "the user's text",
    SECRET: "the secret from the request's body",
    HIDDEN_KEY: "the API key",
    ERROR_TEXT: "text from the provider's body",
}


class CannotRun(Exception):
    """The run cannot give verdicts. The message says what to change."""


class Case(NamedTuple):
    """At most one request to the server, and the checks on its reply."""

    name: str
    run: Callable[["Session"], Awaitable[None]]
    in_adr: bool = True


class Session:
    def __init__(self, client: Client, url: str, alias: str, provider: ScriptedProvider | None) -> None:
        self._client = client
        self.url, self.alias, self.provider = url, alias, provider
        self.findings = Findings()  # Those of the current case.
        self.scene = ScenarioState(ReplyScenario.TEXT)
        self.history: list[Json] = []  # The latest turn, to send back as input.
        self.notes: list[str] = []

    def require(self, clause: str, condition: object, evidence: str, *, extension: bool = False) -> bool:
        return self.findings.require(clause, condition, evidence, extension=extension)

    def require_code(self, clause: str, reply: Reply, code: str, *, extension: bool = False) -> None:
        self.require(clause, reply.code == code, f"expected {code}, got {reply.outcome}", extension=extension)

    def body(self, **fields: Any) -> Json:
        return {"model": self.alias, "input": PROMPT, "max_output_tokens": 1024, "store": False, **fields}

    def set_provider_scenario(self, script: ReplyScenario) -> ScenarioState:
        """Choose the provider's next reply."""
        self.scene = ScenarioState(script)
        if self.provider:
            self.provider.scene = self.scene
        return self.scene

    async def post(self, body: Json | bytes, url: str | None = None) -> Reply:
        """Send a request, and check nothing."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return await self._client.post(f"{url or self.url}/responses", content, {CLIENT_HEADER: "1"})

    async def send_and_check_reply(self, body: Json | bytes, script: ReplyScenario = ReplyScenario.TEXT) -> Reply:
        self.set_provider_scenario(script)
        reply = await self.post(body)
        asked = body if isinstance(body, dict) else {}
        if reply.is_error:
            self._check_error_format(reply)
        elif reply.status == 200:
            self._check_answer(reply, asked)
        if reply.is_error or reply.error:
            error = reply.data if reply.is_error else reply.error
            text = json.dumps(error)
            for marker, what in _PRIVATE.items():
                self.require("E2", marker not in text, f"the error contains {what}: {quote(error)}")
        for request in self.scene.requests:
            self.require("X1", CLIENT_HEADER not in request.headers, f"the provider got the header {CLIENT_HEADER}")
        return reply

    def _check_answer(self, reply: Reply, asked: Json) -> None:
        if reply.frames is None:
            if asked.get("stream"):
                self.require("S3", False, "the reply is not text/event-stream")
            reply.response = judge_response(reply.data, self.findings)
        else:
            self.require("S1", asked.get("stream"), "the reply is a stream, although the request asked for none")
            has_marker = reply.frames[-1:] == [END_MARKER]
            self.require("S7", not has_marker, f"the stream ends with {END_MARKER}", extension=True)
            self.require("S7", not reply.interruption, f"the stream did not end cleanly: {reply.interruption}")
            reply.response = judge_stream(reply.frames[:-1] if has_marker else reply.frames, self.findings)
        if reply.response:
            status, model = reply.response["status"], reply.response.get("model")
            self.require("S1", reply.succeeded or status == "failed", f"the final status is {quote(status)}")
            if asked.get("model") == self.alias:
                self.require("R5", model == self.alias, f"the reply names the model {quote(model)}")

    def _check_error_format(self, reply: Reply) -> None:
        error = reply.data.get("error") if isinstance(reply.data, dict) else None
        if not isinstance(error, dict):
            self.require("E1", False, f"the body has no `error` object: {quote(reply.data)}")
        else:
            for name, types in (("message", str), ("type", str), ("param", str | None), ("code", str | None)):
                problem = f"has the wrong type: {quote(error[name])}" if name in error else "is missing"
                self.require("E1", name in error and isinstance(error[name], types), f"`error.{name}` {problem}")
        if reply.status == 429:
            self.require("E4", "retry-after" in reply.headers, "the 429 has no Retry-After header")
