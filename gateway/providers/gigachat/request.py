"""The parts of a request that GigaChat's v1 and v2 encoders share."""

import re
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw

from gateway.core import rules
from gateway.core.plan import Upload, UpstreamRequest
from gateway.core.profile import TOOL_HISTORY_FORMATS, Feature, Support
from gateway.core.turn import Text
from gateway.providers.gigachat import rules as gigachat_rules
from gateway.providers.gigachat.attachments import gigachat_mime_type
from gateway.providers.gigachat.schema import reduce_schemas
from gateway.providers.gigachat.state import hosted_run_state_id, unpack_state_and_call_ids
from gateway.providers.normalize.conversation import (
    Attachment,
    CallWithResult,
    Content,
    Conversation,
    ModelTurn,
    Reasoning,
    UserTurn,
    attachments_of,
    text_of,
)
from gateway.providers.normalize.history import is_json_object
from gateway.providers.normalize.labels import file_line
from gateway.providers.normalize.tools import report_unenforced_constraints
from gateway.providers.planning_state import PlanningState, nearest_effort

OPTIONS = frozenset(
    {"temperature", "top_p", "max_output_tokens", "output_format", "parallel_calls", "effort", "cache_key"}
    | {"repetition_penalty", "profanity_check"}
)
_STREAM_HEADERS = {"accept": "text/event-stream", "cache-control": "no-store"}  # As Sber's SDK sends them.
_STARTS_AS_OBJECT = re.compile(r"\s*+\{").match  # `lstrip` would copy the text.
_MIN_TEMPERATURE = 0.0001  # GigaChat requires more than 0, and is deterministic under 0.001.

Json = dict[str, Any]


class PlainMessage(msgspec.Struct):
    """A message without calls. It has at most one file."""

    role: str
    text: str
    file: Upload | str | None = None
    state_id: str | None = None


class _SchemaRoot(msgspec.Struct):
    required: Any = None


_decode_required = msgspec.json.Decoder(_SchemaRoot).decode


class RequestBuilder:
    def __init__(self, conversation: Conversation, planning: PlanningState) -> None:
        self.conversation = conversation
        self.planning = planning
        self.account = planning.selection.profile.gigachat
        self._system = [conversation.system]
        self._uploads: list[Upload] = []
        self.has_documents = any(each.kind == "document" for each in conversation.attachments)
        if conversation.functions or conversation.hosted or self.has_documents or not conversation.turns:
            conversation.ensure_ends_with_user_turn(planning)
        if (output := planning.options.output_format) and output.description:
            self._system.append(f"About the JSON of your answer: {output.description}")
        choice = conversation.choice
        if choice.mode == "required" and not (choice.function or choice.hosted):
            planning.apply_rule(rules.REQUIRED_CHOICE, "choice")
            self._system.append("Answer by calling one of the functions.")

    def encode_functions(self) -> list[Json]:
        report_unenforced_constraints(self.conversation.functions, self.planning)
        functions, whole = [], self.planning.selection.traits["schemas"] == "whole"
        given = [function.schema for function in self.conversation.functions]
        schemas = [(schema, False) for schema in given] if whole else reduce_schemas(given)
        for function, (schema, weakened) in zip(self.conversation.functions, schemas, strict=True):
            if weakened:
                self.planning.apply_rule(gigachat_rules.SCHEMA_REDUCED, f"{function.source.path}.parameters")
            functions.append({"name": function.name, "description": function.description, "parameters": Raw(schema)})
        return functions

    def hosted_tool_names(self, names: dict[str, str]) -> list[str]:
        return [names[tool.name] for tool in self.conversation.hosted]

    def choose_effort(self, *, natively: bool) -> str | None:
        """The effort to send as a field. Call it before `build_history`, whose system message it may add to."""
        planning, requested = self.planning, self.planning.options.effort
        levels = planning.selection.reasoning_levels or ("medium",)
        natively &= planning.selection.capabilities[Feature.REASONING] is Support.SUPPORTED
        if requested is None:
            default = self.account.default_effort
            return nearest_effort(default, levels) if default and natively and self.account.reasoning else None
        if requested == "none":
            return None
        if not self.account.reasoning:
            planning.apply_rule(gigachat_rules.REASONING_OFF, "effort")
            return None
        if natively:
            return planning.nearest_supported_effort(levels)
        planning.apply_rule(gigachat_rules.EFFORT_AS_TEXT, "effort")
        self._system.append(f"Reasoning effort: {requested}.")
        return None

    def encode_sampling_limit_and_format(self) -> Json:
        options = self.planning.options
        # Unset, the limit may be as low as 1024, which would cut any large patch.
        limit = options.max_output_tokens or self.account.default_max_tokens or self.planning.selection.output_limit
        fields: Json = {"max_tokens": limit}
        if options.temperature is not None:
            fields["temperature"] = max(options.temperature, _MIN_TEMPERATURE)
        if options.top_p is not None:
            fields["top_p"] = options.top_p
        if options.repetition_penalty is not None:
            fields["repetition_penalty"] = options.repetition_penalty
        if output := options.output_format:
            # GigaChat has no `json_object`, so that becomes the schema of any object.
            schema = Raw(output.schema or b'{"type":"object"}')
            if output.strict and output.schema and not _decode_required(output.schema).required:
                self.planning.apply_rule(gigachat_rules.STRICT_WITHOUT_REQUIRED, "output_format")
            fields["response_format"] = {"type": "json_schema", "schema": schema, "strict": bool(output.strict)}
        return fields

    def choose_profanity_check(self) -> bool | None:
        """The operator's setting wins over the client's."""
        fixed, asked = self.account.profanity_check, self.planning.options.profanity_check
        if fixed is None:
            return asked
        if asked not in (None, fixed):
            self.planning.apply_rule(rules.FIXED_BY_PROFILE)
        return fixed

    def build_history(self) -> Iterator[PlainMessage | list[CallWithResult]]:
        if system := "\n\n".join(filter(None, self._system)):
            yield PlainMessage("system", system)
        for turn in self.conversation.turns:
            if isinstance(turn, UserTurn):
                yield from self._build_user_messages(turn.parts)
                continue
            # Text in the same message as a call has caused a 500, so it is sent first, in a separate message.
            if len(turn.parts) > len(turn.calls):
                yield from self._build_assistant_messages(turn)
            if turn.calls:
                yield turn.calls
            # Only a user's message can carry a file.
            for call in turn.calls if self.conversation.attachments else ():
                for attachment in attachments_of(call.result):
                    yield from self._build_user_messages([Text(f"The file that {call.name} returned:"), attachment])

    @cached_property
    def tool_history_format(self) -> str:
        """The value of `content_beside_call` or `result_role`. Read it only if the history has a call."""
        key, (usual, other) = TOOL_HISTORY_FORMATS["v2" if self.planning.selection.api_mode == "v2" else "v1"]
        if self.planning.tool_history_format == other:
            self.planning.apply_rule(gigachat_rules.OTHER_CALL_FORM)
        return self.planning.tool_history_format or getattr(self.account, key) or usual

    def upstream_state_and_call_ids(self, call: CallWithResult) -> tuple[str | None, str | None]:
        """The state id to replay, and the server's own id for the call."""
        if call.state is None:
            return None, None
        state_id, call_id = unpack_state_and_call_ids(call.state)
        return self._state_id_to_send(state_id), call_id

    def build_upstream_request(self, url: str, body: Json) -> UpstreamRequest:
        if self.account.flags:
            body["flags"] = self.account.flags
        key = self.planning.options.cache_key
        # A stable session id improves GigaChat's cache hits. It is hashed, so no client text gets into a header.
        headers = {**_STREAM_HEADERS, "x-session-id": hash_to_uuid(key)} if key else _STREAM_HEADERS
        return UpstreamRequest(url, body, headers, tuple(self._uploads))

    def _state_id_to_send(self, state_id: str | None) -> str | None:
        if state_id and not self.account.replay_state_id:
            self.planning.apply_rule(gigachat_rules.STATE_ID_OFF)
            return None
        return state_id

    def _build_assistant_messages(self, turn: ModelTurn) -> list[PlainMessage]:
        messages: list[PlainMessage] = []
        for part in turn.parts:
            if isinstance(part, Text):
                messages.append(PlainMessage("assistant", part.text))
            elif isinstance(part, Reasoning):
                if part.text:
                    self.planning.apply_rule(rules.PAST_REASONING)
                if messages and (state_id := hosted_run_state_id(part.state)):
                    messages[-1].state_id = self._state_id_to_send(state_id)
        return messages

    def _build_user_messages(self, parts: list[Content]) -> Iterator[PlainMessage]:
        lines: list[str] = []
        file = None
        for part in parts:
            if isinstance(part, Text):
                lines.append(part.text)
                continue
            if file:
                yield PlainMessage("user", "\n".join(lines) or "(attached)", file)
                lines = []
            if part.source.filename:
                lines.append(file_line(part.source.filename))
            file = self._file_id_or_queued_upload(part)
        yield PlainMessage("user", "\n".join(lines) or "(attached)", file)

    def _file_id_or_queued_upload(self, attachment: Attachment) -> Upload | str | None:
        """An id, or an upload that will give one."""
        if attachment.source.detail not in (None, "auto"):
            self.planning.apply_rule(rules.MEDIA_DETAIL)
        if attachment.mime is None or attachment.data is None:
            return attachment.source.file_id
        self._uploads.append(Upload(gigachat_mime_type(attachment.mime), attachment.data))
        return self._uploads[-1]


def encode_tool_result(call: CallWithResult) -> Raw | str:
    """GigaChat refuses a result that is not the JSON text of an object."""
    text = text_of(call.result)
    if not text and attachments_of(call.result):
        text = "The file follows in the next message."
    if _STARTS_AS_OBJECT(text) and is_json_object(text):
        return text
    wrapped = msgspec.json.encode({"result": text})
    if text.isascii():
        return wrapped.decode()
    # Decoding other text is slow. JSON text has no control characters, so two replacements escape it again.
    return Raw(b'"%b"' % wrapped.replace(b"\\", b"\\\\").replace(b'"', b'\\"'))


def hash_to_uuid(text: str) -> str:
    """A version 4 UUID. The `uuid` module would take longer than the hash."""
    digits = sha256(text.encode()).hexdigest()
    variant = "89ab"[int(digits[16], 16) % 4]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"
