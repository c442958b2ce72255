"""The record of one request, and the refusal that a broken rule raises."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from .seen import Seen


@dataclass
class Exchange:
    method: str
    path: str
    query: Mapping = field(repr=False)
    headers: Mapping = field(repr=False)  # names in any case
    raw: bytes = field(default=b"", repr=False)
    body: object = field(default=None, repr=False)  # None unless it is JSON
    status: int | None = None
    refusal: str | None = None  # the message of the rule that it broke
    seen: Seen | None = field(default=None, repr=False)  # None if it was refused before it was understood
    opened_at: float = field(default_factory=time.monotonic, repr=False)
    closed_at: float | None = None  # when the client hung up, if it did so before the reply was complete


class Refusal(Exception):
    """An error reply. `details` are for the provider's error body."""

    def __init__(self, status, message, *, headers=None, **details):
        super().__init__(message)
        self.status, self.message, self.headers, self.details = status, message, headers or {}, details


def require(condition, message, status=400, **details):
    if not condition:
        raise Refusal(status, message, **details)
