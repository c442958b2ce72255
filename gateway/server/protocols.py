"""The protocols that the gateway serves. Its generating endpoints, key scopes and path prefixes come from here."""

from gateway.protocols.chat.protocol import CHAT
from gateway.protocols.gemini.protocol import GEMINI
from gateway.protocols.messages.protocol import MESSAGES
from gateway.protocols.responses.protocol import RESPONSES

PROTOCOLS = (RESPONSES, CHAT, MESSAGES, GEMINI)
DEFAULT_PROTOCOL = RESPONSES  # For all other endpoints, and for a path that matches none.

# The values of `keys create --endpoint`.
KEY_SCOPES = (*(protocol.scope for protocol in PROTOCOLS), "embeddings", "files", "conversations")
