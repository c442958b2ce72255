"""The log: one line a request."""

import logging
import traceback

from gateway.core.context import Context

log = logging.getLogger("gateway")


def start_logging(level: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    log.setLevel(level)


def log_request(context: Context) -> None:
    level = logging.WARNING if context.error else logging.INFO
    if not log.isEnabledFor(level):
        return
    line = f"{context.id} {context.method} {context.route} {context.status} {context.elapsed() * 1000:.0f}ms"
    if selection := context.selection:
        line += f" route={selection.profile.id} model={selection.model.upstream!r}"
    if usage := context.usage:
        line += f" tokens={usage.input}+{usage.output}"
    if context.rules:
        line += f" adjusted={','.join(rule.id for rule in context.rules)}"
    if error := context.error:
        line += f" error={error.code} {error.message!r}"
    log.log(level, "%s", line)


def log_fault(context: Context, fault: BaseException) -> None:
    # An exception's own text may quote a prompt or a secret, so only its type and place are kept.
    trace = "".join(traceback.format_tb(fault.__traceback__))
    log.error("%s failed with %s\n%s", context.id, type(fault).__name__, trace)
