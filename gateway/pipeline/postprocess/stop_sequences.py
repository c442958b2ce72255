"""Applies `stop` for a route that does not support it, by cutting the text.

The rest of the provider's reply is read and discarded, because its token counts come last.
"""

from gateway.core.delta import (
    ArgumentsDelta,
    CallStart,
    Citation,
    Delta,
    Failure,
    Finish,
    FinishReason,
    TextDelta,
    Usage,
)


class StopSequenceFilter:
    def __init__(self, sequences: tuple[str, ...]) -> None:
        self._sequences = sequences
        self._held = ""  # The end of the text, while it may be the start of a sequence.
        self._stopped_by: str | None = None
        self._calls: set[int] = set()  # The calls that started before the stop sequence.

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        passed: list[Delta] = []
        for delta in deltas:
            if isinstance(delta, Usage | Citation):
                passed.append(delta)
            elif self._stopped_by is not None:
                passed += self._drop_or_finish_after_stop(delta)
            elif isinstance(delta, TextDelta):
                if text := self._release_text_before_stop(self._held + delta.text):
                    passed.append(TextDelta(text))
            else:
                if isinstance(delta, CallStart):
                    self._calls.add(delta.index)
                passed += (TextDelta(self._held), delta) if self._held else (delta,)
                self._held = ""
        return passed

    def _release_text_before_stop(self, text: str) -> str:
        # The sequence that ends first wins, so the cut does not depend on how the text was divided.
        found = [(at + len(sequence), at) for sequence in self._sequences if (at := text.find(sequence)) >= 0]
        if found:
            end, start = min(found)
            self._stopped_by = text[start:end]
            return text[:start]
        safe = min(_find_partial_match_start(text, sequence) for sequence in self._sequences)
        self._held = text[safe:]
        return text[:safe]

    def _drop_or_finish_after_stop(self, delta: Delta) -> list[Delta]:
        match delta:
            case ArgumentsDelta(index) if index in self._calls:
                return [delta]
            # The text is complete. A call may not be, so if there is one, the provider's finish reason is kept.
            case Finish(FinishReason.STOP | FinishReason.LENGTH) | Failure() if not self._calls:
                return [Finish(FinishReason.STOP, self._stopped_by)]
            case Finish() | Failure():
                return [delta]
        return []


def _find_partial_match_start(text: str, sequence: str) -> int:
    """The index of the longest suffix of `text` that is a prefix of `sequence`."""
    at = text.find(sequence[0], max(0, len(text) - len(sequence) + 1))
    while at >= 0 and not sequence.startswith(text[at:]):
        at = text.find(sequence[0], at + 1)
    return at if at >= 0 else len(text)
