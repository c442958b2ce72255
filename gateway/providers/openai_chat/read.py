"""Parses a Chat Completions reply into deltas. The same reader handles every dialect."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from gateway.core.delta import (
    Citation,
    Delta,
    FinishReason,
    HostedToolEnd,
    HostedToolStart,
    RefusalDelta,
    StateDelta,
    TextDelta,
    ThoughtDelta,
)
from gateway.core.envelope import ProviderState
from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.selection import Selection
from gateway.providers import finish_reasons, rules
from gateway.providers.generated_files import to_standard_base64
from gateway.providers.openai_chat.calls import CallAssembler
from gateway.providers.openai_chat.frames import Chunk, Message, Part, RawUsage
from gateway.providers.openai_chat.state import (
    Detail,
    ReasoningLocation,
    StatePayload,
    merge_reasoning_details,
    pack_state,
)
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.errors import map_stream_error
from gateway.providers.openai_common.reader import InputDetails, UniqueCallIds, build_usage
from gateway.providers.openai_common.request import OpenAIRequest
from gateway.providers.reader import Reader, malformed_call_error, unknown_finish_error
from gateway.providers.think_tags import ThinkTagSplitter
from gateway.providers.token_counts import NULL, decode_counts

DISPLAY_NAME = "The Chat Completions server"

_DATA_URL = re.compile(r"data:(image/[\w.+-]{1,40});base64,")

_decode_chunk = msgspec.json.Decoder(Chunk).decode


class ChatReader(Reader):
    expects_done = True

    def __init__(self, selection: Selection, request: OpenAIRequest, traits: Traits) -> None:
        super().__init__(selection)
        self._traits = traits
        self._tags = ThinkTagSplitter() if traits.think_tags else None
        self._calls = CallAssembler(UniqueCallIds(request.call_ids))
        self._delayed_calls: list[Delta] = []  # Calls whose signature has not arrived yet.
        self._finished_with_tool_calls = False
        self._output_limit = request.body.get(traits.cap_field)
        self._answer_ended = False  # A finish reason or a closing usage frame has come, and no content after it.
        # Reasoning that has not been emitted in a `StateDelta` yet.
        self._reasoning_location: ReasoningLocation = "reasoning_content"
        self._thoughts: list[str] = []
        self._details: list[Detail] = []
        self._signature: str | None = None

    def read(self, event: bytes, data: bytes) -> Iterator[Delta]:
        chunk = _decode_chunk(data)
        has_usage = self._read_usage(chunk)
        if error := _find_error_in_chunk(chunk, event, data):
            raise error
        if has_usage and not chunk.choices:
            self._answer_ended = True
        for choice in chunk.choices or ():
            if message := choice.delta or choice.message:
                if self._answer_ended and (message.has_answer() if self.outcome else message.has_content()):
                    self._answer_ended = False
                yield from self._read_message(message)
            if choice.finish_reason:
                self._read_finish_reason(choice.finish_reason)

    def accept_frame_after_end(self, event: bytes, data: bytes) -> bool:
        chunk = _decode_chunk(data)
        if _find_error_in_chunk(chunk, event, data):
            return False
        for choice in chunk.choices or ():
            if (message := choice.delta or choice.message) and message.has_content():
                return False
            if choice.finish_reason and not self._is_same_outcome(choice.finish_reason):
                return False
        self.tolerate(rules.EMPTY_FRAME)
        self._read_usage(chunk)
        return True

    def flush(self) -> Iterator[Delta]:
        if not (self.saw_end_marker or self._answer_ended):
            if self.outcome is FinishReason.STOP:
                self.outcome = None  # The answer went on after that finish reason.
        elif not (self.outcome or self._calls):
            self.infer_finish_reason(self._output_limit)
        if self._tags:
            needs_answer = self.outcome is FinishReason.STOP and not self._calls
            if needs_answer and self._tags.is_open:
                self._thoughts = []  # This text becomes the answer, so do not also save it as reasoning.
            yield from self._note_and_pass_think_tag_deltas(self._tags.flush(needs_answer=needs_answer))
        if self.outcome is FinishReason.STOP and not self._calls.all_named():
            raise protocol_error("a tool call has no name")
        if self.outcome is FinishReason.STOP and self._finished_with_tool_calls and not self._calls:
            raise malformed_call_error(DISPLAY_NAME)
        if isinstance(self.outcome, FinishReason):
            yield from self._flush_reasoning_state()
            yield from self._flush_extra_content_state()
            yield from self._delayed_calls

    def _read_message(self, message: Message) -> Iterator[Delta]:
        # OpenRouter and some versions of vLLM send the same text in both fields.
        if message.reasoning_content:
            yield self._record_thought_and_make_delta("reasoning_content", message.reasoning_content)
        elif message.reasoning:
            yield self._record_thought_and_make_delta("reasoning", message.reasoning)
        if message.reasoning_details:
            self._details += message.reasoning_details
        if isinstance(message.content, list):
            yield from self._read_parts(message.content)
        elif message.content:
            yield from self._read_text(message.content)
        if message.refusal:
            yield from self._flush_reasoning_state()
            yield RefusalDelta(message.refusal)
        for annotation in message.annotations or ():
            if (citation := annotation.url_citation) and citation.url:
                yield Citation(citation.url, citation.title or "", citation.start_index or 0, citation.end_index or 0)
        if message.images:
            yield from self._read_parts(message.images)
        if message.tool_calls and self._tags and not self._tags.is_open:
            yield from self._note_and_pass_think_tag_deltas(
                self._tags.flush(needs_answer=False)
            )  # White space before the call.
        for fragment in message.tool_calls or ():
            deltas = list(self._calls.add(fragment))
            if self._traits.late_signatures:
                self._delayed_calls += deltas
            else:
                yield from (*self._flush_reasoning_state(), *self._flush_extra_content_state(), *deltas)

    def _read_parts(self, parts: list[Part]) -> Iterator[Delta]:
        for part in parts:
            thinking = part.thinking or ""
            if thought := thinking if isinstance(thinking, str) else "".join([each.text or "" for each in thinking]):
                yield self._record_thought_and_make_delta("thinking", thought)
            self._signature = part.signature or self._signature
            if part.text:
                yield from self._read_text(part.text)
            if url := part.image_url if isinstance(part.image_url, str | None) else part.image_url.url:
                yield from self._read_image(url)

    def _read_image(self, url: str) -> Iterable[Delta]:
        if not (header := _DATA_URL.match(url)):
            return self._read_text(f"\n\n![Generated image]({url})\n\n")
        image = HostedToolEnd(file=to_standard_base64(url), mime=header[1])
        return (*self._flush_reasoning_state(), HostedToolStart("image_generation"), image)

    def _read_text(self, text: str) -> Iterable[Delta]:
        return (
            self._note_and_pass_think_tag_deltas(self._tags.split(text))
            if self._tags
            else (*self._flush_reasoning_state(), TextDelta(text))
        )

    def _note_and_pass_think_tag_deltas(self, deltas: Iterable[TextDelta | ThoughtDelta]) -> Iterator[Delta]:
        for delta in deltas:
            if isinstance(delta, ThoughtDelta):
                yield self._record_thought_and_make_delta("tags", delta.text)
            else:
                self._tags = None  # `<think>` is recognised only at the start of the answer.
                yield from self._flush_reasoning_state()
                yield delta

    def _record_thought_and_make_delta(self, location: ReasoningLocation, text: str) -> ThoughtDelta:
        self._reasoning_location = location
        self._thoughts.append(text)
        return ThoughtDelta(text)

    def _flush_reasoning_state(self) -> tuple[StateDelta, ...]:
        if not ((self._thoughts or self._details) and self._traits.replay_reasoning):
            return ()
        state = (
            StatePayload(details=merge_reasoning_details(self._details))
            if self._details
            else StatePayload(self._reasoning_location, "".join(self._thoughts), signature=self._signature)
        )
        self._thoughts, self._details, self._signature = [], [], None
        return (self._state_delta(state),)

    def _flush_extra_content_state(self) -> tuple[StateDelta, ...]:
        if not (self._calls.extra_content and self._traits.replay_reasoning):
            return ()
        state, self._calls.extra_content = StatePayload(extra_content=self._calls.extra_content), {}
        return (self._state_delta(state),)

    def _state_delta(self, state: StatePayload) -> StateDelta:
        return StateDelta(ProviderState(self.selection.origin, pack_state(state)))

    def _read_usage(self, chunk: Chunk) -> bool:
        """Returns whether the chunk reports usage."""
        raw = chunk.x_groq.usage if chunk.x_groq and chunk.usage == NULL else chunk.usage
        if raw == NULL:
            return False
        counts = decode_counts(raw, RawUsage, self.tolerate)
        if counts is None:
            self.usage = None
            return True
        inputs = counts.prompt_tokens_details or InputDetails()
        if inputs.cached_tokens is None:
            inputs.cached_tokens = counts.prompt_cache_hit_tokens
        usage = build_usage(
            counts.prompt_tokens,
            counts.completion_tokens,
            counts.total_tokens,
            inputs,
            counts.completion_tokens_details,
        )
        self.usage = usage or self.usage
        return counts != RawUsage()

    def _read_finish_reason(self, name: str) -> None:
        lower = name.lower()
        if lower in finish_reasons.NOT_FINISHED:
            self.tolerate(rules.FINISH_SPELLING)
            return
        self._answer_ended = True
        # A server may send several finish reasons. A later `stop` must not hide a truncation or a failure.
        if self.outcome not in (None, FinishReason.STOP):
            return
        self._finished_with_tool_calls |= lower in finish_reasons.TOOL_CALL_REASONS
        if lower in finish_reasons.FAILURE_REASONS:
            self.outcome = GatewayError(
                ErrorCode.PROVIDER_FAILURE, f"{DISPLAY_NAME} failed while generating the reply. Try again."
            )
        elif lower in finish_reasons.MALFORMED_CALL_REASONS:
            self.outcome = malformed_call_error(DISPLAY_NAME)
        else:
            self.outcome = self.finish_reason(name) or unknown_finish_error(DISPLAY_NAME)

    def _is_same_outcome(self, name: str) -> bool:
        outcome = self.outcome or FinishReason.STOP
        return name.lower() in finish_reasons.NOT_FINISHED or self.finish_reason(name) is outcome


def _find_error_in_chunk(chunk: Chunk, event: bytes, data: bytes) -> GatewayError | None:
    # Only the error is searched for known patterns, because the answer next to it may contain any text.
    if error := chunk.error or chunk.detail or chunk.nested_error():
        return map_stream_error(DISPLAY_NAME, msgspec.json.encode({"error": error}) if chunk.choices else data)
    return map_stream_error(DISPLAY_NAME, data) if chunk.object == "error" or event == b"error" else None
