"""Filler that has the form of a text or a file, and nothing of its content."""

import io
import re
import string
from collections.abc import Collection

from gateway.providers.openai_chat.llamacpp import PROBE_TOOL_NAME

_PUNCTUATION = '{}[]":,.-+\\'  # That of JSON, and the marks at the start of a patch's lines.
_TABLE = {code: "x" for code in range(128) if chr(code) not in _PUNCTUATION + " \t\r\n"} | dict.fromkeys(
    map(ord, string.digits), "1"
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_SPACE_BETWEEN_WORDS = re.compile(r"(?<=\w) (?=\w)")  # The lengths of words would tell much about a text.
# The syntax that the gateway reads inside a text.
_SYNTAX = re.compile(
    r"""(?P<code_point>\\u[0-9a-fA-F]{4}) | \\[nrtbf"\\/]
    | (?<=[:,\[\s])(?:true|false|null)(?=\s{0,16}[,\]}]) | (?<=\d)[eE](?=[+-]?\d{1,3}[\s,\]}])
    | </?(?:think|tool_call|function|parameter|arg_key|arg_value)> | <(?:function|parameter)= | to=functions\.
    | </?[|\uff5c\u2016]{1,2}DSML[|\uff5c\u2016]{1,2}\ ?(?:(?:invoke|parameter)(?:\ name=|>)|tool_calls>)
    | <\|(?:channel|constrain|message|call)\|> | (?<=")> | (?<=\w)>(?=\s{0,8}<)
    | ```(?:json)? | @@ | \[sources=\[[\d,\ ]{1,150}\]\]
    | \*\*\*\ (?:(?:Begin|End)\ Patch|(?:Add|Update|Delete)\ File:|Move\ to:|End\ of\ File)
    | <(?:img\ src|div\ data-model-id)="[0-9a-f-]{36}"(?:\ fuse="true")?\ ?/?> | """
    + re.escape(PROBE_TOOL_NAME),
    re.VERBOSE,
)
# Where a name can be: a whole JSON string, or the start of a tool call that a model wrote as text.
_NAME = re.compile(r'(?<=")[^"\\]{1,128}(?=")')
_CALLED_NAME = re.compile(r"(?:<tool_call>|<function=|to=functions\.)\s{0,8}([\w.:-]{1,200})")
_SIGNATURES = re.compile(rb"%PDF-|RIFF....WAVE|ID3|OggS|fLaC|PK\x03\x04|\xd0\xcf\x11\xe0|\xff[\xf2\xf3\xfb]", re.DOTALL)
_PICTURE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def make_text_filler(text: str, names: Collection[str] = ()) -> str:
    """It has the text's length, and is valid JSON if the text is. `names` stay where they are used as names."""
    filler = _NOT_ASCII.sub("ж", _SPACE_BETWEEN_WORDS.sub("x", text).translate(_TABLE))
    kept = [(match.start(), r"\u0436" if match["code_point"] else match[0]) for match in _SYNTAX.finditer(text)]
    kept += [(match.start(), match[0]) for match in _NAME.finditer(text) if match[0] in names]
    kept += [(match.start(1), match[1]) for match in _CALLED_NAME.finditer(text) if match[1] in names]
    pieces, position = [], 0
    for start, piece in sorted(kept):
        if start >= position:
            pieces += [filler[position:start], piece]
            position = start + len(piece)
    return "".join([*pieces, filler[position:]])


def make_file_filler(content: bytes, number: int) -> bytes:
    """A tiny file of the same type. Files with different numbers differ."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=_PICTURE_FORMATS) as original:
            picture_format = original.format
    except (OSError, ValueError, Image.DecompressionBombError):
        signature = _SIGNATURES.match(content)
        return (signature[0] if signature else b"") + f"filler {number}".encode()
    picture = io.BytesIO()
    Image.new("L", (8 + number % 64, 8 + number // 64)).save(picture, picture_format)
    return picture.getvalue()
