"""The Gemini API as an `InboundProtocol`."""

from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from gateway.core.profile import ApiMode
from gateway.protocols.base import InboundProtocol, ModelListing, TokenCounting
from gateway.protocols.gemini.decode import decode_count_tokens, decode_generate, decode_stream
from gateway.protocols.gemini.errors import encode_error
from gateway.protocols.gemini.models import encode_list, encode_model
from gateway.protocols.openai_style import read_header_credentials

MODEL_PATH = "/models/{model:path}"  # An alias may contain `/` and `:`.

# A client adds `/v1beta` or `/v1` to its base URL, which may end with `/v1` or `/v2`.
_BASES: dict[str, ApiMode | None] = {"": None, "/v1": "v1", "/v2": "v2"}
_PREFIXES = {base + added: mode for added in ("/v1beta", "/v1", "") for base, mode in _BASES.items()}


def _read_credentials(headers: Mapping[bytes, bytes], query: bytes) -> tuple[bytes, ...]:
    return headers.get(b"x-goog-api-key", b""), *read_header_credentials(headers, query), _key_in_query(query)


def _key_in_query(query: bytes) -> bytes:
    for parameter in query.split(b"&"):
        name, _, value = parameter.partition(b"=")
        if name in (b"key", b"x-api-key"):
            return unquote_to_bytes(value)
    return b""


def _asks_for_gemini_models(prefix: str, headers: Mapping[bytes, bytes], query: bytes) -> bool:
    # Not every `x-goog-` header: Google Cloud's proxies add some to the requests of any client.
    has_header = b"x-goog-api-key" in headers or b"x-goog-api-client" in headers
    return prefix.endswith("/v1beta") or has_header or b"&key=" in b"&" + query


GEMINI = InboundProtocol(
    scope="gemini",
    endpoints={f"{MODEL_PATH}:streamGenerateContent": decode_stream, f"{MODEL_PATH}:generateContent": decode_generate},
    prefixes=_PREFIXES,
    credentials=_read_credentials,
    encode_error=encode_error,
    token_counting=TokenCounting(
        path=f"{MODEL_PATH}:countTokens", decode=decode_count_tokens, encode=lambda tokens: {"totalTokens": tokens}
    ),
    model_listing=ModelListing(
        is_requested=_asks_for_gemini_models, encode_list=encode_list, encode_model=encode_model
    ),
)
