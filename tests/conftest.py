import os
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from gateway.cli import main
from gateway.telemetry.log import log
from tests.harness.collector import Collector
from tests.harness.office import Office
from tests.harness.postgres import postgres, store_variables  # noqa: F401
from tests.harness.process import Process
from tests.harness.sites import ROUTES, Lab
from tests.harness.snapshots import InSnapshotsFolder

# Seeded, so that a failure comes back on every run, and with no deadline, so that a busy machine fails nothing.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def scratch_data_folder(tmp_path_factory):
    """No test may reach the real one, even if it sets no GATEWAY_DATA_DIR."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True)
def restore_log_level():
    """Some commands lower the log's verbosity for the whole process."""
    level = log.level
    yield
    log.setLevel(level)


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture(params=["v1", "v2"])
def mode(request):
    """Each of GigaChat's APIs."""
    return request.param


@pytest.fixture
def snapshot(snapshot):
    return snapshot.use_extension(InSnapshotsFolder)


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


@pytest.fixture
def start(lab):
    """Starts `gateway serve`, which may well refuse to."""
    return lambda variables, *arguments, **options: lab.enter_context(
        Process(lab.folder, variables, *arguments, **options)
    )


@pytest.fixture
def serve(start):
    return lambda variables, *arguments, **options: start(variables, "--port", "0", *arguments, **options).serving()


@pytest.fixture
def request_log(monkeypatch, caplog):
    """The fields of each request's log line, for a gateway that runs in this process."""
    lines = []
    caplog.set_level("DEBUG", "gateway")
    monkeypatch.setattr("gateway.telemetry.log._handler", SimpleNamespace(write=lambda _, line: lines.append(line)))
    return lines


@pytest.fixture
def collector(lab):
    return lab.enter_context(Collector())


@pytest.fixture(params=list(ROUTES))
def route(request):
    return request.param


@pytest.fixture
def site(lab, store_variables):  # noqa: F811
    """A simulator and a gateway, on each kind of store."""
    return lab.site("gigachat-v1", store_variables)


@pytest.fixture
def restart(lab):
    """Gives a new gateway on the same store, which is also what another replica is."""
    return lambda gateway, **variables: lab.gateway({**gateway.variables, **variables}, **gateway.defaults)


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def stream(request):
    return request.param
