"""The queries on keys. A key's row is never deleted. Its id never changes, since it names the owner of its data."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection, case, func, select, update

from gateway.store.access_rows import ApiKey, Interval, KeyPolicy
from gateway.store.backends import upsert
from gateway.store.errors import StoreError
from gateway.store.migrations.m004_key_changes import keys

Spending = Mapping[tuple[str, Interval], int]  # Tokens, by a key's id and a period.


def add(connection: Connection, key: ApiKey) -> bool:
    """Return False if the name belongs to another key that is not revoked."""
    row = msgspec.structs.asdict(key) | {"terms": msgspec.json.encode(key.terms).decode()}
    return bool(connection.scalar(upsert(connection, keys).values(row).on_conflict_do_nothing().returning(keys.c.id)))


def revoke(connection: Connection, name: str, now: int) -> bool:
    change = update(keys).where(keys.c.name == name, keys.c.revoked_at.is_(None)).values(revoked_at=now)
    return bool(connection.execute(change).rowcount)


def change(connection: Connection, name: str, changes: Mapping[str, Any], now: float) -> ApiKey | None:
    """`changes` has fields of `KeyPolicy`, or `expires_at`. Return None if the key is unknown or revoked."""
    if (row := _lock_and_read_row(connection, name)) is None:
        return None
    try:
        msgspec.json.decode(row["terms"], type=KeyPolicy)
    except msgspec.ValidationError:
        raise StoreError(
            "a newer version of the gateway set this key's limits. Use that version.", permanent=True
        ) from None
    key, policy_changes = _key_from_row(row), dict(changes)
    expires_at = policy_changes.pop("expires_at", key.expires_at)
    policy = msgspec.structs.replace(key.terms, **policy_changes)
    since = key.spent_since
    if policy.budget and key.spent_in_current_period(now):
        since = max(since, policy.budget.period(now)[0])  # What was spent also counts against a shorter period.
    return _update_row(
        connection, row, terms=msgspec.json.encode(policy).decode(), expires_at=expires_at, spent_since=since
    )


def rotate(connection: Connection, name: str, digest: str, overlap_until: int | None) -> ApiKey | None:
    """Give the key a new secret. Return None if the key is unknown or revoked."""
    if (row := _lock_and_read_row(connection, name)) is None:
        return None
    previous = row["digest"] if overlap_until else None
    return _update_row(connection, row, digest=digest, previous_digest=previous, previous_expires_at=overlap_until)


def list_all(connection: Connection) -> list[ApiKey]:
    rows = connection.execute(select(keys).order_by(keys.c.name, keys.c.created_at)).mappings()
    return [_key_from_row(dict(row)) for row in rows]


def version(connection: Connection) -> int:
    """A number that increases whenever a key is created, changed or revoked."""
    changes = func.count() + func.count(keys.c.revoked_at) + func.coalesce(func.sum(keys.c.revision), 0)
    return int(connection.execute(select(changes).select_from(keys)).scalar_one())


def spend(connection: Connection, spending: Spending) -> None:
    # Every process locks the rows in the same order. Otherwise two replicas could deadlock.
    for (key_id, (start, end)), tokens in sorted(spending.items()):
        is_new_period = keys.c.spent_since < start
        total = case((is_new_period, tokens), else_=keys.c.spent + tokens)
        since = case((is_new_period, start), else_=keys.c.spent_since)
        current = (keys.c.id == key_id, keys.c.spent_since < end)
        connection.execute(update(keys).where(*current).values(spent=total, spent_since=since))


def spent(connection: Connection, key_ids: Collection[str]) -> dict[str, tuple[int, int]]:
    """The start of each key's latest period, and the tokens spent in it."""
    if not key_ids:
        return {}
    rows = connection.execute(select(keys.c.id, keys.c.spent_since, keys.c.spent).where(keys.c.id.in_(key_ids)))
    return {key_id: (since, tokens) for key_id, since, tokens in rows}


def _lock_and_read_row(connection: Connection, name: str) -> dict[str, Any] | None:
    query = select(keys).where(keys.c.name == name, keys.c.revoked_at.is_(None)).with_for_update()
    row = connection.execute(query).mappings().first()
    return dict(row) if row else None


def _update_row(connection: Connection, row: dict[str, Any], **values: object) -> ApiKey:
    values["revision"] = row["revision"] + 1
    connection.execute(update(keys).where(keys.c.id == row["id"]).values(values))
    return _key_from_row(row | values)


def _key_from_row(row: dict[str, Any]) -> ApiKey:
    try:
        return ApiKey(**{**row, "terms": msgspec.json.decode(row["terms"], type=KeyPolicy)})
    except msgspec.ValidationError:
        # A newer version set a limit that this one cannot enforce. Only this key is refused, as if it had expired.
        return ApiKey(**{**row, "terms": KeyPolicy(), "expires_at": 0})
