"""Check that a reply is whole and right, so that a fast failure cannot win."""

import msgspec

from benchmarks.errors import Disqualified
from benchmarks.workloads import Workload

TERMINAL = {"response.completed", "response.incomplete", "response.failed", "error"}


class Part(msgspec.Struct):
    text: str = ""


class Item(msgspec.Struct):
    type: str
    content: list[Part] | None = None


class Response(msgspec.Struct):
    # codex-relay leaves it out of a reply that is not streamed. The text must still be whole.
    status: str = "completed"
    output: list[Item] = []


class Event(msgspec.Struct):
    type: str
    delta: str = ""
    response: Response | None = None


class Said(msgspec.Struct):
    content: str | None = None


class Choice(msgspec.Struct):
    delta: Said = msgspec.field(default_factory=Said)
    message: Said | None = None
    finish_reason: str | None = None


class Completion(msgspec.Struct):
    choices: list[Choice]


_decode_completion = msgspec.json.Decoder(Completion).decode
_decode_response = msgspec.json.Decoder(Response).decode
_decode_event = msgspec.json.Decoder(Event).decode


def check(body: bytes, workload: Workload) -> None:
    try:
        if check_payloads := _OTHER_PROTOCOLS.get(workload.protocol):
            check_payloads(_payloads(body) if workload.stream else [body], workload.text)
        elif workload.stream:
            _check_stream(body, workload.text)
        else:
            _check_response(_decode_response(body), workload.text)
    except msgspec.DecodeError as error:
        raise Disqualified(f"sent a malformed reply: {error}") from error


def _payloads(stream: bytes) -> list[bytes]:
    payloads = (line.removeprefix(b"data:").strip() for line in stream.splitlines() if line.startswith(b"data:"))
    return [payload for payload in payloads if payload != b"[DONE]"]


def _check_chat(payloads: list[bytes], expected: str) -> None:
    choices = [choice for payload in payloads for choice in _decode_completion(payload).choices]
    endings = [choice.finish_reason for choice in choices if choice.finish_reason]
    if endings != ["stop"]:
        raise Disqualified(f"did not stop once: its finish reasons were {endings}")
    _check_text("".join((choice.message or choice.delta).content or "" for choice in choices), expected)


def _check_messages(payloads: list[bytes], expected: str) -> None:
    events = [msgspec.json.decode(payload) for payload in payloads]
    pieces = [each.get("delta", each) for each in events if each["type"] != "message_start"]
    endings = [piece["stop_reason"] for piece in pieces if piece.get("stop_reason")]
    if endings != ["end_turn"] or events[-1]["type"] not in ("message", "message_stop"):
        raise Disqualified(f"did not stop once: its stop reasons were {endings}")
    _check_text("".join(block.get("text", "") for piece in pieces for block in piece.get("content", [piece])), expected)


def _check_gemini(payloads: list[bytes], expected: str) -> None:
    candidates = [each for payload in payloads for each in msgspec.json.decode(payload).get("candidates", ())]
    endings = [each["finishReason"] for each in candidates if each.get("finishReason")]
    if endings != ["STOP"]:
        raise Disqualified(f"did not stop once: its finish reasons were {endings}")
    parts = (part for each in candidates for part in each.get("content", {}).get("parts", ()))
    _check_text("".join(part.get("text", "") for part in parts), expected)


_OTHER_PROTOCOLS = {"chat": _check_chat, "messages": _check_messages, "gemini": _check_gemini}


def _check_stream(body: bytes, expected: str) -> None:
    events = [_decode_event(payload) for payload in _payloads(body)]

    endings = [event.type for event in events if event.type in TERMINAL]
    if endings != ["response.completed"] or events[-1].type not in TERMINAL:
        raise Disqualified(f"did not end in one response.completed: its terminal events were {endings}")
    _check_text("".join(event.delta for event in events if event.type == "response.output_text.delta"), expected)
    _check_response(events[-1].response or Response(), expected)


def _check_response(response: Response, expected: str) -> None:
    if response.status != "completed":
        raise Disqualified(f"sent a response whose status is {response.status!r}")
    parts = (part for item in response.output if item.type == "message" for part in item.content or ())
    _check_text("".join(part.text for part in parts), expected)


def _check_text(text: str, expected: str) -> None:
    if text != expected:
        raise Disqualified(f"sent the wrong text: {len(text)} characters for {len(expected)}, ending {text[-40:]!r}")
