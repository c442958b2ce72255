"""`Client`: one protocol, spoken as a strict client would. Whatever breaks its envelope is a fault of ours."""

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
    limit: int = 2048  # Of output tokens. It leaves a model room to reason first.
    continuation: Sequence[Json] = ()  # What follows the prompt, in the protocol's own items.


class ReplyError(Struct):
    message: str
    code: str

    @property
    def check(self) -> Check | None:
        """The validator's check, if that is what stopped the reply."""
        return next((check for check in Check if f"check {check} " in self.message), None)


class CheckReply(Struct, kw_only=True):
    status: int = 200
    text: str = ""
    calls: list[ToolCall] = []  # Those that a client would run, even beside an error.
    cut: bool = False  # By the output limit or a filter.
    error: ReplyError | None = None
    items: list[Json] = []  # What a client sends back of it.
    rules: list[str] = []  # The ids in `x-gateway-adjusted`.

    @property
    def refused(self) -> bool:
        """By the provider, for what was in the request."""
        return self.status == 400 and self.error is not None and self.error.code == "provider_failure"


class _ErrorBody(Struct):
    error: ReplyError


class Client(ABC):
    id: str
    title: str
    path: str

    @abstractmethod
    def body(self, alias: str, question: CheckRequest) -> Json: ...

    @abstractmethod
    def result(self, call: ToolCall, text: str) -> Json: ...

    @abstractmethod
    def read_plain(self, alias: str, body: bytes) -> CheckReply: ...

    @abstractmethod
    def read_stream(self, alias: str, frames: list[bytes]) -> CheckReply:
        """`frames` holds the data of each."""

    def read(self, alias: str, question: CheckRequest, response: httpx.Response) -> CheckReply:
        try:
            if response.status_code != 200:
                error = msgspec.json.decode(response.content, type=_ErrorBody).error
                answer = CheckReply(status=response.status_code, error=error)
            elif question.stream:
                lines = response.content.split(b"\n")
                answer = self.read_stream(alias, [line[5:].strip() for line in lines if line.startswith(b"data:")])
            else:
                answer = self.read_plain(alias, response.content)
        except msgspec.DecodeError as error:
            raise CheckEnded(Verdict.FAULT, f"The reply does not have the protocol's shape: {error}.") from None
        ids = [call.id for call in answer.calls]
        expect(all(ids) and len(set(ids)) == len(ids), "each call has an id of its own")
        answer.rules = response.headers.get_list("x-gateway-adjusted", split_commas=True)
        return answer


def expect(kept: object, promise: str) -> None:
    if not kept:
        raise CheckEnded(Verdict.FAULT, f"The reply breaks the promise that {promise}.")
