"""The fuzz checks of capture: writing a file from any traffic, and reading, replaying and redacting any file."""

import asyncio
import base64
import copy
import json
from contextlib import suppress
from pathlib import Path
from unittest import mock

from gateway.cli.replay.compare import diff_captures
from gateway.cli.replay.redact import redact
from gateway.cli.replay.run import replay
from gateway.core.errors import ConfigError
from gateway.core.recording import RawHistory
from gateway.core.secrets import register_secret
from gateway.diagnostics.capture.format import encode_capture, read_capture
from gateway.telemetry.log import log
from stress.fuzz.mutator import HEAD
from stress.offline import DECODERS, MAIN_ROUTES
from stress.recordings import capture_bytes, capture_of, recording_of, refused_recording
from tests.harness import samples as s
from tests.harness.offline import cut
from tests.simulators import Call, Reply

SECRET = "the-key-of-the-fuzzer"
# The first is refused, and its credentials are masked by the names of their fields.
TRAFFIC = [
    {"input": f"My key is {SECRET}.", "api_key": "a", "extra_headers": {"a": 'b"}'}, "top_p": 0.5},
    [{"type": "delta", "index": 0, "text": SECRET[:9]}, {"type": "delta", "index": 0, "text": SECRET[9:]}],
]


def sample_files():
    """A capture of a tool call on each route, with the protocols in turn."""
    body = {"input": [s.said("user", "Hi"), s.call("a"), s.output("a")], "tools": [s.WEATHER], "store": False}
    reply, protocols = Reply("So", reasoning="Hm", calls=[Call("weather", {"city": "Omsk"})]), list(DECODERS)
    return [
        json.loads(encode_capture(capture_of(route, protocols[number % len(protocols)], body, reply)))
        for number, route in enumerate(MAIN_ROUTES)
    ]


def redaction_inputs(files):
    """Without the parts that a replay writes anew, so that no mutation is spent on them. The last has every field."""
    files = copy.deepcopy(files)
    for file in files:
        file["reply"] = {}
        for exchange in file["upstream"]:
            exchange["request"].pop("body", None)
    full = copy.deepcopy(files[0]) | {
        "key": {"id": "key_a", "scopes": {}},
        "ignored_fields": ["ignored"],
        "history": [{"item": {"json": s.said("user", "Hi")}, "from_model": False}],
        "downloads": [{"content_type": "image/png", "base64": base64.b64encode(s.png()).decode()}],
        "remembered": {"call_form": {"0": "null"}},
    }
    picture = {"type": "input_image", "image_url": "https://127.0.0.1:1/a.png"}
    full["request"]["body"]["json"] |= {"input": [s.user(picture)], "previous_response_id": "resp_a"}
    upload = {"status": 200, "chunks": ['{"id":"file-a"}'], "complete": True}
    full["upstream"].insert(0, {"request": {"method": "POST", "url": "http://127.0.0.1:1/v1/files"}, "reply": upload})
    return [*files, full]


def check_build(data):
    """The bytes are a request, a stored item, a download and a provider's reply. The file can be read back."""
    size, mode, _ = data[:HEAD].ljust(HEAD)
    content = stream = data[HEAD:]
    if mode % 2:
        with suppress(ValueError, TypeError, RecursionError):
            stream = "".join(f"data: {json.dumps(each)}\n\n" for each in json.loads(content)).encode()
    register_secret(SECRET)
    served = recording_of(MAIN_ROUTES[0], content, cut(stream, size + 1))
    served.history, served.downloads = RawHistory([(content, True)], [content]), [("text/plain", content)]
    for recording in (served, refused_recording(content)):
        written = capture_bytes(recording)
        assert SECRET.encode() not in written
        assert encode_capture(_read(written)) == written


def check_file(data):
    """The file is refused with a message, or can be compared and written again."""
    with suppress(ConfigError):
        capture = _read(data[HEAD:])
        assert not diff_captures(capture, capture)
        encode_capture(capture)


def check_redact(data):
    """The file is refused with a message, or its redacted form can be read and replayed. Nothing connects."""
    connect = mock.Mock(side_effect=OSError)
    with (
        mock.patch("socket.socket.connect", connect),
        mock.patch("socket.getaddrinfo", connect),
        mock.patch.object(log, "error") as logged,  # The app logs an unexpected exception, and answers 500.
    ):
        redacted = None
        with suppress(ConfigError):
            redacted = asyncio.run(redact(_read(data[HEAD:]))).capture
        if redacted:
            capture = _read(encode_capture(redacted))
            diff_captures(capture, asyncio.run(replay(capture)).capture)
    assert not connect.called
    assert not logged.called, logged.call_args


def _read(content):
    (file := Path("capture.json")).write_bytes(content)
    return read_capture(file)
