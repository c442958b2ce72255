"""Decompresses an HTTP body by its `Content-Encoding`, up to a size limit."""

import gzip
import io
import sys
import zlib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODINGS = {"gzip": gzip.open, "x-gzip": gzip.open, "zstd": zstd.open}


def read_content_encoding(header: str) -> str | None:
    """None if the body is not compressed."""
    coding = header.strip().lower()
    return None if coding in ("", "identity") else coding


def decompress_body(body: bytes, coding: str, limit: int) -> bytes:
    """Stops just past `limit`. Raises `ValueError` for damaged data, or for a coding that is not in `CODINGS`."""
    try:
        with CODINGS[coding](io.BytesIO(body)) as file:  # type: ignore[operator]
            decompressed: bytes = file.read(limit + 1)
    except (KeyError, OSError, EOFError, zlib.error, zstd.ZstdError):
        raise ValueError("the body cannot be decompressed") from None
    return decompressed
