"""The database for a command, which has no event loop."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.store.database import Database
from gateway.store.errors import StoreError
from gateway.store.settings import read_store_settings


@contextmanager
def open_database(environment: Environment) -> Iterator[Database]:
    try:
        with closing(Database(read_store_settings(environment))) as database:
            yield database
    except StoreError as error:
        raise ConfigError(error.message) from None


def describe_location(database: Database) -> str:
    """The database's location for a message. The URL is not shown, because it may contain a password."""
    return "the database of GATEWAY_DATABASE_URL" if database.settings.url else str(database.settings.file)


def has_keys(environment: Environment) -> bool:
    with open_database(environment) as database:
        if not database.exists():
            return False
        from gateway.store import keys

        return bool(database.write_blocking(keys.version))
