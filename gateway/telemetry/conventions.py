"""Metric names and labels, by OpenTelemetry's HTTP and GenAI conventions. No value here is a client's text."""

from collections.abc import Iterator
from typing import NamedTuple

from gateway.core.context import RequestContext
from gateway.core.profile import ProviderKind

Labels = tuple[tuple[str, str | int], ...]


class Instrument(NamedTuple):
    name: str
    unit: str
    description: str
    buckets: tuple[float, ...] = ()  # An instrument with no buckets is a counter.


_SECONDS = tuple(0.01 * 2**power for power in range(17))
_TOKENS = tuple(4**power for power in range(14))

HTTP_DURATION = Instrument("http.server.request.duration", "s", "The duration of an HTTP request.", _SECONDS)
DURATION = Instrument("gen_ai.server.request.duration", "s", "The duration of a request to a model.", _SECONDS)
FIRST_TOKEN = Instrument("gen_ai.server.time_to_first_token", "s", "The time to the first output.", _SECONDS)
TOKENS = Instrument("gen_ai.client.token.usage", "{token}", "Tokens, as the provider counted them.", _TOKENS)
QUEUED = Instrument("gateway.queue.duration", "s", "The time spent waiting for a slot.", _SECONDS)
ADJUSTED = Instrument("gateway.adjustments", "{request}", "Requests that a rule was applied to.")
INSTRUMENTS = {each.name: each for each in (HTTP_DURATION, DURATION, FIRST_TOKEN, TOKENS, QUEUED, ADJUSTED)}

_PROVIDERS = {
    ProviderKind.OPENAI_COMPATIBLE: "openai",
    ProviderKind.OPENAI_RESPONSES: "openai",
    ProviderKind.GEMINI: "gcp.gemini",
}


def http_labels(context: RequestContext) -> Labels:
    return (
        ("http.request.method", context.method),
        ("http.route", context.route),
        ("http.response.status_code", context.status),
    )


def model_labels(context: RequestContext) -> Labels:
    """Empty for a request that chose no model."""
    if (selection := context.selection) is None:
        return ()
    profile = selection.profile
    return (
        ("gen_ai.operation.name", operation_name(context)),
        ("gen_ai.provider.name", profile.dialect or _PROVIDERS.get(profile.kind) or str(profile.kind)),
        ("gen_ai.request.model", context.model),
        ("gateway.profile", profile.id),
    )


def error_labels(context: RequestContext) -> Labels:
    return (("error.type", str(context.error.code)),) if context.error else ()


def operation_name(context: RequestContext) -> str:
    return "embeddings" if context.route == "/embeddings" else "chat"


def measurements(context: RequestContext) -> Iterator[tuple[str, Labels, float]]:
    """Each measurement is an instrument's name, its labels and a value."""
    duration, error = context.duration or 0.0, error_labels(context)
    yield HTTP_DURATION.name, http_labels(context) + error, duration
    if not (model := model_labels(context)):
        return
    yield DURATION.name, model + error, duration
    yield QUEUED.name, model, context.queue_seconds
    if context.first_token is not None and not error:
        yield FIRST_TOKEN.name, model, context.first_token
    if usage := context.usage:
        yield TOKENS.name, (*model, ("gen_ai.token.type", "input")), usage.input
        yield TOKENS.name, (*model, ("gen_ai.token.type", "output")), usage.output
    for rule in context.rules:
        yield ADJUSTED.name, (("gateway.rule", rule.id),), 1
