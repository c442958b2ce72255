"""The coding agents, and the config that points each at a gateway."""

from gateway.clients.codex import Codex
from gateway.clients.opencode import OpenCode

CLIENTS = {client.program: client for client in (Codex(), OpenCode())}
