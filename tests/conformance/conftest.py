"""One suite that every provider passes. A new one gets it by being listed in `ROUTES`."""

import pytest

from tests.harness.sites import ROUTES


@pytest.fixture(params=ROUTES)
def route(request):
    return request.param


@pytest.fixture
def site(lab, route):
    sim, gateway = lab.site(route)
    yield sim, gateway
    assert not sim.refusals


@pytest.fixture
def sim(site):
    return site[0]


@pytest.fixture
def gateway(site):
    return site[1]
