"""A Chat Completions reply, read into deltas. One reader takes every server's manner."""

from collections.abc import Iterable, Iterator

import msgspec

from gateway.core.delta import Citation, Delta, FinishReason, RefusalDelta, StateDelta, TextDelta, ThoughtDelta, Usage
from gateway.core.envelope import ProviderState
from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.profile import ProviderKind
from gateway.core.selection import Selection
from gateway.providers.finish_reasons import finish_reasons_of
from gateway.providers.openai_chat.calls import Calls
from gateway.providers.openai_chat.frames import Chunk, Message, Part, RawUsage
from gateway.providers.openai_chat.state import Detail, Place, StatePayload, merged, pack_state
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.errors import map_stream_error
from gateway.providers.openai_common.reader import DONE, CallIds, InputDetails, OutputDetails
from gateway.providers.openai_common.request import OpenAIRequest
from gateway.providers.reader import Reader, malformed_call_error, unknown_finish_error
from gateway.providers.think_tags import ThinkTagSplitter

DISPLAY_NAME = "The Chat Completions server"

_CALLED = ("tool_calls", "function_call")
_FAILED = ("error", "abort", "insufficient_system_resource")
_REASONS = finish_reasons_of(ProviderKind.OPENAI_COMPATIBLE)

_chunk = msgspec.json.Decoder(Chunk).decode


class ChatReader(Reader):
    def __init__(self, selection: Selection, sent: OpenAIRequest, traits: Traits) -> None:
        super().__init__(selection)
        self._traits = traits
        self._tags = ThinkTagSplitter() if traits.think_tags else None
        self._calls = Calls(CallIds(sent.call_ids))
        self._held: list[Delta] = []  # Calls that wait for their signature.
        self._said_it_called = False
        # The reasoning that no `StateDelta` holds yet.
        self._place: Place = "reasoning_content"
        self._thoughts: list[str] = []
        self._details: list[Detail] = []

    def read(self, event: bytes, data: bytes) -> Iterator[Delta]:
        if data == DONE:
            self.saw_end_marker = True
            return
        chunk = _chunk(data)
        if counts := chunk.usage or (chunk.x_groq and chunk.x_groq.usage):
            self._count(counts)
        if chunk.error or chunk.detail or chunk.object == "error" or event == b"error":
            raise map_stream_error(DISPLAY_NAME, data)
        for choice in chunk.choices or ():
            if message := choice.delta or choice.message:
                yield from self._message(message)
            if choice.finish_reason:
                self._finish(choice.finish_reason)

    def flush(self) -> Iterator[Delta]:
        if self._tags:
            needs_answer = self.outcome is FinishReason.STOP and not self._calls
            if needs_answer and self._tags.is_open:
                self._thoughts = []  # They become the answer, and must not be replayed twice.
            yield from self._untagged(self._tags.flush(needs_answer=needs_answer))
        if self.outcome is FinishReason.STOP and not self._calls.all_named():
            raise protocol_error("a tool call has no name")
        if self.outcome is FinishReason.STOP and self._said_it_called and not self._calls:
            raise malformed_call_error(DISPLAY_NAME)
        if isinstance(self.outcome, FinishReason):
            yield from self._keep()
            yield from self._held

    def _message(self, message: Message) -> Iterator[Delta]:
        # OpenRouter says the same in two fields, and so do some versions of vLLM.
        if message.reasoning_content:
            yield self._think("reasoning_content", message.reasoning_content)
        elif message.reasoning:
            yield self._think("reasoning", message.reasoning)
        if message.reasoning_details:
            self._details += message.reasoning_details
        if isinstance(message.content, list):
            yield from self._parts(message.content)
        elif message.content:
            yield from self._text(message.content)
        if message.refusal:
            yield from self._keep()
            yield RefusalDelta(message.refusal)
        for annotation in message.annotations or ():
            if (cited := annotation.url_citation) and cited.url:
                yield Citation(cited.url, cited.title or "", cited.start_index or 0, cited.end_index or 0)
        for fragment in message.tool_calls or ():
            if self._traits.late_signatures:
                self._held += self._calls.add(fragment)
            else:
                yield from self._keep()
                yield from self._calls.add(fragment)

    def _parts(self, parts: list[Part]) -> Iterator[Delta]:
        for part in parts:
            thinking = part.thinking or ""
            if thought := thinking if isinstance(thinking, str) else "".join([each.text or "" for each in thinking]):
                yield self._think("thinking", thought)
            if part.text:
                yield from self._text(part.text)

    def _text(self, text: str) -> Iterable[Delta]:
        return self._untagged(self._tags.split(text)) if self._tags else (*self._keep(), TextDelta(text))

    def _untagged(self, deltas: Iterable[TextDelta | ThoughtDelta]) -> Iterator[Delta]:
        for delta in deltas:
            if isinstance(delta, ThoughtDelta):
                yield self._think("tags", delta.text)
            else:
                self._tags = None  # Tags count only at the very start.
                yield from self._keep()
                yield delta

    def _think(self, place: Place, text: str) -> ThoughtDelta:
        self._place = place
        self._thoughts.append(text)
        return ThoughtDelta(text)

    def _keep(self) -> tuple[StateDelta, ...]:
        if not ((self._thoughts or self._details) and self._traits.replay_reasoning):
            return ()
        past = (
            StatePayload(details=merged(self._details))
            if self._details
            else StatePayload(self._place, "".join(self._thoughts))
        )
        self._thoughts, self._details = [], []
        return (StateDelta(ProviderState(self.selection.origin, pack_state(past))),)

    def _count(self, counts: RawUsage) -> None:
        if counts.prompt_tokens is None or counts.completion_tokens is None:
            return
        details = counts.prompt_tokens_details or InputDetails()
        cached = counts.prompt_cache_hit_tokens if details.cached_tokens is None else details.cached_tokens
        reasoning = (counts.completion_tokens_details or OutputDetails()).reasoning_tokens
        self.usage = Usage(
            counts.prompt_tokens, counts.completion_tokens, cached, details.cache_write_tokens, reasoning
        )

    def _finish(self, reason: str) -> None:
        # A reason may be repeated, and a later `stop` must not hide a cut or a failure.
        if self.outcome not in (None, FinishReason.STOP):
            return
        self._said_it_called |= reason in _CALLED
        if reason in _FAILED:
            self.outcome = GatewayError(
                ErrorCode.PROVIDER_FAILURE, f"{DISPLAY_NAME} failed while it answered. Try again."
            )
        else:
            self.outcome = _REASONS.get(reason) or unknown_finish_error(DISPLAY_NAME)
