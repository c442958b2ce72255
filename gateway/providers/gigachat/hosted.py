"""GigaChat's hosted tools: their names in its API, and a parser for their runs and citations in a reply."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from gateway.core.delta import Citation, Delta, HostedToolEnd, HostedToolStart, TextDelta
from gateway.providers.gigachat.frames import Execution, File, Source
from gateway.providers.gigachat.markers import MarkerSplitter

V1_NAMES = {"image_generation": "text2image", "model_3d_generate": "text2model3d"}
V2_NAMES = {
    "web_search": "web_search",
    "url_content_extraction": "url_content_extraction",
    "code_interpreter": "code_interpreter",
    "image_generation": "image_generate",
    "model_3d_generate": "model_3d_generate",
}
_TOOLS = {gigachat_name: public_name for names in (V1_NAMES, V2_NAMES) for public_name, gigachat_name in names.items()}
_TOOLS["image_generation"] = "image_generation"  # The name of a run in Sber's specification.

_CITATION = re.compile(r" ?\[sources=\[(?P<sources>[\d, ]{1,150})\]\]")
_FILE_TAG = re.compile(r'<(?:img src="(?P<image>[\w-]{1,80})"|div data-model-id="(?P<model>[\w-]{1,80})")[^<>]{0,80}>')
# The last sentence: all that follows the last line break, or the last full stop that has a word after it.
_PASSAGE = re.compile(r"(?:.*(?:\n|[.!?…][*_)»\"]*\s)(?=\W*\w))?[\s.,;:]*", re.DOTALL)
_MAX_PASSAGE = 1000


class HostedToolParser:
    def __init__(self, *, files_in_text: bool) -> None:
        self.seen = False
        self._tool: str | None = None  # The tool whose run is open.
        self._end = HostedToolEnd()
        self._ran = False  # That run has finished, but its sources or files come in later frames.
        self._sources: dict[str, Source] = {}
        self._markers = MarkerSplitter(_FILE_TAG, '<img src="', '<div data-model-id="') if files_in_text else None
        self._written = 0
        self._passage = ""  # The end of the text since the last citation.

    def read_execution(self, execution: Execution) -> Iterator[Delta]:
        if tool := _TOOLS.get(execution.name):
            if self._ran and not execution.status:
                yield from self._end_tool_run()
            yield from self._start_tool_run(tool)
            if execution.status:
                self._ran, self._end = True, replace(self._end, ok=execution.status == "success")

    def read_sources(self, sources: dict[str, Source]) -> Iterator[Delta]:
        if self._tool != "url_content_extraction":
            yield from self._start_tool_run("web_search")
        self._sources |= sources
        in_order = sorted(sources, key=lambda number: (len(number), number))
        self._end = replace(self._end, sources=tuple(sources[number].url for number in in_order))
        # Look for citation markers only from here on. Without sources, they are ordinary text.
        self._markers = self._markers or MarkerSplitter(_CITATION, " [sources=[", "[sources=[")

    def read_file(self, file: File) -> Iterator[Delta]:
        if self._tool != "code_interpreter":
            yield from self._start_tool_run("model_3d_generate" if file.target == "3dmodel" else "image_generation")
        self._end = replace(self._end, file_id=file.id, mime=file.mime)
        yield from self._end_tool_run()

    def read_text(self, text: str) -> Iterator[Delta]:
        for piece in self._markers.split(text) if self._markers else (text,):
            if isinstance(piece, str):
                yield from self._emit_text(piece)
            elif piece.re is _CITATION:
                yield from self._emit_citations(piece["sources"].replace(",", " ").split())
            else:
                yield from self.read_file(
                    File(piece["image"] or piece["model"], target="3dmodel" if piece["model"] else None)
                )

    def flush(self) -> Iterator[Delta]:
        if self._markers and (held := self._markers.flush()):
            yield from self._emit_text(held)
        yield from self._end_tool_run()

    def _start_tool_run(self, tool: str) -> Iterator[Delta]:
        if tool != self._tool:
            yield from self._end_tool_run()
            self.seen, self._tool = True, tool
            yield HostedToolStart(tool)

    def _end_tool_run(self) -> Iterator[Delta]:
        if self._tool:
            has_no_file = self._tool in V1_NAMES and not self._end.file_id
            yield replace(self._end, ok=False) if has_no_file else self._end
        self._tool, self._end, self._ran = None, HostedToolEnd(), False

    def _emit_text(self, text: str) -> Iterator[Delta]:
        # An image or 3D generation stays open, because its file may come after some text.
        if self._tool not in V1_NAMES:
            yield from self._end_tool_run()
        self._written += len(text)
        self._passage = (self._passage + text)[-_MAX_PASSAGE:]
        yield TextDelta(text)

    def _emit_citations(self, numbers: list[str]) -> Iterator[Citation]:
        lead = _PASSAGE.match(self._passage)
        start = self._written - len(self._passage) + (lead.end() if lead else 0)
        self._passage = ""
        for number in numbers:
            if source := self._sources.get(number):
                yield Citation(source.url, source.title or source.url, start, self._written)
