"""Where the store is, and how long it keeps a response."""

from dataclasses import dataclass, field
from pathlib import Path

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.variables import Var

_DAY = 24 * 3600
_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")


@dataclass(frozen=True, slots=True)
class StoreSettings:
    data_dir: Path | None = None  # None means the user's data folder.
    url: str | None = field(default=None, repr=False)  # For PostgreSQL. It may contain a password.
    retention: float | None = Var.GATEWAY_RETENTION_DAYS.default * _DAY  # In seconds. None is forever.
    delete_expired: bool = Var.GATEWAY_DELETE_EXPIRED.default
    # How long a transaction may wait for a lock, for a connection or in the queue.
    timeout: float = Var.GATEWAY_DATABASE_TIMEOUT_SECONDS.default

    @property
    def folder(self) -> Path:
        if self.data_dir:
            return self.data_dir
        from platformdirs import user_data_path

        return user_data_path("responses-gateway", appauthor=False)

    @property
    def file(self) -> Path:
        return self.folder / "gateway.sqlite3"

    def is_shared(self, workers: int) -> bool:
        """Whether other processes may use this store too: more workers, or replicas on PostgreSQL."""
        return workers > 1 or bool(self.url)


def read_store_settings(environment: Environment) -> StoreSettings:
    folder, url = Var.GATEWAY_DATA_DIR.read(environment), Var.GATEWAY_DATABASE_URL.read(environment)
    if url and url.partition("://")[0] not in _SCHEMES:
        raise ConfigError("GATEWAY_DATABASE_URL must start with postgresql://. For SQLite, set only GATEWAY_DATA_DIR.")
    return StoreSettings(
        data_dir=Path(folder).expanduser().absolute() if folder else None,
        url=url,
        retention=Var.GATEWAY_RETENTION_DAYS.read(environment) * _DAY or None,
        delete_expired=Var.GATEWAY_DELETE_EXPIRED.read(environment),
        timeout=Var.GATEWAY_DATABASE_TIMEOUT_SECONDS.read(environment),
    )
