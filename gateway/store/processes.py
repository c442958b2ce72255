"""The rows in which the processes of one gateway tell each other what they hold."""

import time

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from gateway.store.migrations.m002_team import processes

_LOCK = 0x6777_7065_6572  # Any number that no other program takes.
_ALL = select(processes)
_RENEW = update(processes).where(processes.c.id == bindparam("process"))


def lock(connection: Connection, lease: float) -> float:
    """Keeps the others out until this transaction ends. Gives the time by the one clock that they all can read."""
    if connection.dialect.name == "sqlite":
        return time.time()  # A writer has the file to itself, and all its users are on this machine.
    # Or a replica that froze here would keep the lock until its connection timed out.
    timeout = f"set_config('idle_in_transaction_session_timeout', '{round(lease * 500)}', true)"
    connection.exec_driver_sql(f"SELECT {timeout}, pg_advisory_xact_lock({_LOCK})")
    return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())


def every(connection: Connection) -> list[tuple[str, float, str]]:
    """Each one's id, the end of its lease and its tally."""
    return [(process, alive_until, tally) for process, alive_until, tally in connection.execute(_ALL)]


def put(connection: Connection, process: str, alive_until: float, tally: str) -> None:
    row = {"alive_until": alive_until, "tally": tally}
    if not connection.execute(_RENEW, {"process": process, **row}).rowcount:
        connection.execute(insert(processes).values(id=process, **row))


def forget(connection: Connection, process: str) -> None:
    connection.execute(delete(processes).where(processes.c.id == process))
