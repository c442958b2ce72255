"""`response.steer`: user input that arrives on a WebSocket while a response is running. This module does no I/O.

The running response is not interrupted. The input is queued, and becomes the start of the next turn. That turn starts
by itself, unless the response ends with tool calls: then it is the client's `response.create` with their results.
"""

from typing import Any

import msgspec
from msgspec import Struct

from gateway.core.errors import GatewayError, invalid
from gateway.core.ids import new_id
from gateway.protocols.base import Json
from gateway.protocols.responses.wire.items import Message
from gateway.protocols.responses.wire.request import SocketRequest, SteerRequest
from gateway.protocols.strict import StrictDecoder, parse_json

MAX_QUEUED = 16

_STEER = StrictDecoder(SteerRequest)
_TERMINAL_EVENTS = frozenset({"response.completed", "response.incomplete", "response.failed"})


class _FrameRoutingFields(Struct):
    type: Any = None
    previous_response_id: Any = None
    input: msgspec.Raw = msgspec.Raw(b'""')


class _SteerRequest(Struct, frozen=True):
    id: str
    parent: str
    input: msgspec.Raw


def is_steer(frame: bytes) -> bool:
    return b'"response.steer"' in frame and _decode_routing_fields(frame).type == "response.steer"


class Steering:
    def __init__(self, max_bytes: int, ignored_fields: frozenset[str]) -> None:
        self.stream_id: str | None = None  # That of the latest response.
        self._max_bytes = max_bytes
        self._ignored_fields = ignored_fields
        self._queued: list[_SteerRequest] = []
        self._starting: list[_SteerRequest] = []  # They are in a request whose response is not created yet.
        self._can_steer = False
        self._response_id: str | None = None
        self._terminal_event: Json | None = None
        self._running = False
        self._next_number = 0

    def submit(self, frame: bytes) -> Json:
        """Returns the event that answers a `response.steer` frame."""
        head = _decode_routing_fields(frame)
        parent = head.previous_response_id if isinstance(head.previous_response_id, str) else ""
        steer = _SteerRequest("", parent, head.input)
        try:
            self._validate_steer(frame)
        except GatewayError as error:
            return _steer_failed_event(steer, "invalid_input", error.message)
        if parent != self._response_id:
            return _steer_failed_event(
                steer, "response_not_found", "This is not the latest response of this connection."
            )
        if not self._running:
            return _steer_failed_event(
                steer, "response_already_completed", "The response has ended. Use response.create."
            )
        if not self._can_steer:
            message = "A response with conversation or context_management cannot be steered. Use response.create."
            return _steer_failed_event(steer, "steering_not_supported", message)
        if len(self._queued) >= MAX_QUEUED or sum(len(each.input) for each in (*self._queued, steer)) > self._max_bytes:
            return _steer_failed_event(
                steer, "too_many_pending_steers", "Too much input is queued. Send it in the next turn."
            )
        self._queued.append(steer := _SteerRequest(new_id("steer"), parent, head.input))
        return {"type": "response.steer.accepted", "steer": _steer_id_fields(steer)}

    def with_queued_input(self, frame: bytes) -> bytes:
        """Puts the input that is queued for the frame's parent before the frame's own input."""
        parent = _decode_routing_fields(frame).previous_response_id if self._queued else None
        if not (steers := [each for each in self._queued if each.parent == parent]):
            return frame
        self._queued, self._starting = [each for each in self._queued if each.parent != parent], steers
        body = parse_json(frame)
        inputs = (*(parse_json(bytes(each.input)) for each in steers), body.get("input"))
        return msgspec.json.encode({**body, "input": [item for each in inputs for item in _input_as_items(each)]})

    def start(self, request: SocketRequest) -> None:
        self._can_steer = not (request.conversation or request.context_management)
        self.stream_id = request.stream_id

    def with_sequence_number(self, event: Json) -> Json:
        """Call it for each event, just before it is sent. Steering events share the response's sequence numbers."""
        kind = event["type"]
        if kind == "response.created":
            self._response_id, self._running, self._next_number, self._starting = event["response"]["id"], True, 0, []
        elif kind in _TERMINAL_EVENTS:
            self._running, self._terminal_event = False, event if self._queued else None
        elif kind == "error":
            return event
        number, self._next_number = self._next_number, self._next_number + 1
        return event if event.get("sequence_number") == number else {**event, "sequence_number": number}

    def finish(self, frame: bytes) -> tuple[list[Json], bytes | None]:
        """After `frame` has been answered: the events to send, and the frame to answer next, if any."""
        terminal, self._terminal_event, self._running = self._terminal_event, None, False
        not_started, self._starting = self._starting, []
        if not_started:
            message = "The next response could not be created. See the error before this event."
            return [_steer_failed_event(each, "successor_creation_failed", message) for each in not_started], None
        if not (terminal and (steers := [each for each in self._queued if each.parent == self._response_id])):
            return [], None
        if terminal["type"] == "response.failed":
            self._queued = [each for each in self._queued if each not in steers]
            return [_steer_failed_event(each, "response_not_active", "The response failed.") for each in steers], None
        output = msgspec.json.decode(msgspec.json.encode(terminal["response"]["output"]))
        if required := [stub for item in output if (stub := _required_tool_output_template(item))]:
            pending = {"type": "response.steer.pending", "reason": "waiting_for_required_input"}
            return [{**pending, "steer": _steer_id_fields(each), "required_input": required} for each in steers], None
        return [], msgspec.json.encode({**parse_json(frame), "previous_response_id": self._response_id, "input": []})

    def _validate_steer(self, frame: bytes) -> None:
        given = _STEER.decode(frame, self._ignored_fields)[0].input
        if not given or not (
            isinstance(given, str) or all(isinstance(each, Message) and each.role == "user" for each in given)
        ):
            raise invalid("input", "Send text, or a list of user messages.")


def _decode_routing_fields(frame: bytes) -> _FrameRoutingFields:
    try:
        return msgspec.json.decode(frame, type=_FrameRoutingFields)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _FrameRoutingFields()


def _input_as_items(given: object) -> list[object]:
    if given is None or isinstance(given, list):
        return given or []
    return [{"type": "message", "role": "user", "content": given}]


def _required_tool_output_template(item: Json) -> Json | None:
    """The start of the item with which the client must answer a call."""
    match item:
        case {"status": "incomplete"}:
            return None
        case {"type": "function_call", "call_id": call_id, "name": name}:
            return {"type": "function_call_output", "call_id": call_id, "name": name}
        case {"type": "custom_tool_call", "call_id": call_id}:
            return {"type": "custom_tool_call_output", "call_id": call_id}
        case {"type": "tool_search_call", "call_id": call_id}:
            return {"type": "tool_search_output", "call_id": call_id, "execution": "client"}
    return None


def _steer_id_fields(steer: _SteerRequest) -> Json:
    return {**({"id": steer.id} if steer.id else {}), "previous_response_id": steer.parent}


def _steer_failed_event(steer: _SteerRequest, code: str, message: str) -> Json:
    error = {"type": "invalid_request_error", "code": code, "message": message}
    return {"type": "response.steer.failed", "steer": {**_steer_id_fields(steer), "input": steer.input}, "error": error}
