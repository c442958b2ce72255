"""A request's row in the usage log. Every text in it has a maximum length."""

import time
from collections.abc import Iterable

import msgspec

from gateway.core.caller import UNIDENTIFIED
from gateway.core.context import OPERATOR, RequestContext
from gateway.core.delta import Usage
from gateway.core.profile import Prices
from gateway.core.secrets import mask_secrets
from gateway.core.selection import Selection
from gateway.core.unicode import replace_lone_surrogates
from gateway.store.access_rows import UsageRow

_MAX_NAME = 256
_MAX_MESSAGE = 500
_MAX_REFUSED = 120
_MAX_MASKED = 4096
MAX_CALLS = 64
_MAX_TOKENS = 2**40  # A provider may report any number, and one too large for its column would fail the whole batch.
# Anthropic and OpenAI, which report cache writes, bill them as a multiple of the input price.
_CACHE_WRITE_FACTOR = 1.25
_HOUR_CACHE_WRITE_FACTOR = 2.0


def usage_row(context: RequestContext) -> UsageRow:
    row = UsageRow(
        at=int(time.time() * 1000),
        id=context.id,
        key=context.key or (None if context.caller is UNIDENTIFIED else OPERATOR),
        endpoint=f"{context.method} {context.route}",
        status=context.status,
        finish=context.finish and context.finish.value,
        total_ms=int((context.duration or 0) * 1000),
    )
    if selection := context.selection:
        row.alias, row.route = _storable_text(selection.alias, _MAX_NAME), selection.profile.id
        row.member = selection.pool and selection.model.alias
        row.handler, row.queued_ms = selection.handler.value, int(context.queue_seconds * 1000)
    if usage := context.usage:
        row.input_tokens, row.output_tokens = _token_count_or_none(usage.input), _token_count_or_none(usage.output)
        row.cached_tokens, row.reasoning_tokens = (
            _token_count_or_none(usage.cached),
            _token_count_or_none(usage.reasoning),
        )
        if selection and selection.model.prices and None not in (row.input_tokens, row.output_tokens):
            row.cost = _cost(usage, selection.model.prices, selection)
    if error := context.error:
        row.error, row.message = error.code.value, _storable_text(error.message, _MAX_MESSAGE)
        if error.refused:
            # It may be a pasted key, so it is masked before it is cut.
            row.refused = _storable_text(mask_secrets(error.refused[:_MAX_MASKED], in_error=True), _MAX_REFUSED)
    if context.first_token is not None:
        row.first_token_ms = int(context.first_token * 1000)
    if context.tool_calls:
        row.tools = _json_list(_storable_text(name, _MAX_NAME) for name in context.tool_calls[:MAX_CALLS])
    if context.rules:
        row.rules = _json_list(rule.id for rule in context.rules)
    return row


def row_as_dict(row: UsageRow) -> dict[str, object]:
    """The row for display, with its JSON columns decoded into lists."""
    fields = msgspec.structs.asdict(row)
    return fields | {name: msgspec.json.decode(fields[name] or "[]") for name in ("tools", "rules", "tool_content")}


def _cost(usage: Usage, prices: Prices, selection: Selection) -> float:
    cached = min(_token_count_or_none(usage.cached) or 0, usage.input)
    written = min(_token_count_or_none(usage.cache_written) or 0, usage.input - cached)
    cached_price = prices.input if prices.cached_input is None else prices.cached_input
    factor = _HOUR_CACHE_WRITE_FACTOR if selection.traits.get("cache") == "1h" else _CACHE_WRITE_FACTOR
    written_price = prices.input * factor if prices.cache_write is None else prices.cache_write
    input_cost = (usage.input - cached - written) * prices.input + cached * cached_price + written * written_price
    return (input_cost + usage.output * prices.output) / 1e6


def _token_count_or_none(tokens: int | None) -> int | None:
    return tokens if tokens is not None and 0 <= tokens <= _MAX_TOKENS else None


def _storable_text(text: str, max_length: int) -> str:
    text = text[:max_length]
    # PostgreSQL rejects NUL, and both databases reject half of a surrogate pair.
    return text if text.isprintable() else replace_lone_surrogates(text.replace("\0", "\ufffd"))


def _json_list(names: Iterable[str]) -> str:
    return msgspec.json.encode(list(names)).decode()
