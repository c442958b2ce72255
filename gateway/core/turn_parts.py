"""Functions that read or replace the parts of a turn's messages."""

from collections.abc import Callable, Collection, Iterator

from msgspec.structs import replace

from gateway.core.turn import Media, Part, Text, Thought, ToolCall, ToolResult, Turn


def all_parts(turn: Turn) -> Iterator[Part]:
    """Every part, oldest first. A tool result is replaced by its content, so its attachments are included."""
    for message in turn.messages:
        for part in message.parts:
            if isinstance(part, ToolResult):
                yield from part.content
            else:
                yield part


def with_parts_replaced(turn: Turn, change: Callable[[Part], Part]) -> Turn:
    return replace(turn, messages=[replace(each, parts=[*map(change, each.parts)]) for each in turn.messages])


def with_media_replaced(turn: Turn, change: Callable[[Media], Media | Text]) -> Turn:
    def changed(part: Part) -> Part:
        if isinstance(part, ToolResult):
            return replace(part, content=[change(each) if isinstance(each, Media) else each for each in part.content])
        return change(part) if isinstance(part, Media) else part

    return with_parts_replaced(turn, changed)


def without_state(turn: Turn, hashes: Collection[int] | None = None) -> Turn:
    """Removes the provider states that have these hashes, or all states if `hashes` is None."""

    def stripped(part: Part) -> Part:
        if isinstance(part, ToolCall | Thought) and part.state and (hashes is None or hash(part.state) in hashes):
            return replace(part, state=None)
        return part

    return with_parts_replaced(turn, stripped)
