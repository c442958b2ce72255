"""One row for each process of a gateway, with the counters that it shares with the other processes."""

import time

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from gateway.store.migrations.m002_team import processes

_LOCK = 0x6777_7065_6572  # An advisory lock id. Any number that no other program uses will do.
_ALL = select(processes)
_RENEW = update(processes).where(processes.c.id == bindparam("process"))


def lock(connection: Connection, lease: float) -> float:
    """Block the other processes until this transaction ends. Return the time by a clock that they all share."""
    if connection.dialect.name == "sqlite":
        return time.time()  # A writer already locks the whole file, and all processes run on this machine.
    # Without this timeout, a replica that froze here would keep the lock until its connection timed out.
    timeout = f"set_config('idle_in_transaction_session_timeout', '{round(lease * 500)}', true)"
    connection.exec_driver_sql(f"SELECT {timeout}, pg_advisory_xact_lock({_LOCK})")
    return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())


def list_all(connection: Connection) -> list[tuple[str, float, str]]:
    """Each process's id, the end of its lease, and its counters as JSON."""
    return [(process, alive_until, counters) for process, alive_until, counters in connection.execute(_ALL)]


def put(connection: Connection, process: str, alive_until: float, counters: str) -> None:
    row = {"alive_until": alive_until, "tally": counters}
    if not connection.execute(_RENEW, {"process": process, **row}).rowcount:
        connection.execute(insert(processes).values(id=process, **row))


def remove(connection: Connection, process: str) -> None:
    connection.execute(delete(processes).where(processes.c.id == process))
