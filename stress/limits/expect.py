"""The expected error for input that is over a limit."""

import pytest

from gateway.core.errors import ConfigError, GatewayError


def refused(why):
    return pytest.raises((GatewayError, ConfigError, ValueError), match=why)
