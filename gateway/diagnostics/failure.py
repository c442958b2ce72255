"""`FailureRecord`: what is kept about a failed request. `gateway explain --json` prints its fields."""

import time
from collections.abc import Callable

from msgspec import Struct

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError
from gateway.diagnostics.provider_text import provider_text
from gateway.diagnostics.quotes import QuoteRemover
from gateway.diagnostics.references import Reference, find_references

_MAX_NAME = 256
_MAX_MESSAGE = 1000


class AttemptRecord(Struct):
    url: str
    status: int | None
    ms: int
    error: str | None = None
    retry_cause: str | None = None
    provider_text: str | None = None


class FailureRecord(Struct, kw_only=True):
    id: str
    at: float
    gateway_version: str = ""
    endpoint: str
    status: int
    ms: int
    code: str
    message: str
    key: str | None = None
    alias: str | None = None
    upstream_model: str | None = None
    route: str | None = None
    provider: str | None = None
    dialect: str | None = None
    api_mode: str | None = None
    base_url: str | None = None
    attempts: list[AttemptRecord] = []
    provider_text: str | None = None  # Of the error that ended the request.
    references: list[Reference] = []
    rules: dict[str, str] = {}  # Each rule's id, and its reason.


def make_record_builder(context: RequestContext, error: GatewayError) -> Callable[[], FailureRecord]:
    """Takes what it needs from a request that is ending. The returned function does the slow part, in any thread."""
    record = FailureRecord(
        id=context.client_id,
        at=time.time(),
        endpoint=f"{context.method} {context.route}",
        status=context.status,
        ms=int((context.duration or 0) * 1000),
        code=error.code.value,
        message=error.message.removesuffix(context.explain_hint)[:_MAX_MESSAGE],
        key=context.key,
        rules={rule.id: rule.reason for rule in context.rules},
    )
    if selection := context.selection:
        profile, model = selection.profile, selection.model
        record.alias, record.upstream_model = model.alias[:_MAX_NAME], model.upstream[:_MAX_NAME]
        record.route, record.provider, record.dialect = profile.id, profile.kind.value, profile.dialect
        record.api_mode, record.base_url = selection.api_mode, profile.base_url
    attempts, sent, plan, last_body = (
        context.attempts.made,
        [*context.attempts.bodies],
        context.plan,
        error.provider_body,
    )

    def build_record() -> FailureRecord:
        from importlib.metadata import version  # It would slow every start.

        bodies = {body for body in (last_body, *(attempt.provider_body for attempt in attempts)) if body}
        remove_quotes = QuoteRemover(sent if bodies else ())
        texts: dict[bytes | None, str] = {body: provider_text(body, remove_quotes) for body in bodies}
        record.gateway_version, record.provider_text = version("responses-gateway"), texts.get(last_body)
        record.attempts = [
            AttemptRecord(
                each.url, each.status, int(each.seconds * 1000), each.error, each.cause, texts.get(each.provider_body)
            )
            for each in attempts
        ]
        if plan and last_body:
            record.references = find_references(provider_text(last_body), plan)
        return record

    return build_record
