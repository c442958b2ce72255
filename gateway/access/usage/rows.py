"""A request's row in the usage log. Every text in it is cut to a bound."""

import time
from collections.abc import Iterable

import msgspec

from gateway.core.context import OPERATOR, RequestContext
from gateway.core.delta import Usage
from gateway.core.profile import Prices
from gateway.core.selection import Selection
from gateway.core.unicode import replace_lone_surrogates
from gateway.store.access_rows import UsageRow

_MAX_NAME = 256
_MAX_MESSAGE = 500
_MAX_CALLS = 64
_MAX_TOKENS = 2**40  # A provider may say anything, and a number that fits no column would fail its whole batch.
# Anthropic and OpenAI, which report cache writes, bill them as a multiple of the input price.
_CACHE_WRITE_FACTOR = 1.25
_HOUR_CACHE_WRITE_FACTOR = 2.0


def usage_row(context: RequestContext) -> UsageRow:
    entry = UsageRow(
        at=int(time.time() * 1000),
        id=context.id,
        key=context.key or (OPERATOR if context.caller else None),
        endpoint=f"{context.method} {context.route}",
        status=context.status,
        finish=context.finish and context.finish.value,
        total_ms=int((context.duration or 0) * 1000),
    )
    if selection := context.selection:
        entry.alias, entry.route = _text(selection.model.alias, _MAX_NAME), selection.profile.id
        entry.handler, entry.queued_ms = selection.handler.value, int(context.queue_seconds * 1000)
    if usage := context.usage:
        entry.input_tokens, entry.output_tokens = _count(usage.input), _count(usage.output)
        entry.cached_tokens, entry.reasoning_tokens = _count(usage.cached), _count(usage.reasoning)
        if selection and selection.model.prices and None not in (entry.input_tokens, entry.output_tokens):
            entry.cost = _cost(usage, selection.model.prices, selection)
    if error := context.error:
        entry.error, entry.message = error.code.value, _text(error.message, _MAX_MESSAGE)
    if context.first_token is not None:
        entry.first_token_ms = int(context.first_token * 1000)
    if context.tool_calls:
        entry.tools = _list(_text(name, _MAX_NAME) for name in context.tool_calls[:_MAX_CALLS])
    if context.rules:
        entry.rules = _list(rule.id for rule in context.rules)
    return entry


def row_as_dict(entry: UsageRow) -> dict[str, object]:
    """The row as a reader gets it, with its lists as lists."""
    row = msgspec.structs.asdict(entry)
    return row | {name: msgspec.json.decode(row[name] or "[]") for name in ("tools", "rules", "tool_content")}


def _cost(usage: Usage, prices: Prices, selection: Selection) -> float:
    cached = min(_count(usage.cached) or 0, usage.input)
    written = min(_count(usage.cache_written) or 0, usage.input - cached)
    cached_price = prices.input if prices.cached_input is None else prices.cached_input
    factor = _HOUR_CACHE_WRITE_FACTOR if selection.traits.get("cache") == "1h" else _CACHE_WRITE_FACTOR
    written_price = prices.input * factor if prices.cache_write is None else prices.cache_write
    input_cost = (usage.input - cached - written) * prices.input + cached * cached_price + written * written_price
    return (input_cost + usage.output * prices.output) / 1e6


def _count(tokens: int | None) -> int | None:
    return tokens if tokens is not None and 0 <= tokens <= _MAX_TOKENS else None


def _text(text: str, most: int) -> str:
    text = text[:most]
    # PostgreSQL takes no NUL, and neither database half of a surrogate pair.
    return text if text.isprintable() else replace_lone_surrogates(text.replace("\0", "\ufffd"))


def _list(names: Iterable[str]) -> str:
    return msgspec.json.encode(list(names)).decode()
