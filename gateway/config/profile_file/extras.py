"""Checks a profile's `extra_body`, its `extra_headers`, and the query of its `base_url`."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from gateway.config.profile_file.document import INVALID_SCHEMA, KeyPath, ProfileDocument
from gateway.config.profile_file.schema import SecretHeader
from gateway.core.profile import ExtraHeader

# The gateway writes these fields, and could not read the reply or keep its promises if a profile replaced them.
# The names are in lower case and without `_`, because Gemini accepts both `toolConfig` and `tool_config`.
# fmt: off
_RESERVED_FIELDS = frozenset({
    "model", "stream", "n", "background", "previousresponseid", "conversation",
    "messages", "input", "contents", "system", "instructions", "systeminstruction",
    "tools", "functions", "toolchoice", "functioncall", "toolconfig",
})
_RESERVED_HEADERS = frozenset({
    "host", "connection", "keep-alive", "upgrade", "te", "trailer", "expect", "transfer-encoding",
    "content-length", "content-type", "content-encoding", "accept-encoding", "proxy-authorization",
})
# fmt: on
_HEADER_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,127}")
_SECRET_HEADER = re.compile(r"(^|[_-])(api-?key|key|token|secret|password|auth|authorization|cookie)$")
_QUERY = re.compile(r"[A-Za-z0-9._~%!$&'()*+,;=:@/?-]*")
_SECRET_PARAMETER = re.compile(r"(key|token|secret|password|auth|credential|signature|^sig|^code)$", re.IGNORECASE)
_SECRET_FIELD = re.compile(r"(^|_)(api_?key|access_token|secret|password|authorization)$", re.IGNORECASE)


def read_extra_body(fields: dict[str, Any], document: ProfileDocument, key_path: KeyPath) -> dict[str, Any]:
    for name in fields:
        if name.lower().replace("_", "") in _RESERVED_FIELDS:
            hint = f"extra_body cannot set {name}, because the gateway sets it for each request. Remove it."
            raise document.error(INVALID_SCHEMA, (*key_path, name), hint)
    try:
        as_json: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(fields))
    except (TypeError, ValueError):
        hint = "extra_body must hold only JSON values: text, numbers, true, false, null, lists and keys with values."
        raise document.error(INVALID_SCHEMA, key_path, hint) from None
    if _has_secret(as_json):
        hint = (
            "extra_body cannot hold a secret or read a variable. "
            "Send a secret with credential_env, or in extra_headers as {env: VARIABLE}."
        )
        raise document.error(INVALID_SCHEMA, key_path, hint)
    return as_json


def read_extra_headers(
    headers: Mapping[str, str | int | bool | SecretHeader],
    credential_header: str | None,
    document: ProfileDocument,
    key_path: KeyPath,
) -> tuple[ExtraHeader, ...]:
    """`credential_header` is the header that carries the profile's own credential, if it has one."""
    checked: dict[str, ExtraHeader] = {}
    for written_name, value in headers.items():
        name = written_name.strip().lower()
        if isinstance(value, SecretHeader):
            header = ExtraHeader(name, f"{value.scheme} " if value.scheme else "", value.env)
        else:
            header = ExtraHeader(name, value.strip() if isinstance(value, str) else str(value).lower())
        if not _HEADER_NAME.fullmatch(name):
            hint = "A header's name may have only Latin letters, digits, `-`, `_` and `.`."
        elif name in checked:
            hint = "This header is given twice. Remove one."
        elif name in _RESERVED_HEADERS:
            hint = f"extra_headers cannot set {name}, because the gateway sets it for each request. Remove it."
        elif name == credential_header:
            hint = f"The header {name} carries this profile's credential. Remove the header, or the credential."
        elif _SECRET_HEADER.search(name) and not header.variable:
            hint = "A secret must not be written here. Put it in a variable, and write {env: VARIABLE} as the value."
        elif not (header.text.isascii() and header.text.isprintable()):
            hint = "A header's value must be ASCII text on one line."
        else:
            checked[name] = header
            continue
        raise document.error(INVALID_SCHEMA, (*key_path, written_name), hint)
    return tuple(checked.values())


def read_query(query: str, document: ProfileDocument, key_path: KeyPath) -> str:
    if not _QUERY.fullmatch(query):
        hint = "The query of base_url has a space, a fragment or another character that must be percent-encoded."
    elif any(_SECRET_PARAMETER.search(name) for name, _ in parse_qsl(query)):
        hint = "The query of base_url must not hold a secret. Send it with credential_env or extra_headers."
    else:
        return query
    raise document.error("invalid_destination", key_path, hint)


def _has_secret(value: Any) -> bool:
    if isinstance(value, dict):
        named = any(_SECRET_FIELD.search(name) and isinstance(item, str) for name, item in value.items())
        return named or set(value) == {"env"} or any(map(_has_secret, value.values()))
    return isinstance(value, list) and any(map(_has_secret, value))
