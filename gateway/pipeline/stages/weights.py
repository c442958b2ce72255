"""Weights: rough counts of tokens. They only decide when to act, and are never reported."""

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

BYTES_PER_TOKEN = 4
_MEDIA_WEIGHT = 1000


def turn_weight(turn: Turn) -> float:
    tools = sum(len(tool.description) + len(tool.schema or b"") for tool in turn.tools if isinstance(tool, Tool))
    return tools / BYTES_PER_TOKEN + messages_weight(turn.messages)


def messages_weight(messages: Iterable[Message]) -> float:
    return sum(parts_weight(message.parts) for message in messages)


def parts_weight(parts: Sequence[Part]) -> float:
    weight = 0.0
    for part in parts:
        match part:
            case Media():
                weight += _MEDIA_WEIGHT
            case ToolResult(content=content):
                weight += parts_weight(content)
            case (
                Text(text)
                | Thought(text)
                | CompactionSummary(str(text))
                | ToolCall(arguments=text)
                | HostedToolRun(as_text=text)
            ):
                weight += len(text.encode()) / BYTES_PER_TOKEN
    return weight
