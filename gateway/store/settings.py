"""Where the store is, and how long it keeps a response."""

from dataclasses import dataclass, field
from pathlib import Path

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError

_DAY = 24 * 3600
_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")


@dataclass(frozen=True, slots=True)
class StoreSettings:
    data_dir: Path | None = None  # None is the user's data folder.
    url: str | None = field(default=None, repr=False)  # Of a PostgreSQL database. It may hold a password.
    retention: float | None = 30 * _DAY  # In seconds. None is for good.
    patience: float = 10.0  # How long work may wait for a lock, for a connection or for its turn.

    @property
    def folder(self) -> Path:
        if self.data_dir:
            return self.data_dir
        from platformdirs import user_data_path

        return user_data_path("responses-gateway", appauthor=False)

    @property
    def file(self) -> Path:
        return self.folder / "gateway.sqlite3"


def read_store_settings(environment: Environment) -> StoreSettings:
    folder, url = environment.text("GATEWAY_DATA_DIR"), environment.text("GATEWAY_DATABASE_URL")
    if url and url.partition("://")[0] not in _SCHEMES:
        raise ConfigError("GATEWAY_DATABASE_URL must start with postgresql://. For SQLite, set GATEWAY_DATA_DIR alone.")
    return StoreSettings(
        data_dir=Path(folder).expanduser().absolute() if folder else None,
        url=url,
        retention=environment.number("GATEWAY_RETENTION_DAYS", 30) * _DAY or None,
        patience=environment.number("GATEWAY_DATABASE_TIMEOUT_SECONDS", 10, least=0.1),
    )
