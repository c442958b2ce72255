"""Gemini's replies, read into deltas. There is no terminal marker: a finish reason counts if nothing follows it."""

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
from gateway.core.profile import ProviderKind
from gateway.core.selection import Selection
from gateway.providers.errors import ErrorResponse
from gateway.providers.finish_reasons import finish_reasons_of
from gateway.providers.gemini.errors import DISPLAY_NAME, map_error
from gateway.providers.gemini.frames import Chunk, FunctionCall, Grounding, Part, Retrieval, StepPart
from gateway.providers.gemini.grounding import citations
from gateway.providers.gemini.state import StatePayload
from gateway.providers.reader import malformed_call_error, unknown_finish_error
from gateway.providers.resuming import ResumingReader
from gateway.providers.state_payload import encode_payload

_BLOCKED = "blocked prompt"
_REASONS = finish_reasons_of(ProviderKind.GEMINI) | {_BLOCKED: FinishReason.FILTER}
_FAILURES = {
    "UNEXPECTED_TOOL_CALL": "says that the model called a tool that was not offered. Try again.",
    "TOO_MANY_TOOL_CALLS": "stopped the model for calling too many tools in a row. Try again.",
    "MISSING_THOUGHT_SIGNATURE": "misses a thought signature in the history. Send the reasoning items back.",
    "MALFORMED_RESPONSE": "says that the model wrote a malformed response. Try again.",
    "NO_IMAGE": "made no image. Try another wording.",
    "IMAGE_OTHER": "could not finish the image. Try again.",
    "PUP_LIMITED_DISABLED": "has limited this account under its use policy.",
}
_URL_CONTEXT = "URL_CONTEXT"

_chunk = msgspec.json.Decoder(Chunk).decode
_chunks = msgspec.json.Decoder(Chunk | list[Chunk]).decode


class ContentReader(ResumingReader):
    def __init__(self, selection: Selection, upstream_request: UpstreamRequest) -> None:
        super().__init__(selection, upstream_request)
        self._finish: str | None = None
        self._token: str | None = None
        self._answer: list[str] = []
        self._signature: str | None = None  # Of the text. It waits for the text's end, so as not to split a message.
        self._calls: list[tuple[FunctionCall, str | None]] = []
        self._running: deque[Part] = deque()
        self._step_parts: list[StepPart] = []
        self._shown: set[str] = set()  # The tools whose steps came as parts.
        self._grounding = Grounding()
        self._retrievals: list[Retrieval] = []

    def begin(self, content_type: str) -> None:
        super().begin(content_type)
        self._finish = self._token = None

    def read(self, event: bytes, data: bytes) -> Iterable[Delta]:
        return self._read(_chunk(data), data)

    def read_plain(self, body: bytes) -> Iterator[Delta]:
        reply = _chunks(body)
        for chunk in reply if isinstance(reply, list) else [reply]:
            # Only the error itself may be searched for signs, not the answer before it.
            yield from self._read(chunk, body[body.rfind(b'"error"') :] if chunk.error else b"")

    def flush(self) -> Iterator[Delta]:
        # With a step still running, STOP only says that the model waits for it.
        if self._finish is None or (self._finish == "STOP" and self._running and not self._calls):
            return
        if self._finish == "CONTINUATION" and self._token:
            self._resume(self._token)
        else:
            self.outcome = _outcome(self._finish)
        if not isinstance(self.outcome, FinishReason):
            return
        if self._grounding.grounding_supports:
            yield from citations(self._grounding, "".join(self._answer))
        yield from self._signed_text()
        yield from (_step_end(call, None) for call in self._running)
        yield from self._reported_steps()
        yield from self._whole_calls()

    def _read(self, chunk: Chunk, data: bytes) -> Iterator[Delta]:
        if chunk.error:
            raise map_error(ErrorResponse(chunk.error.code, data))
        if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
            self._finish = _BLOCKED
        for candidate in chunk.candidates or ():
            for part in (candidate.content and candidate.content.parts) or ():
                yield from self._part(part)
            if candidate.finish_reason:
                self._finish, self._token = candidate.finish_reason, candidate.continuation_token
            if (grounding := candidate.grounding_metadata) and grounding != Grounding():
                self._grounding = grounding
            if candidate.url_context_metadata:
                self._retrievals = candidate.url_context_metadata.url_metadata or self._retrievals
        # The figures before the finish are provisional.
        if self._finish and (counts := chunk.usage_metadata) and counts.prompt_token_count is not None:
            read, thought = counts.prompt_token_count + counts.tool_use_prompt_token_count, counts.thoughts_token_count
            written = counts.candidates_token_count + thought
            self.count(Usage(read, written, counts.cached_content_token_count, reasoning=thought))

    def _part(self, part: Part) -> Iterable[Delta]:
        if part.text is not None:
            self._signature = part.thought_signature or self._signature
            if not part.text:
                return ()
            self._finish = None
            if part.thought:
                return (ThoughtDelta(part.text),)
            text = self.fence_stripper(part.text) if self.fence_stripper else part.text
            self._answer.append(text)
            return (TextDelta(text),) if text else ()
        if part.function_call:
            self._finish = None
            # Calls wait for the end, since a citation has to come before any item that follows its text.
            self._calls.append((part.function_call, part.thought_signature))
            return ()
        return self._step(part)

    def _step(self, part: Part) -> Iterator[Delta]:
        if part.inline_data and not part.thought:
            yield HostedToolStart("image_generation")
            yield HostedToolEnd(file=part.inline_data.data, mime=part.inline_data.mime_type)
            return
        if part.executable_code or part.tool_call:
            self._running.append(part)
            self._shown.add(_tool_of(part))
            yield from self._signed_text()
            yield HostedToolStart(_tool_of(part))
        elif (part.code_execution_result or part.tool_response) and self._running:
            self._finish = None
            yield _step_end(self._running.popleft(), part)
        else:
            self._signature = part.thought_signature or self._signature
            return
        self._step_parts.append(StepPart(*(getattr(part, name) for name in StepPart.__struct_fields__)))
        if not self._running:
            yield self._keep(StatePayload(steps=self._step_parts))
            self._step_parts = []

    def _reported_steps(self) -> Iterator[Delta]:
        """Without functions beside them, searches and page readings are known only from the closing metadata."""
        steps: list[Delta] = []
        if (queries := self._grounding.web_search_queries) and "web_search" not in self._shown:
            sources = tuple(source.web.uri for source in self._grounding.grounding_chunks if source.web)
            steps += (HostedToolStart("web_search"), HostedToolEnd(queries=tuple(queries), sources=sources))
        for page in self._retrievals if "url_content_extraction" not in self._shown else ():
            ok = page.url_retrieval_status.endswith("SUCCESS")
            steps += (HostedToolStart("url_content_extraction"), HostedToolEnd(ok=ok, sources=(page.retrieved_url,)))
        if steps:
            yield from (*steps, self._keep(StatePayload(steps=[])))

    def _signed_text(self) -> Iterator[Delta]:
        signature, self._signature = self._signature, None
        if signature:
            yield self._keep(StatePayload(signature))

    def _whole_calls(self) -> Iterator[Delta]:
        for index, (_, signature) in enumerate(self._calls):
            if signature:
                yield self._keep(StatePayload(signature, index))
        given: set[str] = set()
        for index, (call, _) in enumerate(self._calls):
            call_id = call.id if call.id and call.id not in given else new_id("call")
            given.add(call_id)
            yield CallStart(index, call_id, call.name)
            # Not decoded, so that numbers keep their digits.
            arguments = msgspec.json.format(bytes(call.args), indent=-1).decode()
            yield ArgumentsDelta(index, "{}" if arguments == "null" else arguments)

    def _keep(self, kept: StatePayload) -> StateDelta:
        return StateDelta(ProviderState(self.selection.origin, encode_payload(kept)))

    def _resume(self, token: str) -> None:
        limit = self.upstream_request.body["generationConfig"].get("maxOutputTokens")
        if limit and self.usage and self.usage.output >= limit:
            self.outcome = FinishReason.LENGTH
        else:
            self.resume({"continuationToken": token})


def _outcome(finish: str) -> FinishReason | GatewayError:
    if finish in _FAILURES:
        return GatewayError(ErrorCode.PROVIDER_FAILURE, f"{DISPLAY_NAME} {_FAILURES[finish]}")
    if finish == "MALFORMED_FUNCTION_CALL":
        return malformed_call_error(DISPLAY_NAME)
    return _REASONS.get(finish) or unknown_finish_error(DISPLAY_NAME)


def _tool_of(call: Part) -> str:
    if call.tool_call is None:
        return "code_interpreter"
    return "url_content_extraction" if call.tool_call.tool_type == _URL_CONTEXT else "web_search"


def _step_end(call: Part, result: Part | None) -> HostedToolEnd:
    if call.executable_code:
        run = result.code_execution_result if result else None
        ok = run is not None and run.outcome == "OUTCOME_OK"
        return HostedToolEnd(ok=ok, code=call.executable_code.code, logs=run.output if run else None)
    asked = (call.tool_call.args if call.tool_call else None) or {}
    queries, urls = (msgspec.convert(asked.get(name, ()), tuple[str, ...]) for name in ("queries", "urls"))
    return HostedToolEnd(ok=result is not None, queries=queries, sources=urls)
