"""Routes with chosen capabilities and policies, for tests of admission that need no socket."""

import pytest
from msgspec.structs import replace

from gateway.core.errors import GatewayError
from gateway.core.profile import Feature, Support
from tests.harness.offline import selection_for

GIGACHAT = selection_for("gigachat", "GigaChat-3-Ultra", api_mode="v2")
ANTHROPIC = selection_for("anthropic", "claude-sonnet-4-5")


def able(selection, **features):
    """Each feature is `supported`, `unsupported` or `unknown`."""
    given = {Feature(name): Support(support) for name, support in features.items()}
    return replace(selection, capabilities={**selection.capabilities, **given})


def with_model(selection, **fields):
    return replace(selection, model=replace(selection.model, **fields))


def with_policy(selection, **fields):
    return with_model(selection, policy=replace(selection.model.policy, **fields))


def refusal(function, *arguments, **keywords):
    with pytest.raises(GatewayError) as raised:
        function(*arguments, **keywords)
    return raised.value
