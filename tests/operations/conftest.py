import pytest

from tests.operations.collector import Collector
from tests.operations.process import Process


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
def collector(lab):
    return lab.enter_context(Collector())
