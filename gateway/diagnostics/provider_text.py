"""Turns the body of a provider's error into a short text that holds no credential, no prompt and no reply."""

import json
import re
from collections.abc import Callable
from typing import Any

from gateway.core.errors import GatewayError
from gateway.core.secrets import mask_secrets
from gateway.diagnostics.quotes import REMOVED, unescape

MAX_TEXT = 2000

_MAX_COMPARED = 3 * MAX_TEXT
# Where providers put the whole request, or what the model had written so far.
ECHO_FIELDS = frozenset({"input", "output", "body", "messages", "choices", "candidates", "failed_generation"})
# Local servers quote the output that their own parser could not read.
_MODEL_OUTPUT = re.compile(
    r"(failed to parse (?:input at pos \d+|tool call arguments as JSON):|\braw=|\binput_value=).*",
    re.DOTALL | re.IGNORECASE,
)
_AUTHORIZATION = re.compile(r"\b((?:Bearer|Basic) )(?=\S{0,200}\d)[\w.~+/=-]{8,}", re.IGNORECASE)


def provider_text(body: bytes, remove_quotes: Callable[[str], str] = unescape) -> str:
    text = " ".join(mask_secrets(_remove_echoed_request(body.decode(errors="replace")), in_error=True).split())
    text = clean_error_text(text, remove_quotes)
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + REMOVED


def clean_error_text(text: str, remove_quotes: Callable[[str], str]) -> str:
    text = _MODEL_OUTPUT.sub(rf"\1 {REMOVED}", text[:_MAX_COMPARED])
    text = mask_secrets(remove_quotes(_AUTHORIZATION.sub(r"\1***", text)), in_error=True)
    return re.sub(r"\*{4,}", "***", text)


def message_with_provider_text(error: GatewayError) -> str:
    """The message, and what the provider said. It removes no quotes, so it is only for the gateway's own prompts."""
    text = provider_text(error.provider_body or b"")
    return f"{error.message} The provider said: {text}" if text else error.message


def _remove_echoed_request(text: str) -> str:
    try:
        value = json.loads(text, object_hook=_drop_echo_fields)
        return json.dumps(value, ensure_ascii=False)
    except (ValueError, RecursionError):
        return text


def _drop_echo_fields(fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(response := fields.get("response"), dict):  # The Responses API sends the whole failed response.
        return {"error": response.get("error")}
    return {name: value for name, value in fields.items() if name not in ECHO_FIELDS}
