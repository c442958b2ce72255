"""Collects a reply's searches, fetched pages and citations, which Gemini reports as metadata of the last chunk."""

from bisect import bisect_left, bisect_right

from gateway.core.delta import Citation, HostedToolEnd
from gateway.protocols.base import Json

SEPARATOR = "\n\n"  # Between two messages of one reply.


class Grounding:
    def __init__(self) -> None:
        self._queries: list[str] = []
        self._titles: dict[str, str] = {}  # By URL.
        self._pages: list[Json] = []
        self._citations: list[Citation] = []
        self._separators: list[int] = []  # Where in the model's own text the writer added a separator.

    def add_search(self, run: HostedToolEnd) -> None:
        self._queries += run.queries
        for url in run.sources:
            self._titles.setdefault(url, url)

    def add_fetch(self, run: HostedToolEnd) -> None:
        status = "URL_RETRIEVAL_STATUS_SUCCESS" if run.ok else "URL_RETRIEVAL_STATUS_ERROR"
        self._pages += ({"retrievedUrl": url, "urlRetrievalStatus": status} for url in run.sources)

    def add_citation(self, citation: Citation) -> None:
        self._citations.append(citation)
        self._titles[citation.url] = citation.title or citation.url

    def record_separator_offset(self, offset: int) -> None:
        self._separators.append(offset)

    def encode_metadata(self, pieces: list[str]) -> Json:
        """The candidate's metadata fields. `pieces` is the text that the client has received."""
        grounding: Json = {
            "webSearchQueries": self._queries,
            "groundingChunks": [{"web": {"uri": url, "title": title}} for url, title in self._titles.items()],
            "groundingSupports": self._encode_grounding_supports("".join(pieces)) if self._citations else [],
        }
        fields = {
            "groundingMetadata": {name: value for name, value in grounding.items() if value},
            "urlContextMetadata": {"urlMetadata": self._pages} if self._pages else {},
        }
        return {name: value for name, value in fields.items() if value}

    def _encode_grounding_supports(self, text: str) -> list[Json]:
        indexes = {url: index for index, url in enumerate(self._titles)}
        spans: dict[tuple[int, int], dict[int, None]] = {}
        for citation in self._citations:
            start = max(citation.start, 0) + len(SEPARATOR) * bisect_right(self._separators, citation.start)
            end = citation.end + len(SEPARATOR) * bisect_left(self._separators, citation.end)
            if start <= len(text):
                spans.setdefault((start, min(max(start, end), len(text))), {})[indexes[citation.url]] = None
        offsets = _char_to_byte_offsets(text, {offset for span in spans for offset in span})
        return [
            {
                "segment": {"startIndex": offsets[start], "endIndex": offsets[end], "text": text[start:end]},
                "groundingChunkIndices": list(sources),
            }
            for (start, end), sources in spans.items()
        ]


def _char_to_byte_offsets(text: str, offsets: set[int]) -> dict[int, int]:
    """Gemini's offsets count UTF-8 bytes, and a citation's count characters."""
    byte_offsets, previous, size = {}, 0, 0
    for offset in sorted(offsets):
        size += len(text[previous:offset].encode())
        byte_offsets[offset], previous = size, offset
    return byte_offsets
