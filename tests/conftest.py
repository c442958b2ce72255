import pytest
from hypothesis import HealthCheck, settings

from tests.harness.sites import Lab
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
