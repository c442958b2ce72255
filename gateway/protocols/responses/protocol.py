"""The Responses API as an `InboundProtocol`."""

from gateway.protocols.openai_style import build_openai_protocol
from gateway.protocols.responses.decode import decode, decode_compaction

RESPONSES = build_openai_protocol("responses", {"/responses": decode, "/responses/compact": decode_compaction})
