import pytest

from tests.harness.postgres import postgres, store_variables  # noqa: F401
from tests.harness.sites import ROUTES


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
