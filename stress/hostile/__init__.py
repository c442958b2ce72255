"""No body within the limits may block the event loop for long, or take much more memory than its own size."""

import logging
import math
from functools import partial

from gateway.core.errors import GatewayError
from gateway.core.settings import Settings
from gateway.protocols.value_limit import (
    MAX_NON_ASCII_TEXT,
    check_body_limits,
    check_schema_size_limits,
    has_more_json_values_than,
    non_ascii_text_size,
)
from gateway.server.protocols import PROTOCOLS
from stress.hostile.bodies import FORMATS, MANY_BYTES, MANY_VALUES, SCHEMAS, repeated
from stress.hostile.measure import measure, warm_up
from stress.site import MB
from tests.harness.sites import ROUTES

MAX_STALL = 2.0
MAX_MEMORY_RATIO = 15
# Any value takes more than 15 times its few bytes of JSON, so for a small body the limit on values bounds the memory.
MEMORY_FOR_ANY_BODY = 128 * MB
QUICK_SIZE = 4 * MB


def run(options):
    logging.disable(logging.WARNING)
    max_size, routes = QUICK_SIZE if options.quick else Settings().max_body, list(ROUTES)
    for number, protocol in enumerate(PROTOCOLS):
        body_format = FORMATS[protocol.scope]
        path, small = body_format.path.format(model="MODEL"), body_format.request()
        for route in routes:
            warm_up(route, path, small)
        for index, (shape, build) in enumerate(_shapes(body_format, max_size).items()):
            # The short form tries each shape on one route for each protocol.
            chosen = [routes[(index + number) % len(routes)]] if options.quick else routes
            names = {route: name for route in chosen if options.wants(name := f"{protocol.scope}, {shape}, {route}")}
            body = build() if names else b""
            for route, name in names.items():
                yield from _check(name, measure(route, path, small, body), len(body), options.quick)


def _shapes(body_format, max_size):
    """For each shape, a function that builds its largest body."""

    def with_most_values(make):
        return _largest(partial(make, body_format), check_body_limits)

    def with_largest_schema(make):
        return body_format.with_schema(largest_schema(make))

    def largest_schema(make):
        return _largest(make, lambda schema: check_schema_size_limits([schema]))

    def with_most_bytes(make):
        def of_size(size):
            return make(body_format, (size - 1000) // (len(make(body_format, 11)) - len(make(body_format, 10))))

        if has_more_json_values_than(
            make(body_format, 1000), 1000
        ):  # In this protocol the JSON is not inside a string.
            return with_most_values(make)
        return of_size(min(max_size, MAX_NON_ASCII_TEXT) if non_ascii_text_size(of_size(2000)) else max_size)

    def with_everything():
        tool, wide_size = body_format.tool % (b'"f"', largest_schema(SCHEMAS["properties"])), max_size // 4
        pair = body_format.assistant % b'"a"' + b"," + body_format.user % b'"a"'
        body = _largest(lambda count: body_format.request(repeated(pair, count), tools=tool), check_body_limits)
        wide = "😀".encode().ljust(min(wide_size, MAX_NON_ASCII_TEXT - 100), b"a")
        body = body.replace(b'"Hi"', b'"%b"' % wide)
        return body.replace(b'"a"', b'"%b"' % (b"a" * (max_size - len(body))), 1)

    groups = ((with_most_values, MANY_VALUES), (with_largest_schema, SCHEMAS), (with_most_bytes, MANY_BYTES))
    shapes = {name: partial(build, make) for build, group in groups for name, make in group.items()}
    return shapes | {"all limits at once": with_everything}


def _largest(make, check):
    """The largest text of this shape that passes the check, to within 3%."""
    low, high = 1, math.inf
    while high > low * 1.03 + 1:
        count = low * 2 if high == math.inf else (low + high) // 2
        try:
            check(make(count))
            low = count
        except GatewayError:
            high = count
    return make(low)


def _check(name, result, size, quick):
    if result is None:
        yield f"{name}: it failed, or exceeded its cap on memory or time"
        return
    print(
        f"{name:62} {size / MB:6.1f} MB  {result.status}  {result.stall:5.2f} s "
        f"{result.memory / MB:5.0f} MB  x{result.memory / size:.1f}"
    )
    if result.status >= 500:
        yield f"{name}: {result.reply_start}"
    if result.stall > MAX_STALL and not quick:
        yield f"{name}: the event loop was blocked for {result.stall:.1f} s"
    if result.memory > max(MAX_MEMORY_RATIO * size, MEMORY_FOR_ANY_BODY):
        yield f"{name}: {size / MB:.1f} MB took {result.memory / MB:.0f} MB of memory"
