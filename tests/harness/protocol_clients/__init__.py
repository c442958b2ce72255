"""One test client for each inbound protocol. A protocol that is listed here gets `test_every_protocol.py`."""

from tests.harness.protocol_clients.chat import ChatClient
from tests.harness.protocol_clients.gemini import GeminiClient
from tests.harness.protocol_clients.messages import MessagesClient
from tests.harness.protocol_clients.responses import ResponsesClient

CLIENTS = {"responses": ResponsesClient, "chat": ChatClient, "messages": MessagesClient, "gemini": GeminiClient}
