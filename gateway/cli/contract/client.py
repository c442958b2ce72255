"""Sends one request to the server under test, and reads whatever comes back."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import httpx
import msgspec

from gateway.cli.contract.findings import quote
from gateway.cli.contract.judge import Json

END_MARKER = "[DONE]"
HIDDEN_KEY = "<the API key>"

_MAX_BODY_BYTES = 8 * 2**20
_SHORTEST_HIDDEN_KEY = 8  # A shorter key, such as "none", could be an ordinary word of the reply.


@dataclass
class Reply:
    status: int = 0  # 0 if no reply came.
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    text: str = ""
    interruption: str | None = None  # Why the reply was not read to its end.
    data: Any = None  # The JSON of a body that is not a stream.
    frames: list[Any] | None = None  # The `data` of each event of a stream, parsed if it is JSON.
    response: Json | None = None  # The final Response, once the judge has read it.

    @property
    def is_error(self) -> bool:
        return self.status >= 400

    @property
    def events(self) -> list[Json]:
        return [frame for frame in self.frames or () if isinstance(frame, dict)]

    @property
    def error(self) -> Json | None:
        """The error of a refusal, of an `error` event or of a failed response."""
        for holder in (self.data, *self.events):
            if not isinstance(holder, dict):
                continue
            response = holder.get("response")
            error = (response if isinstance(response, dict) else holder).get("error")
            if isinstance(error, dict):
                return error
            if holder.get("type") == "error":
                return holder
        return None

    @property
    def code(self) -> Any:
        return (self.error or {}).get("code")

    @property
    def succeeded(self) -> bool:
        return self.response is not None and self.response["status"] in ("completed", "incomplete")

    @property
    def outcome(self) -> str:
        """How the request ended, for use as evidence."""
        if not self.status:
            return f"no reply ({self.interruption})"
        if self.error:
            detail = f"the code {quote(self.code)} and the message {quote(self.error.get('message'))}"
        elif self.response:
            detail = f"the status {quote(self.response['status'])}"
        else:
            detail = f"the body {quote(self.data or self.text)}"
        return f"HTTP {self.status} with {detail}" + (f" ({self.interruption})" if self.interruption else "")


class Client:
    def __init__(self, http: httpx.AsyncClient, key: str | None, timeout: float) -> None:
        self._http, self._key, self._timeout = http, key, timeout

    async def post(self, url: str, body: bytes, headers: dict[str, str]) -> Reply:
        reply, received = Reply(), bytearray()
        headers = {"content-type": "application/json", **headers}
        if self._key:
            headers["authorization"] = f"Bearer {self._key}"
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._http.stream("POST", url, content=body, headers=headers, timeout=None) as response,
            ):
                reply.status, reply.headers = response.status_code, response.headers
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) > _MAX_BODY_BYTES:
                        reply.interruption = f"the body is larger than {_MAX_BODY_BYTES // 2**20} MiB"
                        break
        except TimeoutError:
            reply.interruption = f"the request did not end within {self._timeout:g} s"
        except httpx.HTTPError as error:
            reply.interruption = str(error) or type(error).__name__

        reply.text = received.decode("utf-8-sig", errors="replace")
        if self._key and len(self._key) >= _SHORTEST_HIDDEN_KEY:
            reply.text = reply.text.replace(self._key, HIDDEN_KEY)
        if reply.status == 200 and "text/event-stream" in reply.headers.get("content-type", "").lower():
            reply.frames = [_parse_json_or_keep_text(data) for data in _event_data(reply.text)]
        else:
            reply.data = _parse_json_or_keep_text(reply.text)
        return reply


def _event_data(stream: str) -> Iterator[str]:
    """The `data` of each server-sent event. As the standard says, an event counts only if an empty line ends it."""
    data: list[str] = []
    for line in re.split(r"\r\n|\r|\n", stream)[:-1]:
        if line.startswith("data:"):
            data.append(line.removeprefix("data:").removeprefix(" "))
        elif not line and data:
            yield "\n".join(data)
            data = []


def _parse_json_or_keep_text(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text
