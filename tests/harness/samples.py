"""Small pieces of requests, and the files that others recorded."""

import base64
import functools
import io
import json
import os
import struct
import wave
import zlib
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"

WEATHER = {
    "type": "function",
    "name": "weather",
    "description": "Tells the weather.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
CLOCK = {"type": "function", "name": "clock", "parameters": {"type": "object", "properties": {}}}
DOCS = {"type": "namespace", "name": "mcp__docs", "description": "", "tools": [{**WEATHER, "name": "lookup"}]}
APPLY_PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "description": "Edits files.",
    "format": {"type": "grammar", "syntax": "lark", "definition": 'start: "*** Begin Patch" /.+/s "*** End Patch"'},
}
TOOL_SEARCH = {
    "type": "tool_search",
    "execution": "client",
    "description": "Finds tools.",
    "parameters": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
}
PATCH = '*** Begin Patch\n*** Add File: привет.py\n+print("a\\tb")\n*** End Patch\n'
ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
    "additionalProperties": False,
}


def user(*content):
    parts = [{"type": "input_text", "text": part} if isinstance(part, str) else part for part in content]
    return {"type": "message", "role": "user", "content": parts}


def said(role, text):
    return {"role": role, "content": text}


def call(call_id, name="weather", arguments='{"city":"Omsk"}', **fields):
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments, **fields}


def output(call_id, content="snow"):
    return {"type": "function_call_output", "call_id": call_id, "output": content}


def outputs_for(items, content="done"):
    """What a client would answer to the calls among these items."""
    answers = {
        "function_call": {"type": "function_call_output", "output": content},
        "custom_tool_call": {"type": "custom_tool_call_output", "output": content},
        "tool_search_call": {"type": "tool_search_output", "execution": "client", "tools": [DOCS]},
    }
    return [{**answers[item["type"]], "call_id": item["call_id"]} for item in items if item["type"] in answers]


def png(shade=0):
    """A real picture of one pixel."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)
    pixels = zlib.compress(bytes([0, shade]))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def picture(kind, size=(4, 3), colour="red"):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, kind)
    return file.getvalue()


@functools.cache
def pdf(title="a"):
    file = io.BytesIO()
    Image.new("1", (8, 8)).save(file, "PDF", title=title)
    return file.getvalue()


def wav():
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(160))
    return file.getvalue()


def data_url(data, mime):
    return f"data:{mime};base64,{base64.b64encode(data).decode()}"


def image(data=None, mime="image/png", **fields):
    return {"type": "input_image", "image_url": data_url(data or png(), mime), **fields}


def shared_files(pattern):
    """Parameters for the outside files that match. Without that folder the test is skipped, and in CI it fails."""
    files = sorted(SHARED.glob(pattern))
    return [pytest.param(file, id=file.stem) for file in files] or [pytest.param(SHARED / pattern, id="missing")]


def read_shared(file):
    file = SHARED / file
    if not file.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"the outside test file {file.name} is not beside the checkout"
        )
    return json.loads(file.read_text(encoding="utf-8"))
