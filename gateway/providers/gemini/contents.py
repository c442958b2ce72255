"""Converts a conversation to Gemini's `contents`."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from gateway.core import rules
from gateway.core.turn import Text
from gateway.providers.gemini.frames import HostedToolPart
from gateway.providers.gemini.models import RESULT_TYPES, TEXT_TYPES, Traits
from gateway.providers.gemini.state import unpack_state
from gateway.providers.normalize.conversation import (
    Attachment,
    CallWithResult,
    Content,
    ModelTurn,
    UserTurn,
    attachments_of,
    text_of,
    to_accepted_call_id,
)
from gateway.providers.normalize.labels import insert_file_name_lines
from gateway.providers.planning_state import PlanningState

Json = dict[str, Any]

_CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
# The signature that Google documents for a function call that this model did not make.
_PLACEHOLDER_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()


def encode_contents(turns: list[UserTurn | ModelTurn], planning: PlanningState) -> Iterator[Json]:
    if isinstance(turns[0], ModelTurn):
        planning.apply_rule(rules.USER_TURN_ADDED)
        yield {"role": "user", "parts": [{"text": "Begin."}]}
    for turn in turns:
        if isinstance(turn, UserTurn):
            yield {
                "role": "user",
                "parts": [_encode_part(part, planning) for part in insert_file_name_lines(turn.parts)],
            }
            continue
        yield {"role": "model", "parts": _encode_model_parts(turn, planning)}
        if turn.calls:
            yield from _encode_function_responses(turn.calls, planning)


def _encode_model_parts(turn: ModelTurn, planning: PlanningState) -> list[Json | HostedToolPart]:
    parts: list[Json | HostedToolPart] = []
    calls: list[Json] = []
    signatures: dict[int, str | None] = (
        {0: _PLACEHOLDER_SIGNATURE} if planning.selection.traits_as(Traits).signed_calls else {}
    )
    unsigned_text: Json | None = None
    has_reasoning_text = has_signature = False
    for part in turn.parts:
        if isinstance(part, Text):
            parts.append(unsigned_text := {"text": part.text})
        elif isinstance(part, CallWithResult):
            call = {"id": to_accepted_call_id(part.id, _CALL_ID), "name": part.name, "args": Raw(part.arguments)}
            calls.append({"functionCall": call})
        elif part.state is None:
            has_reasoning_text |= bool(part.text)
        elif (state := unpack_state(part.state)) is None:
            planning.apply_rule(rules.FOREIGN_STATE)
        elif state.steps is not None:
            parts += state.steps
        else:
            has_signature = True
            if state.call is not None:
                signatures[state.call] = state.signature
            elif unsigned_text:
                unsigned_text["thoughtSignature"], unsigned_text = state.signature, None
            else:
                parts.append({"text": "", "thoughtSignature": state.signature})
    # The signature carries the reasoning and the text is only a summary, so nothing is lost if there is a signature.
    if has_reasoning_text and not has_signature:
        planning.apply_rule(rules.PAST_REASONING)
    for index, signature in signatures.items():
        if index < len(calls):
            calls[index]["thoughtSignature"] = signature
    return [*parts, *calls]


def _encode_function_responses(calls: list[CallWithResult], planning: PlanningState) -> Iterator[Json]:
    """One turn with all function responses. Files that cannot go inside a response follow in a second turn."""
    responses: list[Json] = []
    file_parts: list[Json] = []
    for call in calls:
        # Send the output as a string. In parsed JSON, Gemini would treat a `$ref` key as a reference to a file.
        key, text = "error" if call.failed else "output", text_of(call.without_failure_note)
        response: Json = {"id": to_accepted_call_id(call.id, _CALL_ID), "name": call.name, "response": {key: text}}
        names: list[str] = []  # The names of the files inside the response, in order.
        for file in attachments_of(call.result):
            if planning.selection.traits_as(Traits).media_in_results and file.mime in RESULT_TYPES:
                response.setdefault("parts", []).append(_encode_inline_data(file, planning))
                if name := file.source.filename:
                    names.append(name)
            else:
                response["response"][key] = text or "The file follows in the next turn."
                parts = insert_file_name_lines([Text(f"The file that {call.name} returned:"), file])
                file_parts += (_encode_part(part, planning) for part in parts)
        if names:
            response["response"]["files"] = names
        responses.append({"functionResponse": response})
    yield {"role": "user", "parts": responses}
    if file_parts:
        yield {"role": "user", "parts": file_parts}


def _encode_part(part: Content, planning: PlanningState) -> Json:
    return {"text": part.text} if isinstance(part, Text) else _encode_inline_data(part, planning)


def _encode_inline_data(file: Attachment, planning: PlanningState) -> Json:
    if file.source.detail not in (None, "auto"):
        planning.apply_rule(rules.MEDIA_DETAIL)
    return {"inlineData": {"mimeType": "text/plain" if file.mime in TEXT_TYPES else file.mime, "data": file.base64}}
