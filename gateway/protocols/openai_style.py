"""What OpenAI's APIs have in common: path prefixes, the place of the key, and the shape of an error."""

from collections.abc import Callable, Mapping

from gateway.core.errors import GatewayError
from gateway.protocols.base import Decode, Decoded, InboundProtocol, Json

BodyDecoder = Callable[[bytes, frozenset[str]], Decoded]


def build_openai_protocol(scope: str, endpoints: Mapping[str, BodyDecoder]) -> InboundProtocol:
    return InboundProtocol(
        scope=scope,
        endpoints={path: _adapt_body_decoder(decode) for path, decode in endpoints.items()},
        prefixes={"": None, "/v1": "v1", "/v2": "v2"},
        credentials=read_header_credentials,
        encode_error=_encode_error,
    )


def read_header_credentials(headers: Mapping[bytes, bytes], query: bytes) -> tuple[bytes, bytes]:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else b"", headers.get(b"x-api-key", b"")


def _adapt_body_decoder(decode: BodyDecoder) -> Decode:
    return lambda request: decode(request.body, request.ignored_fields)


def _encode_error(error: GatewayError) -> tuple[int, Json]:
    return error.status, error.body()
