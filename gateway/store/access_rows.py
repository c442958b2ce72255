"""Keys and usage as they are stored. This module does not import SQLAlchemy."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

Period = Literal["hour", "day", "week", "month"]
Interval = tuple[int, int]  # The start and the end of a period, in seconds since 1970.


class Budget(Struct, frozen=True, forbid_unknown_fields=True):
    tokens: int
    per: Period

    def period(self, now: float) -> Interval:
        """The start and the end of the calendar period, in UTC, that `now` is in."""
        hour = datetime.fromtimestamp(now, UTC).replace(minute=0, second=0, microsecond=0)
        day = hour.replace(hour=0)
        match self.per:
            case "hour":
                start, end = hour, hour + timedelta(hours=1)
            case "day":
                start, end = day, day + timedelta(days=1)
            case "week":
                start = day - timedelta(days=day.weekday())
                end = start + timedelta(days=7)
            case "month":
                start = day.replace(day=1)
                end = (start + timedelta(days=31)).replace(day=1)
        return int(start.timestamp()), int(end.timestamp())


class KeyPolicy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a key may do. An empty list or None means no limit."""

    aliases: tuple[str, ...] = ()
    endpoints: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    denied_tools: tuple[str, ...] = ()
    per_minute: int | None = None
    at_once: int | None = None
    budget: Budget | None = None


class ApiKey(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    digest: str  # The SHA-256 of the secret. The secret itself is not stored.
    terms: KeyPolicy
    created_at: int
    expires_at: int | None = None
    revoked_at: int | None = None
    spent: int = 0  # Tokens. They count against the budget's period that `spent_since` is in.
    spent_since: int = 0  # It never decreases, even when the budget gets another period.
    revision: int = 0
    previous_digest: str | None = None  # The digest of the old secret, after a rotation with an overlap.
    previous_expires_at: int | None = None

    @property
    def digests(self) -> tuple[str, ...]:
        return (self.digest, self.previous_digest) if self.previous_digest else (self.digest,)

    def accepts(self, digest: str, now: float) -> bool:
        return digest == self.digest or (digest == self.previous_digest and now < (self.previous_expires_at or 0))

    def state(self, now: float) -> Literal["active", "expired", "revoked"]:
        if self.revoked_at is not None:
            return "revoked"
        return "expired" if self.expires_at is not None and now >= self.expires_at else "active"

    def spent_in_current_period(self, now: float) -> int:
        start, end = self.terms.budget.period(now) if self.terms.budget else (0, 0)
        return self.spent if start <= self.spent_since < end else 0


class UsageRow(Struct, kw_only=True, gc=False):
    """One row of the usage log. None means that a value is unknown or does not apply."""

    at: int  # When the request ended, in milliseconds since 1970.
    id: str
    key: str | None
    endpoint: str
    alias: str | None = None
    route: str | None = None
    handler: str | None = None
    status: int
    finish: str | None
    error: str | None = None
    message: str | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    tools: str | None = None  # These three are JSON lists.
    rules: str | None = None
    tool_content: str | None = None
    queued_ms: int | None = None
    first_token_ms: int | None = None
    total_ms: int
    member: str | None = None  # If `alias` is a pool.
    refused: str | None = None  # See `GatewayError.refused`.


class UsageFilter(Struct, frozen=True, kw_only=True):
    """Selects rows of the usage log. The times are in seconds, and `until` is exclusive."""

    since: float | None = None
    until: float | None = None
    key: str | None = None
    alias: str | None = None
    failed: bool = False
    pooled: bool = False
    model: str | None = None  # An alias, a pool's member, or a name that was refused.
    code: str | None = None  # An error code, or an HTTP status.
    id: str | None = None  # The start of a request's id.
