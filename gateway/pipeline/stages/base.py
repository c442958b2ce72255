"""The interface of a stage."""

from collections.abc import Awaitable, Callable

from gateway.core.context import RequestContext
from gateway.core.turn import Turn
from gateway.pipeline.reply import DeltaSource

# Runs the inner stages and then the model. It returns when the provider has accepted the turn.
CallModel = Callable[[Turn], Awaitable[DeltaSource]]

# A stage may change the turn, and may call the model once, several times or never.
# The rules and the usage of all its calls add up in the context.
RequestStage = Callable[[CallModel, RequestContext, Turn], Awaitable[DeltaSource]]
