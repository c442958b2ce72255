"""The coding agents, and the config that connects each to a gateway."""

from gateway.coding_agents.claude_code import ClaudeCode
from gateway.coding_agents.codex import Codex
from gateway.coding_agents.gemini_cli import GeminiCli
from gateway.coding_agents.opencode import OpenCode

AGENTS = {agent.program: agent for agent in (Codex(), OpenCode(), ClaudeCode(), GeminiCli())}
