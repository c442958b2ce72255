"""The Messages API as an `InboundProtocol`."""

from gateway.protocols.base import InboundProtocol, InboundRequest, ModelListing, TokenCounting
from gateway.protocols.messages import models
from gateway.protocols.messages.decode import DecodedMessages, decode
from gateway.protocols.messages.errors import encode_error, error_headers
from gateway.protocols.openai_style import read_header_credentials


def _decode(request: InboundRequest) -> DecodedMessages:
    return decode(request.body, request.ignored_fields)


MESSAGES = InboundProtocol(
    scope="messages",
    endpoints={"/messages": _decode},
    # Anthropic's clients add `/v1` to the base URL. Only a version before that one selects GigaChat's API.
    prefixes={"": None, "/v1": None, "/v2": "v2", "/v1/v1": "v1", "/v2/v1": "v2"},
    credentials=read_header_credentials,
    encode_error=encode_error,
    error_headers=error_headers,
    token_counting=TokenCounting(
        path="/messages/count_tokens",
        decode=lambda request: _decode(request).turn,
        encode=lambda tokens: {"input_tokens": tokens},
    ),
    model_listing=ModelListing(
        is_requested=lambda _prefix, headers, _query: b"anthropic-version" in headers,
        encode_list=models.encode_list,
        encode_model=models.encode_model,
    ),
)
