"""The queries on keys. A key's row is never deleted, and only its revocation and its spending change."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection, case, func, select, update

from gateway.store.backends import upsert
from gateway.store.migrations.m002_team import keys
from gateway.store.team_rows import Key, Terms

Spending = Mapping[tuple[str, int], int]  # Tokens, by a key's id and the start of a period.


def add(connection: Connection, key: Key) -> bool:
    """False if a key that is not revoked has its name."""
    row = msgspec.structs.asdict(key) | {"terms": msgspec.json.encode(key.terms).decode()}
    return bool(connection.scalar(upsert(connection, keys).values(row).on_conflict_do_nothing().returning(keys.c.id)))


def revoke(connection: Connection, name: str, now: int) -> bool:
    change = update(keys).where(keys.c.name == name, keys.c.revoked_at.is_(None)).values(revoked_at=now)
    return bool(connection.execute(change).rowcount)


def every(connection: Connection) -> list[Key]:
    rows = connection.execute(select(keys).order_by(keys.c.name, keys.c.created_at)).mappings()
    return [_key_of(dict(row)) for row in rows]


def edition(connection: Connection) -> int:
    """It grows whenever a key is made or revoked."""
    return connection.execute(select(func.count() + func.count(keys.c.revoked_at)).select_from(keys)).scalar_one()


def spend(connection: Connection, spending: Spending) -> None:
    # In one order everywhere, or two replicas could deadlock.
    for (key_id, since), tokens in sorted(spending.items()):
        total = case((keys.c.spent_since == since, keys.c.spent + tokens), else_=tokens)
        current = (keys.c.id == key_id, keys.c.spent_since <= since)
        connection.execute(update(keys).where(*current).values(spent=total, spent_since=since))


def spent(connection: Connection, key_ids: Collection[str]) -> dict[str, tuple[int, int]]:
    """The start of each key's latest period, and the tokens spent in it."""
    if not key_ids:
        return {}
    rows = connection.execute(select(keys.c.id, keys.c.spent_since, keys.c.spent).where(keys.c.id.in_(key_ids)))
    return {key_id: (since, tokens) for key_id, since, tokens in rows}


def _key_of(row: dict[str, Any]) -> Key:
    try:
        return Key(**{**row, "terms": msgspec.json.decode(row["terms"], type=Terms)})
    except msgspec.ValidationError:
        # A later version set a term that this one cannot enforce. That key alone is refused here, as if expired.
        return Key(**{**row, "terms": Terms(), "expires_at": 0})
