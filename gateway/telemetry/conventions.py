"""Metric names and labels, by OpenTelemetry's HTTP and GenAI conventions. No value here is a client's text."""

import functools
from typing import NamedTuple

from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode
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

_MODEL_LABELS = ("gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.request.model", "gateway.profile")
_PROVIDERS = {
    ProviderKind.OPENAI_COMPATIBLE: "openai",
    ProviderKind.OPENAI_RESPONSES: "openai",
    ProviderKind.GEMINI: "gcp.gemini",
}


class Series:
    """An instrument with its labels. Equal series are one object, so that it is found without hashing the labels."""

    __slots__ = ("instrument", "labels")

    def __init__(self, instrument: Instrument, labels: Labels) -> None:
        self.instrument = instrument
        self.labels = labels


_series = functools.cache(Series)


class RequestLabels:
    """The labels and the series that all requests of one kind share."""

    def __init__(
        self, method: str, route: str, status: int, error: ErrorCode | None, model: tuple[str, str, str] | None
    ) -> None:
        """`model` is the provider, the model and the profile, if the request chose a model."""
        self.operation = "embeddings" if route == "/embeddings" else "chat"
        failure: Labels = (("error.type", str(error)),) if error else ()
        http = (("http.request.method", method), ("http.route", route), ("http.response.status_code", status))
        self.model: Labels = tuple(zip(_MODEL_LABELS, (self.operation, *model), strict=True)) if model else ()
        self.http_duration = _series(HTTP_DURATION, http + failure)
        self.duration = _series(DURATION, self.model + failure)
        self.queued, self.first_token = _series(QUEUED, self.model), _series(FIRST_TOKEN, self.model)
        self.input_tokens = _series(TOKENS, (*self.model, ("gen_ai.token.type", "input")))
        self.output_tokens = _series(TOKENS, (*self.model, ("gen_ai.token.type", "output")))


_cached_labels = functools.lru_cache(maxsize=1024)(RequestLabels)


def labels_of(context: RequestContext) -> RequestLabels:
    model = None
    if selection := context.selection:
        profile = selection.profile
        model = profile.dialect or _PROVIDERS.get(profile.kind) or str(profile.kind), context.model, profile.id
    return _cached_labels(context.method, context.route, context.status, context.error and context.error.code, model)


def measurements(context: RequestContext) -> list[tuple[Series, float]]:
    labels, duration = labels_of(context), context.duration or 0.0
    if not labels.model:
        return [(labels.http_duration, duration)]
    values = [(labels.http_duration, duration), (labels.duration, duration), (labels.queued, context.queue_seconds)]
    if context.first_token is not None and not context.error:
        values.append((labels.first_token, context.first_token))
    if usage := context.usage:
        values += (labels.input_tokens, usage.input), (labels.output_tokens, usage.output)
    for rule in context.rules:
        values.append((_series(ADJUSTED, (("gateway.rule", rule.id),)), 1))
    return values
