"""Converts Gemini's grounding metadata to citations. Gemini's offsets count UTF-8 bytes; ours count characters."""

from collections.abc import Iterator

from gateway.core.delta import Citation
from gateway.providers.gemini.frames import Grounding

_UTF8_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # The bytes that do not begin a character.


def decode_citations(grounding: Grounding, answer: str) -> Iterator[Citation]:
    supports = [
        (support.segment, support.grounding_chunk_indices)
        for support in grounding.grounding_supports
        if support.segment
    ]
    char_offsets = _byte_to_char_offsets(
        answer, {offset for segment, _ in supports for offset in (segment.start_index, segment.end_index)}
    )
    pages = {index: source.web for index, source in enumerate(grounding.grounding_chunks)}
    for segment, indexes in supports:
        start, end = char_offsets[segment.start_index], char_offsets[segment.end_index]
        # The offsets may be relative to one part or one request. If they do not match the quoted text, search for that
        # text.
        if segment.text and answer[start:end] != segment.text and (found := answer.find(segment.text)) >= 0:
            start, end = found, found + len(segment.text)
        for index in indexes:
            if (page := pages.get(index)) and page.uri:
                yield Citation(page.uri, page.title or page.uri, start, max(start, end))


def _byte_to_char_offsets(text: str, offsets: set[int]) -> dict[int, int]:
    encoded, char_offsets, previous_end, count = text.encode(), {}, 0, 0
    for offset in sorted(offsets):
        end = max(offset, 0)
        count += len(encoded[previous_end:end].translate(None, _UTF8_CONTINUATION_BYTES))
        char_offsets[offset], previous_end = count, end
    return char_offsets
