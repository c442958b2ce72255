"""Markers that GigaChat writes into its text, found even where a frame ends inside one."""

import re
from collections.abc import Iterator

_MAX_MARKER_LENGTH = 200


class MarkerSplitter:
    def __init__(self, pattern: re.Pattern[str], *openings: str) -> None:
        """Each marker matches `pattern`, and begins with one of `openings`."""
        self._pattern = pattern
        self._openings = openings
        self._starts = re.compile("|".join(re.escape(opening[0]) for opening in openings))
        self._held = ""

    def split(self, text: str) -> Iterator[str | re.Match[str]]:
        text, position = self._held + text, 0
        for marker in self._pattern.finditer(text):
            if marker.start() > position:
                yield text[position : marker.start()]
            yield marker
            position = marker.end()
        safe = self._possible_marker_start(text, position)
        self._held = text[safe:]
        if safe > position:
            yield text[position:safe]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held

    def _possible_marker_start(self, text: str, position: int) -> int:
        """The first index at which an unfinished marker may start."""
        for start in self._starts.finditer(text, max(position, len(text) - _MAX_MARKER_LENGTH)):
            tail = text[start.start() :]
            if any(opening.startswith(tail) or tail.startswith(opening) for opening in self._openings):
                return start.start()
        return len(text)
