"""Checks the file that a hosted tool made. A client must not get a damaged one as a successful result."""

import binascii
import re

from gateway.core.errors import protocol_error

_DATA_URL_START = re.compile(r"\Adata:[\w.+/-]{0,100};base64,")


def to_standard_base64(data: str) -> str:
    """Also takes a data URL, line breaks, the URL-safe alphabet and missing padding, which lose nothing."""
    digits = "".join(_DATA_URL_START.sub("", data).split()).rstrip("=").replace("-", "+").replace("_", "/")
    try:
        content = binascii.a2b_base64(digits + "=" * (-len(digits) % 4), strict_mode=True)
    except ValueError:
        raise protocol_error("a generated file is not valid base64") from None
    return binascii.b2a_base64(content, newline=False).decode()
