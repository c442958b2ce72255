"""The Chat Completions API as an `InboundProtocol`."""

from gateway.protocols.chat.decode import decode
from gateway.protocols.openai_style import build_openai_protocol

CHAT = build_openai_protocol("chat", {"/chat/completions": decode})
