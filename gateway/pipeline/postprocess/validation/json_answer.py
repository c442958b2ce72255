"""Keeps only the JSON of a reply that has both a JSON format and hosted tools.

Models write a sentence such as "I will search" before a hosted tool runs. Clients parse all of a reply's text, so that
would break the format. A reply whose text starts as JSON streams as usual. Any other is held until it ends.
"""

from msgspec.structs import replace

from gateway.core import rules
from gateway.core.delta import (
    CallStart,
    Citation,
    Delta,
    Failure,
    Finish,
    FinishReason,
    HostedToolStart,
    NewMessage,
    RefusalDelta,
    TextDelta,
)
from gateway.providers.normalize.prompt_fallbacks import CodeFenceStripper


class JsonAnswerExtractor:
    def __init__(self, applied_rules: list[rules.Rule]) -> None:
        self._applied_rules = applied_rules
        self._held: list[Delta] = []
        self._has_prose = False
        self._done = False

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        passed: list[Delta] = []
        for delta in deltas:
            if self._done or not (self._held or isinstance(delta, TextDelta)):
                passed.append(delta)
                continue
            self._held.append(delta)
            match delta:
                case TextDelta(text) if text.strip() and not self._has_prose:
                    self._done = text.lstrip().startswith(("{", "["))
                    self._has_prose = not self._done
                case Finish(FinishReason.STOP):
                    self._held, self._done = self._held_deltas_with_last_message_only(), True
                case CallStart() | RefusalDelta() | Finish() | Failure():
                    self._done = True  # This is not a final answer, so the format does not apply to its text.
            if self._done:
                passed += self._held
                self._held = []
        return passed

    def _held_deltas_with_last_message_only(self) -> list[Delta]:
        held = self._held
        texts = {index: delta.text for index, delta in enumerate(held) if isinstance(delta, TextDelta)}
        last = max(texts)
        start = max(
            (index for index in range(last) if isinstance(held[index], NewMessage | HostedToolStart)), default=0
        )
        before = "".join(text for index, text in texts.items() if index < start)
        message = "".join(text for index, text in texts.items() if index >= start)
        answer = CodeFenceStripper(self._applied_rules)(message)
        if before.strip():
            self._applied_rules.append(rules.PREAMBLE_DROPPED)
        # A citation's offsets count the characters that are removed here.
        removed = len(before) + message.find(answer)
        kept: list[Delta] = []
        first = min(index for index in texts if index >= start)
        for index, delta in enumerate(held):
            match delta:
                case TextDelta():
                    kept += [TextDelta(answer)] if index == first and answer else []
                case Citation():
                    span = [min(max(offset - removed, 0), len(answer)) for offset in (delta.start, delta.end)]
                    kept += [replace(delta, start=span[0], end=span[1])] if delta.end > len(before) else []
                case _:
                    kept.append(delta)
        return kept
