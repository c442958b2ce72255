"""What GigaChat's two APIs share: the same decisions, which each then spells in its own way."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any
from uuid import UUID

import msgspec
from msgspec import Raw

from gateway.core import rules
from gateway.core.plan import Outbound, Upload
from gateway.core.profile import Feature, Support
from gateway.core.turn import Text
from gateway.providers.draft import Draft
from gateway.providers.gigachat import rules as own_rules
from gateway.providers.gigachat.schema import reduce_schema
from gateway.providers.gigachat.state import ids_in
from gateway.providers.lowering.conversation import (
    Attachment,
    Content,
    Conversation,
    ModelTurn,
    Reasoning,
    Use,
    UserTurn,
    attachments_of,
)
from gateway.providers.lowering.history import is_json_object
from gateway.providers.lowering.toolbox import note_unenforced

OPTIONS = frozenset(
    {"temperature", "top_p", "max_output_tokens", "output_format", "parallel_calls", "effort", "cache_key"}
)
MAX_IMAGES = 10
_COLDEST = 0.0001  # GigaChat wants more than 0, and is deterministic under 0.001.

Json = dict[str, Any]


class Said(msgspec.Struct):
    """A message without calls. It has at most one file."""

    role: str
    text: str
    file: Upload | None = None


class Request:
    def __init__(self, conversation: Conversation, draft: Draft) -> None:
        self.conversation = conversation
        self.draft = draft
        self.account = draft.selection.profile.gigachat
        self._system = [conversation.system]
        self._uploads: list[Upload] = []
        self._surplus_images = _count_images(conversation) - MAX_IMAGES
        if conversation.functions or not conversation.turns:
            conversation.end_with_user(draft)
        choice = conversation.choice
        if choice.mode == "required" and not (choice.function or choice.hosted):
            draft.apply(rules.REQUIRED_CHOICE, "choice")
            self._system.append("Answer by calling one of the functions.")

    def functions(self) -> list[Json]:
        note_unenforced(self.conversation.functions, self.draft)
        functions = []
        for function in self.conversation.functions:
            schema, weakened = reduce_schema(function.schema)
            if weakened:
                self.draft.apply(own_rules.SCHEMA_REDUCED, f"{function.source.path}.parameters")
            functions.append({"name": function.name, "description": function.description, "parameters": Raw(schema)})
        return functions

    def effort(self, *, natively: bool) -> str | None:
        """The effort to send as a field. Call it before `history`, whose system message it may add to."""
        draft, asked = self.draft, self.draft.options.effort
        if asked in (None, "none"):
            return None
        if natively and draft.selection.capabilities[Feature.REASONING] is Support.SUPPORTED:
            return draft.effort(draft.selection.reasoning_levels or ("medium",))
        draft.apply(own_rules.EFFORT_AS_TEXT, "effort")
        self._system.append(f"Reasoning effort: {asked}.")
        return None

    def sampling(self) -> Json:
        options = self.draft.options
        # Unset, the limit may be as low as 1024, which would cut any large patch.
        fields: Json = {"max_tokens": options.max_output_tokens or self.draft.selection.output_limit}
        if options.temperature is not None:
            fields["temperature"] = max(options.temperature, _COLDEST)
        if options.top_p is not None:
            fields["top_p"] = options.top_p
        if output := options.output_format:
            # GigaChat has no `json_object`, so that becomes the schema of any object.
            schema = Raw(output.schema or b'{"type":"object"}')
            fields["response_format"] = {"type": "json_schema", "schema": schema, "strict": bool(output.strict)}
        return fields

    def history(self) -> Iterator[Said | list[Use]]:
        if system := "\n\n".join(filter(None, self._system)):
            yield Said("system", system)
        for turn in self.conversation.turns:
            if isinstance(turn, UserTurn):
                yield from self._user(turn.parts)
                continue
            # Prose beside a call has given a 500, so it goes ahead in a message of its own.
            for part in turn.parts:
                if isinstance(part, Text):
                    yield Said("assistant", part.text)
                elif isinstance(part, Reasoning) and part.text:
                    self.draft.apply(rules.PAST_REASONING)
            if turn.uses:
                yield turn.uses
            # Only a user's message can carry a file.
            for use in turn.uses:
                for attachment in attachments_of(use.result):
                    yield from self._user([Text(f"The file that {use.name} returned:"), attachment])

    def ids(self, use: Use) -> tuple[str | None, str | None]:
        """The state id to replay, and the server's own id for the call."""
        state_id, call_id = ids_in(use.state)
        if state_id and not self.account.replay_state_id:
            self.draft.apply(own_rules.STATE_ID_OFF)
            state_id = None
        return state_id, call_id

    def outbound(self, url: str, body: Json) -> Outbound:
        if self.account.flags:
            body["flags"] = self.account.flags
        key = self.draft.options.cache_key
        # A steady session id raises the hits in GigaChat's prefix cache. As a digest, no client text is in a header.
        headers = {"x-session-id": uuid_of(key)} if key else {}
        return Outbound(url, body, headers, tuple(self._uploads))

    def _user(self, parts: list[Content]) -> Iterator[Said]:
        lines: list[str] = []
        file = None
        for part in parts:
            if isinstance(part, Text):
                lines.append(part.text)
            elif upload := self._upload(part):
                if file:
                    yield Said("user", "\n".join(lines) or "(attached)", file)
                    lines = []
                file = upload
            else:
                lines.append(f"[An image was left out: only the newest {MAX_IMAGES} can be shown.]")
        yield Said("user", "\n".join(lines) or "(attached)", file)

    def _upload(self, attachment: Attachment) -> Upload | None:
        if self._surplus_images > 0:
            self._surplus_images -= 1
            self.draft.apply(own_rules.OLD_IMAGE)
            return None
        if attachment.source.detail not in (None, "auto"):
            self.draft.apply(rules.MEDIA_DETAIL)
        assert attachment.mime and attachment.data, "GigaChat takes no URL"
        self._uploads.append(Upload(attachment.mime, attachment.data))
        return self._uploads[-1]


def result_of(use: Use) -> str:
    """GigaChat refuses a result that is not the JSON text of an object."""
    text = use.text
    if not text and attachments_of(use.result):
        text = "The file follows in the next message."
    if text.lstrip().startswith("{") and is_json_object(text):
        return text
    return msgspec.json.encode({"result": text}).decode()


def uuid_of(text: str) -> str:
    return str(UUID(bytes=sha256(text.encode()).digest()[:16], version=4))


def _count_images(conversation: Conversation) -> int:
    count = 0
    for turn in conversation.turns:
        for parts in [use.result for use in turn.uses] if isinstance(turn, ModelTurn) else [turn.parts]:
            count += len(attachments_of(parts))
    return count
