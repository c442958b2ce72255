import pytest
from hypothesis import HealthCheck, settings

from tests.harness.sites import Lab
from tests.harness.snapshots import InSnapshotsFolder

# Seeded, so that a failure comes back on every run, and with no deadline, so that a busy machine fails nothing.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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
