"""A Responses reply, read into deltas.

Deltas are passed on as they come. Whatever a server did not stream is taken from the item's `done`, or else from the
final response, so a plain reply needs no reader of its own.
"""

from collections import deque
from collections.abc import Iterable, Iterator

import msgspec

from gateway.core import delta as d
from gateway.core.envelope import ProviderState
from gateway.core.errors import GatewayError, protocol_error
from gateway.core.profile import ProviderKind
from gateway.core.selection import Selection
from gateway.core.turn import CallKind, Tool
from gateway.providers.finish_reasons import finish_reasons_of
from gateway.providers.openai_common.errors import map_stream_error
from gateway.providers.openai_common.reader import DONE, CallIds, InputDetails, OutputDetails
from gateway.providers.openai_common.request import OpenAIRequest
from gateway.providers.openai_responses import frames
from gateway.providers.openai_responses.state import StatePayload, Thought, pack_state
from gateway.providers.openai_responses.steps import TOOLS, replayable, step_end
from gateway.providers.reader import Reader, unknown_finish_error

DISPLAY_NAME = "The Responses server"

# Each kind of delta, with the type of the item that it belongs to.
_PIECES = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_CUT_SHORT = finish_reasons_of(ProviderKind.OPENAI_RESPONSES)

_piece = msgspec.json.Decoder(frames.DeltaEvent).decode
_item_event = msgspec.json.Decoder(frames.ItemEvent).decode
_ending = msgspec.json.Decoder(frames.TerminalEvent).decode


class _Slot(msgspec.Struct):
    """One output item, as far as it has come."""

    kind: str
    item: frames.Item
    number: int
    streamed: bool = False
    done: bool = False
    thought: list[str] = []  # Raw reasoning, which unlike a summary can go back.


class ResponsesReader(Reader):
    def __init__(self, selection: Selection, sent: OpenAIRequest) -> None:
        super().__init__(selection)
        self._custom_tools = sent.custom_tools
        self._ids = CallIds(sent.call_ids)
        self._slots: list[_Slot] = []
        self._by_key: dict[int | str | None, _Slot] = {}  # By index, or by id on a server that gives no index.
        self._thinking: list[_Slot] = []  # The reasoning that no `Keep` holds yet.
        self._paragraph: tuple[int, int] | None = None
        self._steps: deque[_Slot] = deque()
        self._retold = False  # There has been a step that no state holds.
        self._written = 0

    def is_padding(self, data: bytes) -> bool:
        return data in (b"", DONE)

    def read(self, event: bytes, data: bytes) -> Iterable[d.Delta]:
        name = frames.typed(data).type or event.decode()
        if name in _PIECES:
            return self._stream(name, _piece(data))
        if name in ("response.output_item.added", "response.output_item.done"):
            told = _item_event(data)
            kind, item = frames.item_in(told.item)
            key = item.id if told.output_index is None else told.output_index
            return self._add(key, kind, item) if name.endswith("added") else self._complete(key, kind, item)
        if name in _ENDINGS:
            self.saw_end_marker = True
            return self._conclude(_ending(data).response, name.removeprefix("response."))
        if name == "error" or (not name and b'"error"' in data):
            raise map_stream_error(DISPLAY_NAME, data)
        return ()

    def read_plain(self, body: bytes) -> Iterable[d.Delta]:
        return self._conclude(msgspec.json.decode(body, type=frames.Response), None)

    def _add(self, key: int | str | None, kind: str, item: frames.Item) -> Iterator[d.Delta]:
        slot = self._by_key[key] = _Slot(kind, item, len(self._slots))
        self._slots.append(slot)
        if kind == "reasoning":
            self._thinking.append(slot)
            return
        if self._thinking:
            yield from self._keep_thoughts(before=kind)
        if isinstance(item, frames.Message):
            yield d.NewMessage(item.phase if item.phase in ("commentary", "final_answer") else None)
        elif isinstance(item, frames.Call):
            call_id = self._ids.unique(item.call_id)
            if kind == "function_call":
                yield d.CallStart(slot.number, call_id, item.name)
            else:
                tool = self._custom_tools.get(item.name) or Tool(CallKind.FREEFORM, item.name, "")
                yield d.CallStart(slot.number, call_id, tool.name, tool.kind, tool.namespace)
        elif kind in TOOLS:
            self._steps.append(slot)
            yield d.HostedToolStart(TOOLS[kind])

    def _stream(self, name: str, piece: frames.DeltaEvent) -> Iterator[d.Delta]:
        key, kind = piece.item_id if piece.output_index is None else piece.output_index, _PIECES[name]
        slot = self._by_key.get(key) or (self._slots[-1] if self._slots else None)
        if slot is None or slot.kind != kind:
            if kind not in ("message", "reasoning"):
                raise protocol_error("arguments came before their call")
            yield from self._add(key, kind, frames.Message() if kind == "message" else frames.Reasoning())
            slot = self._slots[-1]
        if not piece.delta:
            return
        slot.streamed = True
        if name == "response.output_text.delta":
            self._written += len(piece.delta)
            yield d.TextDelta(piece.delta)
        elif kind == "message":
            yield d.RefusalDelta(piece.delta)
        elif kind == "reasoning":
            if name != "response.reasoning_summary_text.delta":
                slot.thought.append(piece.delta)
            yield self._think(piece.delta, slot, piece.summary_index)
        else:
            yield d.ArgumentsDelta(slot.number, piece.delta)

    def _complete(self, key: int | str | None, kind: str, item: frames.Item) -> Iterator[d.Delta]:
        slot = self._by_key.get(key) or next(
            (slot for slot in self._slots if slot.kind == kind and not slot.done), None
        )
        if slot is None:
            yield from self._add(key, kind, item)
            slot = self._slots[-1]
        yield from self._fill(slot, kind, item)

    def _fill(self, slot: _Slot, kind: str, item: frames.Item) -> Iterator[d.Delta]:
        if slot.done or slot.kind != kind:
            return
        slot.item, slot.done = item, True
        match item:
            case frames.Message():
                yield from self._message(item.content or [], streamed=slot.streamed)
            case frames.Reasoning():
                slot.thought = [part.text for part in item.content or () if part.text] or slot.thought
                for index, part in enumerate(() if slot.streamed else item.summary or item.content or ()):
                    if part.text:
                        yield self._think(part.text, slot, index)
            case frames.Call() if not slot.streamed:
                yield d.ArgumentsDelta(slot.number, item.arguments or item.input or "")
        # Steps that overlap may end in any order, and are reported in the order in which they began.
        while self._steps and self._steps[0].done:
            step = self._steps.popleft().item
            yield step_end(step)
            # A state stands for all the steps before it, so it must not follow one that it does not hold.
            if not self._retold and (action := replayable(step)):
                yield self._keep(StatePayload(search=action))
            else:
                self._retold = True

    def _message(self, parts: list[frames.Part], *, streamed: bool) -> Iterator[d.Delta]:
        offset = self._written - (sum(len(part.text or "") for part in parts) if streamed else 0)
        for part in parts:
            if part.text and not streamed:
                self._written += len(part.text)
                yield d.TextDelta(part.text)
            if part.refusal and not streamed:
                yield d.RefusalDelta(part.refusal)
            for cited in part.annotations or ():
                if cited.url:
                    start, end = offset + (cited.start_index or 0), offset + (cited.end_index or 0)
                    yield d.Citation(cited.url, cited.title or "", start, end)
            offset += len(part.text or "")

    def _think(self, text: str, slot: _Slot, index: int) -> d.ThoughtDelta:
        last, self._paragraph = self._paragraph, (slot.number, index)
        return d.ThoughtDelta(text if last in (None, self._paragraph) else f"\n\n{text}")

    def _keep_thoughts(self, before: str) -> Iterator[d.StateDelta]:
        thoughts = []
        for slot in self._thinking:
            # What `added` carries is not the whole thought.
            if slot.done and isinstance(slot.item, frames.Reasoning) and slot.item.encrypted_content:
                thoughts.append(Thought(slot.item.encrypted_content))
            elif slot.thought:
                thoughts.append(Thought(text="".join(slot.thought), id=slot.item.id))
        self._thinking, self._paragraph = [], None
        if thoughts:
            yield self._keep(StatePayload(thoughts=thoughts, before=before))

    def _keep(self, past: StatePayload) -> d.StateDelta:
        return d.StateDelta(ProviderState(self.selection.origin, pack_state(past)))

    def _conclude(self, response: frames.Response, status: str | None) -> Iterator[d.Delta]:
        if (counts := response.usage) and counts.input_tokens is not None and counts.output_tokens is not None:
            given = counts.input_tokens_details or InputDetails()
            reasoning = (counts.output_tokens_details or OutputDetails()).reasoning_tokens
            self.usage = d.Usage(
                counts.input_tokens, counts.output_tokens, given.cached_tokens, given.cache_write_tokens, reasoning
            )
        if response.error or "failed" in (status, response.status):
            # The rest of the response repeats the request, in which any symptom's sign may stand.
            raise map_stream_error(DISPLAY_NAME, msgspec.json.encode({"error": response.error}))
        output = response.output or []
        if len(output) > len(self._slots) or not all(slot.done for slot in self._slots):
            yield from self._unstreamed(output)
        self.outcome = self._outcome(response, status)

    def _unstreamed(self, output: list[msgspec.Raw]) -> Iterator[d.Delta]:
        """The nth item of a type is the nth that was added, even where the server streamed only some types."""
        slots: dict[str, deque[_Slot]] = {}
        for slot in self._slots:
            slots.setdefault(slot.kind, deque()).append(slot)
        for kind, item in map(frames.item_in, output):
            if not slots.get(kind):
                yield from self._add(None, kind, item)
            yield from self._fill(slots[kind].popleft() if slots.get(kind) else self._slots[-1], kind, item)

    def _outcome(self, response: frames.Response, status: str | None) -> d.FinishReason | GatewayError | None:
        if "incomplete" in (status, response.status):
            reason = response.incomplete_details.reason if response.incomplete_details else None
            return _CUT_SHORT.get(reason or "") or unknown_finish_error(DISPLAY_NAME)
        if (status or response.status) != "completed":
            return None
        cut = any(isinstance(slot.item, frames.Call) and slot.item.status == "incomplete" for slot in self._slots)
        return d.FinishReason.LENGTH if cut else d.FinishReason.STOP
