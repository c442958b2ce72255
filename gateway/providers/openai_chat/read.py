"""Parses a Chat Completions reply into deltas. The same reader handles every dialect."""

from collections.abc import Iterable, Iterator

import msgspec

from gateway.core.delta import Citation, Delta, FinishReason, RefusalDelta, StateDelta, TextDelta, ThoughtDelta, Usage
from gateway.core.envelope import ProviderState
from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.profile import ProviderKind
from gateway.core.selection import Selection
from gateway.providers.finish_reasons import finish_reasons_of
from gateway.providers.openai_chat.calls import CallAssembler
from gateway.providers.openai_chat.frames import Chunk, Message, Part, RawUsage
from gateway.providers.openai_chat.state import Detail, ReasoningLocation, StatePayload, merge_details, pack_state
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.errors import map_stream_error
from gateway.providers.openai_common.reader import DONE, CallIds, InputDetails, OutputDetails
from gateway.providers.openai_common.request import OpenAIRequest
from gateway.providers.reader import Reader, malformed_call_error, unknown_finish_error
from gateway.providers.think_tags import ThinkTagSplitter

DISPLAY_NAME = "The Chat Completions server"

_TOOL_CALL_REASONS = ("tool_calls", "function_call")
_FAILURE_REASONS = ("error", "abort", "insufficient_system_resource")
_FINISH_REASONS = finish_reasons_of(ProviderKind.OPENAI_COMPATIBLE)

_decode_chunk = msgspec.json.Decoder(Chunk).decode


class ChatReader(Reader):
    def __init__(self, selection: Selection, request: OpenAIRequest, traits: Traits) -> None:
        super().__init__(selection)
        self._traits = traits
        self._tags = ThinkTagSplitter() if traits.think_tags else None
        self._calls = CallAssembler(CallIds(request.call_ids))
        self._delayed_calls: list[Delta] = []  # Calls whose signature has not arrived yet.
        self._finished_with_tool_calls = False
        # Reasoning that has not been emitted in a `StateDelta` yet.
        self._reasoning_location: ReasoningLocation = "reasoning_content"
        self._thoughts: list[str] = []
        self._details: list[Detail] = []

    def read(self, event: bytes, data: bytes) -> Iterator[Delta]:
        if data == DONE:
            self.saw_end_marker = True
            return
        chunk = _decode_chunk(data)
        if usage := chunk.usage or (chunk.x_groq and chunk.x_groq.usage):
            self._read_usage(usage)
        if chunk.error or chunk.detail or chunk.object == "error" or event == b"error":
            raise map_stream_error(DISPLAY_NAME, data)
        for choice in chunk.choices or ():
            if message := choice.delta or choice.message:
                yield from self._read_message(message)
            if choice.finish_reason:
                self._read_finish_reason(choice.finish_reason)

    def flush(self) -> Iterator[Delta]:
        if self._tags:
            needs_answer = self.outcome is FinishReason.STOP and not self._calls
            if needs_answer and self._tags.is_open:
                self._thoughts = []  # This text becomes the answer, so do not also save it as reasoning.
            yield from self._after_tag_split(self._tags.flush(needs_answer=needs_answer))
        if self.outcome is FinishReason.STOP and not self._calls.all_named():
            raise protocol_error("a tool call has no name")
        if self.outcome is FinishReason.STOP and self._finished_with_tool_calls and not self._calls:
            raise malformed_call_error(DISPLAY_NAME)
        if isinstance(self.outcome, FinishReason):
            yield from self._flush_state()
            yield from self._delayed_calls

    def _read_message(self, message: Message) -> Iterator[Delta]:
        # OpenRouter and some versions of vLLM send the same text in both fields.
        if message.reasoning_content:
            yield self._thought_delta("reasoning_content", message.reasoning_content)
        elif message.reasoning:
            yield self._thought_delta("reasoning", message.reasoning)
        if message.reasoning_details:
            self._details += message.reasoning_details
        if isinstance(message.content, list):
            yield from self._read_parts(message.content)
        elif message.content:
            yield from self._read_text(message.content)
        if message.refusal:
            yield from self._flush_state()
            yield RefusalDelta(message.refusal)
        for annotation in message.annotations or ():
            if (citation := annotation.url_citation) and citation.url:
                yield Citation(citation.url, citation.title or "", citation.start_index or 0, citation.end_index or 0)
        for fragment in message.tool_calls or ():
            if self._traits.late_signatures:
                self._delayed_calls += self._calls.add(fragment)
            else:
                yield from self._flush_state()
                yield from self._calls.add(fragment)

    def _read_parts(self, parts: list[Part]) -> Iterator[Delta]:
        for part in parts:
            thinking = part.thinking or ""
            if thought := thinking if isinstance(thinking, str) else "".join([each.text or "" for each in thinking]):
                yield self._thought_delta("thinking", thought)
            if part.text:
                yield from self._read_text(part.text)

    def _read_text(self, text: str) -> Iterable[Delta]:
        return self._after_tag_split(self._tags.split(text)) if self._tags else (*self._flush_state(), TextDelta(text))

    def _after_tag_split(self, deltas: Iterable[TextDelta | ThoughtDelta]) -> Iterator[Delta]:
        for delta in deltas:
            if isinstance(delta, ThoughtDelta):
                yield self._thought_delta("tags", delta.text)
            else:
                self._tags = None  # `<think>` is recognised only at the start of the answer.
                yield from self._flush_state()
                yield delta

    def _thought_delta(self, location: ReasoningLocation, text: str) -> ThoughtDelta:
        self._reasoning_location = location
        self._thoughts.append(text)
        return ThoughtDelta(text)

    def _flush_state(self) -> tuple[StateDelta, ...]:
        if not ((self._thoughts or self._details) and self._traits.replay_reasoning):
            return ()
        state = (
            StatePayload(details=merge_details(self._details))
            if self._details
            else StatePayload(self._reasoning_location, "".join(self._thoughts))
        )
        self._thoughts, self._details = [], []
        return (StateDelta(ProviderState(self.selection.origin, pack_state(state))),)

    def _read_usage(self, usage: RawUsage) -> None:
        if usage.prompt_tokens is None or usage.completion_tokens is None:
            return
        details = usage.prompt_tokens_details or InputDetails()
        cached = usage.prompt_cache_hit_tokens if details.cached_tokens is None else details.cached_tokens
        reasoning = (usage.completion_tokens_details or OutputDetails()).reasoning_tokens
        self.usage = Usage(usage.prompt_tokens, usage.completion_tokens, cached, details.cache_write_tokens, reasoning)

    def _read_finish_reason(self, reason: str) -> None:
        # A server may send several finish reasons. A later `stop` must not hide a truncation or a failure.
        if self.outcome not in (None, FinishReason.STOP):
            return
        self._finished_with_tool_calls |= reason in _TOOL_CALL_REASONS
        if reason in _FAILURE_REASONS:
            self.outcome = GatewayError(
                ErrorCode.PROVIDER_FAILURE, f"{DISPLAY_NAME} failed while generating the reply. Try again."
            )
        else:
            self.outcome = _FINISH_REASONS.get(reason) or unknown_finish_error(DISPLAY_NAME)
