"""What the tests share: a gateway on a real socket, its routes to the simulators, and a judge of its streams."""

import pytest

pytest.register_assert_rewrite("tests.harness.judge", "tests.harness.gateway", "tests.harness.sites")
