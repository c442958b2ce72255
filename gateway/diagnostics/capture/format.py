"""The capture file. Users keep these files, so every later version must read them: add fields, and rename none."""

import base64
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec import UNSET, Struct

from gateway.core.errors import ConfigError, ErrorCode, GatewayError, Recovery
from gateway.core.json_values import is_within_depth
from gateway.protocols.value_limit import MAX_VALUES, has_more_json_values_than

FORMAT = "gateway.capture.v1"
MAX_FILE = 1024 * 1024 * 1024
_MAX_DEPTH = 100  # A deeper body is kept as text, so that the code that walks a capture can be recursive.
# So is a body with more values, because a parsed value takes far more memory than its text. A request that was
# refused for its values is captured too.
_MAX_VALUES = 2 * MAX_VALUES


class Body(Struct, omit_defaults=True):
    """One of the fields is set. `json` is used only if writing it again gives the same meaning."""

    json: Any = UNSET
    text: str | None = None
    base64: bytes | None = None

    @classmethod
    def of(cls, content: bytes) -> Self:
        try:
            text = content.decode()
        except UnicodeDecodeError:
            return cls(base64=content)
        if has_more_json_values_than(content, _MAX_VALUES):
            return cls(text=text)
        try:
            value = json.loads(
                text, object_pairs_hook=_reject_duplicate_keys, parse_float=_parse_float_exactly, parse_constant=int
            )
            _check_depth(value)
        except (ValueError, RecursionError):
            return cls(text=text)
        return cls(json=value)

    def content(self) -> bytes:
        if self.json is not UNSET:
            return dump_json(self.json, separators=(",", ":"))
        return self.base64 or (self.text or "").encode(errors="replace")


class ClientRequest(Struct, omit_defaults=True):
    method: Literal["POST", "WEBSOCKET"]
    path: str
    body: Body
    query: str = ""
    headers: dict[str, str] = {}


class Event(Struct, omit_defaults=True):
    data: Any  # Parsed, if it is JSON.
    event: str = ""


class ClientReply(Struct, omit_defaults=True):
    status: int | None = None
    headers: dict[str, str] = {}
    body: Body | None = None
    events: list[Event] | None = None


class UpstreamRequest(Struct, omit_defaults=True):
    method: str
    url: str
    headers: dict[str, str] = {}
    body: Body | None = None


class ConnectionFailure(Struct, omit_defaults=True):
    code: ErrorCode
    status: int
    message: str
    recovery: Recovery | None = None

    def as_error(self) -> GatewayError:
        return GatewayError(self.code, self.message, status=self.status, recovery=self.recovery)


class UpstreamReply(Struct, omit_defaults=True):
    status: int | None = None  # None if no reply came.
    headers: dict[str, str] = {}
    # One for each read. A byte that is not part of a whole character is written as U+DC80 to U+DCFF.
    chunks: list[str] = []
    base64: bool = False  # The chunks are those of a file, in base64.
    complete: bool = False  # The body ended. If not, `error` broke it off, or the gateway stopped reading.
    error: ConnectionFailure | None = None

    def read_chunks(self) -> list[bytes]:
        return [
            base64.b64decode(each) if self.base64 else each.encode(errors="surrogateescape") for each in self.chunks
        ]

    def set_chunks(self, chunks: Sequence[bytes]) -> None:
        self.chunks = [
            base64.b64encode(each).decode() if self.base64 else each.decode(errors="surrogateescape") for each in chunks
        ]


class Exchange(Struct):
    request: UpstreamRequest
    reply: UpstreamReply


class HistoryItem(Struct):
    item: Body
    from_model: bool


class Download(Struct, omit_defaults=True):
    content_type: str = ""
    base64: bytes = b""
    error: str | None = None


class RouteSettings(Struct, omit_defaults=True):
    profile: dict[str, Any]  # A `Profile` with only the selected model. It names variables, and has no values.
    variables_set: list[str] = []
    client_certificate: bool = False
    listed_model: dict[str, Any] = {}  # A `ModelInfo`: what the server's list of models said about this one.


class Key(Struct):
    id: str
    scopes: dict[str, Sequence[str]]


class Capture(Struct, kw_only=True, omit_defaults=True):
    format: str
    id: str
    time: str
    gateway_version: str
    redacted: bool = False
    error: str | None = None  # The code, if the request failed.
    request: ClientRequest
    # What the request depended on.
    routes: list[RouteSettings] = []
    ignored_fields: list[str] = []
    key: Key | None = None
    history: list[HistoryItem] | None = None
    resolved_input: list[Body] | None = None
    downloads: list[Download] = []
    remembered: dict[str, dict[int, str | bool]] = {}
    # What happened.
    upstream: list[Exchange] = []
    reply: ClientReply


def read_capture(path: Path) -> Capture:
    try:
        if path.stat().st_size > MAX_FILE:
            raise ConfigError(
                f"{path} is larger than {MAX_FILE >> 20} MB. Check the path, or capture a shorter request."
            )
        fields = json.loads(path.read_bytes())  # It detects a BOM and UTF-16.
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path} is not valid JSON, at line {error.lineno}. It may have been cut short.") from None
    except (ValueError, RecursionError):
        raise ConfigError(f"{path} cannot be read as JSON. Give a file that GATEWAY_CAPTURE wrote.") from None
    found = fields.get("format") if isinstance(fields, dict) else None
    if found != FORMAT:
        if str(found).startswith("gateway.capture."):
            raise ConfigError(f"{path} was written by a newer version of the gateway. Upgrade the gateway to read it.")
        raise ConfigError(f"{path} is not a capture. Start the gateway with --capture to get one.")
    try:
        _check_depth(fields, 2 * _MAX_DEPTH)
        capture = msgspec.convert(fields, Capture, str_keys=True)
        for exchange in capture.upstream:
            exchange.reply.read_chunks()
        # These may be quoted in an error, so they must not have half of a surrogate pair. Recorded traffic may.
        errors = [each.error for each in capture.downloads], [each.reply.error for each in capture.upstream]
        msgspec.json.encode([capture.routes, capture.key, capture.ignored_fields, capture.remembered, errors])
    except ValueError as error:
        raise ConfigError(f"{path} is damaged: {ascii(str(error))[1:-1]}.") from None
    return capture


def encode_capture(capture: Capture) -> bytes:
    return dump_json(msgspec.to_builtins(capture, str_keys=True), indent=1) + b"\n"


def save_capture(capture: Capture, path: Path) -> None:
    try:
        if path.exists() and not path.is_file():
            raise ConfigError(f"{path} is not a regular file. Give the name of a file to write.")
        write_private_file(path.resolve(), encode_capture(capture))
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from None


def write_private_file(path: Path, content: bytes) -> None:
    """Only the owner can read the file. If the disk is full, an existing file stays as it was."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".capture-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(temporary, path)
    except OSError:
        os.unlink(temporary)
        raise


def dump_json(value: Any, **options: Any) -> bytes:
    # `backslashreplace` writes half of a surrogate pair as its JSON escape.
    return json.dumps(value, ensure_ascii=False, **options).encode(errors="backslashreplace")


def _check_depth(value: Any, limit: int = _MAX_DEPTH) -> None:
    if not is_within_depth(value, limit):
        raise ValueError("it is nested too deeply")


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _parse_float_exactly(text: str) -> float:
    if repr(number := float(text)) != text:
        raise ValueError("the number would be written differently")
    return number
