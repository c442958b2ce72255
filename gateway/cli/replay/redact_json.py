"""`JsonRedactor`: replaces the content of any protocol's or provider's JSON with filler, and keeps its shape.

It knows no protocol. Every string is replaced unless it is known to be an id, a tool's name or a fixed value of an API,
so a field that is new to it loses its content too.
"""

import base64
import binascii
import re
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from functools import cache
from typing import Any, Literal, get_args, get_origin
from urllib.parse import unquote_to_bytes

import msgspec

from gateway.cli.replay.envelopes import ENVELOPE, redact_envelopes
from gateway.cli.replay.filler import make_file_filler, make_text_filler
from gateway.diagnostics.capture.frames import PlainLine, SplitTextRewriter, streamed_text_key
from gateway.diagnostics.provider_text import ECHO_FIELDS, clean_error_text

Place = tuple[Any, ...]  # The path to a value. Its last step is the value's key.

# Keys are compared in lower case and without underscores, because Gemini accepts two spellings.
# fmt: off
_SHAPE_KEYS = frozenset({
    "type", "role", "model", "modelversion", "object", "status", "name", "namespace", "toolname", "mode", "effort",
    "finishreason", "nativefinishreason", "stopreason", "blockreason", "reason", "outcome", "phase", "format",
    "include", "toolchoice", "servicetier", "mediatype", "mimetype", "mime", "modalities", "modality", "purpose",
    "target", "syntax", "allowedfunctionnames", "responsemimetype", "responsemodalities", "category", "threshold",
    "thinkinglevel", "reasoningeffort", "verbosity", "ttl", "language", "event", "before", "conversation", "size",
    "quality", "keep",
})
_DATA_KEYS = frozenset({
    "arguments", "args", "input", "output", "result", "metadata", "clientmetadata", "labels", "variables", "attributes",
    "headers", "env", "inputexamples",
})
_SCHEMA_KEYS = frozenset({
    "parameters", "inputschema", "outputschema", "schema", "parametersjsonschema", "responseschema",
    "responsejsonschema",
})
_SCHEMA_KEYWORDS = frozenset({
    "type", "enum", "const", "required", "$ref", "$schema", "pattern", "format", "propertyordering",
})
# fmt: on
_KEYS_THAT_THE_GATEWAY_READS = ("input", "result", "name", "arguments", "parameters", "user_id", "session_id")
_PERSONAL_IDS = frozenset({"userid", "sessionid", "accountid", "deviceid", "organizationid"})
_NUMBER_LISTS = frozenset({"input", "embedding", "values", "bytes", "tokens", "tokenids", "prompttokenids", "logprobs"})
_STOP_KEYS = frozenset({"stop", "stopsequence", "stopsequences"})
_FILE_KEYS = frozenset({"data", "filedata", "result", "b64json", "partialimageb64"})
_IDENTIFIER = re.compile(r"[\w.:/+@=-]{1,256}")
_DATA_URL = re.compile(r"(data:[\w.+/-]*)[^,]{0,200}?(;base64)?,(.*)", re.DOTALL | re.IGNORECASE)
_URL = re.compile(r"(https?)://\S+", re.IGNORECASE)
_FILE_NAME = re.compile(r"(gateway-[0-9a-f]{16}-)?.*?(\.[A-Za-z0-9]{1,4})?", re.DOTALL)
_SSE_SYNTAX = re.compile(r"|\[DONE\]|event: ?[\w.]{1,80}")


class JsonRedactor:
    def __init__(self, remove_quotes: Callable[[str], str]) -> None:
        self.tool_names: dict[str, None] = {}
        self.kept_error_text = False
        self._remove_quotes = remove_quotes
        self._schema_names = set(_KEYS_THAT_THE_GATEWAY_READS)
        self._numbers: dict[Hashable, int] = {}

    def collect_schema_names(self, value: Any) -> None:
        """Call it first: the names in a tool's schema also stay in that tool's arguments."""
        self.redact(value)
        self._schema_names.update(self.tool_names)  # A model may write a call as text.

    def redact(self, value: Any) -> Any:
        return self._redact_value(value, ("",), lambda _, text: self._make_filler_text(text))

    def redact_frames(self, frames: list[Any], *, is_error: bool) -> list[Any]:
        fragments = SplitTextRewriter(self._make_filler_text)

        def redact(frame: Any) -> Any:
            if isinstance(frame, PlainLine):
                if _SSE_SYNTAX.fullmatch(frame):
                    return frame
                return (
                    ":"
                    if frame.startswith(":")
                    else self._redact_provider_error(frame)
                    if is_error
                    else self._make_filler_text(frame)
                )
            # GigaChat and some local servers send an error in a stream as an object with a `message`.
            if is_error or (isinstance(frame, dict) and isinstance(frame.get("message"), str)):
                return self._redact_provider_error(frame)
            return self._redact_value(frame, ("",), fragments)

        for frame in frames:
            redact(frame)
        fragments.join()
        return [redact(frame) for frame in frames]

    def make_filler_file(self, content: bytes) -> bytes:
        return make_file_filler(content, self._assign_filler_number(content))

    def _redact_value(self, value: Any, place: Place, prose: Callable[[Place, str], str]) -> Any:
        key = place[-1]
        if isinstance(value, list):
            if key in _NUMBER_LISTS and all(isinstance(each, int | float) for each in value):
                return [type(each)(1) for each in value]
            return [self._redact_value(each, place, prose) for each in value]
        if isinstance(value, str):
            return self._redact_string(value, place, prose)
        if not isinstance(value, dict):
            return 1 if key == "id" and "logprobs" in place else value  # llama.cpp gives each token's number.
        if key in _SCHEMA_KEYS:
            return self._redact_schema(value, "")
        if key == "error":
            return self._redact_provider_error(value)
        if key == "response" and {"functionresponse", "toolresponse"} & {*place}:
            return self._redact_user_json(value)
        inner, result = streamed_text_key(value, place), {}
        for name, child in value.items():
            if name == "name" and value.get("role") in ("user", "assistant", "system", "developer"):
                result[name] = child and f"author{self._assign_filler_number(str(child))}"
            elif _normalize_key(name) in _DATA_KEYS and (isinstance(child, dict) or _is_user_data_list(name, child)):
                result[name] = self._redact_user_json(child)
            else:
                result[name] = self._redact_value(child, (*inner, _normalize_key(name)), prose)
            if name == "name" and isinstance(child, str) and result[name] == child:
                self.tool_names[child] = None
        return result

    def _redact_string(self, text: str, place: Place, prose: Callable[[Place, str], str]) -> str:
        key = place[-1]
        is_id = key.endswith(("id", "ids")) and key not in _PERSONAL_IDS
        if ENVELOPE.fullmatch(text) or (is_id and ENVELOPE.search(text)):
            return redact_envelopes(text, self._make_filler_text, self.redact)
        if (key, text) in _collect_literal_fields() or ((key in _SHAPE_KEYS or is_id) and _IDENTIFIER.fullmatch(text)):
            return text
        if key == "definition" and "format" in place:  # A freeform tool's grammar.
            return text
        if key in _STOP_KEYS:
            return f"<stop {self._assign_filler_number(text)}>"  # Plain filler would match the filler of the reply.
        if key == "filename" and (match := _FILE_NAME.fullmatch(text)):
            return f"{match[1] or ''}file{self._assign_filler_number(text)}{match[2] or ''}"
        if key.endswith(("url", "uri", "filedata")):
            if match := _DATA_URL.fullmatch(text):
                content = (
                    (_from_base64(match[3]) or b"") if match[2] else unquote_to_bytes(match[3].encode(errors="replace"))
                )
                return f"{match[1]};base64,{base64.b64encode(self.make_filler_file(content)).decode()}"
            if match := _URL.fullmatch(text):
                extension = _FILE_NAME.fullmatch(
                    text.partition("?")[0].split("/", 3)[-1] if text.count("/") > 2 else ""
                )
                return (
                    f"{match[1]}://example.com/{self._assign_filler_number(text)}{(extension and extension[2]) or ''}"
                )
        if key in _FILE_KEYS and (content := _from_base64(text) or b""):
            return base64.b64encode(self.make_filler_file(content)).decode()
        if key.endswith("signature") and _from_base64(text):  # It must stay valid base64.
            return base64.b64encode(f"signature {self._assign_filler_number(text)}".encode()).decode()
        return prose(place, text)

    def _redact_user_json(self, value: Any) -> Any:
        """The user's own JSON, in which keys and numbers are content too."""
        if isinstance(value, dict):
            return {
                key if key in self._schema_names else f"key{self._assign_filler_number(key)}": self._redact_user_json(
                    child
                )
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self._redact_user_json(child) for child in value]
        if isinstance(value, str):
            return value if value in self._schema_names else self._make_filler_text(value)
        return value if value is None or isinstance(value, bool) else type(value)(1)

    def _redact_schema(self, value: Any, keyword: str) -> Any:
        if isinstance(value, list):
            return [self._redact_schema(child, keyword) for child in value]
        if isinstance(value, str):
            if keyword in ("enum", "const"):
                self._schema_names.add(value)
            return value if keyword in _SCHEMA_KEYWORDS else self._make_filler_text(value)
        if not isinstance(value, dict):
            return value
        if keyword in ("properties", "$defs", "definitions", "patternproperties"):
            self._schema_names.update(value)
            return {name: self._redact_schema(child, "") for name, child in value.items()}
        return {
            name: self._redact_user_json(child)
            if name in ("default", "examples", "example")
            else self._redact_schema(child, _normalize_key(name))
            for name, child in value.items()
        }

    def _redact_provider_error(self, value: Any) -> Any:
        """The provider's error is what a bug report is about, so it loses only what it quotes."""
        if isinstance(value, dict):
            return {
                self._redact_provider_error(key): self._redact_user_json(child)
                if key in ECHO_FIELDS
                else self._redact_provider_error(child)
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self._redact_provider_error(child) for child in value]
        if isinstance(value, str):
            self.kept_error_text = True
            return clean_error_text(value, self._remove_quotes)
        return value

    def _make_filler_text(self, text: str) -> str:
        return make_text_filler(text, self._schema_names)

    def _assign_filler_number(self, original: Hashable) -> int:
        """Equal values get equal filler, and different values stay different."""
        return self._numbers.setdefault(original, len(self._numbers) + 1)


def _is_user_data_list(key: str, value: Any) -> bool:
    """A list in `input` or `output` holds the API's own items."""
    return isinstance(value, list) and key not in ("input", "output")


def _normalize_key(key: object) -> str:
    return str(key).lower().replace("_", "")


def _from_base64(text: str) -> bytes | None:
    try:
        digits = text.replace("\n", "").replace("\r", "").rstrip("=")
        return base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_", validate=True) if len(digits) >= 8 else None
    except (binascii.Error, ValueError):
        return None


@cache
def _collect_literal_fields() -> frozenset[tuple[str, str]]:
    """Each key and value that one of the gateway's wire structs declares with `Literal`."""
    pairs = set()
    structs: list[type[msgspec.Struct]] = [msgspec.Struct]
    for struct in structs:
        structs += struct.__subclasses__()
        if struct.__module__.startswith(("gateway.protocols", "gateway.providers")):
            for field in msgspec.structs.fields(struct):
                pairs |= {(_normalize_key(field.encode_name), value) for value in _iter_literal_values(field.type)}
    return frozenset(pairs)


def _iter_literal_values(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        yield from (member.value for member in annotation)
    for argument in get_args(annotation):
        if get_origin(annotation) is not Literal:
            yield from _iter_literal_values(argument)
        elif isinstance(argument, str):
            yield argument
