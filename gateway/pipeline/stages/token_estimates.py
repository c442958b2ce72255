"""Rough counts of tokens. They only decide when to act, and are never reported."""

from collections.abc import Iterable, Sequence

from gateway.core.turn import (
    CompactionSummary,
    HostedToolRun,
    Media,
    Message,
    Part,
    Text,
    Thought,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
)

BYTES_PER_TOKEN = 4  # Of UTF-8, so that a script which needs more tokens for a word also counts for more.
TOKENS_PER_ATTACHMENT = 1000  # A file's size says little about its tokens.


def estimate_turn_tokens(turn: Turn) -> float:
    tools = sum(len(tool.description) + len(tool.schema or b"") for tool in turn.tools if isinstance(tool, Tool))
    return tools / BYTES_PER_TOKEN + estimate_messages_tokens(turn.messages)


def estimate_messages_tokens(messages: Iterable[Message]) -> float:
    return sum(estimate_parts_tokens(message.parts) for message in messages)


def estimate_parts_tokens(parts: Sequence[Part]) -> float:
    tokens = 0.0
    for part in parts:
        match part:
            case Media():
                tokens += TOKENS_PER_ATTACHMENT
            case ToolResult(content=content):
                tokens += estimate_parts_tokens(content)
            case (
                Text(text)
                | Thought(text)
                | CompactionSummary(str(text))
                | ToolCall(arguments=text)
                | HostedToolRun(as_text=text)
            ):
                tokens += len(text.encode()) / BYTES_PER_TOKEN
    return tokens
