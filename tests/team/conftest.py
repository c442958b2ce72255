import os

import pytest

from gateway.cli import main
from tests.harness.postgres import postgres, store_variables  # noqa: F401
from tests.team.office import Office


@pytest.fixture
def office(lab, tmp_path, monkeypatch):
    """On SQLite. The commands run in an empty folder, and see none of the developer's own settings."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.upper().startswith(("GATEWAY_", "GIGACHAT_", "GPT2GIGA_"))]:
        monkeypatch.delenv(name)
    return Office(lab, main)


@pytest.fixture
def any_office(office, store_variables):  # noqa: F811
    """On each kind of store."""
    office.store.update(store_variables)
    return office


@pytest.fixture
def replicated(office, postgres):  # noqa: F811
    office.store["GATEWAY_DATABASE_URL"] = postgres.new_database()
    return office
