"""Parses Gemini's replies into deltas.

The stream has no end marker, so a finish reason is final only if no content follows it.
"""

from collections import deque
from collections.abc import Iterable, Iterator

import msgspec

from gateway.core.delta import (
    ArgumentsDelta,
    CallStart,
    Delta,
    FinishReason,
    HostedToolEnd,
    HostedToolStart,
    StateDelta,
    TextDelta,
    ThoughtDelta,
    Usage,
)
from gateway.core.envelope import ProviderState
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.ids import new_id
from gateway.core.plan import UpstreamRequest
from gateway.core.selection import Selection
from gateway.providers import rules
from gateway.providers.errors import parse_stream_error
from gateway.providers.gemini.errors import DISPLAY_NAME, map_error
from gateway.providers.gemini.frames import Chunk, FunctionCall, Grounding, HostedToolPart, Part, RawUsage, Retrieval
from gateway.providers.gemini.grounding import decode_citations
from gateway.providers.gemini.state import StatePayload
from gateway.providers.generated_files import to_standard_base64
from gateway.providers.reader import malformed_call_error, unknown_finish_error
from gateway.providers.resuming import ResumingReader
from gateway.providers.state_payload import encode_payload
from gateway.providers.token_counts import NULL, decode_counts

_BLOCKED = "blocked prompt"
_FAILURE_MESSAGES = {
    "UNEXPECTED_TOOL_CALL": "reports that the model called a tool that the request did not offer. Try again.",
    "TOO_MANY_TOOL_CALLS": "stopped the model for calling too many tools in a row. Try again.",
    "MISSING_THOUGHT_SIGNATURE": (
        "requires a thought signature that the history lacks. Send the reasoning items back."
    ),
    "MALFORMED_RESPONSE": "reports that the model wrote a malformed response. Try again.",
    "OTHER": "stopped the answer and gave no cause. Try again, or change the prompt.",
    "NO_IMAGE": "did not generate an image. Try a different prompt.",
    "IMAGE_OTHER": "could not finish the image. Try again.",
    "PUP_LIMITED_DISABLED": "has restricted this account under its use policy. Check it in Google AI Studio.",
}
_URL_CONTEXT = "URL_CONTEXT"

_decode_chunk = msgspec.json.Decoder(Chunk).decode
_decode_chunks = msgspec.json.Decoder(Chunk | list[Chunk]).decode


class ContentReader(ResumingReader):
    def __init__(self, selection: Selection, upstream_request: UpstreamRequest) -> None:
        super().__init__(selection, upstream_request)
        self._finish_reason: str | None = None
        self._continuation_token: str | None = None
        self._answer: list[str] = []
        # The text's signature. It is emitted after the text ends, so that it does not split the message.
        self._signature: str | None = None
        self._calls: list[tuple[FunctionCall, str | None]] = []
        self._open_hosted_calls: deque[Part] = deque()
        self._hosted_parts: list[HostedToolPart] = []
        self._streamed_tools: set[str] = set()  # Hosted tools whose runs arrived as parts.
        self._grounding = Grounding()
        self._retrievals: list[Retrieval] = []

    def begin(self, content_type: str) -> None:
        super().begin(content_type)
        self._finish_reason = self._continuation_token = None

    def read(self, event: bytes, data: bytes) -> Iterable[Delta]:
        return self._read_chunk(_decode_chunk(data))

    def accept_frame_after_end(self, event: bytes, data: bytes) -> bool:
        chunk = _decode_chunk(data)
        if chunk.error or chunk.prompt_feedback:
            return False
        for candidate in chunk.candidates or ():
            parts = (candidate.content and candidate.content.parts) or ()
            if any(part != Part(text="") for part in parts) or candidate.finish_reason not in (
                None,
                self._finish_reason,
            ):
                return False
        self.tolerate(rules.EMPTY_FRAME)
        return True

    def read_non_streaming(self, body: bytes) -> Iterator[Delta]:
        reply = _decode_chunks(body)
        for chunk in reply if isinstance(reply, list) else [reply]:
            yield from self._read_chunk(chunk)

    def flush(self) -> Iterator[Delta]:
        if self._finish_reason is None:
            if self.saw_end_marker and not (self._calls or self._open_hosted_calls):
                self.infer_finish_reason(self.upstream_request.body.get("generationConfig", {}).get("maxOutputTokens"))
        elif self._finish_reason == "CONTINUATION" and self._continuation_token:
            self._resume_unless_at_output_limit(self._continuation_token)
        else:
            self.outcome = self._finish_reason_or_error(self._finish_reason)
        # While a hosted tool is running, STOP only means that the model is waiting for its result.
        if self.outcome is FinishReason.STOP and self._open_hosted_calls and not self._calls:
            self.outcome = None
        if not isinstance(self.outcome, FinishReason):
            return
        if self._grounding.grounding_supports:
            yield from decode_citations(self._grounding, "".join(self._answer))
        yield from self._flush_text_signature()
        yield from (_decode_hosted_tool_end(call, None) for call in self._open_hosted_calls)
        yield from self._hosted_runs_from_metadata()
        yield from self._flush_calls()

    def _read_chunk(self, chunk: Chunk) -> Iterator[Delta]:
        if chunk.error:
            # Match error patterns against the error only, because the answer before it may contain any text.
            raise map_error(parse_stream_error(msgspec.json.encode({"error": chunk.error})))
        if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
            self._finish_reason = _BLOCKED
        for candidate in chunk.candidates or ():
            for part in (candidate.content and candidate.content.parts) or ():
                yield from self._read_part(part)
            self._finish_reason = candidate.finish_reason or self._finish_reason
            self._continuation_token = candidate.continuation_token or self._continuation_token
            if (grounding := candidate.grounding_metadata) and grounding != Grounding():
                self._grounding = grounding
            if candidate.url_context_metadata:
                self._retrievals = candidate.url_context_metadata.url_metadata or self._retrievals
        # Token counts before the finish reason are provisional.
        if self._finish_reason and chunk.usage_metadata != NULL:
            self._read_usage(decode_counts(chunk.usage_metadata, RawUsage, self.tolerate))

    def _read_usage(self, usage: RawUsage | None) -> None:
        if usage and usage.prompt_token_count is not None:
            input_tokens = usage.prompt_token_count + (usage.tool_use_prompt_token_count or 0)
            thinking_tokens = usage.thoughts_token_count or 0
            output_tokens = (usage.candidates_token_count or 0) + thinking_tokens
            self.set_usage_of_current_request(
                Usage(input_tokens, output_tokens, usage.cached_content_token_count, reasoning=thinking_tokens)
            )

    def _read_part(self, part: Part) -> Iterable[Delta]:
        if part.text is not None:
            self._signature = part.thought_signature or self._signature
            if not part.text:
                return ()
            self._finish_reason = None
            if part.thought:
                return (ThoughtDelta(part.text),)
            text = self.fence_stripper(part.text) if self.fence_stripper else part.text
            self._answer.append(text)
            return (TextDelta(text),) if text else ()
        if part.function_call:
            self._finish_reason = None
            # Calls are emitted at the end, because citations arrive last and must precede the next output item.
            self._calls.append((part.function_call, part.thought_signature))
            return ()
        return self._read_hosted_part(part)

    def _read_hosted_part(self, part: Part) -> Iterator[Delta]:
        if part.inline_data and not part.thought:
            yield HostedToolStart("image_generation")
            yield HostedToolEnd(file=to_standard_base64(part.inline_data.data), mime=part.inline_data.mime_type)
            return
        if part.executable_code or part.tool_call:
            self._open_hosted_calls.append(part)
            self._streamed_tools.add(_hosted_tool_name(part))
            yield from self._flush_text_signature()
            yield HostedToolStart(_hosted_tool_name(part))
        elif (part.code_execution_result or part.tool_response) and self._open_hosted_calls:
            self._finish_reason = None
            yield _decode_hosted_tool_end(self._open_hosted_calls.popleft(), part)
        else:
            self._signature = part.thought_signature or self._signature
            return
        self._hosted_parts.append(HostedToolPart(*(getattr(part, name) for name in HostedToolPart.__struct_fields__)))
        if not self._open_hosted_calls:
            yield self._state_delta(StatePayload(steps=self._hosted_parts))
            self._hosted_parts = []

    def _hosted_runs_from_metadata(self) -> Iterator[Delta]:
        """If the request has no functions, Gemini reports searches and URL fetches only in the final metadata."""
        steps: list[Delta] = []
        if (queries := self._grounding.web_search_queries) and "web_search" not in self._streamed_tools:
            sources = tuple(source.web.uri for source in self._grounding.grounding_chunks if source.web)
            steps += (HostedToolStart("web_search"), HostedToolEnd(queries=tuple(queries), sources=sources))
        for page in self._retrievals if "url_content_extraction" not in self._streamed_tools else ():
            ok = page.url_retrieval_status.endswith("SUCCESS")
            steps += (HostedToolStart("url_content_extraction"), HostedToolEnd(ok=ok, sources=(page.retrieved_url,)))
        if steps:
            yield from (*steps, self._state_delta(StatePayload(steps=[])))

    def _flush_text_signature(self) -> Iterator[Delta]:
        signature, self._signature = self._signature, None
        if signature:
            yield self._state_delta(StatePayload(signature))

    def _flush_calls(self) -> Iterator[Delta]:
        for index, (_, signature) in enumerate(self._calls):
            if signature:
                yield self._state_delta(StatePayload(signature, index))
        used_ids: set[str] = set()
        for index, (call, _) in enumerate(self._calls):
            call_id = call.id if call.id and call.id not in used_ids else new_id("call")
            used_ids.add(call_id)
            yield CallStart(index, call_id, call.name)
            # The arguments are not parsed, so that numbers keep their exact digits.
            arguments = msgspec.json.format(bytes(call.args), indent=-1).decode()
            yield ArgumentsDelta(index, "{}" if arguments == "null" else arguments)

    def _state_delta(self, state: StatePayload) -> StateDelta:
        return StateDelta(ProviderState(self.selection.origin, encode_payload(state)))

    def _resume_unless_at_output_limit(self, token: str) -> None:
        limit = self.upstream_request.body["generationConfig"].get("maxOutputTokens")
        if limit and self.usage and self.usage.output >= limit:
            self.outcome = FinishReason.LENGTH
        else:
            self.resume({"continuationToken": token})

    def _finish_reason_or_error(self, finish: str) -> FinishReason | GatewayError:
        if finish == _BLOCKED:
            return FinishReason.FILTER
        if finish in _FAILURE_MESSAGES:
            return GatewayError(ErrorCode.PROVIDER_FAILURE, f"{DISPLAY_NAME} {_FAILURE_MESSAGES[finish]}")
        if finish == "MALFORMED_FUNCTION_CALL":
            return malformed_call_error(DISPLAY_NAME)
        return self.finish_reason(finish) or unknown_finish_error(DISPLAY_NAME)


def _hosted_tool_name(call: Part) -> str:
    if call.tool_call is None:
        return "code_interpreter"
    return "url_content_extraction" if call.tool_call.tool_type == _URL_CONTEXT else "web_search"


def _decode_hosted_tool_end(call: Part, result: Part | None) -> HostedToolEnd:
    if call.executable_code:
        run = result.code_execution_result if result else None
        ok = run is not None and run.outcome == "OUTCOME_OK"
        return HostedToolEnd(ok=ok, code=call.executable_code.code, logs=run.output if run else None)
    arguments = (call.tool_call.args if call.tool_call else None) or {}
    queries, urls = (msgspec.convert(arguments.get(name, ()), tuple[str, ...]) for name in ("queries", "urls"))
    return HostedToolEnd(ok=result is not None, queries=queries, sources=urls)
