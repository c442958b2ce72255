"""The log: one line per request, as text on a terminal and as JSON elsewhere."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import msgspec

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError, internal_error

log = logging.getLogger("gateway")

_SHOWN_FIRST = ("id", "method", "route", "status", "ms", "message")
# These log the input that they could not parse, such as a client's header or the collector's password.
_LOGGERS_THAT_QUOTE_INPUT = ("opentelemetry.util.re", "opentelemetry.trace", "websockets")


class _LineHandler(logging.Handler):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        message = str(record.msg) if record.name.startswith(_LOGGERS_THAT_QUOTE_INPUT) else record.getMessage()
        if record.name == "asyncio":
            message = message.partition("\n")[0]  # The other lines show the values that the task held.
        if record.exc_info and (fault := record.exc_info[1]):
            message = f"{message.rstrip()}: {_describe_exception(fault)}"
        self.write(record.levelname, {"message": message.encode(errors="backslashreplace").decode()})

    def write(self, level: str, fields: dict[str, Any]) -> None:
        if self._as_json:
            line = msgspec.json.encode({"time": datetime.now(UTC), "level": level, **fields})
        else:
            line = f"{datetime.now():%Y-%m-%d %H:%M:%S} {level} {_format_as_text(fields)}".encode()
        try:
            # One write, so that the lines of several workers do not mix.
            sys.stderr.buffer.write(line + b"\n")
            sys.stderr.buffer.flush()
        except (OSError, ValueError):
            return  # A full disk or a closed terminal must not fail a request.


_handler: _LineHandler | None = None


def start_logging(level: str, style: str | None = None) -> None:
    global _handler
    _handler = _LineHandler(as_json=style == "json" if style else not sys.stderr.isatty())
    logging.basicConfig(handlers=[_handler])
    log.setLevel(level)


def log_request(context: RequestContext) -> None:
    level, name = (logging.WARNING, "WARNING") if context.error else (logging.INFO, "INFO")
    if _handler and log.isEnabledFor(level):
        # The line goes straight to the handler, because a `LogRecord` would double its cost.
        _handler.write(name, _request_log_fields(context))


def as_gateway_error(exception: Exception, context: RequestContext) -> GatewayError:
    """Any other exception is a bug. It is logged, and the client gets `internal_error`."""
    if isinstance(exception, GatewayError):
        return context.with_explain_hint(exception)
    log_unexpected_exception(context, exception)
    return internal_error()


def log_unexpected_exception(context: RequestContext, fault: BaseException) -> None:
    log.error("%s failed with %s", context.id, _describe_exception(fault))


def _describe_exception(fault: BaseException) -> str:
    # An exception's own text may quote a prompt or a secret, so only its type and traceback are logged.
    return f"{type(fault).__name__}\n{''.join(traceback.format_tb(fault.__traceback__))}".rstrip()


def _request_log_fields(context: RequestContext) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "id": context.id,
        "method": context.method,
        "route": context.route,
        "status": context.status,
        "ms": int((context.duration or 0) * 1000),
    }
    if context.key:
        fields["key"] = context.key
    if selection := context.selection:
        fields["profile"], fields["model"] = selection.profile.id, context.model
        fields["queued_ms"] = int(context.queue_seconds * 1000)
    if context.first_token is not None:
        fields["first_token_ms"] = int(context.first_token * 1000)
    if usage := context.usage:
        fields["input_tokens"], fields["output_tokens"] = usage.input, usage.output
    if context.finish:
        fields["finish"] = str(context.finish)
    if context.rules:
        fields["adjusted"] = [rule.id for rule in context.rules]
    if error := context.error:
        fields["error"], fields["detail"] = str(error.code), error.message
    return fields


def _format_as_text(fields: dict[str, Any]) -> str:
    first = [f"{fields[name]}{'ms' if name == 'ms' else ''}" for name in _SHOWN_FIRST if name in fields]
    return " ".join(
        first + [f"{name}={_quote_if_needed(value)}" for name, value in fields.items() if name not in _SHOWN_FIRST]
    )


def _quote_if_needed(value: object) -> str:
    text = ",".join(value) if isinstance(value, list) else str(value)
    return text if text.isprintable() and " " not in text else repr(text)
