"""`Client`: a strict client of one protocol. A reply that violates the protocol is a fault of the gateway."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import httpx
import msgspec
from msgspec import Struct

from gateway.cli.doctor.report import CheckEnded, Verdict
from gateway.cli.doctor.tools import Json, Tool, ToolCall
from gateway.pipeline.postprocess.validation.checks import Check


class CheckRequest(Struct, frozen=True):
    prompt: str
    tools: Sequence[Tool] = ()
    choice: Tool | str = "auto"
    stream: bool = True
    max_tokens: int = 2048  # Large enough for a model to reason before it answers.
    continuation: Sequence[Json] = ()  # The history after the prompt, in the protocol's own format.


class ReplyError(Struct):
    message: str
    code: str

    @property
    def failed_check(self) -> Check | None:
        """The tool call check that failed, if this error comes from the validator."""
        return next((check for check in Check if f"check {check} " in self.message), None)


class CheckReply(Struct, kw_only=True):
    status: int = 200
    text: str = ""
    calls: list[ToolCall] = []  # The calls that a client would run, even if the reply has an error.
    incomplete: bool = False  # The output limit or a content filter stopped the reply.
    error: ReplyError | None = None
    items: list[Json] = []  # The reply as a client sends it back in the next request.
    rules: list[str] = []  # The ids in `x-gateway-adjusted`.

    @property
    def rejected(self) -> bool:
        """Whether the provider rejected the request because of its content."""
        return self.status == 400 and self.error is not None and self.error.code == "provider_failure"


class _ErrorBody(Struct):
    error: ReplyError


class Client(ABC):
    id: str
    title: str
    path: str

    @abstractmethod
    def body(self, alias: str, request: CheckRequest) -> Json: ...

    @abstractmethod
    def tool_result(self, call: ToolCall, text: str) -> Json: ...

    @abstractmethod
    def read_json(self, alias: str, body: bytes) -> CheckReply: ...

    @abstractmethod
    def read_stream(self, alias: str, frames: list[bytes]) -> CheckReply:
        """`frames` holds the `data` field of each SSE event."""

    def read(self, alias: str, request: CheckRequest, response: httpx.Response) -> CheckReply:
        try:
            if response.status_code != 200:
                error = msgspec.json.decode(response.content, type=_ErrorBody).error
                reply = CheckReply(status=response.status_code, error=error)
            elif request.stream:
                lines = response.content.split(b"\n")
                reply = self.read_stream(alias, [line[5:].strip() for line in lines if line.startswith(b"data:")])
            else:
                reply = self.read_json(alias, response.content)
        except msgspec.DecodeError as error:
            raise CheckEnded(Verdict.FAULT, f"The reply does not match the protocol's schema: {error}.") from None
        ids = [call.id for call in reply.calls]
        expect(all(ids) and len(set(ids)) == len(ids), "each tool call must have a unique id")
        reply.rules = response.headers.get_list("x-gateway-adjusted", split_commas=True)
        return reply


def expect(condition: object, requirement: str) -> None:
    if not condition:
        raise CheckEnded(Verdict.FAULT, f"The gateway's reply is wrong: {requirement}.")
