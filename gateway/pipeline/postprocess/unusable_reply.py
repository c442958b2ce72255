"""Fails a reply that is empty, or that ends in a call written as text. `stages/ask_again.py` then asks again.

It runs before the other checks, which would fail such a reply with a less exact reason. It delays nothing.
"""

from collections.abc import Mapping

from gateway.core.delta import (
    CallStart,
    Delta,
    Failure,
    Finish,
    FinishReason,
    HostedToolEnd,
    RefusalDelta,
    TextDelta,
)
from gateway.core.turn import Tool, Turn
from gateway.pipeline.mistakes import CALL_AS_TEXT, EMPTY_REPLY, Mistake, MistakeError
from gateway.pipeline.postprocess.call_markup import find_tool_names_called_as_text
from gateway.providers.normalize.near_names import ToolSpellingMatcher


class UnusableReplyCheck:
    def __init__(self, tools_by_name: Mapping[str, Tool], turn: Turn) -> None:
        self._tools = tools_by_name
        self._turn = turn
        self._text: list[str] = []
        self._is_usable = False

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        if self._is_usable:
            return deltas
        for delta in deltas:
            match delta:
                case TextDelta():
                    self._text.append(delta.text)
                case CallStart() | RefusalDelta():
                    self._is_usable = True
                case HostedToolEnd():
                    # A file is an answer. Under a limit on hosted runs, a second model call could exceed the limit.
                    self._is_usable |= bool(delta.file or delta.file_id or self._turn.options.max_tool_calls)
                case Finish(FinishReason.STOP, None) if not self._is_usable and (mistake := self._find_mistake()):
                    return [*deltas[:-1], Failure(MistakeError(mistake))]
        return deltas

    def _find_mistake(self) -> Mistake | None:
        text = "".join(self._text)
        if not text or text.isspace():
            return None if self._turn.accepts_silence else EMPTY_REPLY
        if names := find_tool_names_called_as_text(text):
            near_names = ToolSpellingMatcher(self._tools, self._turn.tools)
            if any((name in self._tools and self._tools[name].path) or near_names.find(name) for name in names):
                return CALL_AS_TEXT
        return None
