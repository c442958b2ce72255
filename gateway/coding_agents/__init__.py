"""The coding agents, and the config that points each at a gateway."""

from gateway.coding_agents.codex import Codex
from gateway.coding_agents.opencode import OpenCode

CLIENTS = {client.program: client for client in (Codex(), OpenCode())}
