"""Rewrites the JSON inside a recorded reply, and keeps the places where its reads ended."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from gateway.diagnostics.capture.format import dump_json

_LINE = re.compile(r"(\ufeff?data: ?)?([^\r\n]*)([\r\n]*)")


class PlainLine(str):
    """A line of a reply that is not JSON."""


def rewrite_frames(chunks: Sequence[bytes], rewrite: Callable[[list[Any]], list[Any]]) -> list[bytes]:
    """`rewrite` gets a JSON body as one frame, or each line of a stream as one."""
    text = b"".join(chunks).decode(errors="surrogateescape")
    lines = _LINE.findall(text) if isinstance(_parse_frame(text), PlainLine) else [("", text, "")]
    frames = [_parse_frame(content) for _, content, _ in lines]
    old = [_encode_utf8("".join(line)) for line in lines]
    new = [
        before if changed == frame else _encode_utf8(prefix) + _serialize_frame(changed) + _encode_utf8(ending)
        for before, (prefix, _, ending), frame, changed in zip(old, lines, frames, rewrite(frames), strict=True)
    ]
    # A read that ended some bytes before the end of a line still does.
    old_ends, new_ends = [0, *accumulate(map(len, old))], [0, *accumulate(map(len, new))]
    cuts, line = [0], 0
    for cut in accumulate(map(len, chunks)):
        while old_ends[line] < cut:
            line += 1
        cuts.append(max(new_ends[line] - (old_ends[line] - cut), cuts[-1]))
    body = b"".join(new)
    return [
        body[start:end] for (start, end), chunk in zip(pairwise(cuts), chunks, strict=True) if end > start or not chunk
    ]


class SplitTextRewriter:
    """Applies a function to whole texts that a stream sent in pieces. The function must keep a text's length.

    Call the object with every piece, then call `join`, then call the object with the same pieces again.
    """

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change
        self._pieces: defaultdict[Hashable, list[str]] = defaultdict(list)
        self._texts: dict[Hashable, str] = {}
        self._positions: defaultdict[Hashable, int] = defaultdict(int)

    def __call__(self, place: Hashable, piece: str) -> str:
        if place not in self._texts:
            self._pieces[place].append(piece)
            return piece
        start = self._positions[place]
        self._positions[place] += len(piece)
        return self._texts[place][start : start + len(piece)]

    def join(self) -> None:
        self._texts = {place: self._change("".join(pieces)) for place, pieces in self._pieces.items()}


def streamed_text_key(fields: dict[str, Any], parent: tuple[Any, ...]) -> tuple[Any, ...]:
    """The pieces of one text are in objects with the same path, type and index."""
    return (
        *parent,
        *(value for key in ("type", "index", "output_index") if isinstance(value := fields.get(key), str | int)),
    )


def rewrite_texts_across_frames(frames: list[Any], change: Callable[[str], str]) -> list[Any]:
    fragments = SplitTextRewriter(change)

    def walk(value: Any, place: tuple[Any, ...]) -> Any:
        if isinstance(value, dict):
            place = streamed_text_key(value, place)
            return {key: walk(child, (*place, key)) for key, child in value.items()}
        if isinstance(value, list):
            return [walk(child, place) for child in value]
        return fragments(place, value) if type(value) is str else value

    walk(frames, ())
    fragments.join()
    return [walk(frame, ()) for frame in frames]


def _parse_frame(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip()[:1] in ("{", "[") else PlainLine(text)
    except (ValueError, RecursionError):
        return PlainLine(text)


def _serialize_frame(frame: Any) -> bytes:
    return _encode_utf8(frame) if isinstance(frame, str) else dump_json(frame, separators=(",", ":"))


def _encode_utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
