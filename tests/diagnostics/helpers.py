"""Reads what a gateway has captured, and finds text in it however that is encoded."""

import asyncio
import base64
import json
import re
import zlib
from contextlib import suppress

from gateway.cli.replay.compare import diff_captures
from gateway.cli.replay.run import replay
from gateway.diagnostics.capture.format import read_capture
from tests.harness.gateway import eventually

CAPTURE_ALL = {"GATEWAY_CAPTURE": "all"}


def flush(gateway):
    """Waits until the failures of all finished requests are in the database."""
    eventually(lambda: not gateway.pipeline.routes.in_flight())
    gateway.run(gateway.app.services.failures.flush())


def captured(gateway, answer):
    """The file of this reply, or of this request id."""
    request_id = answer if isinstance(answer, str) else getattr(answer, "http", answer).headers["x-request-id"]
    path = gateway.app.captures.path / f"{request_id}.json"
    eventually(path.exists)
    return path


def replay_diff(path):
    capture = read_capture(path)
    return "\n".join(diff_captures(capture, asyncio.run(replay(capture)).capture))


def all_texts(text, depth=0):
    """The text, and everything inside it that is escaped, in base64, or compressed."""
    yield text
    if depth > 4:
        return
    if "\\u" in text:
        yield re.sub(r"\\+u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), text)
    for encoded in set(re.findall(r"gw1[_/]([\w+/-]+)", text, re.ASCII) + re.findall(r"[\w+/-]{12,}", text, re.ASCII)):
        with suppress(ValueError):
            yield from _decoded_texts(base64.b64decode(encoded + "==", b"-_"), depth + 1)


def _decoded_texts(data, depth):
    yield from all_texts(data.decode(errors="ignore"), depth)
    for start in re.finditer(rb"\x78[\x01\x9c]", data):
        with suppress(zlib.error):
            yield from _decoded_texts(zlib.decompressobj().decompress(data[start.start() :]), depth + 1)


def texts_of_capture(path):
    """Also each upstream reply as a whole, since a read may end inside a word."""
    replies = [b"".join(each.reply.read_chunks()).decode(errors="ignore") for each in read_capture(path).upstream]
    return "\n".join(all_texts("\n".join([path.read_text(encoding="utf-8"), *replies])))


def edit(path, change):
    fields = json.loads(path.read_bytes())
    change(fields)
    path.write_text(json.dumps(fields))
