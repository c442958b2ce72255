"""The output items of a response. Each class defines its JSON and its events; the writer decides when to emit."""

from abc import ABC, abstractmethod

import msgspec

from gateway.core.delta import CallStart, Citation, HostedToolEnd
from gateway.core.envelope import ProviderState, encode_state, encode_summary_as_envelope
from gateway.core.ids import new_id
from gateway.protocols.base import Json
from gateway.protocols.responses.order import ADDED, DONE, EventStateMachine
from gateway.protocols.strict import MAX_DEPTH


class Events:
    """Events waiting to be sent. The state machine checks and numbers each one."""

    def __init__(self) -> None:
        self.order = EventStateMachine()
        self._ready: list[Json] = []

    def emit(self, event: Json, item_type: str = "") -> None:
        event["sequence_number"] = self.order.advance(event["type"], event.get("output_index"), item_type)
        self._ready.append(event)

    def take(self) -> list[Json]:
        ready, self._ready = self._ready, []
        return ready


class Item(ABC):
    type: str
    prefix: str

    def __init__(self, events: Events, index: int) -> None:
        self.id = new_id(self.prefix)
        self.status = "in_progress"
        self._events = events
        self._index = index

    @abstractmethod
    def type_specific_fields(self) -> Json: ...

    def json(self) -> Json:
        return {"id": self.id, "type": self.type, "status": self.status, **self.type_specific_fields()}

    def emit_added(self) -> None:
        self._events.emit({"type": ADDED, "output_index": self._index, "item": self.json()}, self.type)

    def end(self, status: str = "completed") -> None:
        """Mark the item's content as finished."""
        self.status = status

    def emit_done(self) -> None:
        self._events.emit({"type": DONE, "output_index": self._index, "item": self.json()})

    def _emit(self, name: str, **fields: object) -> None:
        self._events.emit({"type": name, "item_id": self.id, "output_index": self._index, **fields})


class Message(Item):
    type, prefix = "message", "msg"

    def __init__(self, events: Events, index: int, phase: str | None) -> None:
        super().__init__(events, index)
        self._phase = phase
        self._parts: list[Json] = []
        self._kind: str | None = None  # The type of the part being written.
        self._pieces: list[str] = []
        self._annotations: list[Json] = []
        self._offset = 0  # Where that part starts in the reply's whole text.

    def type_specific_fields(self) -> Json:
        content = [*self._parts, self._encode_current_part()] if self._kind else [*self._parts]
        return {"role": "assistant", "content": content, **({"phase": self._phase} if self._phase else {})}

    def append_text(self, text: str, offset: int) -> None:
        if self._kind != "output_text":
            self._begin_part("output_text")
            self._offset = offset
        self._pieces.append(text)
        self._emit("response.output_text.delta", content_index=len(self._parts), delta=text, logprobs=())

    def append_refusal(self, text: str) -> None:
        if self._kind != "refusal":
            self._begin_part("refusal")
        self._pieces.append(text)
        self._emit("response.refusal.delta", content_index=len(self._parts), delta=text)

    def cite(self, citation: Citation, text_length: int) -> None:
        if self._kind != "output_text":
            return
        start, end = (
            min(max(offset, self._offset), text_length) - self._offset for offset in (citation.start, citation.end)
        )
        if citation.start < citation.end <= self._offset:
            end = text_length - self._offset  # The cited text is in a finished message, so cover this message.
        annotation = {
            "type": "url_citation",
            "url": citation.url,
            "title": citation.title,
            "start_index": start,
            "end_index": end,
        }
        self._emit(
            "response.output_text.annotation.added",
            content_index=len(self._parts),
            annotation_index=len(self._annotations),
            annotation=annotation,
        )
        self._annotations.append(annotation)

    def end(self, status: str = "completed") -> None:
        self._end_part()
        super().end(status)

    def _encode_current_part(self) -> Json:
        if self._kind == "refusal":
            return {"type": "refusal", "refusal": "".join(self._pieces)}
        return {
            "type": "output_text",
            "text": "".join(self._pieces),
            "annotations": [*self._annotations],
            "logprobs": (),
        }

    def _begin_part(self, kind: str) -> None:
        self._end_part()
        self._kind = kind
        self._emit("response.content_part.added", content_index=len(self._parts), part=self._encode_current_part())

    def _end_part(self) -> None:
        if self._kind is None:
            return
        part, index = self._encode_current_part(), len(self._parts)
        if self._kind == "refusal":
            self._emit("response.refusal.done", content_index=index, refusal=part["refusal"])
        else:
            self._emit("response.output_text.done", content_index=index, text=part["text"], logprobs=())
        self._emit("response.content_part.done", content_index=index, part=part)
        self._parts.append(part)
        self._kind, self._pieces, self._annotations = None, [], []


class Reasoning(Item):
    """Reasoning is sent as a summary, because only the summary events mean the same to every client."""

    type, prefix = "reasoning", "rs"

    def __init__(self, events: Events, index: int) -> None:
        super().__init__(events, index)
        self.state: ProviderState | None = None
        self._pieces: list[str] = []

    def type_specific_fields(self) -> Json:
        encrypted = {"encrypted_content": encode_state(self.state)} if self.state else {}
        return {"summary": [self._encode_current_part()] if self._pieces else [], **encrypted}

    def append_summary_text(self, text: str) -> None:
        if not self._pieces:
            self._emit("response.reasoning_summary_part.added", summary_index=0, part=self._encode_current_part())
        self._pieces.append(text)
        self._emit("response.reasoning_summary_text.delta", summary_index=0, delta=text)

    def end(self, status: str = "completed") -> None:
        if self._pieces:
            part = self._encode_current_part()
            self._emit("response.reasoning_summary_text.done", summary_index=0, text=part["text"])
            self._emit("response.reasoning_summary_part.done", summary_index=0, part=part)
        super().end(status)

    def _encode_current_part(self) -> Json:
        return {"type": "summary_text", "text": "".join(self._pieces)}


class Call(Item):
    def __init__(self, events: Events, index: int, start: CallStart) -> None:
        super().__init__(events, index)
        self._start = start
        self._pieces: list[str] = []

    def extend(self, fragment: str) -> None:
        self._pieces.append(fragment)

    def _call_fields(self) -> Json:
        start = self._start
        return {"call_id": start.id, "name": start.name, **({"namespace": start.namespace} if start.namespace else {})}


class FunctionCall(Call):
    type, prefix = "function_call", "fc"

    def type_specific_fields(self) -> Json:
        return {**self._call_fields(), "arguments": "".join(self._pieces)}

    def extend(self, fragment: str) -> None:
        super().extend(fragment)
        self._emit("response.function_call_arguments.delta", delta=fragment)

    def end(self, status: str = "completed") -> None:
        self._emit("response.function_call_arguments.done", arguments="".join(self._pieces))
        super().end(status)


class CustomToolCall(Call):
    type, prefix = "custom_tool_call", "ctc"

    def type_specific_fields(self) -> Json:
        return {**self._call_fields(), "input": "".join(self._pieces)}

    def extend(self, fragment: str) -> None:
        super().extend(fragment)
        self._emit("response.custom_tool_call_input.delta", delta=fragment)

    def end(self, status: str = "completed") -> None:
        self._emit("response.custom_tool_call_input.done", input="".join(self._pieces))
        super().end(status)


class ToolSearchCall(Call):
    type, prefix = "tool_search_call", "tsc"

    def type_specific_fields(self) -> Json:
        # The arguments must be an object that the gateway accepts back. With `{}`, the client reports what is missing.
        text = "".join(self._pieces)
        try:
            arguments = msgspec.json.decode(text, type=dict) if text.count("{") + text.count("[") <= MAX_DEPTH else {}
        except msgspec.DecodeError:
            arguments = {}
        return {"call_id": self._start.id, "execution": "client", "arguments": arguments}


class Compaction(Item):
    type, prefix = "compaction", "cmp"

    def __init__(self, events: Events, index: int, summary: str) -> None:
        super().__init__(events, index)
        self._envelope = encode_summary_as_envelope(summary)

    def type_specific_fields(self) -> Json:
        return {"encrypted_content": self._envelope}

    def json(self) -> Json:
        return {"id": self.id, "type": self.type, **self.type_specific_fields()}


class HostedCall(Item):
    """One run of a hosted tool."""

    progress_event: str

    def __init__(self, events: Events, index: int) -> None:
        super().__init__(events, index)
        self.result = HostedToolEnd()

    def emit_added(self) -> None:
        super().emit_added()
        self._emit(f"response.{self.type}.in_progress")
        self._emit(f"response.{self.type}.{self.progress_event}")

    def end(self, status: str = "completed") -> None:
        if status == "completed":
            self._emit(f"response.{self.type}.completed")
        super().end(status)


class WebSearch(HostedCall):
    type, prefix, progress_event = "web_search_call", "ws", "searching"

    def type_specific_fields(self) -> Json:
        queries, sources = self.result.queries, [{"type": "url", "url": url} for url in self.result.sources]
        return {
            "action": {"type": "search", "query": queries[0] if queries else "", "queries": queries, "sources": sources}
        }


class UrlExtractionCall(WebSearch):
    def type_specific_fields(self) -> Json:
        return {"action": {"type": "open_page", "url": self.result.sources[0] if self.result.sources else None}}


class CodeInterpreterCall(HostedCall):
    type, prefix, progress_event = "code_interpreter_call", "ci", "interpreting"

    def type_specific_fields(self) -> Json:
        result = self.result
        outputs: list[Json] = [{"type": "logs", "logs": result.logs}] if result.logs else []
        if result.file:
            outputs.append({"type": "image", "url": f"data:{result.mime};base64,{result.file}"})
        return {"container_id": f"cntr_{self.id[3:]}", "code": result.code, "outputs": outputs}


class ImageGenerationCall(HostedCall):
    type, prefix, progress_event = "image_generation_call", "ig", "generating"

    def type_specific_fields(self) -> Json:
        subtype = (self.result.mime or "").removeprefix("image/")
        format_field = {"output_format": subtype} if subtype in ("png", "jpeg", "webp", "gif") else {}
        # The SDK has no `incomplete` for this item.
        return {
            "result": self.result.file,
            **format_field,
            **({"status": "failed"} if self.status == "incomplete" else {}),
        }
