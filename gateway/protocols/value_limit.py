"""The limits on a request body's number of JSON values, and on its text that is not ASCII.

The size limit alone is not enough. `{},` takes 3 bytes in a body and about 70 in memory, and the event loop is blocked
while each value is decoded. So the values are counted on the raw bytes, before anything is decoded.
"""

import re
from collections.abc import Iterable

from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.settings import MEGABYTE

MAX_VALUES = 150_000  # An item of a coding agent's history has about 10 values.
MAX_SCHEMA_VALUES = 50_000  # A tool has about 50 values. Each is rewritten for the provider, which is slow.
MAX_SCHEMA_BYTES = 4 * MEGABYTE
# One emoji makes Python use four bytes for every character of its string. Attachments are base64, and do not count.
MAX_NON_ASCII_TEXT = 24 * MEGABYTE

_CHUNK_SIZE = 2**16
_WHITESPACE = b" \t\r\n"
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in b",[{")
_WIDE_ESCAPE = re.compile(rb"\\u(?!00)")


def check_body_limits(body: bytes, max_values: int = MAX_VALUES) -> None:
    if has_more_json_values_than(body, max_values):
        message = (
            f"The request has more than {max_values:,} JSON values (objects, arrays, strings, numbers and so on). "
            "Compact the conversation, or send fewer items or smaller tool schemas."
        )
        raise GatewayError(ErrorCode.INVALID_REQUEST, message, status=413)
    if len(body) > MAX_NON_ASCII_TEXT and non_ascii_text_size(body) > MAX_NON_ASCII_TEXT:
        message = (
            f"The request has more than {MAX_NON_ASCII_TEXT // MEGABYTE} MB of text in strings that are not ASCII. "
            "Compact the conversation, or send less text."
        )
        raise GatewayError(ErrorCode.INVALID_REQUEST, message, status=413)


def check_schema_size_limits(schemas: Iterable[bytes | None]) -> None:
    joined = b",".join(filter(None, schemas))
    if len(joined) > MAX_SCHEMA_BYTES or has_more_json_values_than(joined, MAX_SCHEMA_VALUES):
        message = (
            f"The schemas of the tools and of the output have more than {MAX_SCHEMA_VALUES:,} JSON values "
            f"or {MAX_SCHEMA_BYTES // MEGABYTE} MB in all. Offer fewer tools, or simplify their schemas."
        )
        raise GatewayError(ErrorCode.INVALID_REQUEST, message, status=413)


def non_ascii_text_size(body: bytes, chunk_size: int = _CHUNK_SIZE) -> int:
    """The size of the strings that have a byte outside ASCII, or the escape of a character above U+00FF."""
    if body.isascii() and not (b"\\" in body and _WIDE_ESCAPE.search(body)):
        return 0
    total = size = 0
    counts = False  # Whether the current string has had such a character so far.
    position = 0
    while position < len(body):
        chunk = body[position : position + chunk_size]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            if (cut_escape := chunk.find(b"\\", -3)) > 0:
                chunk = chunk[:cut_escape]  # The next chunk starts with it.
        position += len(chunk)
        for index, piece in enumerate(chunk.split(b'"')):
            if index:
                total, size, counts = total + size * counts, 0, False
            size += len(piece)
            counts = counts or not piece.isascii() or (b"\\" in piece and bool(_WIDE_ESCAPE.search(piece)))
    return total + size * counts


def has_more_json_values_than(body: bytes, limit: int, chunk_size: int = _CHUNK_SIZE) -> bool:
    """Whether the JSON text has more than `limit` values. The keys of objects are not counted.

    Outside strings, each comma adds one value, and so does each opening bracket of a container that is not empty.
    """
    if len(body) <= 2 * limit:  # Each value except the last needs at least one byte and a separator.
        return False
    if len(body.translate(None, _OTHER_BYTES)) < limit:  # Under the limit even if the text in strings is counted.
        return False
    values, quotes, position, previous_byte = 1, 0, 0, b""
    while position < len(body):
        chunk = body[position : position + chunk_size]
        position += chunk_size
        if b'"' not in chunk and quotes % 2 and not chunk.endswith(b"\\"):
            continue  # The middle of a long string, such as an image.
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
            position += chunk.endswith(b"\\")  # The escaped character is the first byte of the next chunk.
        pieces = chunk.split(b'"')
        # A quote is left in place of each string, so that `["a"]` does not look empty.
        outside_strings = [b"", *pieces[1::2]] if quotes % 2 else pieces[::2]
        structure = b'"'.join(outside_strings).translate(None, _WHITESPACE)
        quotes += len(pieces) - 1
        values += structure.count(b",") + structure.count(b"[") + structure.count(b"{")
        structure = previous_byte + structure
        values -= structure.count(b"[]") + structure.count(b"{}")
        previous_byte = structure[-1:]
        # The last bracket may still turn out to be empty. A value and its key have at most four quotes.
        if values - (previous_byte in (b"[", b"{")) > limit or quotes > 4 * limit:
            return True
    return False
