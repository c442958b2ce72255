"""A conversation as Gemini's contents."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from gateway.core import rules
from gateway.core.turn import Text
from gateway.providers.gemini.frames import StepPart
from gateway.providers.gemini.models import RESULT_TYPES, TEXT_TYPES, Traits
from gateway.providers.gemini.state import unpack
from gateway.providers.normalize.conversation import (
    Attachment,
    CallWithResult,
    Content,
    ModelTurn,
    UserTurn,
    attachments_of,
    legal_call_id,
)
from gateway.providers.normalize.labels import with_file_names
from gateway.providers.plan_builder import PlanBuilder

Json = dict[str, Any]

_CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
# Google's word for a call that this model did not make.
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


def contents(turns: list[UserTurn | ModelTurn], builder: PlanBuilder) -> Iterator[Json]:
    if isinstance(turns[0], ModelTurn):
        builder.apply(rules.USER_TURN_ADDED)
        yield {"role": "user", "parts": [{"text": "Begin."}]}
    for turn in turns:
        if isinstance(turn, UserTurn):
            yield {"role": "user", "parts": [_part(part, builder) for part in with_file_names(turn.parts)]}
            continue
        yield {"role": "model", "parts": _spoken(turn, builder)}
        if turn.calls:
            yield from _results(turn.calls, builder)


def _spoken(turn: ModelTurn, builder: PlanBuilder) -> list[Json | StepPart]:
    parts: list[Json | StepPart] = []
    calls: list[Json] = []
    signatures: dict[int, str | None] = {0: _UNSIGNED} if builder.selection.traits_as(Traits).signed_calls else {}
    unsigned_text: Json | None = None
    thought = signed = False
    for part in turn.parts:
        if isinstance(part, Text):
            parts.append(unsigned_text := {"text": part.text})
        elif isinstance(part, CallWithResult):
            call = {"id": legal_call_id(part.id, _CALL_ID), "name": part.name, "args": Raw(part.arguments)}
            calls.append({"functionCall": call})
        elif part.state is None:
            thought |= bool(part.text)
        elif (kept := unpack(part.state)) is None:
            builder.apply(rules.FOREIGN_STATE)
        elif kept.steps is not None:
            parts += kept.steps
        else:
            signed = True
            if kept.call is not None:
                signatures[kept.call] = kept.signature
            elif unsigned_text:
                unsigned_text["thoughtSignature"], unsigned_text = kept.signature, None
            else:
                parts.append({"text": "", "thoughtSignature": kept.signature})
    # A signature stands for the thinking, of which the text is only a summary.
    if thought and not signed:
        builder.apply(rules.PAST_REASONING)
    for index, signature in signatures.items():
        if index < len(calls):
            calls[index]["thoughtSignature"] = signature
    return [*parts, *calls]


def _results(uses: list[CallWithResult], builder: PlanBuilder) -> Iterator[Json]:
    """One turn holds all the responses and nothing else, so files that cannot go inside one follow in another."""
    responses: list[Json] = []
    following: list[Json] = []
    for use in uses:
        # As a string: in a parsed output, Gemini would take a `$ref` key for a pointer to a file.
        response: Json = {"id": legal_call_id(use.id, _CALL_ID), "name": use.name, "response": {"output": use.text}}
        names: list[str] = []  # Of the files inside the response, in their order.
        for file in attachments_of(use.result):
            if builder.selection.traits_as(Traits).media_in_results and file.mime in RESULT_TYPES:
                response.setdefault("parts", []).append(_blob(file, builder))
                if name := file.source.filename:
                    names.append(name)
            else:
                response["response"]["output"] = use.text or "The file follows in the next turn."
                parts = with_file_names([Text(f"The file that {use.name} returned:"), file])
                following += (_part(part, builder) for part in parts)
        if names:
            response["response"]["files"] = names
        responses.append({"functionResponse": response})
    yield {"role": "user", "parts": responses}
    if following:
        yield {"role": "user", "parts": following}


def _part(part: Content, builder: PlanBuilder) -> Json:
    return {"text": part.text} if isinstance(part, Text) else _blob(part, builder)


def _blob(file: Attachment, builder: PlanBuilder) -> Json:
    if file.source.detail not in (None, "auto"):
        builder.apply(rules.MEDIA_DETAIL)
    return {"inlineData": {"mimeType": "text/plain" if file.mime in TEXT_TYPES else file.mime, "data": file.base64}}
