"""Separates reasoning that a server put at the start of the answer's text, between `<think>` tags."""

from collections.abc import Iterator

from gateway.core.delta import TextDelta, ThoughtDelta

_OPEN, _CLOSE = "<think>", "</think>"
_MAX_LEADING_SPACE = 256  # Many chat templates write a line break before the opening tag.


class ThinkTagSplitter:
    def __init__(self) -> None:
        self._held = ""  # Text that may be the start of a tag.
        self._thinking = False
        self._answering = False
        self._thoughts: list[str] = []

    def split(self, text: str) -> Iterator[TextDelta | ThoughtDelta]:
        text, self._held = self._held + text, ""
        if not (self._thinking or self._answering):
            start = text[:_MAX_LEADING_SPACE].lstrip() + text[_MAX_LEADING_SPACE:]
            if start.startswith(_OPEN):
                text, self._thinking = start.removeprefix(_OPEN), True
            elif _OPEN.startswith(start):
                text, self._held = "", text
            else:
                self._answering = True
        if self._thinking:
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                self._thinking, self._answering = False, True
            elif "<" in thought and _CLOSE.startswith(tail := thought[thought.rfind("<") :]):
                thought, self._held = thought.removesuffix(tail), tail
            if thought:
                self._thoughts.append(thought)
                yield ThoughtDelta(thought)
        if text:
            yield TextDelta(text)

    @property
    def is_open(self) -> bool:
        return self._thinking

    def flush(self, *, needs_answer: bool) -> Iterator[TextDelta | ThoughtDelta]:
        """Returns the buffered text.

        `needs_answer` means that the model stopped normally and made no call. Then an unclosed block is the answer.
        """
        held, self._held = self._held, ""
        if self._thinking and needs_answer:
            yield TextDelta("".join([_OPEN, *self._thoughts, held]))
        elif held:
            yield ThoughtDelta(held) if self._thinking else TextDelta(held)
