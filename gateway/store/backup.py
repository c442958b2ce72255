"""Copying a SQLite store while it is in use. The store is not opened as a `Database`, which would migrate it."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from gateway.core.errors import ConfigError

_SIDE_FILES = ("-wal", "-shm", "-journal")


def back_up(source: Path, target: Path, *, timeout: float, overwrite: bool = False) -> None:
    """`target` is changed only once the copy is complete, checked and on disk. Only its owner can read it."""
    try:
        source, target = source.resolve(), target.resolve()
        _check_backup_paths(source, target, overwrite)
        with tempfile.TemporaryDirectory(prefix=".gateway-backup-", dir=target.parent) as folder:
            copy = Path(folder, "copy")
            copy.touch(0o600)
            _copy_and_verify(source, copy, timeout)
            if not overwrite:
                target.touch(0o600, exist_ok=False)  # Another backup may have taken the name meanwhile.
            os.replace(copy, target)
    except OSError as error:
        raise ConfigError(f"Cannot back up {source} to {target}: {error.strerror}. Check both paths.") from None
    except sqlite3.Error as error:
        raise ConfigError(f"Cannot back up {source} to {target}: {error}. No backup was made.") from None


def _check_backup_paths(source: Path, target: Path, overwrite: bool) -> None:
    if not source.is_file():
        raise ConfigError(f"There is no database at {source}. Set GATEWAY_DATA_DIR to the value that the gateway uses.")
    if target in _sqlite_side_files(source) or (target.exists() and target.samefile(source)):
        raise ConfigError(f"{target} is a file of the database itself. Choose another name.")
    if target.exists() and not target.is_file():
        raise ConfigError(f"{target} is not a file. Give a file name, such as backup.sqlite3.")
    if target.exists() and not overwrite:
        raise ConfigError(f"{target} already exists. Choose another name, or add --force to replace it.")
    for side_file in _sqlite_side_files(target):
        # SQLite would apply its content to the copy.
        if side_file.exists() and side_file.stat().st_size:
            raise ConfigError(f"{side_file} belongs to another database of that name. Choose another name.")


def _sqlite_side_files(database: Path) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in _SIDE_FILES]


def _copy_and_verify(source: Path, target: Path, timeout: float) -> None:
    with (
        closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", timeout=timeout, uri=True)) as original,
        closing(sqlite3.connect(target)) as copy,
    ):
        # This read takes the snapshot to copy, and blocks no writer. Without it, `backup` waits for a lock forever.
        original.execute("BEGIN")
        if not original.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            raise ConfigError(f"{source} is empty. Set GATEWAY_DATA_DIR to the value that the gateway uses.")
        original.backup(copy)
        original.execute("ROLLBACK")
        if copy.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise ConfigError(f"{source} is damaged, so no backup was made. Restore an earlier backup.")
