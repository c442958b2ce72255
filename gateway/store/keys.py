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
    """False if a key that is not revoked has its name."""
    row = msgspec.structs.asdict(key) | {"terms": msgspec.json.encode(key.terms).decode()}
    return bool(connection.scalar(upsert(connection, keys).values(row).on_conflict_do_nothing().returning(keys.c.id)))


def revoke(connection: Connection, name: str, now: int) -> bool:
    change = update(keys).where(keys.c.name == name, keys.c.revoked_at.is_(None)).values(revoked_at=now)
    return bool(connection.execute(change).rowcount)


def change(connection: Connection, name: str, changes: Mapping[str, Any], now: float) -> ApiKey | None:
    """`changes` has fields of `KeyPolicy`, or `expires_at`. None if no key that is not revoked has the name."""
    if (row := _locked_row(connection, name)) is None:
        return None
    try:
        msgspec.json.decode(row["terms"], type=KeyPolicy)
    except msgspec.ValidationError:
        raise StoreError("a newer version of the gateway set this key's terms. Use that one.", permanent=True) from None
    key, new_terms = _key_of(row), dict(changes)
    expires_at = new_terms.pop("expires_at", key.expires_at)
    terms = msgspec.structs.replace(key.terms, **new_terms)
    since = key.spent_since
    if terms.budget and key.spent_by(now):
        since = max(since, terms.budget.period(now)[0])  # What was spent also counts against a shorter period.
    return _revise(connection, row, terms=msgspec.json.encode(terms).decode(), expires_at=expires_at, spent_since=since)


def rotate(connection: Connection, name: str, digest: str, overlap_until: int | None) -> ApiKey | None:
    """Gives the key a new secret. None if no key that is not revoked has the name."""
    if (row := _locked_row(connection, name)) is None:
        return None
    previous = row["digest"] if overlap_until else None
    return _revise(connection, row, digest=digest, previous_digest=previous, previous_expires_at=overlap_until)


def list_all(connection: Connection) -> list[ApiKey]:
    rows = connection.execute(select(keys).order_by(keys.c.name, keys.c.created_at)).mappings()
    return [_key_of(dict(row)) for row in rows]


def version(connection: Connection) -> int:
    """It grows whenever a key is made, changed or revoked."""
    changes = func.count() + func.count(keys.c.revoked_at) + func.coalesce(func.sum(keys.c.revision), 0)
    return int(connection.execute(select(changes).select_from(keys)).scalar_one())


def spend(connection: Connection, spending: Spending) -> None:
    # In one order everywhere, or two replicas could deadlock.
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


def _locked_row(connection: Connection, name: str) -> dict[str, Any] | None:
    query = select(keys).where(keys.c.name == name, keys.c.revoked_at.is_(None)).with_for_update()
    row = connection.execute(query).mappings().first()
    return dict(row) if row else None


def _revise(connection: Connection, row: dict[str, Any], **values: object) -> ApiKey:
    values["revision"] = row["revision"] + 1
    connection.execute(update(keys).where(keys.c.id == row["id"]).values(values))
    return _key_of(row | values)


def _key_of(row: dict[str, Any]) -> ApiKey:
    try:
        return ApiKey(**{**row, "terms": msgspec.json.decode(row["terms"], type=KeyPolicy)})
    except msgspec.ValidationError:
        # A later version set a term that this one cannot enforce. That key alone is refused here, as if expired.
        return ApiKey(**{**row, "terms": KeyPolicy(), "expires_at": 0})
