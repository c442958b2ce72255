"""zlib for state that clients send back. That is untrusted input, so its size after decompression is limited."""

import zlib

MAX_RATIO = 16


def compress(data: bytes) -> bytes:
    """Data that would shrink too much for `decompress` to accept it is stored without compression."""
    compressed = zlib.compress(data)
    return compressed if len(data) < MAX_RATIO * len(compressed) else zlib.compress(data, level=0)


def decompress(data: bytes) -> bytes:
    """Returns empty bytes if the data is damaged or expands beyond the limit."""
    decompressor = zlib.decompressobj()
    try:
        result = decompressor.decompress(data, MAX_RATIO * len(data))
    except zlib.error:
        return b""
    return result if decompressor.eof else b""
