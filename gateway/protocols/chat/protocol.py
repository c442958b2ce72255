"""The Chat Completions API as an `InboundProtocol`."""

from gateway.protocols.chat.decode import decode
from gateway.protocols.openai_style import openai_protocol

CHAT = openai_protocol("chat", {"/chat/completions": decode})
