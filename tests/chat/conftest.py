import pytest

from tests.harness.sites import ROUTES


@pytest.fixture(params=ROUTES)
def route(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def stream(request):
    return request.param
