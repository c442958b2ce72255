"""Gemini's grounding as citations. Its offsets count UTF-8 bytes, and ours count characters."""

from collections.abc import Iterator

from gateway.core.delta import Citation
from gateway.providers.gemini.frames import Grounding

_CONTINUATIONS = bytes(range(0x80, 0xC0))  # The bytes that do not begin a character.


def citations(grounding: Grounding, answer: str) -> Iterator[Citation]:
    backed = [(each.segment, each.grounding_chunk_indices) for each in grounding.grounding_supports if each.segment]
    places = _in_characters(answer, {at for segment, _ in backed for at in (segment.start_index, segment.end_index)})
    pages = {index: source.web for index, source in enumerate(grounding.grounding_chunks)}
    for segment, indexes in backed:
        start, end = places[segment.start_index], places[segment.end_index]
        # The offsets can be those of one part or one request, and then the quoted text is the surer guide.
        if segment.text and answer[start:end] != segment.text and (found := answer.find(segment.text)) >= 0:
            start, end = found, found + len(segment.text)
        for index in indexes:
            if (page := pages.get(index)) and page.uri:
                yield Citation(page.uri, page.title or page.uri, start, max(start, end))


def _in_characters(text: str, offsets: set[int]) -> dict[int, int]:
    encoded, places, done, count = text.encode(), {}, 0, 0
    for offset in sorted(offsets):
        end = max(offset, 0)
        count += len(encoded[done:end].translate(None, _CONTINUATIONS))
        places[offset], done = count, end
    return places
