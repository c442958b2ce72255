"""The values that go into the store and come out of it."""

from collections.abc import Sequence

from msgspec import Struct

RESPONSE, CONVERSATION = "resp", "conv"  # The kinds of object. Each is also the prefix of its ids.
NEVER = 253_402_300_800  # The expiry of what is kept until it is deleted: the year 10000, in seconds.


class StoredItem(Struct, frozen=True):
    id: str
    body: bytes  # A JSON object with that id.
    output: bool  # The model wrote it in the turn that stored it.


class Parent(Struct, frozen=True):
    """The response or conversation that a turn continues, and its size when the turn read it."""

    id: str
    size: int


class StoredObject(Struct, frozen=True):
    body: bytes
    size: int
    lease_until: float | None  # When its job's lease ends. None if no job is running.


class NewResponse(Struct, frozen=True):
    id: str
    parent: Parent | None
    inherited: Sequence[StoredItem]  # Its history. It is copied only if the response that it continues was purged.
    inputs: Sequence[StoredItem]


class Claim(Struct, frozen=True):
    """The request that holds an Idempotency-Key, and its reply once there is one."""

    fingerprint: bytes
    claimant: str
    rules: str | None
    reply: bytes | None
