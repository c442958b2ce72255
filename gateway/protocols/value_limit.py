"""The limit on the number of JSON values in a request body.

The size limit alone is not enough. `{},` takes 3 bytes in a body and about 70 in memory, and the event loop is blocked
while each value is decoded. So the values are counted on the raw bytes, before anything is decoded.
"""

from gateway.core.errors import ErrorCode, GatewayError

MAX_VALUES = 500_000  # An item of a coding agent's history has about 10 values.

_CHUNK_SIZE = 2**16
_WHITESPACE = b" \t\r\n"
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in b",[{")


def check_value_count(body: bytes) -> None:
    if has_more_values(body, MAX_VALUES):
        message = (
            f"The request has more than {MAX_VALUES:,} JSON values (objects, arrays, strings, numbers and so on). "
            "Compact the conversation, or send fewer items or smaller tool schemas."
        )
        raise GatewayError(ErrorCode.INVALID_REQUEST, message, status=413)


def has_more_values(body: bytes, limit: int, chunk_size: int = _CHUNK_SIZE) -> bool:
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
