"""A Responses body that was sent to `/chat/completions`, as Cursor does. The client expects a Chat answer."""

from itertools import groupby
from typing import Any

from msgspec.structs import replace

from gateway.core.envelope import decode_state_from_call_id
from gateway.core.errors import unsupported
from gateway.core.turn import Message, Part, Text, ToolCall, ToolResult, Turn, UnsupportedField
from gateway.protocols.chat.call_ids import unpack_call_id
from gateway.protocols.chat.decode_messages import parts_in_original_order
from gateway.protocols.chat.rules import NOT_STORED
from gateway.protocols.responses.decode import decode_parsed

_RESPONSES_ONLY = "This works only on POST /responses. Send the request there, or remove this."


def is_responses_body(body: Any) -> bool:
    return isinstance(body, dict) and body.get("messages") is None and body.get("input") is not None


def decode_responses_body(body: dict[str, Any], ignored: frozenset[str]) -> tuple[Turn, bool, bool]:
    """Returns the turn, whether to stream, and whether the stream includes the usage."""
    options = body.get("stream_options")
    include_usage = isinstance(options, dict) and options.pop("include_usage", None) is True
    if options == {}:
        del body["stream_options"]
    decoded = decode_parsed(body, ignored)
    request, turn = decoded.request, decoded.turn
    for name in ("previous_response_id", "conversation", "background", "context_management"):
        if getattr(request, name):
            raise unsupported(name, _RESPONSES_ONLY)
    if request.truncation == "auto":
        raise unsupported("truncation", _RESPONSES_ONLY)
    if decoded.needs_history or turn.compact:
        raise unsupported("input", f"The input has an item reference or a compaction trigger. {_RESPONSES_ONLY}")
    not_stored = [UnsupportedField(name, NOT_STORED) for name in ("store", "metadata") if getattr(request, name)]
    turn = replace(
        turn,
        messages=_restore_reasoning_from_call_ids(turn.messages),
        unsupported_fields=turn.unsupported_fields + not_stored,
    )
    return turn, decoded.stream, include_usage


def _restore_reasoning_from_call_ids(messages: list[Message]) -> list[Message]:
    """The call ids of our Chat answers hold the model's reasoning, which some providers need back."""
    unpacked_ids: dict[str | None, str] = {}
    result: list[Message] = []
    for _, group in groupby(messages, lambda message: message.role):
        run = list(group)
        parts = [part for message in run for part in message.parts]
        calls = [(part, unpack_call_id(part.id)) for part in parts if isinstance(part, ToolCall)]
        if not any(packed for _, packed in calls):
            result += (
                replace(each, parts=[_restore_result_call_id(part, unpacked_ids) for part in each.parts])
                for each in run
            )
            continue
        for index, (call, packed) in enumerate(calls):
            if packed:
                unpacked_ids[call.id] = packed.id
                calls[index] = replace(call, id=packed.id, state=decode_state_from_call_id(packed.id)), packed
        text = "".join(part.text for part in parts if isinstance(part, Text))
        result.append(replace(run[0], parts=list(parts_in_original_order(text, calls))))
    return result


def _restore_result_call_id(part: Part, unpacked_ids: dict[str | None, str]) -> Part:
    if isinstance(part, ToolResult) and part.call_id in unpacked_ids:
        return replace(part, call_id=unpacked_ids[part.call_id])
    return part
