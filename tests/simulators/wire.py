"""JSON, event frames, ids and token counts, as every provider makes them."""

import base64
import hashlib
import json
import random
import string
from dataclasses import dataclass


@dataclass
class Stream:
    """A streamed reply, in the parts that faults rearrange. Each frame is a string."""

    content: list[str]
    ending: list[str]  # from the finish reason to the terminal marker
    error: list[str]  # how this provider fails in mid-stream
    stray: str  # a text frame, for sending where none belongs
    malformed: str = 'data: {"broken": \n\n'
    content_type: str = "text/event-stream"


DONE = "data: [DONE]\n\n"


def dumps(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def loads(text, default=None):
    """The value of strict JSON text, which has no NaN, or else `default`."""
    try:
        return json.loads(text, parse_constant=int)
    except (ValueError, RecursionError):
        return default


def is_json(text):
    return loads(text, default=...) is not ...


def encode(text):
    # Half a surrogate pair has no UTF-8 form, and its escape happens to be JSON's too.
    return text.encode(errors="backslashreplace")


def sse(data, event=None):
    return (f"event: {event}\n" if event else "") + f"data: {dumps(data)}\n\n"


def present(**fields):
    """A dict of those fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def fragments(text, size=7):
    return [text[start : start + size] for start in range(0, len(text), size)]


def new_id(prefix="", length=24):
    return prefix + "".join(random.choices(string.ascii_letters + string.digits, k=length))


def new_secret(size=64):
    """Stands in for a signature or a ciphertext."""
    return base64.b64encode(random.randbytes(size)).decode()


def decode_base64(text):
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        return None


def count_tokens(text):
    return -(-len(text) // 4)


def embed(text, dimensions):
    """The same vector for the same text, in numbers that survive a trip through 32-bit floats."""
    return [(byte - 128) / 128 for byte in hashlib.shake_128(encode(text)).digest(dimensions)]
